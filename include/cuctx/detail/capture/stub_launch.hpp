// Has nvcc's stubs in this file launch through cuctx, which is the only way to the arguments of `<<<>>>`.
#pragma once

#include <atomic>

#include "../base/runtime.hpp"

CUCTX_BEGIN
namespace CUCTX_DETAIL_LOCAL detail {

struct stub_launch {
  const void* function;  // From CUDA 13, the driver's handle of the kernel.
  dim3 grid;
  dim3 block;
  void** arguments;
  std::size_t shared_bytes;
  stream_type stream;
  stream_type default_stream;
  error_type (*runtime)(const void*, dim3, dim3, void**, std::size_t, stream_type);

  error_type operator()() const { return runtime(function, grid, block, arguments, shared_bytes, stream); }
};

/// Makes the launch.
inline std::atomic<error_type (*)(const stub_launch&)> launch_listener{nullptr};
/// Then the linker's wrapper hears of it instead.
inline std::atomic<bool> has_all_launches{false};

inline error_type launch_from_stub(const stub_launch& launch) {
  const auto listener = launch_listener.load(std::memory_order_relaxed);
  return listener != nullptr && !has_all_launches.load(std::memory_order_relaxed) ? listener(launch)
                                                                                  : launch();
}

}  // namespace CUCTX_DETAIL_LOCAL detail
CUCTX_END

#if defined(__NVCC__) && defined(__CUDACC__) && !defined(__CUDA_ARCH__) && !defined(CUCTX_FALLBACK) && \
    !defined(CUCTX_DISABLE)
#if CUDART_VERSION < 13000

/// A stub names its kernel by a `char*`, which this overload suits best.
template <class = void>
static cudaError_t cudaLaunchKernel(char* function, dim3 grid, dim3 block, void** arguments, size_t shared,
                                    cudaStream_t stream) {
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
  cudaStream_t default_stream = cudaStreamPerThread;
#else
  cudaStream_t default_stream = cudaStreamLegacy;
#endif
  return ::cuctx::detail::launch_from_stub(
      {function, grid, block, arguments, shared, stream, default_stream, ::cudaLaunchKernel});
}

#elif CUDART_VERSION < 14000 && !defined(__NV_LEGACY_LAUNCH) && !defined(__clang__)

// No overload can suit a stub's call better, so the runtime's function, which only stubs call, is declared
// again under another symbol.
// clang-format off
#define CUCTX_DETAIL_RELAY(name, relay, default_stream) \
  extern "C" cudaError_t cuctx_detail_real##name(const void*, dim3, dim3, void**, size_t, cudaStream_t) __asm__(#name); \
  extern "C" cudaError_t name(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t) __asm__(CUCTX_DETAIL_QUOTE(relay)); \
  extern "C" [[gnu::used]] CUCTX_DETAIL_LOCAL inline cudaError_t relay(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) { \
    return ::cuctx::detail::launch_from_stub({kernel, grid, block, arguments, shared, stream, default_stream, cuctx_detail_real##name}); \
  }
CUCTX_DETAIL_RELAY(__cudaLaunchKernel, CUCTX_DETAIL_JOIN(cuctx_detail_launch_, CUCTX_DETAIL_ABI), cudaStreamLegacy)
CUCTX_DETAIL_RELAY(__cudaLaunchKernel_ptsz, CUCTX_DETAIL_JOIN(cuctx_detail_launch_ptsz_, CUCTX_DETAIL_ABI), cudaStreamPerThread)
#undef CUCTX_DETAIL_RELAY
// clang-format on

#endif
#endif
