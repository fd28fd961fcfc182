// Stand-ins for the runtime's graph functions. A graph has cuctx's marks only during such a call.
#pragma once

#include "support.hpp"

CUCTX_DETAIL_BEGIN

void before_capture() noexcept;
cudaError_t instantiating(const cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags,
                          const real_call& instantiate);
cudaError_t updating(cudaGraphExec_t exec, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* result,
                     const real_call& update);
/// `replace` must read `child`, which holds another graph meanwhile.
cudaError_t replacing_child(cudaGraphExec_t exec, cudaGraphNode_t node, cudaGraph_t& child,
                            const real_call& replace);
cudaError_t editing_kernel(cudaGraphExec_t exec, cudaGraphNode_t node, const void* function,
                           const launch_shape& shape, const real_call& edit);
void after_exec_destroy(cudaGraphExec_t exec) noexcept;

template <class Kernel>
cudaError_t editing_kernel(cudaGraphExec_t exec, cudaGraphNode_t node, const Kernel& k,
                           const real_call& edit) {
  const launch_shape shape = shape_of({k.gridDim.x, k.gridDim.y, k.gridDim.z},
                                      {k.blockDim.x, k.blockDim.y, k.blockDim.z}, k.sharedMemBytes);
  return editing_kernel(exec, node, k.func, shape, edit);
}

CUCTX_DETAIL_END

CUCTX_DETAIL_STAND_INS_BEGIN

// clang-format off
CUCTX_DETAIL_STAND_IN(cudaStreamBeginCapture,
  cudaError_t operator()(cudaStream_t stream, cudaStreamCaptureMode capture_mode) const {
    before_capture();
    return noted(::cudaStreamBeginCapture(stream, capture_mode), "cudaStreamBeginCapture stream mode", stream, capture_mode);
  });
CUCTX_DETAIL_FORWARD(cudaStreamEndCapture, (cudaStream_t stream, cudaGraph_t* graph),
  noted(::cudaStreamEndCapture(stream, graph), "cudaStreamEndCapture stream", stream));

CUCTX_DETAIL_STAND_IN(cudaGraphInstantiate,
  cudaError_t operator()(cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags = 0) const {
    return instantiating(exec, graph, flags, [&] { return ::cudaGraphInstantiate(exec, graph, flags); });
  }
  cudaError_t operator()(cudaGraphExec_t* exec, cudaGraph_t graph, cudaGraphNode_t* node, char* log, size_t log_size) const {
    return instantiating(exec, graph, 0, [&] { return ::cudaGraphInstantiate(exec, graph, node, log, log_size); });
  });
CUCTX_DETAIL_FORWARD(cudaGraphInstantiateWithFlags, (cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags = 0),
  instantiating(exec, graph, flags, [&] { return ::cudaGraphInstantiateWithFlags(exec, graph, flags); }));
CUCTX_DETAIL_FORWARD(cudaGraphInstantiateWithParams, (cudaGraphExec_t* exec, cudaGraph_t graph, cudaGraphInstantiateParams* p),
  instantiating(exec, graph, p != nullptr ? p->flags : 0, [&] { return ::cudaGraphInstantiateWithParams(exec, graph, p); }));
CUCTX_DETAIL_FORWARD(cudaGraphExecUpdate, (cudaGraphExec_t exec, cudaGraph_t graph, cudaGraphExecUpdateResultInfo* result),
  noted(updating(exec, graph, result, [&] { return ::cudaGraphExecUpdate(exec, graph, result); }), "cudaGraphExecUpdate graphExec graph", exec, graph));
CUCTX_DETAIL_FORWARD(cudaGraphExecChildGraphNodeSetParams, (cudaGraphExec_t exec, cudaGraphNode_t node, cudaGraph_t child),
  replacing_child(exec, node, child, [&] { return ::cudaGraphExecChildGraphNodeSetParams(exec, node, child); }));
CUCTX_DETAIL_STAND_IN(cudaGraphExecKernelNodeSetParams,
  cudaError_t operator()(cudaGraphExec_t exec, cudaGraphNode_t node, const cudaKernelNodeParams* p) const {
    auto edit = [&] { return ::cudaGraphExecKernelNodeSetParams(exec, node, p); };
    return p != nullptr ? editing_kernel(exec, node, *p, edit) : edit();
  });
#if CUDART_VERSION >= 12020
CUCTX_DETAIL_STAND_IN(cudaGraphExecNodeSetParams,
  cudaError_t operator()(cudaGraphExec_t exec, cudaGraphNode_t node, cudaGraphNodeParams* p) const {
    auto edit = [&] { return ::cudaGraphExecNodeSetParams(exec, node, p); };
    if (p != nullptr && p->type == cudaGraphNodeTypeKernel) return editing_kernel(exec, node, p->kernel, edit);
    if (p == nullptr || p->type != cudaGraphNodeTypeGraph) return edit();
    cudaGraphNodeParams own = *p;
    return replacing_child(exec, node, own.graph.graph, [&] { return ::cudaGraphExecNodeSetParams(exec, node, &own); });
  });
#define CUCTX_DETAIL_USE_NODE_EDITS CUCTX_DETAIL_USE(cudaGraphExecNodeSetParams)
#else
#define CUCTX_DETAIL_USE_NODE_EDITS
#endif
CUCTX_DETAIL_STAND_IN(cudaGraphExecDestroy,
  cudaError_t operator()(cudaGraphExec_t exec) const {
    const cudaError_t status = ::cudaGraphExecDestroy(exec);
    if (status == cudaSuccess) after_exec_destroy(exec);
    return noted(status, "cudaGraphExecDestroy graphExec", exec);
  });
CUCTX_DETAIL_STAND_IN(cudaGraphLaunch,
  cudaError_t operator()(cudaGraphExec_t exec, cudaStream_t stream) const {
    const launch_request request = request_for(launch_kind::replay, explicit_stream(stream), exec);
    return noted(recorded(request, [&] { return ::cudaGraphLaunch(exec, stream); }), "cudaGraphLaunch graphExec stream", exec, stream);
  });

#define CUCTX_DETAIL_USE_GRAPHS \
  CUCTX_DETAIL_USE(cudaStreamBeginCapture) CUCTX_DETAIL_USE(cudaStreamEndCapture) \
  CUCTX_DETAIL_USE(cudaGraphInstantiate) CUCTX_DETAIL_USE(cudaGraphInstantiateWithFlags) \
  CUCTX_DETAIL_USE(cudaGraphInstantiateWithParams) CUCTX_DETAIL_USE(cudaGraphExecUpdate) \
  CUCTX_DETAIL_USE(cudaGraphExecChildGraphNodeSetParams) CUCTX_DETAIL_USE(cudaGraphExecKernelNodeSetParams) \
  CUCTX_DETAIL_USE(cudaGraphExecDestroy) CUCTX_DETAIL_USE(cudaGraphLaunch) CUCTX_DETAIL_USE_NODE_EDITS
// clang-format on

CUCTX_DETAIL_STAND_INS_END
