// What the linker puts in place of the runtime's functions that linker_options lists.
#include "launches.hpp"

using namespace cuctx::detail;

namespace {

cudaStream_t or_default(cudaStream_t stream, cudaStream_t default_stream) {
  return stream != nullptr ? stream : default_stream;
}

launch_request kernel_request(const void* function, const launch_shape& shape, cudaStream_t stream) {
  return request_for(cuctx::launch_kind::kernel, stream, function, shape);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
// clang-format off
// Reports fold a stack up to the frame of a wrapper, so none may end in a tail call; each has a closure to keep.
#define CUCTX_WRAP(name, weakness, parameters, ...) \
  extern "C" weakness cudaError_t __real_##name parameters; \
  extern "C" [[gnu::used, gnu::noinline]] CUCTX_DETAIL_LOCAL cudaError_t __wrap_##name parameters { __VA_ARGS__ }

#define CUCTX_WRAP_LAUNCH(name, weakness, is_handle, flags, default_stream) \
  CUCTX_WRAP(name, weakness, (const void* function, dim3 grid, dim3 block, void** values, size_t shared, cudaStream_t stream), \
    return library::record_launch(kernel_request(function, shape_of(grid, block, shared, flags), or_default(stream, default_stream)), \
                                  is_handle, values, [&] { return __real_##name(function, grid, block, values, shared, stream); });)

// The stubs of CUDA 12 have no function of their own.
#if CUDART_VERSION >= 13000
#define CUCTX_FROM_13
#else
#define CUCTX_FROM_13 [[gnu::weak]]
#endif

#define CUCTX_WRAP_ALL(suffix, default_stream) \
  CUCTX_WRAP_LAUNCH(__cudaLaunchKernel##suffix, CUCTX_FROM_13, true, 0, default_stream) \
  CUCTX_WRAP_LAUNCH(cudaLaunchKernel##suffix, , false, 0, default_stream) \
  CUCTX_WRAP_LAUNCH(cudaLaunchCooperativeKernel##suffix, , false, launch_shape::cooperative, default_stream) \
  CUCTX_WRAP(cudaLaunchKernelExC##suffix, , (const cudaLaunchConfig_t* config, const void* function, void** values), \
    const auto real = [&] { return __real_cudaLaunchKernelExC##suffix(config, function, values); }; \
    if (config == nullptr) return real(); \
    const launch_shape shape = with_attributes(shape_of(config->gridDim, config->blockDim, config->dynamicSmemBytes), config->attrs, config->numAttrs); \
    return library::record_launch(kernel_request(function, shape, or_default(config->stream, default_stream)), false, values, [&] { return real(); });) \
  CUCTX_WRAP(cudaFreeAsync##suffix, , (void* address, cudaStream_t stream), \
    return library::record_free(address, true, [&] { return __real_cudaFreeAsync##suffix(address, stream); });)

CUCTX_WRAP_ALL(, cudaStreamLegacy)
CUCTX_WRAP_ALL(_ptsz, cudaStreamPerThread)
CUCTX_WRAP(cudaGetLastError, , (), return library::note_last_error(__real_cudaGetLastError());)
CUCTX_WRAP(cudaFree, , (void* address), return library::record_free(address, false, [&] { return __real_cudaFree(address); });)
CUCTX_WRAP(cudaFreeHost, , (void* address), return library::record_free(address, false, [&] { return __real_cudaFreeHost(address); });)
// clang-format on
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
