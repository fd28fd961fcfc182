// Calls the driver without linking to it. Driver calls leave the runtime's last error alone.
#pragma once

#include <cuda.h>

#include "../base/platform.hpp"
#include "../base/runtime.hpp"

CUCTX_DETAIL_BEGIN

// `as` is for a function that only some toolkits declare, or that they declare differently.
// clang-format off
#define CUCTX_DETAIL_DRIVER_FUNCTIONS(known, as) \
  known(cuInit) known(cuDriverGetVersion) known(cuGetErrorString) known(cuDeviceGetCount) \
  known(cuDeviceGetName) known(cuDeviceGetAttribute) known(cuDeviceTotalMem) known(cuDeviceCanAccessPeer) \
  known(cuDevicePrimaryCtxGetState) known(cuDevicePrimaryCtxRetain) known(cuDevicePrimaryCtxRelease) \
  known(cuCtxGetId) known(cuCtxGetCurrent) known(cuCtxGetLimit) known(cuCtxPushCurrent) \
  known(cuCtxPopCurrent) known(cuStreamCreate) known(cuStreamGetId) known(cuStreamIsCapturing) \
  known(cuStreamQuery) known(cuStreamSynchronize) known(cuStreamWriteValue32) \
  known(cuThreadExchangeStreamCaptureMode) known(cuEventCreate) known(cuEventRecord) known(cuEventSynchronize) \
  known(cuModuleLoadData) known(cuModuleUnload) known(cuModuleGetFunction) known(cuModuleGetGlobal) \
  known(cuKernelGetFunction) known(cuFuncGetAttribute) known(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
  known(cuLaunchKernel) known(cuLaunchKernelEx) known(cuMemAlloc) known(cuMemFree) known(cuMemGetInfo) \
  known(cuMemHostRegister) known(cuMemHostGetDevicePointer) known(cuMemcpyAsync) known(cuMemcpyDtoH) \
  known(cuMemcpyHtoDAsync) known(cuMemsetD32Async) known(cuPointerGetAttribute) \
  known(cuPointerGetAttributes) known(cuCtxGetStreamPriorityRange) \
  known(cuGraphGetNodes) known(cuGraphGetRootNodes) known(cuGraphNodeGetType) known(cuGraphDestroyNode) \
  known(cuGraphAddKernelNode) known(cuGraphAddEmptyNode) known(cuGraphKernelNodeGetParams) \
  known(cuGraphMemcpyNodeGetParams) known(cuGraphMemsetNodeGetParams) known(cuGraphChildGraphNodeGetGraph) \
  known(cuGraphDebugDotPrint) known(cuGraphKernelNodeSetAttribute) known(cuGraphClone) \
  known(cuGraphDestroy) known(cuGraphExecChildGraphNodeSetParams) \
  as(cuGraphGetEdges_v2, CUgraph, CUgraphNode*, CUgraphNode*, std::uint64_t*, std::size_t*) \
  as(cuGraphNodeGetDependencies_v2, CUgraphNode, CUgraphNode*, std::uint64_t*, std::size_t*) \
  as(cuGraphAddDependencies_v2, CUgraph, const CUgraphNode*, const CUgraphNode*, void*, std::size_t) \
  as(cuGraphRemoveDependencies_v2, CUgraph, const CUgraphNode*, const CUgraphNode*, void*, std::size_t) \
  as(cuFuncGetParamInfo, CUfunction, std::size_t, std::size_t*, std::size_t*) \
  as(cuKernelGetParamInfo, CUkernel, std::size_t, std::size_t*, std::size_t*) \
  as(cuKernelGetName, const char**, CUkernel) as(cuKernelGetLibrary, void**, CUkernel) \
  as(cuCtxGetDevice, CUdevice*) as(cuStreamGetCtx, CUstream, CUcontext*) \
  as(cuLogsCurrent, unsigned*, unsigned) as(cuLogsDumpToMemory, unsigned*, char*, std::size_t*, unsigned) \
  as(cuFuncGetName, const char**, CUfunction) as(cuStreamGetCaptureInfo_v2, CUstream, \
     CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**, std::size_t*)
// clang-format on

template <class Signature>
struct driver_function;

/// A missing driver or symbol gives CUDA_ERROR_NOT_FOUND.
template <class... Params>
struct driver_function<CUresult(Params...)> {
  CUCTX_DETAIL_INLINE CUresult operator()(Params... params) const {
    const auto function =
        reinterpret_cast<CUresult (*)(Params...)>(__atomic_load_n(&address, __ATOMIC_RELAXED));
    return function != nullptr ? function(params...) : CUDA_ERROR_NOT_FOUND;
  }
  void* address;
};

struct driver_functions {
#define CUCTX_DETAIL_KNOWN(name) driver_function<decltype(::name)> name;
#define CUCTX_DETAIL_AS(name, ...) driver_function<CUresult(__VA_ARGS__)> name;
  CUCTX_DETAIL_DRIVER_FUNCTIONS(CUCTX_DETAIL_KNOWN, CUCTX_DETAIL_AS)
#undef CUCTX_DETAIL_KNOWN
#undef CUCTX_DETAIL_AS
  bool resolved;
};
inline driver_functions driver_table;

/// All are found at the first call and with no lock, so that no later one meets the loader. Threads that race
/// here store the same addresses. Tests give it a simulated driver.
CUCTX_DETAIL_RARE inline void resolve_driver(void* library, void* (*find)(void*, const char*)) {
#define CUCTX_DETAIL_KNOWN(name) {&driver_table.name.address, CUCTX_DETAIL_QUOTE(name)},
#define CUCTX_DETAIL_AS(name, ...) {&driver_table.name.address, #name},
  static constexpr struct {
    void** address;
    const char* name;
  } all[] = {CUCTX_DETAIL_DRIVER_FUNCTIONS(CUCTX_DETAIL_KNOWN, CUCTX_DETAIL_AS)};
#undef CUCTX_DETAIL_KNOWN
#undef CUCTX_DETAIL_AS
  for (const auto& entry : all) __atomic_store_n(entry.address, find(library, entry.name), __ATOMIC_RELAXED);
  __atomic_store_n(&driver_table.resolved, true, __ATOMIC_RELEASE);
}

inline const driver_functions& driver() {
  if (CUCTX_DETAIL_UNLIKELY(!__atomic_load_n(&driver_table.resolved, __ATOMIC_ACQUIRE)))
    resolve_driver(platform::open_library("libcuda.so.1"), platform::symbol_in);
  return driver_table;
}

/// Loads nothing.
CUCTX_DETAIL_RARE inline bool is_driver_loaded() {
  if (__atomic_load_n(&driver_table.cuInit.address, __ATOMIC_RELAXED) != nullptr) return true;
  const platform::uncancelled whole;
  platform::mappings all;
  bool has_proc = false;
  for (platform::mapping m; all.next(m); has_proc = true) {
    if (std::strstr(m.path, "/libcuda.so") != nullptr) return true;
  }
  return !has_proc;
}

inline CUcontext current_handle() {
  CUcontext handle = nullptr;
  driver().cuCtxGetCurrent(&handle);
  return handle;
}

/// A capture in global mode forbids many calls in every thread. This lifts the ban for cuctx's own calls.
class relaxed_capture : immovable {
 public:
  relaxed_capture() : exchanged_(exchange()) {}
  ~relaxed_capture() {
    if (exchanged_) exchange();
  }

 private:
  bool exchange() { return driver().cuThreadExchangeStreamCaptureMode(&other_) == CUDA_SUCCESS; }

  CUstreamCaptureMode other_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool exchanged_;
};

/// Makes a context current until the end of the block.
class context_visit : immovable {
 public:
  explicit context_visit(CUcontext context = nullptr) { enter(context); }
  ~context_visit() {
    CUcontext popped = nullptr;
    if (pushed_) driver().cuCtxPopCurrent(&popped);
  }

  void enter(CUcontext context) {
    pushed_ = context != nullptr && context != current_handle() &&
              driver().cuCtxPushCurrent(context) == CUDA_SUCCESS;
  }

 private:
  bool pushed_ = false;
};

CUCTX_DETAIL_END
