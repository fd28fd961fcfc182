// Stand-ins for the driver's launches, copies and memsets.
//
// Programs often keep pointers under these names, which an object would hide. So these are overloads of the
// real functions, which win if any argument needs converting, as a null or an `int` does. A call that they
// don't get is recorded by its text.
#pragma once

#include <cuda.h>

#include "support.hpp"

CUCTX_DETAIL_BEGIN

/// Once it has been forwarded, a 0 is no null pointer any more.
template <class Parameter, class Given>
constexpr bool stands_for_null = std::is_pointer_v<Parameter> && std::is_integral_v<Given>;

/// A call with a class among its arguments may be meant for an overload of the program's.
template <class Parameter, class Given>
constexpr bool passes_as =
    std::is_scalar_v<Given> && (std::is_convertible_v<Given, Parameter> || stands_for_null<Parameter, Given>);

template <class Parameter, class Given>
Parameter as_parameter([[maybe_unused]] Given given) {
  if constexpr (stands_for_null<Parameter, Given>) {
    return nullptr;
  } else {
    return static_cast<Parameter>(given);
  }
}

template <class... Parameters, class... Given,
          std::enable_if_t<(passes_as<Parameters, Given> && ...), int> = 0>
CUresult call_typed(runtime_function<Parameters...> typed, Given... given) {
  return static_cast<CUresult>(typed(as_parameter<Parameters>(given)...));
}

inline const void* as_pointer(CUdeviceptr address) { return reinterpret_cast<const void*>(address); }

inline cudaError_t driver_copy(CUstream stream, const void* to, const void* from, std::size_t bytes,
                               const real_call& enqueue) {
  return recorded_copy(stream, to, from, bytes, enqueue, launch_shape::by_driver);
}

inline launch_request driver_launch(CUfunction function, CUstream stream, const launch_shape& shape) {
  launch_request request = request_for(launch_kind::kernel, stream, function, shape);
  request.shape.flags |= launch_shape::by_driver;
  return request;
}

template <class Launch>
launch_shape shape_in(const Launch& l, std::uint64_t flags = 0) {
  return shape_of({l.gridDimX, l.gridDimY, l.gridDimZ}, {l.blockDimX, l.blockDimY, l.blockDimZ},
                  l.sharedMemBytes, flags);
}

inline launch_shape configured_shape(const CUlaunchConfig& config) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  return with_attributes(shape_in(config), reinterpret_cast<const cudaLaunchAttribute*>(config.attrs),
                         config.numAttrs);
}

CUCTX_DETAIL_END

CUCTX_DETAIL_STAND_INS_BEGIN

namespace overloads {

// clang-format off
#define CUCTX_DETAIL_OVERLOAD(name, parameters, ...) \
  inline cudaError_t name##_typed parameters { return __VA_ARGS__; } \
  template <class... Given> \
  auto name(Given... given) -> decltype(call_typed(name##_typed, given...)) { return call_typed(name##_typed, given...); }

CUCTX_DETAIL_OVERLOAD(cuLaunchKernel,
  (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** args, void** extra),
  recorded(driver_launch(f, explicit_stream(stream), shape_of({gx, gy, gz}, {bx, by, bz}, shared)),
           [&] { return ::cuLaunchKernel(f, gx, gy, gz, bx, by, bz, shared, stream, args, extra); }))
CUCTX_DETAIL_OVERLOAD(cuLaunchCooperativeKernel,
  (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** args),
  recorded(driver_launch(f, explicit_stream(stream), shape_of({gx, gy, gz}, {bx, by, bz}, shared, launch_shape::cooperative)),
           [&] { return ::cuLaunchCooperativeKernel(f, gx, gy, gz, bx, by, bz, shared, stream, args); }))
CUCTX_DETAIL_OVERLOAD(cuLaunchKernelEx, (const CUlaunchConfig* config, CUfunction f, void** args, void** extra),
  config == nullptr ? cudaErrorInvalidValue
                    : recorded(driver_launch(f, explicit_stream(config->hStream), configured_shape(*config)),
                               [&] { return ::cuLaunchKernelEx(config, f, args, extra); }))
CUCTX_DETAIL_OVERLOAD(cuGraphLaunch, (CUgraphExec exec, CUstream stream),
  recorded(request_for(launch_kind::replay, explicit_stream(stream), exec, no_shape(launch_shape::by_driver)),
           [&] { return ::cuGraphLaunch(exec, stream); }))

CUCTX_DETAIL_OVERLOAD(cuMemcpyAsync, (CUdeviceptr dst, CUdeviceptr src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), as_pointer(src), count, [&] { return ::cuMemcpyAsync(dst, src, count, stream); }))
CUCTX_DETAIL_OVERLOAD(cuMemcpyDtoDAsync, (CUdeviceptr dst, CUdeviceptr src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), as_pointer(src), count, [&] { return ::cuMemcpyDtoDAsync(dst, src, count, stream); }))
CUCTX_DETAIL_OVERLOAD(cuMemcpyHtoDAsync, (CUdeviceptr dst, const void* src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), src, count, [&] { return ::cuMemcpyHtoDAsync(dst, src, count, stream); }))
CUCTX_DETAIL_OVERLOAD(cuMemcpyDtoHAsync, (void* dst, CUdeviceptr src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), dst, as_pointer(src), count, [&] { return ::cuMemcpyDtoHAsync(dst, src, count, stream); }))
CUCTX_DETAIL_OVERLOAD(cuMemsetD8Async, (CUdeviceptr dst, unsigned char value, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), nullptr, count, [&] { return ::cuMemsetD8Async(dst, value, count, stream); }))
CUCTX_DETAIL_OVERLOAD(cuMemsetD32Async, (CUdeviceptr dst, unsigned value, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), nullptr, 4 * count, [&] { return ::cuMemsetD32Async(dst, value, count, stream); }))
#undef CUCTX_DETAIL_OVERLOAD
// clang-format on

}  // namespace overloads

CUCTX_DETAIL_STAND_INS_END
