// Defines what CUCTX_LAUNCH does with its converted arguments.
#pragma once

#include "../record/bracket.hpp"

CUCTX_DETAIL_BEGIN

inline cudaError_t launch_with_attributes(const launch_request& request, void** arguments) {
  const launch_shape& shape = request.shape;
  cudaLaunchAttribute attributes[3] = {};
  cudaLaunchConfig_t config{
      as_dim3(shape.grid), as_dim3(shape.block), static_cast<std::size_t>(shape.shared_bytes),
      request.stream,      attributes,           0};
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  if ((shape.flags & launch_shape::clustered) != 0) {
    const dim3 cluster = as_dim3(shape.cluster);
    add(cudaLaunchAttributeClusterDimension).clusterDim = {cluster.x, cluster.y, cluster.z};
  }
  if ((shape.flags & launch_shape::cooperative) != 0) add(cudaLaunchAttributeCooperative).cooperative = 1;
  if ((shape.flags & launch_shape::dependent) != 0) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
  }
  return cudaLaunchKernelExC(&config, request.function, arguments);
}

/// The driver's handle of the kernel, where a launch by it is just what the runtime would make. The runtime
/// takes the kernel of the stream's own context, and gives a captured node the kernel as the program names
/// it.
inline void* shortcut_for(const open_launch& opened) {
  const bool same_context =
      opened.function != nullptr && opened.in_lane != nullptr && opened.in_lane->context == opened.context;
  return same_context ? opened.function : nullptr;
}

/// The runtime would look the kernel up again, which costs about as much as the record does.
inline cudaError_t launch_plainly(const launch_request& request, void* resolved, void** arguments) {
  const dim3 grid = as_dim3(request.shape.grid);
  const dim3 block = as_dim3(request.shape.block);
  const auto shared = static_cast<std::size_t>(request.shape.shared_bytes);
  if (resolved != nullptr && shared <= INT32_MAX) {
    const CUresult status =
        driver().cuLaunchKernel(static_cast<CUfunction>(resolved), grid.x, grid.y, grid.z, block.x, block.y,
                                block.z, static_cast<unsigned>(shared), request.stream, arguments, nullptr);
    // Nothing was enqueued by a failure. The runtime may yet succeed, and has its own codes if not.
    if (status == CUDA_SUCCESS) return cudaSuccess;
  }
  return ::cudaLaunchKernel(request.function, grid, block, arguments, shared, request.stream);
}

CUCTX_DETAIL_DEFINE void call::launch(const launch_request& request, void** arguments) {
  if (open(request, launch_) != cudaSuccess) return;
  const cudaError_t launched = request.shape.flags != 0
                                   ? launch_with_attributes(request, arguments)
                                   : launch_plainly(request, shortcut_for(launch_), arguments);
  const cudaError_t status = close_launch(launch_, launch_kind::kernel, launched);
  if (CUCTX_DETAIL_UNLIKELY(status != cudaSuccess)) failed(status);
}

CUCTX_DETAIL_END
