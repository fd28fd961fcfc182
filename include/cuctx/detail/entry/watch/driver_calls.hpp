// What each driver function means to a watch.
#pragma once

#include <cupti.h>

#include "../../base/strings.hpp"
#include "../../capture/intercept.hpp"

CUCTX_DETAIL_BEGIN

enum class call_role : std::uint8_t {
  other,    ///< Only its status matters.
  ignored,  ///< Called too often to be worth a callback.
  launch,
  cooperative_launch,
  configured_launch,
  replay,
  copy,
  holds_stream,  ///< Makes the stream wait, so that the next launch needs a first mark.
  stream_wait,
  device_wait,
  stream_destroy,
  instantiate,
  update,
  exec_destroy,
};

struct driver_call {
  call_role role = call_role::other;
  int stream_at = -1;  ///< Where its parameters hold the stream; -1 for the default one.
  bool per_thread = false;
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
      CUCTX_DETAIL_ON(holds_stream, cuStreamWaitEvent), CUCTX_DETAIL_ON(holds_stream, cuLaunchHostFunc),
      CUCTX_DETAIL_ON(holds_stream, cuStreamAddCallback), {"cuStreamWaitValue32_v2", call_role::holds_stream, 0},
      {"cuStreamWaitValue64_v2", call_role::holds_stream, 0}, {"cuStreamBatchMemOp_v2", call_role::holds_stream, 0},
      CUCTX_DETAIL_ON(stream_wait, cuStreamSynchronize), {"cuCtxSynchronize", call_role::device_wait, -1},
      CUCTX_DETAIL_ON(stream_destroy, cuStreamDestroy_v2),
      {"cuGraphInstantiateWithFlags", call_role::instantiate, -1}, {"cuGraphInstantiateWithParams", call_role::instantiate, -1},
      {"cuGraphExecUpdate_v2", call_role::update, -1}, {"cuGraphExecDestroy", call_role::exec_destroy, -1}};
#undef CUCTX_DETAIL_ON
  // clang-format on
  for (const entry& e : known) {
    if (name == e.name) return {e.role, e.stream_at, call.per_thread};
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

template <class Launch>
launch_shape shape_in(const Launch& l, bool cooperative = false) {
  return shape_of({l.gridDimX, l.gridDimY, l.gridDimZ}, {l.blockDimX, l.blockDimY, l.blockDimZ},
                  l.sharedMemBytes, cooperative ? std::uint64_t{launch_shape::cooperative} : 0);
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
    return request_for(launch_kind::kernel, stream, p.f, shape_in(p, call.role != call_role::launch));
  }
  const auto& p = *static_cast<const cuLaunchKernelEx_params*>(parameters);
  if (p.config == nullptr) return request_for(launch_kind::kernel, stream, p.f);
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  const launch_shape shape = with_attributes(
      shape_in(*p.config), reinterpret_cast<const cudaLaunchAttribute*>(p.config->attrs), p.config->numAttrs);
  return request_for(launch_kind::kernel, named_stream(p.config->hStream, call), p.f, shape);
}

CUCTX_DETAIL_END
