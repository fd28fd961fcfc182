// Stand-ins for the runtime's launches and waits, and for its calls on devices and streams.
#pragma once

#include "support.hpp"

CUCTX_DETAIL_BEGIN

void before_stream_destroy(cudaStream_t stream) noexcept;
void after_limit_change() noexcept;
/// Also loads what cuctx couldn't while a kernel might have been running.
cudaError_t end_device_sync(const sync_ticket& ticket, cudaError_t status) noexcept;

inline namespace CUCTX_DETAIL_STREAM_NAMESPACE {

inline cudaError_t configured(const cudaLaunchConfig_t* config, const void* function,
                              const real_call& enqueue) {
  if (config == nullptr) return enqueue();
  const launch_shape shape = with_attributes(
      shape_of(config->gridDim, config->blockDim, config->dynamicSmemBytes), config->attrs, config->numAttrs);
  return recorded(request_for(launch_kind::kernel, explicit_stream(config->stream), function, shape),
                  enqueue);
}

}  // namespace CUCTX_DETAIL_STREAM_NAMESPACE

CUCTX_DETAIL_END

CUCTX_DETAIL_STAND_INS_BEGIN

// clang-format off
CUCTX_DETAIL_FORWARD(cudaSetDevice, (int device), noted(::cudaSetDevice(device), "cudaSetDevice device", device));
CUCTX_DETAIL_STAND_IN(cudaDeviceSetLimit,
  cudaError_t operator()(cudaLimit limit, size_t value) const {
    const cudaError_t status = ::cudaDeviceSetLimit(limit, value);
    if (status == cudaSuccess) after_limit_change();
    return noted(status, "cudaDeviceSetLimit limit value", limit, value);
  });
CUCTX_DETAIL_STAND_IN(cudaDeviceSynchronize,
  cudaError_t operator()() const {
    const sync_ticket ticket = begin_sync(nullptr);
    return noted(end_device_sync(ticket, ::cudaDeviceSynchronize()), "cudaDeviceSynchronize");
  });
CUCTX_DETAIL_STAND_IN(cudaStreamSynchronize,
  cudaError_t operator()(cudaStream_t stream) const {
    const sync_ticket ticket = begin_sync(explicit_stream(stream));
    return noted(end_sync(ticket, ::cudaStreamSynchronize(stream)), "cudaStreamSynchronize stream", stream);
  });
CUCTX_DETAIL_STAND_IN(cudaStreamQuery,
  cudaError_t operator()(cudaStream_t stream) const {
    const sync_ticket ticket = begin_sync(explicit_stream(stream));
    return noted(end_sync(ticket, ::cudaStreamQuery(stream)), "cudaStreamQuery stream", stream);
  });
CUCTX_DETAIL_STAND_IN(cudaStreamDestroy,
  cudaError_t operator()(cudaStream_t stream) const {
    before_stream_destroy(stream);
    return noted(::cudaStreamDestroy(stream), "cudaStreamDestroy stream", stream);
  });

CUCTX_DETAIL_STAND_IN(cudaLaunchKernel,
  template <class Kernel>
  cudaError_t operator()(Kernel* kernel, dim3 grid, dim3 block, void** args, size_t shared = 0, cudaStream_t stream = nullptr) const {
    const auto* function = reinterpret_cast<const void*>(kernel);
    return recorded(request_for(launch_kind::kernel, explicit_stream(stream), function, shape_of(grid, block, shared)),
                    [&] { return ::cudaLaunchKernel(function, grid, block, args, shared, stream); });
  });
CUCTX_DETAIL_STAND_IN(cudaLaunchCooperativeKernel,
  template <class Kernel>
  cudaError_t operator()(Kernel* kernel, dim3 grid, dim3 block, void** args, size_t shared = 0, cudaStream_t stream = nullptr) const {
    const auto* function = reinterpret_cast<const void*>(kernel);
    return recorded(request_for(launch_kind::kernel, explicit_stream(stream), function, shape_of(grid, block, shared, launch_shape::cooperative)),
                    [&] { return ::cudaLaunchCooperativeKernel(function, grid, block, args, shared, stream); });
  });
CUCTX_DETAIL_FORWARD(cudaLaunchKernelExC, (const cudaLaunchConfig_t* config, const void* function, void** args),
  configured(config, function, [&] { return ::cudaLaunchKernelExC(config, function, args); }));
CUCTX_DETAIL_STAND_IN(cudaLaunchKernelEx,
  template <class... Parameters, class... Given>
  cudaError_t operator()(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Given&&... given) const {
    return configured(config, reinterpret_cast<const void*>(kernel), [&] { return ::cudaLaunchKernelEx(config, kernel, static_cast<Given&&>(given)...); });
  }
  template <class Handle, class... Given, std::enable_if_t<!std::is_function_v<Handle>, int> = 0>
  cudaError_t operator()(const cudaLaunchConfig_t* config, Handle* kernel, Given&&... given) const {
    return configured(config, nullptr, [&] { return ::cudaLaunchKernelEx(config, kernel, static_cast<Given&&>(given)...); });
  });

#if defined(__CUDACC__)
/// nvcc turns `<<<>>>` into a call of this name, and skips the launch unless it returns 0. It has to be a
/// plain function: an object crashes nvcc.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
inline unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block = 1, size_t shared = 0,
                                            struct CUstream_st* stream = nullptr) {
  call* current = innermost_call;
  const bool enclosed =
      current == nullptr || (current->progress.open && current->request_made.kind != launch_kind::kernel);
  if (!enclosed && current->begin(request_for(launch_kind::kernel, explicit_stream(stream), nullptr,
                                              shape_of(grid, block, shared))) != cudaSuccess) {
    return 1;
  }
  return ::__cudaPushCallConfiguration(grid, block, shared, stream);
}
#define CUCTX_DETAIL_USE_CHEVRONS using ::cuctx::detail::stand_in::__cudaPushCallConfiguration;
#else
#define CUCTX_DETAIL_USE_CHEVRONS
#endif

#define CUCTX_DETAIL_USE_STREAMS \
  CUCTX_DETAIL_USE(cudaSetDevice) CUCTX_DETAIL_USE(cudaDeviceSetLimit) \
  CUCTX_DETAIL_USE(cudaDeviceSynchronize) CUCTX_DETAIL_USE(cudaStreamSynchronize) \
  CUCTX_DETAIL_USE(cudaStreamQuery) CUCTX_DETAIL_USE(cudaStreamDestroy) CUCTX_DETAIL_USE(cudaLaunchKernel) \
  CUCTX_DETAIL_USE(cudaLaunchCooperativeKernel) CUCTX_DETAIL_USE(cudaLaunchKernelExC) \
  CUCTX_DETAIL_USE(cudaLaunchKernelEx) CUCTX_DETAIL_USE_CHEVRONS
// clang-format on

CUCTX_DETAIL_STAND_INS_END
