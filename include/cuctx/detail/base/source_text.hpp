// Finds names in the source text that a macro kept, and in demangled symbols.
#pragma once

#include "strings.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The two parts of a site's text.
inline std::string_view file_part(std::string_view text) { return text.substr(0, text.find('\x1f')); }
inline std::string_view source_part(std::string_view text) {
  const std::size_t at = text.find('\x1f');
  return at == std::string_view::npos ? std::string_view() : text.substr(at + 1);
}

/// Only the compiler knows whether `a<b, c>(d)` is one call or two comparisons.
enum class in_doubt : std::uint8_t { a_template, comparisons };

/// Whether a `>` that stands before `rest` may end a template's arguments.
inline bool ends_template(std::string_view rest, in_doubt reading) {
  if (starts_with(rest, "=")) return false;
  const std::size_t next = rest.find_first_not_of("> ");
  if (next == std::string_view::npos) return true;
  if (is_name_character(rest[next]) || contains("\"'~", rest.substr(next, 1))) return false;
  return reading == in_doubt::a_template || !contains("([+-*&!.:", rest.substr(next, 1));
}

/// The end of the first argument in `text`: a comma outside all brackets and quotes, or the end.
inline std::size_t argument_end(std::string_view text, in_doubt reading = in_doubt::a_template) {
  int depth = 0;
  int angles = 0;
  // A comma after a `<` is the end unless that `<` turns out to be closed.
  std::size_t end = text.size();
  int angles_at_end = 0;
  char before = ' ';
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const std::string_view rest = text.substr(at + 1);
    if (c == '"' || (c == '\'' && (at == 0 || !is_name_character(text[at - 1])))) {
      for (++at; at < text.size() && text[at] != c; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (contains("([{", {&c, 1})) {
      ++depth;
    } else if (contains(")]}", {&c, 1})) {
      --depth;
    } else if (depth == 0 && c == '<') {
      const bool is_operator = !is_name_character(before) || rest.find_first_of("<=") == 0;
      if (!is_operator || starts_with(rest, "<<")) ++angles;
    } else if (depth == 0 && c == '>') {
      const bool closes = angles > 0 && before != '-' && before != '=' && ends_template(rest, reading);
      if (closes && angles == angles_at_end) end = text.size();
      if (closes) --angles;
    } else if (depth == 0 && c == ',' && end == text.size()) {
      if (angles == 0) return at;
      end = at;
      angles_at_end = angles;
    }
    if (c != ' ') before = c;
  }
  return end;
}

inline std::vector<std::string_view> split_arguments(std::string_view text,
                                                     in_doubt reading = in_doubt::a_template) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = argument_end(text, reading);
    parts.push_back(trimmed(text.substr(0, end)));
    text.remove_prefix(end < text.size() ? end + 1 : end);
  }
  return parts;
}

constexpr std::size_t unknown_count = ~std::size_t{0};

/// The expressions in `text` that gave `count` values, as far as it is sure which gave which. A macro among
/// them may stand for several values, and then none is sure.
inline std::vector<std::string_view> names_of_values(std::string_view text, std::size_t count) {
  std::vector<std::string_view> fewest = split_arguments(text);
  std::vector<std::string_view> most = split_arguments(text, in_doubt::comparisons);
  std::size_t sure = 0;
  bool agree = true;
  for (std::size_t i = 0; i < fewest.size(); ++i) {
    const bool is_pack = fewest[i].size() >= 3 && fewest[i].substr(fewest[i].size() - 3) == "...";
    if (is_pack) count = unknown_count;
    agree = agree && !is_pack && i < most.size() && fewest[i] == most[i];
    if (agree) ++sure;
  }
  if (count == fewest.size()) return fewest;
  if (count != most.size()) keep_first(most, count == unknown_count ? sure : 0);
  return most;
}

/// The place of the parenthesis that closes the one at `open`; `npos` if none does.
inline std::size_t closing_parenthesis(std::string_view text, std::size_t open) {
  for (int depth = 0; open < text.size(); ++open) {
    depth += text[open] == '(' ? 1 : text[open] == ')' ? -1 : 0;
    if (depth == 0) return open;
  }
  return std::string_view::npos;
}

/// "cudaFree", from "cudaFree(p)". Nothing if the expression is more than one call of a plain name.
inline std::string_view sole_callee(std::string_view expression) {
  std::size_t open = 0;
  while (open < expression.size() && is_name_character(expression[open])) ++open;
  const std::string_view rest = trimmed(expression.substr(open));
  if (!starts_with(rest, "(") || closing_parenthesis(rest, 0) != rest.size() - 1) return {};
  return expression.substr(0, open);
}

/// What a launch is called in its own source text.
inline std::string_view kernel_in_source(std::string_view source, bool is_launch_macro) {
  const std::string_view name = source.substr(0, is_launch_macro ? argument_end(source) : source.find("<<<"));
  // The expression of CUCTX_CHECK_MSG is in parentheses.
  return trimmed(name.substr(starts_with(name, "(") && !contains(name, ")") ? 1 : 0));
}

/// "gather", from "kernels::gather<float>" or "lib::gather(a, b)".
inline std::string bare_name(std::string_view name) {
  name.remove_prefix(name.find_first_not_of("(&*") == std::string_view::npos ? 0
                                                                             : name.find_first_not_of("(&*"));
  name = trimmed(name.substr(0, name.find_first_of("<()")));
  std::size_t start = name.size();
  while (start > 0 && is_name_character(name[start - 1])) --start;
  return std::string(name.substr(start));
}

/// `name` with all that lies deeper than `limit` in brackets replaced by an ellipsis.
inline std::string collapsed(std::string_view name, int limit) {
  std::string out;
  int depth = 0;
  for (const char c : name) {
    if (c == '>' || c == ')') --depth;
    if (depth <= limit) out += c;
    if ((c == '<' || c == '(') && depth++ == limit) out += "…";
  }
  return out;
}

/// A demangled kernel with no return type or parameters. Inner template arguments go until it fits a line.
inline std::string readable_kernel(std::string name) {
  for (const char* noise : {"(anonymous namespace)::", "<unnamed>::"}) {
    for (std::size_t at = 0; (at = name.find(noise)) != std::string::npos;)
      name.erase(at, std::string_view(noise).size());
  }
  if (starts_with(name, "void ")) name.erase(0, 5);
  if (!name.empty() && name.back() == ')') {
    std::size_t at = name.size();
    for (int depth = 0; at-- > 0;) {
      depth += name[at] == ')' ? 1 : name[at] == '(' ? -1 : 0;
      if (depth == 0) break;
    }
    if (at < name.size()) name.resize(at);
  }
  constexpr std::size_t line = 140;
  std::string shown = name;
  for (int limit = 4; shown.size() > line && limit >= 0; --limit) shown = collapsed(name, limit);
  return shown;
}

CUCTX_DETAIL_COLD_END
