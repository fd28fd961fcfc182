// Any number or pointer as a kind and 64 bits, on the host and on the device.
#pragma once

#include <cstring>
#include <type_traits>

#include "../base/kinds.hpp"
#include "../base/runtime.hpp"

CUCTX_BEGIN
template <class T, class = void>
struct dtype_of;
CUCTX_END

CUCTX_DETAIL_TYPES_BEGIN

enum class item : std::uint8_t {
  boolean,  // the numbers carry 8 bytes
  integer,
  unsigned_integer,
  float32,
  float64,
  pointer,
  opaque,
  text,       // a length and the bytes
  tensor,     // a tensor_head, the shape, and the strides if it has any
  list,       // a list_head, and 8 bytes for each number that it shows
  parameter,  // a parameter_head, which describes the next item
  struct_begin,
  struct_end,
  label,    // a text that names the number before it
  address,  // in the opaque item before it: 48 bits, under its offset; 0 where the rest were cut
};

struct number {
  item kind;
  std::uint64_t bits;
};

template <class T>
struct unrestricted {
  using type = T;
};
template <class T>
struct unrestricted<T* __restrict__> {
  using type = T*;
};

/// To the standard traits, a `__restrict__` pointer is no pointer.
template <class T>
using unqualified = typename unrestricted<std::remove_cv_t<T>>::type;

template <class T>
constexpr item item_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return item::boolean;
  } else if constexpr (std::is_enum_v<T>) {
    return item_of<std::underlying_type_t<T>>();
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    return std::is_signed_v<T> ? item::integer : item::unsigned_integer;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::is_same_v<T, float> ? item::float32 : item::float64;
  } else if constexpr (std::is_class_v<T>) {
    constexpr dtype type = dtype_of<T>::value;
    return type >= dtype::float8_e4m3 && type <= dtype::bfloat16 ? item::float32 : item::opaque;
  } else {
    return std::is_pointer_v<T> || std::is_null_pointer_v<T> ? item::pointer : item::opaque;
  }
}

template <class T>
constexpr item item_kind = item_of<unqualified<T>>();

/// From its bits, since PyTorch's flags take the conversion operators off these types.
template <class T>
CUCTX_DETAIL_EVERYWHERE double widened(const T& value) {
  constexpr dtype type = dtype_of<T>::value;
  constexpr int exponent_bits = type == dtype::bfloat16 ? 8 : type == dtype::float8_e4m3 ? 4 : 5;
  constexpr int fraction_bits = 8 * static_cast<int>(sizeof(T)) - 1 - exponent_bits;
  constexpr int top = (1 << exponent_bits) - 1;
  std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t> bits = 0;
  memcpy(&bits, &value, sizeof bits);
  const int fraction = bits & ((1 << fraction_bits) - 1);
  const int exponent = bits >> fraction_bits & top;
  const bool special = exponent == top && (type != dtype::float8_e4m3 || fraction == 7);
  const int power = (exponent != 0 ? exponent : 1) - top / 2 - fraction_bits;
  const auto scale_bits = static_cast<std::uint64_t>(special ? 2047 : 1023 + power) << 52U |
                          (special && fraction != 0 ? 1ULL << 51U : 0);
  double wide = 0;
  memcpy(&wide, &scale_bits, sizeof wide);
  if (!special) wide *= fraction + (exponent != 0 ? 1 << fraction_bits : 0);
  return bits >> (fraction_bits + exponent_bits) != 0 ? -wide : wide;
}

/// Never reads through a pointer.
template <class T>
CUCTX_DETAIL_EVERYWHERE CUCTX_DETAIL_INLINE number number_of([[maybe_unused]] const T& value) {
  constexpr item kind = item_kind<T>;
  std::uint64_t bits = 0;
  if constexpr (std::is_array_v<T>) {
    return {item::pointer, reinterpret_cast<std::uintptr_t>(&value[0])};
  } else if constexpr (kind == item::pointer) {
    bits = reinterpret_cast<std::uintptr_t>(value);
  } else if constexpr (kind == item::float32 || kind == item::float64) {
    double wide = 0;
    if constexpr (std::is_class_v<T>) {
      wide = widened(value);
    } else {
      wide = static_cast<double>(value);
    }
    memcpy(&bits, &wide, sizeof bits);
  } else if constexpr (kind != item::opaque) {
    bits = static_cast<std::uint64_t>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
  return {kind, bits};
}

CUCTX_DETAIL_TYPES_END
