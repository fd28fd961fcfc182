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

/// The name with which `text` ends.
inline std::string_view last_name(std::string_view text) {
  std::size_t start = text.size();
  while (start > 0 && is_name_character(text[start - 1])) --start;
  return text.substr(start);
}

/// "gather", from "kernels::gather<float>" or "lib::gather(a, b)".
inline std::string bare_name(std::string_view name) {
  name.remove_prefix(name.find_first_not_of("(&*") == std::string_view::npos ? 0
                                                                             : name.find_first_not_of("(&*"));
  name = trimmed(name.substr(0, name.find_first_of("<()")));
  return std::string(last_name(name));
}

inline bool ends_with(std::string_view text, std::string_view suffix) {
  return text.size() >= suffix.size() && text.substr(text.size() - suffix.size()) == suffix;
}

inline bool drop_suffix(std::string& text, std::string_view suffix) {
  const bool found = ends_with(text, suffix);
  if (found) text.erase(text.size() - suffix.size());
  return found;
}

/// Drops the brackets at the end of `text`, if it ends in `close`, with all that they hold.
inline void drop_brackets(std::string& text, char open, char close) {
  int depth = 0;
  for (std::size_t at = text.size(); at-- > 0;) {
    depth += text[at] == close ? 1 : text[at] == open ? -1 : 0;
    if (depth > 0) continue;
    if (depth == 0 && text[at] == open) text.erase(at);
    return;
  }
}

/// "k<f::{lambda(Half)}>", from "k<at::f(int)::{lambda()#3}::operator()() const::{lambda(c10::Half)#1} >".
inline std::string with_short_arguments(std::string_view name, bool with_parameters) {
  std::string out;
  bool in_arguments = false;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const std::string_view rest = name.substr(at);
    in_arguments = in_arguments || rest[0] == '<';
    if (starts_with(rest, "::{lambda(")) {
      drop_suffix(out, " const");
      drop_brackets(out, '(', ')');
      if (drop_suffix(out, "::operator()")) drop_brackets(out, '{', '}');
      drop_suffix(out, "::");
      const std::size_t end = closing_parenthesis(rest, 9);
      if (end == std::string_view::npos) break;
      out += "::{lambda";
      at += with_parameters ? 8 : end;
    } else if (rest[0] == '#') {
      while (at + 1 < name.size() && name[at + 1] != '}') ++at;
    } else if (in_arguments && starts_with(rest, "::") && !starts_with(rest, "::operator") &&
               last_name(out) >= "_") {
      // By its first letter, that was a namespace and no class.
      drop_suffix(out, last_name(out));
      ++at;
    } else if (!starts_with(rest, " >")) {
      out += rest[0];
    }
  }
  return out;
}

/// The name that says what a generic kernel does: the first function with a lambda, unless that was given a
/// functor. Of functors, the last is the one that the others wrap.
inline std::string_view operation_in(std::string_view name) {
  std::size_t at = name.find("::{lambda");
  const bool has_lambda = at != std::string_view::npos;
  std::string_view found;
  if (!has_lambda) {
    at = name.find('<');
  } else {
    name = name.substr(0, at);
    for (int depth = 0; at > 0 && (depth > 0 || name[at - 1] == '>'); --at)
      depth += name[at - 1] == '>' ? 1 : name[at - 1] == '<' ? -1 : 0;
    found = last_name(name.substr(0, at));
  }
  for (; at < name.size(); ++at) {
    const std::string_view word = is_name_character(name[at]) ? "" : last_name(name.substr(0, at));
    // A call operator has no name, so its argument stands in.
    if ((found.empty() && has_lambda) || contains(word, "unctor") || ends_with(word, "Op") ||
        ends_with(word, "Ops"))
      found = word;
  }
  return found;
}

/// `name` with all that lies deeper than `limit` in brackets replaced by an ellipsis, but for its part
/// `kept`.
inline std::string collapsed(std::string_view name, int limit, std::string_view kept) {
  std::string out;
  int depth = 0;
  for (const char& c : name) {
    if (c == '>' || c == ')') --depth;
    if (depth <= limit) out += c;
    if (depth > limit && &c == kept.data() && !kept.empty()) out.append(kept).append("…");
    if ((c == '<' || c == '(') && depth++ == limit && !ends_with(out, "operator(")) out += "…";
  }
  return out;
}

/// "cutlass::Kernel<…>", from a symbol that the demangler refused, as it does all of over 1024 bytes.
inline std::string name_in_symbol(std::string_view symbol) {
  std::string name;
  const bool is_nested = starts_with(symbol, "_ZN");
  std::string_view rest = symbol.substr(is_nested ? 3 : 2);
  do {
    if (starts_with(rest, "L")) rest.remove_prefix(1);
    const auto size = static_cast<std::size_t>(take_number(rest));
    if (size > rest.size()) break;
    if (!starts_with(rest, "_GLOBAL__N")) name.append(name.empty() ? "" : "::").append(rest.substr(0, size));
    rest.remove_prefix(size);
  } while (is_nested);
  return name.empty() ? std::string(symbol) : starts_with(rest, "I") ? name + "<…>" : name;
}

/// A demangled kernel with no return type, tags or parameters. Its template arguments shrink until it fits a
/// line.
inline std::string readable_kernel(std::string name) {
  if (starts_with(name, "_Z")) name = name_in_symbol(name);
  // The last is Numba's "<locals>".
  for (const char* noise : {"(anonymous namespace)::", "<unnamed>::", "_3clocals_3e::"}) {
    for (std::size_t at = 0; (at = name.find(noise, at)) != std::string::npos;)
      name.erase(at, std::string_view(noise).size());
  }
  for (std::size_t at = 0; (at = name.find("[abi:", at)) != std::string::npos;)
    name.erase(at, name.find(']', at) - at).erase(at, 1);
  if (starts_with(name, "void ")) name.erase(0, 5);
  if (starts_with(name, "std::enable_if<") && contains(name, ">::type "))
    name.erase(0, name.find(">::type ") + 8);
  drop_brackets(name, '(', ')');
  constexpr std::size_t line = 140;
  if (name.size() <= line) return name;
  std::string shown = with_short_arguments(name, true);
  name = with_short_arguments(name, false);
  const std::string_view operation = operation_in(name);
  for (int limit = 8; shown.size() > line && limit >= 0; --limit) shown = collapsed(name, limit, operation);
  return shown;
}

CUCTX_DETAIL_COLD_END
