// Stand-ins for runtime functions, visible only inside a checking macro. Each forwards its arguments, keeps
// them if the call fails, and tells the history what a success means.
//
// They are objects because an object turns off argument-dependent lookup, which would find the real function
// as well. Under `--default-stream per-thread`, CUDA's macros rename a stand-in along with its function.
#pragma once

#include "call.hpp"

#if !defined(CUCTX_FALLBACK)

CUCTX_DETAIL_BEGIN

/// A synchronization covers the launches that were issued before it began. A null stream is the device.
struct sync_ticket {
  std::uint64_t time;
  std::atomic<std::uint64_t>* watermark;  // Null if it covers nothing.
};
sync_ticket begin_sync(cudaStream_t stream) noexcept;
cudaError_t end_sync(const sync_ticket& ticket, cudaError_t status) noexcept;

std::uint64_t allocation_bytes(const void* address) noexcept;
void after_allocation(const void* address, std::size_t bytes) noexcept;
void after_free(const void* address, std::uint64_t bytes, bool stream_ordered) noexcept;
void before_stream_destroy(cudaStream_t stream) noexcept;
void before_capture() noexcept;
void after_limit_change() noexcept;
/// With a null graph, the exec is gone.
void after_graph_change(cudaGraphExec_t exec, cudaGraph_t graph) noexcept;

/// Adds the runtime's or the driver's launch attributes, which are laid out alike.
inline launch_shape with_attributes(launch_shape shape, const cudaLaunchAttribute* given, unsigned count) {
  for (unsigned i = 0; given != nullptr && i < count; ++i) {
    cudaLaunchAttribute one;
    std::memcpy(&one, given + i, sizeof one);
    const cudaLaunchAttributeValue& value = one.val;
    if (one.id == cudaLaunchAttributeCooperative && value.cooperative != 0)
      shape.flags |= launch_shape::cooperative;
    if (one.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
        value.programmaticStreamSerializationAllowed != 0)
      shape.flags |= launch_shape::dependent;
    if (one.id != cudaLaunchAttributeClusterDimension) continue;
    shape.flags |= launch_shape::clustered;
    shape.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
  }
  return shape;
}

template <class... Values>
CUCTX_DETAIL_INLINE cudaError_t noted(cudaError_t status, const char* signature, Values... values) {
  if (CUCTX_DETAIL_UNLIKELY(status != cudaSuccess) && innermost_call != nullptr) {
    innermost_call->note(signature, {number_of(values)...});
  }
  return status;
}

/// Any `T**`, as the runtime's allocation templates take.
struct out_pointer {
  template <class T>
  out_pointer(T** typed)
      : to(static_cast<void**>(const_cast<void*>(static_cast<const volatile void*>(typed)))) {}
  template <class T, std::enable_if_t<std::is_convertible_v<T, void**>, int> = 0>
  out_pointer(T&& convertible) : to(convertible) {}  // NOLINT(bugprone-forwarding-reference-overload)

  cudaError_t allocated(cudaError_t status, const char* signature, std::size_t size) const {
    if (status == cudaSuccess) after_allocation(*to, size);
    return noted(status, signature, size);
  }

  void** to;
};

template <class Free>
cudaError_t freeing(void* address, bool stream_ordered, Free free) {
  const std::uint64_t bytes = allocation_bytes(address);
  const cudaError_t status = free();
  if (status == cudaSuccess) after_free(address, bytes, stream_ordered);
  return status;
}

template <class Enqueue>
cudaError_t recorded(const launch_request& request, Enqueue enqueue) {
  if (innermost_call == nullptr) return enqueue();
  return innermost_call->around(request, [](void* f) { return (*static_cast<Enqueue*>(f))(); }, &enqueue);
}

inline cudaError_t instantiated(cudaError_t status, const cudaGraphExec_t* exec, cudaGraph_t graph) {
  if (status == cudaSuccess) after_graph_change(*exec, graph);
  return noted(status, "cudaGraphInstantiate graph", graph);
}

inline namespace CUCTX_DETAIL_STREAM_NAMESPACE {

template <class Enqueue>
cudaError_t configured(const cudaLaunchConfig_t* config, const void* function, Enqueue enqueue) {
  if (config == nullptr) return enqueue();
  const launch_shape shape = with_attributes(
      shape_of(config->gridDim, config->blockDim, config->dynamicSmemBytes), config->attrs, config->numAttrs);
  return recorded(request_for(launch_kind::kernel, explicit_stream(config->stream), function, shape),
                  enqueue);
}

namespace stand_in {

// Defines the object `name`; the rest of the arguments are the members of its type.
#define CUCTX_DETAIL_STAND_IN(name, ...) \
  struct name##_type {                   \
    __VA_ARGS__                          \
  };                                     \
  [[maybe_unused]] inline constexpr name##_type name {}
#define CUCTX_DETAIL_FORWARD(name, parameters, ...) \
  CUCTX_DETAIL_STAND_IN(name, cudaError_t operator() parameters const { return __VA_ARGS__; })

// clang-format off
CUCTX_DETAIL_FORWARD(cudaMalloc, (out_pointer p, size_t size),
  p.allocated(::cudaMalloc(p.to, size), "cudaMalloc size", size));
CUCTX_DETAIL_FORWARD(cudaMallocManaged, (out_pointer p, size_t size, unsigned flags = cudaMemAttachGlobal),
  p.allocated(::cudaMallocManaged(p.to, size, flags), "cudaMallocManaged size", size));
CUCTX_DETAIL_FORWARD(cudaMallocHost, (out_pointer p, size_t size, unsigned flags = 0),
  p.allocated(::cudaMallocHost(p.to, size, flags), "cudaMallocHost size", size));
CUCTX_DETAIL_FORWARD(cudaHostAlloc, (out_pointer p, size_t size, unsigned flags),
  p.allocated(::cudaHostAlloc(p.to, size, flags), "cudaHostAlloc size", size));
CUCTX_DETAIL_STAND_IN(cudaMallocAsync,
  cudaError_t operator()(out_pointer p, size_t size, cudaStream_t stream) const {
    return p.allocated(::cudaMallocAsync(p.to, size, stream), "cudaMallocAsync size", size);
  }
  cudaError_t operator()(out_pointer p, size_t size, cudaMemPool_t pool, cudaStream_t stream) const {
    return p.allocated(::cudaMallocAsync(p.to, size, pool, stream), "cudaMallocAsync size", size);
  });

CUCTX_DETAIL_FORWARD(cudaFree, (void* p),
  noted(freeing(p, false, [&] { return ::cudaFree(p); }), "cudaFree devPtr", p));
CUCTX_DETAIL_FORWARD(cudaFreeHost, (void* p),
  noted(freeing(p, false, [&] { return ::cudaFreeHost(p); }), "cudaFreeHost ptr", p));
CUCTX_DETAIL_FORWARD(cudaFreeAsync, (void* p, cudaStream_t stream),
  noted(freeing(p, true, [&] { return ::cudaFreeAsync(p, stream); }), "cudaFreeAsync devPtr stream", p, stream));

// Only a copy from the device to the host is sure to have waited for its stream.
CUCTX_DETAIL_STAND_IN(cudaMemcpy,
  cudaError_t operator()(void* dst, const void* src, size_t count, cudaMemcpyKind kind) const {
    const bool waits = kind == cudaMemcpyDeviceToHost && count != 0;
    const sync_ticket ticket = waits ? begin_sync(explicit_stream(nullptr)) : sync_ticket{};
    return noted(end_sync(ticket, ::cudaMemcpy(dst, src, count, kind)), "cudaMemcpy dst src count kind", dst, src, count, kind);
  });
CUCTX_DETAIL_FORWARD(cudaMemcpyAsync, (void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream = nullptr),
  noted(::cudaMemcpyAsync(dst, src, count, kind, stream), "cudaMemcpyAsync dst src count kind stream", dst, src, count, kind, stream));
CUCTX_DETAIL_FORWARD(cudaMemset, (void* p, int value, size_t count),
  noted(::cudaMemset(p, value, count), "cudaMemset devPtr value count", p, value, count));
CUCTX_DETAIL_FORWARD(cudaMemsetAsync, (void* p, int value, size_t count, cudaStream_t stream = nullptr),
  noted(::cudaMemsetAsync(p, value, count, stream), "cudaMemsetAsync devPtr value count stream", p, value, count, stream));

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
    return noted(end_sync(ticket, ::cudaDeviceSynchronize()), "cudaDeviceSynchronize");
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
CUCTX_DETAIL_STAND_IN(cudaStreamBeginCapture,
  cudaError_t operator()(cudaStream_t stream, cudaStreamCaptureMode capture_mode) const {
    before_capture();
    return noted(::cudaStreamBeginCapture(stream, capture_mode), "cudaStreamBeginCapture stream mode", stream, capture_mode);
  });
CUCTX_DETAIL_FORWARD(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph),
  noted(::cudaStreamEndCapture(stream, graph), "cudaStreamEndCapture stream", stream));

CUCTX_DETAIL_STAND_IN(cudaGraphInstantiate,
  cudaError_t operator()(cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags = 0) const {
    return instantiated(::cudaGraphInstantiate(exec, graph, flags), exec, graph);
  }
  cudaError_t operator()(cudaGraphExec_t* exec, cudaGraph_t graph, cudaGraphNode_t* node, char* log, size_t log_size) const {
    return instantiated(::cudaGraphInstantiate(exec, graph, node, log, log_size), exec, graph);
  });
CUCTX_DETAIL_FORWARD(cudaGraphInstantiateWithFlags, (cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags = 0),
  instantiated(::cudaGraphInstantiateWithFlags(exec, graph, flags), exec, graph));
CUCTX_DETAIL_STAND_IN(cudaGraphExecUpdate,
  cudaError_t operator()(cudaGraphExec_t exec, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* result) const {
    const cudaError_t status = ::cudaGraphExecUpdate(exec, graph, result);
    if (status == cudaSuccess) after_graph_change(exec, graph);
    return noted(status, "cudaGraphExecUpdate graphExec graph", exec, graph);
  });
CUCTX_DETAIL_STAND_IN(cudaGraphExecDestroy,
  cudaError_t operator()(cudaGraphExec_t exec) const {
    const cudaError_t status = ::cudaGraphExecDestroy(exec);
    if (status == cudaSuccess) after_graph_change(exec, nullptr);
    return noted(status, "cudaGraphExecDestroy graphExec", exec);
  });
CUCTX_DETAIL_STAND_IN(cudaGraphLaunch,
  cudaError_t operator()(cudaGraphExec_t exec, cudaStream_t stream) const {
    const launch_request request = request_for(launch_kind::replay, explicit_stream(stream), exec);
    return noted(recorded(request, [&] { return ::cudaGraphLaunch(exec, stream); }), "cudaGraphLaunch graphExec stream", exec, stream);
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
// clang-format on

#undef CUCTX_DETAIL_STAND_IN
#undef CUCTX_DETAIL_FORWARD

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

}  // namespace stand_in
}  // namespace CUCTX_DETAIL_STREAM_NAMESPACE

CUCTX_DETAIL_END
#endif

#if defined(CUCTX_DISABLE) || defined(CUCTX_FALLBACK)
#define CUCTX_DETAIL_INTERCEPT
#else
#define CUCTX_DETAIL_USE(name) using ::cuctx::detail::stand_in::name;
// clang-format off
#define CUCTX_DETAIL_INTERCEPT                                                                                \
  CUCTX_DETAIL_USE(cudaMalloc) CUCTX_DETAIL_USE(cudaMallocManaged) CUCTX_DETAIL_USE(cudaMallocHost)           \
  CUCTX_DETAIL_USE(cudaHostAlloc) CUCTX_DETAIL_USE(cudaMallocAsync) CUCTX_DETAIL_USE(cudaFree)                \
  CUCTX_DETAIL_USE(cudaFreeHost) CUCTX_DETAIL_USE(cudaFreeAsync) CUCTX_DETAIL_USE(cudaMemcpy)                 \
  CUCTX_DETAIL_USE(cudaMemcpyAsync) CUCTX_DETAIL_USE(cudaMemset) CUCTX_DETAIL_USE(cudaMemsetAsync)            \
  CUCTX_DETAIL_USE(cudaSetDevice) CUCTX_DETAIL_USE(cudaDeviceSynchronize)                                     \
  CUCTX_DETAIL_USE(cudaStreamSynchronize) CUCTX_DETAIL_USE(cudaStreamQuery)                                   \
  CUCTX_DETAIL_USE(cudaStreamDestroy) CUCTX_DETAIL_USE(cudaStreamBeginCapture)                                \
  CUCTX_DETAIL_USE(cudaStreamEndCapture) CUCTX_DETAIL_USE(cudaGraphInstantiate)                               \
  CUCTX_DETAIL_USE(cudaGraphInstantiateWithFlags) CUCTX_DETAIL_USE(cudaGraphExecUpdate)                       \
  CUCTX_DETAIL_USE(cudaGraphExecDestroy) CUCTX_DETAIL_USE(cudaGraphLaunch) CUCTX_DETAIL_USE(cudaLaunchKernel) \
  CUCTX_DETAIL_USE(cudaLaunchCooperativeKernel) CUCTX_DETAIL_USE(cudaLaunchKernelExC)                         \
  CUCTX_DETAIL_USE(cudaLaunchKernelEx) CUCTX_DETAIL_USE(cudaDeviceSetLimit) CUCTX_DETAIL_USE_CHEVRONS
// clang-format on
#endif
