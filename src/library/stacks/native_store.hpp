// Keeps each path and each binary once, for the life of the process, in a fixed amount of memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string_view>

#include "native_file.hpp"
#include "native_stack.hpp"

namespace library {

/// One version of a file, wherever and however often it is loaded.
struct native_binary {
  std::string_view path;
  std::string_view build_id;
  file_stamp stamp{};  ///< Only for a binary with no build id.
  std::time_t first_seen = 0;
  const native_binary* next = nullptr;
};

struct native_call {
  const native_binary* binary;
  std::uint64_t offset;
};

struct native_path {
  static constexpr std::size_t most_calls = 128;

  const native_call* calls = nullptr;  ///< Innermost first.
  std::size_t count = 0;
  bool cut = false;
  const native_path* next = nullptr;
};

/// The lasting copy, which owns what it points to. Null if it is new and the memory is used up.
const native_binary* lasting_copy(const native_binary& binary) noexcept;
const native_path* lasting_copy(const native_path& path) noexcept;

/// Its high bits are the well mixed ones.
constexpr std::uint64_t native_digest(std::uint64_t first, std::uint64_t second) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const std::uint64_t spread = first * golden_ratio;
  return (spread ^ (spread >> 32) ^ second) * golden_ratio;
}

}  // namespace library
