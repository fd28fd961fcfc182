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

inline graph_kernels::signature read_signature(const CUDA_KERNEL_NODE_PARAMS& p,
                                               plain_list<std::size_t>& sizes) {
  graph_kernels::signature read{kernel_in(p), sizes.count, sizes.count, false};
  if (read.kernel == nullptr || p.func == nullptr) return read;
  // Asking for one past the last parameter is slow, and the driver logs it, so their count is kept.
  const std::uint64_t none = pointer_index::key_of(p.func) << 16U;
  const std::uint64_t counted = read.kernel->counted;
  CUresult status = CUDA_SUCCESS;
  for (std::size_t i = 0, offset = 0, size = 0; status == CUDA_SUCCESS && none + i != counted; ++i) {
    status = driver().cuFuncGetParamInfo(p.func, i, &offset, &size);
    if (status == CUDA_SUCCESS) sizes.add(size);
    if (status == CUDA_ERROR_INVALID_VALUE) read.kernel->counted = none + i;
  }
  read.end = sizes.count;
  read.is_whole = status == CUDA_SUCCESS || status == CUDA_ERROR_INVALID_VALUE;
  return read;
}

/// The buffer of arguments that a launch's `extra` names. Its data is null if there is none.
inline std::string_view buffer_in(void** extra) {
  const void* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<const std::size_t*>(extra[1]);
  }
  if (buffer == nullptr || size == nullptr) return {};
  return {static_cast<const char*>(buffer), *size};
}

/// `identity` stands for this one kernel as long as `known` lives. With none, the driver is asked each time.
inline void read_kernel_node(graph_node& node, const CUDA_KERNEL_NODE_PARAMS& p, graph_kernels& known,
                             const void* identity) {
  const std::uint64_t key = pointer_index::key_of(identity);
  const std::uint64_t place = key != 0 ? pointer_index::key_of(known.by_identity.find(key)) : 0;
  const graph_kernels::signature signature =
      place != 0 ? known.signatures.items[place - 1] : read_signature(p, known.sizes);
  if (key == 0) {
    known.sizes.count = signature.first;
  } else if (place == 0) {
    known.signatures.add(signature);
    known.by_identity.put(key, reinterpret_cast<void*>(known.signatures.count));
  }
  const unsigned dimensions[] = {p.gridDimX,  p.gridDimY,  p.gridDimZ,      p.blockDimX,
                                 p.blockDimY, p.blockDimZ, p.sharedMemBytes};
  std::memcpy(node.dimensions, dimensions, sizeof dimensions);
  node.kernel = signature.kernel;
  node.digest = digest_of_bytes(dimensions, sizeof dimensions);
  if (node.kernel == nullptr) return;
  // A handle may have been reused, and a name may be several kernels'.
  node.digest =
      mixed(mixed(node.digest, pointer_index::key_of(node.kernel->function)), pointer_index::key_of(p.func));
  if (p.kernelParams == nullptr && signature.first != signature.end) {
    const std::string_view buffer = buffer_in(p.extra);
    node.is_digested = buffer.data() != nullptr;
    node.digest = mixed(node.digest, digest_of_bytes(buffer.data(), buffer.size()));
    return;
  }
  node.is_digested = signature.is_whole;
  for (std::size_t i = signature.first; i < signature.end; ++i)
    node.digest =
        mixed(node.digest, digest_of_bytes(p.kernelParams[i - signature.first], known.sizes.items[i]));
}

/// The kinds of node that later toolkits declare.
constexpr int conditional_node = 13;

/// False for a node that can't fault, and for a child graph. A kernel's node needs `read_kernel_node` next,
/// with the `parameters` that this gets.
inline bool read_node(CUgraphNode handle, CUgraphNodeType type, graph_node& node,
                      CUDA_KERNEL_NODE_PARAMS& parameters) {
  node.handle = handle;
  node.kind = launch_kind::expression;
  if (type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET) {
    node.kind = launch_kind::copy;
    node.memory = memory_of_node(handle, type);
    node.digest = digest_of_bytes(&node.memory, sizeof node.memory);
    node.is_digested = node.memory.bytes != unknown_bytes;
  } else if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
    return static_cast<int>(type) >= conditional_node;
  } else if (driver().cuGraphKernelNodeGetParams(handle, &parameters) == CUDA_SUCCESS) {
    node.kind = launch_kind::kernel;
  }
  return true;
}

inline bool has_same_kernel(const graph_node& one, const graph_node& other) {
  return one.kernel != nullptr && other.kernel != nullptr && one.kernel->function == other.kernel->function;
}

CUCTX_DETAIL_COLD_END
