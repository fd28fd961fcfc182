// What CUDA says of a graph's node.
#pragma once

#include "kernels.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Ordinary host memory is staged, so no fault comes of it. Later it couldn't be told from freed memory.
inline copied_memory memory_of_copy(std::uint64_t to, std::uint64_t from, std::uint64_t bytes) {
  copied_memory memory{to, from, bytes};
  for (std::uint64_t* address : {&memory.to, &memory.from}) {
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void* answer = &type;
    if (*address != 0 && driver().cuPointerGetAttributes(1, &asked, &answer, *address) == CUDA_SUCCESS &&
        type == 0)
      *address = 0;
  }
  return memory;
}

inline copied_memory memory_of_node(CUgraphNode handle, CUgraphNodeType type) {
  CUDA_MEMSET_NODE_PARAMS set{};
  CUDA_MEMCPY3D copy;
  if (type == CU_GRAPH_NODE_TYPE_MEMSET && driver().cuGraphMemsetNodeGetParams(handle, &set) == CUDA_SUCCESS)
    return memory_of_copy(set.dst, 0, set.width * set.elementSize);
  if (type != CU_GRAPH_NODE_TYPE_MEMCPY || driver().cuGraphMemcpyNodeGetParams(handle, &copy) != CUDA_SUCCESS)
    return {0, 0, unknown_bytes};
  const auto end = [](CUmemorytype kind, const void* host, CUdeviceptr device, std::size_t offset) {
    const std::uint64_t base = kind == CU_MEMORYTYPE_HOST ? reinterpret_cast<std::uintptr_t>(host) : device;
    return kind != CU_MEMORYTYPE_ARRAY ? base + offset : 0;
  };
  return memory_of_copy(end(copy.dstMemoryType, copy.dstHost, copy.dstDevice, copy.dstXInBytes),
                        end(copy.srcMemoryType, copy.srcHost, copy.srcDevice, copy.srcXInBytes),
                        copy.WidthInBytes);
}

inline std::uint64_t digest_of_bytes(const void* bytes, std::size_t count) {
  return std::hash<std::string_view>()({static_cast<const char*>(bytes), count});
}

inline const known_kernel* kernel_in(const CUDA_KERNEL_NODE_PARAMS& p) {
  return kernel_behind(p.func != nullptr ? static_cast<const void*>(p.func) : p.kern);
}

inline graph_kernels::signature signature_in(graph_kernels& known, const CUDA_KERNEL_NODE_PARAMS& p) {
  if (p.func == nullptr) return {kernel_in(p), 0, 0};
  const std::uint64_t key = pointer_index::key_of(p.func);
  if (const std::uint64_t place = pointer_index::key_of(known.by_handle.find(key)))
    return known.signatures.items[place - 1];
  const known_kernel* kernel = kernel_in(p);
  const std::size_t first = known.sizes.count;
  // Asking for one past the last parameter is slow, so their count is kept.
  for (std::size_t i = 0, offset = 0, size = 0; kernel != nullptr && i < kernel->most_parameters; ++i) {
    if (driver().cuFuncGetParamInfo(p.func, i, &offset, &size) == CUDA_SUCCESS) {
      known.sizes.add(size);
    } else {
      kernel->most_parameters = i;
    }
  }
  const graph_kernels::signature added = known.signatures.add({kernel, first, known.sizes.count});
  known.by_handle.put(key, reinterpret_cast<void*>(known.signatures.count));
  return added;
}

inline void read_kernel_node(graph_kernels& known, graph_node& node, const CUDA_KERNEL_NODE_PARAMS& p) {
  const unsigned dimensions[] = {p.gridDimX,  p.gridDimY,  p.gridDimZ,      p.blockDimX,
                                 p.blockDimY, p.blockDimZ, p.sharedMemBytes};
  std::memcpy(node.dimensions, dimensions, sizeof dimensions);
  const graph_kernels::signature signature = signature_in(known, p);
  node.kernel = signature.kernel;
  node.digest = digest_of_bytes(dimensions, sizeof dimensions);
  if (node.kernel == nullptr) return;
  node.digest = mixed(node.digest, pointer_index::key_of(node.kernel->function));
  for (std::size_t i = signature.first; p.kernelParams != nullptr && i < signature.end; ++i)
    node.digest =
        mixed(node.digest, digest_of_bytes(p.kernelParams[i - signature.first], known.sizes.items[i]));
}

/// The kinds of node that later toolkits declare.
constexpr int conditional_node = 13;

/// False for a node that can't fault, and for a child graph. `parameters` gets a kernel's.
inline bool read_node(CUgraphNode handle, CUgraphNodeType type, graph_kernels& known, graph_node& node,
                      CUDA_KERNEL_NODE_PARAMS& parameters) {
  node.handle = handle;
  node.kind = launch_kind::expression;
  if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET) {
    node.kind = launch_kind::copy;
    node.memory = memory_of_node(handle, type);
    node.digest = digest_of_bytes(&node.memory, sizeof node.memory);
  } else if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
    return static_cast<int>(type) >= conditional_node;
  } else if (driver().cuGraphKernelNodeGetParams(handle, &parameters) == CUDA_SUCCESS) {
    node.kind = launch_kind::kernel;
    read_kernel_node(known, node, parameters);
  }
  return true;
}

inline bool has_same_kernel(const graph_node& one, const graph_node& other) {
  return one.kernel != nullptr && other.kernel != nullptr && one.kernel->function == other.kernel->function;
}

CUCTX_DETAIL_COLD_END
