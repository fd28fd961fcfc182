// The public enums that both the hot path and the reports use.
#pragma once

#include <cstddef>
#include <cstdint>

#include "config.hpp"

CUCTX_BEGIN

enum class dtype : std::uint8_t {
  opaque,  // a struct, a vector type or void
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
  complex32,
  complex64,
  complex128,
};

enum class mode : std::uint8_t {
  record,  ///< Remember each launch on the host.
  trace,   ///< Also have the GPU mark where each launch begins and ends.
  sync,    ///< Check the arguments, and synchronize before and after each launch.
};

constexpr const char* name_of(mode m) {
  return m == mode::record ? "record" : m == mode::trace ? "trace" : "sync";
}

enum class launch_kind : std::uint8_t { kernel, expression, replay, copy };

namespace detail {

struct dtype_entry {
  const char* name;
  std::size_t bytes;
};

constexpr dtype_entry dtype_entry_of(dtype type) {
  constexpr dtype_entry table[] = {{"opaque", 0},    {"bool", 1},      {"int8", 1},        {"int16", 2},
                                   {"int32", 4},     {"int64", 8},     {"uint8", 1},       {"uint16", 2},
                                   {"uint32", 4},    {"uint64", 8},    {"float8_e4m3", 1}, {"float8_e5m2", 1},
                                   {"float16", 2},   {"bfloat16", 2},  {"float32", 4},     {"float64", 8},
                                   {"complex32", 4}, {"complex64", 8}, {"complex128", 16}};
  const auto index = static_cast<std::size_t>(type);
  return table[index < sizeof table / sizeof *table ? index : 0];
}

/// Structs and vectors may hold anything, and `float2` and `double2` count as complex types.
constexpr bool may_be_read_as(dtype given, dtype read) {
  return given == read || given == dtype::opaque || read == dtype::opaque ||
         (read >= dtype::complex64 && given < dtype::complex32);
}

constexpr int no_mode = -1;

constexpr bool same_text(const char* a, const char* b) {
  return *a == *b && (*a == '\0' || same_text(a + 1, b + 1));
}

constexpr int mode_named(const char* name) {
  for (int m = 0; m <= static_cast<int>(mode::sync); ++m) {
    if (same_text(name, name_of(static_cast<mode>(m)))) return m;
  }
  return no_mode;
}

}  // namespace detail

constexpr const char* name_of(dtype type) { return detail::dtype_entry_of(type).name; }

/// Bytes per element; 0 for `opaque`.
constexpr std::size_t size_of(dtype type) { return detail::dtype_entry_of(type).bytes; }

CUCTX_END
