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

/// The end of the first argument in `text`: a comma outside all brackets and quotes, or the end.
inline std::size_t argument_end(std::string_view text) {
  int depth = 0;
  int angles = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const char before = at != 0 ? text[at - 1] : ' ';
    if (c == '"' || (c == '\'' && !is_name_character(before))) {
      for (++at; at < text.size() && text[at] != c; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (contains("([{", {&c, 1})) {
      ++depth;
    } else if (contains(")]}", {&c, 1})) {
      --depth;
    } else if (depth == 0) {
      if (c == '<' && is_name_character(before) && contains(text.substr(at), ">")) ++angles;
      if (c == '>' && before != '-' && angles > 0) --angles;
      if (c == ',' && angles == 0) return at;
    }
  }
  return text.size();
}

inline std::vector<std::string_view> split_arguments(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = argument_end(text);
    parts.push_back(trimmed(text.substr(0, end)));
    text.remove_prefix(end < text.size() ? end + 1 : end);
  }
  return parts;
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
