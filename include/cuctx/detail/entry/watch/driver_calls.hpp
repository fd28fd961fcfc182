// What each driver function means to a watch.
#pragma once

#include <cupti.h>

#include "../../capture/intercept.hpp"
#include "../../record/graph_nodes.hpp"

CUCTX_DETAIL_BEGIN

enum class call_role : std::uint8_t {
  other,    ///< Only its status matters.
  ignored,  ///< Called too often to be worth a callback.
  launch,
  cooperative_launch,
  configured_launch,
  replay,
  copy,
  stream_wait,
  device_wait,
  named_device_wait,
  stream_destroy,
  instantiate,
  instantiate_with_params,
  update,
  replace_child,
  edit_kernel,
  edit_node,
  edit_copy,
  exec_destroy,
};

struct driver_call {
  call_role role = call_role::other;
  int stream_at = -1;  ///< Where its parameters hold the stream; -1 for the default one.
  bool per_thread = false;
  /// For a call that begins with a destination, a source or a value, and a count: the bytes of an element.
  std::uint8_t element_bytes = 0;
  bool has_source = false;
};

inline driver_call classify_call(std::string_view name) {
  driver_call call;
  call.per_thread = contains(name, "_ptsz") || contains(name, "_ptds");
  name = name.substr(0, name.find("_pt"));
  struct entry {
    const char* name;
    call_role role;
    int stream_at;
  };
  // clang-format off
#define CUCTX_DETAIL_ON(role, function) {#function, call_role::role, static_cast<int>(offsetof(function##_params, hStream))}
  constexpr entry known[] = {
      CUCTX_DETAIL_ON(launch, cuLaunchKernel), CUCTX_DETAIL_ON(cooperative_launch, cuLaunchCooperativeKernel),
      {"cuLaunchKernelEx", call_role::configured_launch, -1}, CUCTX_DETAIL_ON(replay, cuGraphLaunch),
      CUCTX_DETAIL_ON(copy, cuMemcpyAsync), CUCTX_DETAIL_ON(copy, cuMemcpyHtoDAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpyDtoHAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpyDtoDAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpyHtoAAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpyAtoHAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpy2DAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpy3DAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpyPeerAsync), CUCTX_DETAIL_ON(copy, cuMemcpy3DPeerAsync),
      CUCTX_DETAIL_ON(copy, cuMemsetD8Async), CUCTX_DETAIL_ON(copy, cuMemsetD16Async),
      CUCTX_DETAIL_ON(copy, cuMemsetD32Async), CUCTX_DETAIL_ON(copy, cuMemsetD2D8Async),
      CUCTX_DETAIL_ON(copy, cuMemsetD2D16Async), CUCTX_DETAIL_ON(copy, cuMemsetD2D32Async),
#if CUDA_VERSION >= 12080
      CUCTX_DETAIL_ON(copy, cuMemcpyBatchAsync), CUCTX_DETAIL_ON(copy, cuMemcpy3DBatchAsync),
#endif
#if CUDA_VERSION >= 13000
      CUCTX_DETAIL_ON(copy, cuMemcpyBatchAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpy3DBatchAsync_v2),
#endif
      CUCTX_DETAIL_ON(stream_wait, cuStreamSynchronize), {"cuCtxSynchronize", call_role::device_wait, -1},
      {"cuCtxSynchronize_v2", call_role::named_device_wait, -1},
      CUCTX_DETAIL_ON(stream_destroy, cuStreamDestroy_v2),
      {"cuGraphInstantiateWithFlags", call_role::instantiate, -1}, {"cuGraphInstantiateWithParams", call_role::instantiate_with_params, -1},
      {"cuGraphExecChildGraphNodeSetParams", call_role::replace_child, -1},
      {"cuGraphExecKernelNodeSetParams_v2", call_role::edit_kernel, -1}, {"cuGraphExecNodeSetParams", call_role::edit_node, -1},
      {"cuGraphExecMemcpyNodeSetParams", call_role::edit_copy, -1}, {"cuGraphExecMemsetNodeSetParams", call_role::edit_copy, -1},
      {"cuGraphExecUpdate_v2", call_role::update, -1}, {"cuGraphExecDestroy", call_role::exec_destroy, -1}};
#undef CUCTX_DETAIL_ON
  // clang-format on
  const std::string_view stem = name.substr(0, name.find("Async")).substr(0, name.find('_'));
  for (const char* linear : {"cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD"})
    call.has_source = call.has_source || stem == linear;
  call.element_bytes = call.has_source || stem == "cuMemsetD8" ? 1
                       : stem == "cuMemsetD16"                 ? 2
                       : stem == "cuMemsetD32"                 ? 4
                                                               : 0;
  for (const entry& e : known) {
    if (name == e.name) return {e.role, e.stream_at, call.per_thread, call.element_bytes, call.has_source};
  }
  if ((starts_with(name, "cuMemcpy") || starts_with(name, "cuMemset")) && !contains(name, "Async"))
    call.role = call_role::copy;
  for (const char* prefix :
       {"cuCtxGet", "cuCtxSetCurrent", "cuCtxPush", "cuCtxPop", "cuDevice", "cuDriver", "cuGet", "cuFunc",
        "cuKernel", "cuOccupancy", "cuPointer", "cuStreamGet", "cuStreamIsCapturing", "cuStreamWriteValue",
        "cuTensorMap", "cuThreadExchange", "cuLogs"}) {
    if (starts_with(name, prefix)) call.role = call_role::ignored;
  }
  return call;
}

inline CUstream named_stream(CUstream stream, const driver_call& call) {
  return stream != nullptr ? stream : call.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

inline CUstream stream_of(const driver_call& call, const void* parameters) {
  const char* at = static_cast<const char*>(parameters) + (call.stream_at >= 0 ? call.stream_at : 0);
  return named_stream(call.stream_at >= 0 ? *reinterpret_cast<const CUstream*>(at) : nullptr, call);
}

/// CUDA 13 names the context, and a null one is the current.
inline bool waits_for_device(call_role role, const void* parameters) {
  if (role != call_role::named_device_wait) return role == call_role::device_wait;
  CUcontext named = *static_cast<const CUcontext*>(parameters);
  return named == nullptr || named == current_handle();
}

inline copied_memory memory_of(const driver_call& call, const void* parameters) {
  if (call.element_bytes == 0) return {0, 0, unknown_bytes};
  std::uint64_t given[3];
  std::memcpy(given, parameters, sizeof given);
  return memory_of_copy(given[0], call.has_source ? given[1] : 0, given[2] * call.element_bytes);
}

inline launch_request request_of(const driver_call& call, const void* parameters) {
  CUstream stream = stream_of(call, parameters);
  if (call.role == call_role::copy) return request_for(launch_kind::copy, stream);
  if (call.role == call_role::replay)
    return request_for(launch_kind::replay, stream,
                       static_cast<const cuGraphLaunch_params*>(parameters)->hGraph);
  if (call.role != call_role::configured_launch) {
    // The cooperative launch's parameters begin alike.
    const auto& p = *static_cast<const cuLaunchKernel_params*>(parameters);
    return request_for(
        launch_kind::kernel, stream, p.f,
        shape_in(p, call.role != call_role::launch ? std::uint64_t{launch_shape::cooperative} : 0));
  }
  const auto& p = *static_cast<const cuLaunchKernelEx_params*>(parameters);
  if (p.config == nullptr) return request_for(launch_kind::kernel, stream, p.f);
  return request_for(launch_kind::kernel, named_stream(p.config->hStream, call), p.f,
                     configured_shape(*p.config));
}

CUCTX_DETAIL_END
