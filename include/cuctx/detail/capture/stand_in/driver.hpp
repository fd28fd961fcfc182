// Stand-ins for the driver's launches, copies and memsets.
#pragma once

#include <cuda.h>

#include "support.hpp"

CUCTX_DETAIL_BEGIN

/// Looked up at run time, since a program that keeps a pointer under the function's name links no driver.
void* driver_symbol(std::atomic<void*>& known, const char* name) noexcept;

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

// clang-format off
// In the last argument, `real(arguments...)` makes the call.
#define CUCTX_DETAIL_FORWARD_TO_DRIVER(name, parameters, ...) \
  CUCTX_DETAIL_STAND_IN(name, CUresult operator() parameters const { \
    static std::atomic<void*> known{nullptr}; \
    const auto real = reinterpret_cast<decltype(&::name)>(driver_symbol(known, CUCTX_DETAIL_QUOTE(name))); \
    return real != nullptr ? static_cast<CUresult>(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND; \
  })

CUCTX_DETAIL_FORWARD_TO_DRIVER(cuLaunchKernel,
  (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** args, void** extra),
  recorded(driver_launch(f, explicit_stream(stream), shape_of({gx, gy, gz}, {bx, by, bz}, shared)),
           [&] { return real(f, gx, gy, gz, bx, by, bz, shared, stream, args, extra); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuLaunchCooperativeKernel,
  (CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared, CUstream stream, void** args),
  recorded(driver_launch(f, explicit_stream(stream), shape_of({gx, gy, gz}, {bx, by, bz}, shared, launch_shape::cooperative)),
           [&] { return real(f, gx, gy, gz, bx, by, bz, shared, stream, args); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuLaunchKernelEx, (const CUlaunchConfig* config, CUfunction f, void** args, void** extra),
  config == nullptr ? cudaErrorInvalidValue
                    : recorded(driver_launch(f, explicit_stream(config->hStream), configured_shape(*config)),
                               [&] { return real(config, f, args, extra); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuGraphLaunch, (CUgraphExec exec, CUstream stream),
  recorded(request_for(launch_kind::replay, explicit_stream(stream), exec, launch_shape{{}, {}, {}, 0, launch_shape::by_driver}),
           [&] { return real(exec, stream); }));

CUCTX_DETAIL_FORWARD_TO_DRIVER(cuMemcpyAsync, (CUdeviceptr dst, CUdeviceptr src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), as_pointer(src), count, [&] { return real(dst, src, count, stream); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuMemcpyDtoDAsync, (CUdeviceptr dst, CUdeviceptr src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), as_pointer(src), count, [&] { return real(dst, src, count, stream); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuMemcpyHtoDAsync, (CUdeviceptr dst, const void* src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), src, count, [&] { return real(dst, src, count, stream); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuMemcpyDtoHAsync, (void* dst, CUdeviceptr src, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), dst, as_pointer(src), count, [&] { return real(dst, src, count, stream); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuMemsetD8Async, (CUdeviceptr dst, unsigned char value, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), nullptr, count, [&] { return real(dst, value, count, stream); }));
CUCTX_DETAIL_FORWARD_TO_DRIVER(cuMemsetD32Async, (CUdeviceptr dst, unsigned value, size_t count, CUstream stream),
  driver_copy(explicit_stream(stream), as_pointer(dst), nullptr, 4 * count, [&] { return real(dst, value, count, stream); }));
#undef CUCTX_DETAIL_FORWARD_TO_DRIVER

#define CUCTX_DETAIL_USE_DRIVER \
  CUCTX_DETAIL_USE(cuLaunchKernel) CUCTX_DETAIL_USE(cuLaunchCooperativeKernel) \
  CUCTX_DETAIL_USE(cuLaunchKernelEx) CUCTX_DETAIL_USE(cuGraphLaunch) CUCTX_DETAIL_USE(cuMemcpyAsync) \
  CUCTX_DETAIL_USE(cuMemcpyDtoDAsync) CUCTX_DETAIL_USE(cuMemcpyHtoDAsync) \
  CUCTX_DETAIL_USE(cuMemcpyDtoHAsync) CUCTX_DETAIL_USE(cuMemsetD8Async) CUCTX_DETAIL_USE(cuMemsetD32Async)
// clang-format on

CUCTX_DETAIL_STAND_INS_END
