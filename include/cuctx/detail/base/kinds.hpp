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

constexpr const char* name_of(dtype type) {
  constexpr const char* names[] = {"opaque",      "bool",        "int8",      "int16",     "int32",
                                   "int64",       "uint8",       "uint16",    "uint32",    "uint64",
                                   "float8_e4m3", "float8_e5m2", "float16",   "bfloat16",  "float32",
                                   "float64",     "complex32",   "complex64", "complex128"};
  return names[type <= dtype::complex128 ? static_cast<std::size_t>(type) : 0];
}

/// Bytes per element; 0 for `opaque`.
constexpr std::size_t size_of(dtype type) {
  // An array here would be copied at each call.
  // clang-format off
  switch (type) {
    case dtype::boolean: case dtype::int8: case dtype::uint8: case dtype::float8_e4m3: case dtype::float8_e5m2: return 1;
    case dtype::int16: case dtype::uint16: case dtype::float16: case dtype::bfloat16: return 2;
    case dtype::int32: case dtype::uint32: case dtype::float32: case dtype::complex32: return 4;
    case dtype::int64: case dtype::uint64: case dtype::float64: case dtype::complex64: return 8;
    case dtype::complex128: return 16;
    case dtype::opaque: break;
  }
  // clang-format on
  return 0;
}

CUCTX_END
