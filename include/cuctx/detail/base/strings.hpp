// Searching, splitting and joining text. It brings the standard headers that all the cold code uses.
#pragma once

#include <cstdlib>
#include <cstring>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "attempt.hpp"
#include "words.hpp"

CUCTX_DETAIL_COLD_BEGIN

// These two stand in for an assignment and for `resize`, which take far longer to compile.
template <class T>
void move_into(T& to, T& from) {
  to.~T();
  new (&to) T(std::move(from));
}

template <class T>
void keep_first(std::vector<T>& all, std::size_t count) {
  while (all.size() > count) all.pop_back();
}

inline std::string joined(const std::vector<std::string>& parts, const char* separator = ", ") {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

inline bool starts_with(std::string_view text, std::string_view prefix) {
  return text.substr(0, prefix.size()) == prefix;
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

inline std::string shortened(const std::string& text, std::size_t limit) {
  if (text.size() <= limit) return text;
  while (limit > 0 && (text[limit] & 0xc0) == 0x80) --limit;
  return text.substr(0, limit) + "…";
}

/// The parts of `text` between separators, empty ones too.
inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (;;) {
    const std::size_t end = text.find(separator);
    parts.push_back(std::string(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

inline std::string base_name(std::string_view path) {
  return std::string(path.substr(path.find_last_of("/\\") + 1));
}

inline std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash == 0 ? 1 : slash);
}

inline std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Takes the digits at the front of `text`; -1 if there are none. Huge numbers stop at 99999.
inline int take_number(std::string_view& text) {
  int number = -1;
  for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1)) {
    number = (number < 0 ? 0 : number * 10) + (text[0] - '0');
    if (number > 99999) number = 99999;
  }
  return number;
}

/// What follows the first `marker` in `text`; empty if there is none.
inline std::string_view text_after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + marker.size());
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

inline bool is_name_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

/// True if `one` was new.
inline bool add_once(std::vector<std::string>& all, std::string one) {
  for (const std::string& known : all) {
    if (known == one) return false;
  }
  all.push_back(std::move(one));
  return true;
}

/// One word of a POSIX shell command, whatever `text` holds.
inline std::string shell_word(std::string_view text) {
  const char* plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) return std::string(text);
  std::string out = "'";
  for (const char c : text) {
    if (c == '\'') out += "'\\'";
    out += c;
  }
  return out + "'";
}

CUCTX_DETAIL_COLD_END
