// Generated from include/cuctx by tools/single_header.py: don't edit.
// SPDX-License-Identifier: MIT
#pragma once
// What the two PyTorch adapters share. Include torch.hpp or torch_stable.hpp instead.

#include <optional>
#include <string_view>
#include <type_traits>

#include "../cuctx.hpp"

namespace c10 {
struct Half;
struct BFloat16;
struct Float8_e4m3fn;
struct Float8_e5m2;
}  // namespace c10

CUCTX_BEGIN

template <>
struct dtype_of<c10::Half> : detail::dtype_constant<dtype::float16> {};
template <>
struct dtype_of<c10::BFloat16> : detail::dtype_constant<dtype::bfloat16> {};
template <>
struct dtype_of<c10::Float8_e4m3fn> : detail::dtype_constant<dtype::float8_e4m3> {};
template <>
struct dtype_of<c10::Float8_e5m2> : detail::dtype_constant<dtype::float8_e5m2> {};

namespace detail {

/// An undefined or absent tensor.
inline tensor no_tensor(std::string_view name) { return {name, nullptr, dtype::opaque, {0}}; }

template <class ScalarType>
constexpr dtype torch_dtype(ScalarType type) {
  switch (type) {
    case ScalarType::Bool: return dtype::boolean;
    case ScalarType::Char: return dtype::int8;
    case ScalarType::Short: return dtype::int16;
    case ScalarType::Int: return dtype::int32;
    case ScalarType::Long: return dtype::int64;
    case ScalarType::Byte: return dtype::uint8;
    case ScalarType::UInt16: return dtype::uint16;
    case ScalarType::UInt32: return dtype::uint32;
    case ScalarType::UInt64: return dtype::uint64;
    case ScalarType::Float8_e4m3fn: return dtype::float8_e4m3;
    case ScalarType::Float8_e5m2: return dtype::float8_e5m2;
    case ScalarType::Half: return dtype::float16;
    case ScalarType::BFloat16: return dtype::bfloat16;
    case ScalarType::Float: return dtype::float32;
    case ScalarType::Double: return dtype::float64;
    case ScalarType::ComplexHalf: return dtype::complex32;
    case ScalarType::ComplexFloat: return dtype::complex64;
    case ScalarType::ComplexDouble: return dtype::complex128;
    default: return dtype::opaque;
  }
}

/// The GPU that holds an argument; negative if it is no framework's tensor on one.
template <class Given>
int device_of_argument([[maybe_unused]] const Given& given) {
  if constexpr (is_named<Given>) {
    return device_of_argument(given.value);
  } else if constexpr (is_adapted<Given>) {
    return device_of_argument(tensor("", given));
  } else if constexpr (std::is_same_v<Given, tensor>) {
    return tensor_access::head(given).device;
  } else {
    return -1;
  }
}

/// PyTorch's default stream is the legacy one, however this file was compiled.
inline stream_type torch_stream(void* handle) {
#if !defined(CUCTX_DETAIL_HIP)
  if (handle == nullptr) return cudaStreamLegacy;
#endif
  return static_cast<stream_type>(handle);
}

/// `Place` makes a device current while it lives (a negative one keeps the current), and knows its stream.
template <class Place, class Call, class... Parameters, class... Given>
void torch_launch(Call&& current, void (*kernel)(Parameters...), const launch_config& config,
                  Given&&... given) {
  int device = -1;
  // What a reference is bound to may be on the device. `launch` has the message for a wrong count.
  if constexpr (sizeof...(Parameters) == sizeof...(Given)) {
    static_cast<void>(
        ((!std::is_reference_v<Parameters> && (device = device_of_argument(given)) >= 0) || ...));
  }
  const Place place(device);
  launch(static_cast<Call&&>(current), kernel,
         config.on(config.has_stream() ? torch_stream(config.stream()) : place.stream()),
         static_cast<Given&&>(given)...);
}

template <class Place, class... Given>
void torch_launch(const call&, kernel_with_its_template_arguments_or_else_use_CUCTX_CHECK_with_chevrons,
                  anything, Given&&...) {
  explain_launch_syntax<Given...>();
}

}  // namespace detail

template <class T>
struct tensor_traits<std::optional<T>, std::enable_if_t<detail::is_adapted<T>>> {
  static tensor describe(std::string_view name, const std::optional<T>& t) {
    return t ? tensor(name, *t) : detail::no_tensor(name);
  }
};

CUCTX_END

/// CUCTX_LAUNCH on the device of the first GPU tensor among the arguments, and on PyTorch's current stream
/// there unless a stream is given.
#define CUCTX_TORCH_LAUNCH(...)                                             \
  ::cuctx::detail::torch_launch<::cuctx::detail::CUCTX_DETAIL_TORCH_PLACE>( \
      CUCTX_DETAIL_CALL(CUCTX_DETAIL_RAISE, #__VA_ARGS__), __VA_ARGS__)
