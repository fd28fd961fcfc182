// Element types, and the map from C++ types to them.
#pragma once
#include "detail/base/enter.hpp"

#include <type_traits>

#include "detail/capture/numbers.hpp"

// Declared here so that users of float alone don't pay for compiling CUDA's arithmetic headers.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier)

CUCTX_BEGIN

namespace detail {

template <class T>
constexpr dtype arithmetic_dtype() {
  if constexpr (std::is_same_v<T, bool>) {
    return dtype::boolean;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int first = static_cast<int>(std::is_signed_v<T> ? dtype::int8 : dtype::uint8);
    constexpr int step = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
    return sizeof(T) <= 8 ? static_cast<dtype>(first + step) : dtype::opaque;
  } else if constexpr (std::is_same_v<T, float>) {
    return dtype::float32;
  } else {
    return std::is_same_v<T, double> ? dtype::float64 : dtype::opaque;
  }
}

template <dtype Type>
using dtype_constant = std::integral_constant<dtype, Type>;

}  // namespace detail

/// Specialize this, with a `static constexpr dtype value`, for an element type of your own.
template <class T, class>
struct dtype_of : detail::dtype_constant<detail::arithmetic_dtype<T>()> {};

template <>
struct dtype_of<__half> : detail::dtype_constant<dtype::float16> {};
template <>
struct dtype_of<__nv_bfloat16> : detail::dtype_constant<dtype::bfloat16> {};
template <>
struct dtype_of<__nv_fp8_e4m3> : detail::dtype_constant<dtype::float8_e4m3> {};
template <>
struct dtype_of<__nv_fp8_e5m2> : detail::dtype_constant<dtype::float8_e5m2> {};
// cuComplex and cuDoubleComplex are these two.
template <>
struct dtype_of<float2> : detail::dtype_constant<dtype::complex64> {};
template <>
struct dtype_of<double2> : detail::dtype_constant<dtype::complex128> {};

// The complex types of the standard library, libcu++, Thrust and c10.
template <template <class> class Complex, class Part>
struct dtype_of<Complex<Part>, std::void_t<decltype(std::declval<const Complex<Part>&>().imag())>>
    : detail::dtype_constant<dtype_of<Part>::value == dtype::float16   ? dtype::complex32
                             : dtype_of<Part>::value == dtype::float32 ? dtype::complex64
                             : dtype_of<Part>::value == dtype::float64 ? dtype::complex128
                                                                       : dtype::opaque> {};

CUCTX_END

#include "detail/base/leave.hpp"
