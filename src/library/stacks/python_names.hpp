// The names of files and functions: interned, and turned into UTF-8.
#pragma once

#include <cstddef>
#include <ctime>
#include <string_view>

namespace library {

/// The characters of a `str`, as CPython holds them. Equal strings have equal widths.
struct python_string {
  std::string_view bytes;
  std::size_t width;  ///< Of one character: 1, 2 or 4.

  bool operator==(const python_string& other) const { return width == other.width && bytes == other.bytes; }
  std::size_t length() const { return bytes.size() / width; }
  char32_t operator[](std::size_t index) const;
};

struct python_name {
  python_string original;
  std::string_view utf8;  ///< A lone surrogate is spelled as a traceback prints it: \udc80.
  std::time_t first_seen;
};

/// Null past the cap on memory.
const python_name* intern_python_name(const python_string& string) noexcept;

}  // namespace library
