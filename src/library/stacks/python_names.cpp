#include "python_names.hpp"

#include <functional>

#include "python_store.hpp"

namespace library {
namespace {

lasting_set<python_name> names;

template <class Put>
void encode(char32_t character, Put put) {
  if (character < 0x80) {
    put(character);
  } else if (character >= 0xdc80 && character <= 0xdcff) {
    // How Python keeps a byte of a file's name that isn't UTF-8.
    put(character & 0xff);
  } else if (character >= 0xd800 && character < 0xe000) {
    put('\\');
    put('u');
    for (int shift = 12; shift >= 0; shift -= 4) put(U"0123456789abcdef"[character >> shift & 15]);
  } else {
    const int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    put(0xff80U >> following | character >> 6 * following);
    for (int shift = 6 * (following - 1); shift >= 0; shift -= 6) put(0x80 | (character >> shift & 63));
  }
}

/// Returns the size. With a null `into` it only measures.
std::size_t write_utf8(const python_string& string, char* into) {
  std::size_t size = 0;
  for (std::size_t index = 0; index < string.length(); ++index) {
    encode(string[index], [&](char32_t byte) {
      if (into != nullptr) into[size] = static_cast<char>(byte);
      ++size;
    });
  }
  return size;
}

}  // namespace

char32_t python_string::operator[](std::size_t index) const {
  char32_t character = 0;
  for (std::size_t byte = width; byte-- > 0;) {
    character = character << 8 | static_cast<unsigned char>(bytes[index * width + byte]);
  }
  return character;
}

const python_name* intern_python_name(const python_string& string) noexcept {
  const std::size_t size = string.bytes.size(), utf8_size = write_utf8(string, nullptr);
  const bool is_ascii = string.width == 1 && utf8_size == size;
  return names.intern(
      std::hash<std::string_view>{}(string.bytes), is_ascii ? size : size + utf8_size,
      [&](const python_name& name) { return name.original == string; },
      [&](python_name& name, char* extra) {
        string.bytes.copy(extra, size);
        if (!is_ascii) write_utf8(string, extra + size);
        name = {
            {{extra, size}, string.width}, {is_ascii ? extra : extra + size, utf8_size}, std::time(nullptr)};
      });
}

}  // namespace library
