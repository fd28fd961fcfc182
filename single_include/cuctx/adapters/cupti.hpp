// Generated from include/cuctx by tools/single_header.py: don't edit.
// SPDX-License-Identifier: MIT
#pragma once
// Records and marks the launches that nobody wrapped. It needs CUPTI's headers to compile, and finds its
// library at run time.

#include <cstdio>
#include <string>

#include "../cuctx.hpp"

CUCTX_BEGIN

/// While it lives, every launch, copy and memset in the process is recorded with its arguments and the scopes
/// of its thread, and with its call stack if libcuctx.so can be loaded. If CUPTI is missing or taken, it says
/// so in one line on stderr and does nothing. Under `cuctx run` it needs no CUPTI.
class watch {
 public:
  /// With `report_errors`, the handler also gets the first fault and the first refused launch, whoever
  /// catches them.
  enum option : std::uint8_t { record_only, report_errors };

  CUCTX_DETAIL_LOCAL explicit watch(option chosen = record_only);
  CUCTX_DETAIL_LOCAL ~watch();
  watch(const watch&) = delete;
  watch& operator=(const watch&) = delete;

  bool active() const { return active_; }

 private:
  bool reports_;
  bool active_ = false;
};

CUCTX_END

#if !defined(__CUDA_ARCH__) && !defined(CUCTX_FALLBACK)
// Each public header begins with this and ends with leave.hpp. In between, the program's macros that have the
// names of functions and template parameters are hidden, and CUCTX_DETAIL_NESTED is defined.
#if !defined(CUCTX_DETAIL_NESTED)
#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#pragma push_macro("B")
#undef B
#pragma push_macro("C")
#undef C
#pragma push_macro("F")
#undef F
#pragma push_macro("N")
#undef N
#pragma push_macro("P")
#undef P
#pragma push_macro("R")
#undef R
#pragma push_macro("S")
#undef S
#pragma push_macro("T")
#undef T
#pragma push_macro("U")
#undef U
#pragma push_macro("V")
#undef V
#endif
#pragma push_macro("CUCTX_DETAIL_NESTED")
#define CUCTX_DETAIL_NESTED

// Tells the watcher of the driver's calls through CUPTI's callbacks, which can begin at any time.

// Finds CUPTI at run time: first the one that the program has loaded, since a process can have only one.

#include <cupti.h>


CUCTX_DETAIL_COLD_BEGIN

inline void* open_cupti() {
  std::vector<std::string> folders;
  platform::mappings all;
  for (platform::mapping mapping; all.next(mapping);) {
    const std::string name = base_name(mapping.path);
    if (library_stem(name) == "libcupti") return platform::open_library(mapping.path);
    if (!is_cuda_library(name) || library_stem(name) == "libcuda" || library_stem(name) == "libnvidia")
      continue;
    // Wheels put it beside the program's other CUDA libraries, or in a sister folder.
    add_once(folders, folder_of(mapping.path) + "/");
    add_once(folders, folder_of(mapping.path) + "/../../cuda_cupti/lib/");
  }
  folders.emplace_back();
  for (const std::string& root : {variable_or_empty("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    for (const char* folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"}) {
      if (!root.empty()) folders.push_back(root + folder);
    }
  }
  // A CUPTI that is newer than the driver refuses to start.
  const int newest = major_of(driver_version() != 0 ? driver_version() : CUDART_VERSION);
  for (const std::string& folder : folders) {
    for (int major = newest; major >= 12; --major) {
      if (void* library = platform::open_library(words("{}libcupti.so.{}", folder, major).c_str()))
        return library;
    }
  }
  return nullptr;
}

struct cupti_library {
  void* library = open_cupti();

#define CUCTX_DETAIL_CUPTI(member, name) \
  decltype(&name) member = reinterpret_cast<decltype(&name)>(platform::symbol_in(library, #name))
  CUCTX_DETAIL_CUPTI(subscribe, cuptiSubscribe);
  CUCTX_DETAIL_CUPTI(unsubscribe, cuptiUnsubscribe);
  CUCTX_DETAIL_CUPTI(enable, cuptiEnableCallback);
  CUCTX_DETAIL_CUPTI(name_of_callback, cuptiGetCallbackName);
  CUCTX_DETAIL_CUPTI(name_of_result, cuptiGetResultString);
#undef CUCTX_DETAIL_CUPTI

  bool usable() const {
    return subscribe != nullptr && unsubscribe != nullptr && enable != nullptr &&
           name_of_callback != nullptr && name_of_result != nullptr;
  }
};

CUCTX_DETAIL_COLD_END
// Gives every launch, copy and memset a record and marks. It is told of the driver's calls by CUPTI, or by
// the stand-in for the driver that `cuctx run` puts first.

// What a watch does around the driver's calls that make and change execs.

// A call of the program's to the driver, read from its arguments.

// What each driver function means to a watch. A test holds these tables against the toolkit's headers.


CUCTX_DETAIL_BEGIN

enum class call_role : std::uint8_t {
  ignored,  ///< A query, or too frequent to be worth a look.
  other,    ///< It enqueues nothing that can fault, but may make a stream wait.
  unknown,  ///< It may have enqueued anything, anywhere.
  lookup,
  load_code,
  find_kernel,
  find_function,
  launch,
  cooperative_launch,
  configured_launch,
  replay,
  copy,
  stream_wait,
  device_wait,
  stream_destroy,
  instantiate,
  instantiate_with_flags,
  instantiate_with_params,
  first_update,
  update,
  replace_child,
  edit_kernel,
  edit_node,
  edit_copy,
  exec_destroy,
};

constexpr bool is_work(call_role role) { return role >= call_role::launch && role <= call_role::copy; }
constexpr bool instantiates(call_role role) {
  return role >= call_role::instantiate && role <= call_role::instantiate_with_params;
}

/// A function whose arguments a watch reads.
struct read_function {
  const char* symbol;
  int since;  ///< The CUDA version from which cuGetProcAddress gives it for its plain name.
  call_role role;
  const char* parameters;  ///< `p` for 8 bytes, `w` for up to 4, and `s` for the stream.
};

// clang-format off
#define CUCTX_DETAIL_ROW(symbol, since, role, parameters) {#symbol, since, call_role::role, parameters}
/// The versions of a function are in rising order.
inline constexpr read_function read_functions[] = {
    CUCTX_DETAIL_ROW(cuGetProcAddress, 11030, lookup, "ppwp"),
    CUCTX_DETAIL_ROW(cuGetProcAddress_v2, 12000, lookup, "ppwpp"),
    CUCTX_DETAIL_ROW(cuLibraryLoadData, 12000, load_code, "ppppwppw"),
    CUCTX_DETAIL_ROW(cuModuleGetFunction, 2000, find_kernel, "ppp"),
    CUCTX_DETAIL_ROW(cuLibraryGetKernel, 12000, find_kernel, "ppp"),
    CUCTX_DETAIL_ROW(cuKernelGetFunction, 12000, find_function, "pp"),
    CUCTX_DETAIL_ROW(cuLaunchKernel, 4000, launch, "pwwwwwwwspp"),
    CUCTX_DETAIL_ROW(cuLaunchCooperativeKernel, 9000, cooperative_launch, "pwwwwwwwsp"),
    CUCTX_DETAIL_ROW(cuLaunchKernelEx, 11060, configured_launch, "pppp"),
    CUCTX_DETAIL_ROW(cuLaunch, 2000, unknown, "p"),
    CUCTX_DETAIL_ROW(cuLaunchGrid, 2000, unknown, "pww"),
    CUCTX_DETAIL_ROW(cuLaunchGridAsync, 2000, unknown, "pwws"),
    CUCTX_DETAIL_ROW(cuLaunchCooperativeKernelMultiDevice, 9000, unknown, "pww"),
    CUCTX_DETAIL_ROW(cuGraphLaunch, 10000, replay, "ps"),
    CUCTX_DETAIL_ROW(cuMemcpy, 4000, copy, "ppp"),
    CUCTX_DETAIL_ROW(cuMemcpyAsync, 4000, copy, "ppps"),
    CUCTX_DETAIL_ROW(cuMemcpyWithAttributesAsync, 13020, copy, "pppps"),
    CUCTX_DETAIL_ROW(cuMemcpyHtoD_v2, 3020, copy, "ppp"),
    CUCTX_DETAIL_ROW(cuMemcpyHtoDAsync_v2, 3020, copy, "ppps"),
    CUCTX_DETAIL_ROW(cuMemcpyDtoH_v2, 3020, copy, "ppp"),
    CUCTX_DETAIL_ROW(cuMemcpyDtoHAsync_v2, 3020, copy, "ppps"),
    CUCTX_DETAIL_ROW(cuMemcpyDtoD_v2, 3020, copy, "ppp"),
    CUCTX_DETAIL_ROW(cuMemcpyDtoDAsync_v2, 3020, copy, "ppps"),
    CUCTX_DETAIL_ROW(cuMemcpyHtoA_v2, 3020, copy, "pppp"),
    CUCTX_DETAIL_ROW(cuMemcpyHtoAAsync_v2, 3020, copy, "pppps"),
    CUCTX_DETAIL_ROW(cuMemcpyAtoH_v2, 3020, copy, "pppp"),
    CUCTX_DETAIL_ROW(cuMemcpyAtoHAsync_v2, 3020, copy, "pppps"),
    CUCTX_DETAIL_ROW(cuMemcpyDtoA_v2, 3020, copy, "pppp"),
    CUCTX_DETAIL_ROW(cuMemcpyAtoD_v2, 3020, copy, "pppp"),
    CUCTX_DETAIL_ROW(cuMemcpyAtoA_v2, 3020, copy, "ppppp"),
    CUCTX_DETAIL_ROW(cuMemcpyPeer, 4000, copy, "ppppp"),
    CUCTX_DETAIL_ROW(cuMemcpyPeerAsync, 4000, copy, "ppppps"),
    CUCTX_DETAIL_ROW(cuMemcpy2D_v2, 3020, copy, "p"),
    CUCTX_DETAIL_ROW(cuMemcpy2DUnaligned_v2, 3020, copy, "p"),
    CUCTX_DETAIL_ROW(cuMemcpy2DAsync_v2, 3020, copy, "ps"),
    CUCTX_DETAIL_ROW(cuMemcpy3D_v2, 3020, copy, "p"),
    CUCTX_DETAIL_ROW(cuMemcpy3DAsync_v2, 3020, copy, "ps"),
    CUCTX_DETAIL_ROW(cuMemcpy3DPeer, 4000, copy, "p"),
    CUCTX_DETAIL_ROW(cuMemcpy3DPeerAsync, 4000, copy, "ps"),
    CUCTX_DETAIL_ROW(cuMemcpy3DWithAttributesAsync, 13020, copy, "pps"),
    CUCTX_DETAIL_ROW(cuMemcpyBatchAsync, 12080, copy, "pppppppps"),
    CUCTX_DETAIL_ROW(cuMemcpyBatchAsync_v2, 13000, copy, "ppppppps"),
    CUCTX_DETAIL_ROW(cuMemcpy3DBatchAsync, 12080, copy, "pppps"),
    CUCTX_DETAIL_ROW(cuMemcpy3DBatchAsync_v2, 13000, copy, "ppps"),
    CUCTX_DETAIL_ROW(cuMemBatchDecompressAsync, 12060, copy, "ppwps"),
    CUCTX_DETAIL_ROW(cuFabricCpyBatchAsync, 13050, copy, "ppps"),
    CUCTX_DETAIL_ROW(cuMemsetD8_v2, 3020, copy, "pwp"),
    CUCTX_DETAIL_ROW(cuMemsetD8Async, 3020, copy, "pwps"),
    CUCTX_DETAIL_ROW(cuMemsetD16_v2, 3020, copy, "pwp"),
    CUCTX_DETAIL_ROW(cuMemsetD16Async, 3020, copy, "pwps"),
    CUCTX_DETAIL_ROW(cuMemsetD32_v2, 3020, copy, "pwp"),
    CUCTX_DETAIL_ROW(cuMemsetD32Async, 3020, copy, "pwps"),
    CUCTX_DETAIL_ROW(cuMemsetD2D8_v2, 3020, copy, "ppwpp"),
    CUCTX_DETAIL_ROW(cuMemsetD2D8Async, 3020, copy, "ppwpps"),
    CUCTX_DETAIL_ROW(cuMemsetD2D16_v2, 3020, copy, "ppwpp"),
    CUCTX_DETAIL_ROW(cuMemsetD2D16Async, 3020, copy, "ppwpps"),
    CUCTX_DETAIL_ROW(cuMemsetD2D32_v2, 3020, copy, "ppwpp"),
    CUCTX_DETAIL_ROW(cuMemsetD2D32Async, 3020, copy, "ppwpps"),
    CUCTX_DETAIL_ROW(cuStreamSynchronize, 2000, stream_wait, "s"),
    CUCTX_DETAIL_ROW(cuCtxSynchronize, 2000, device_wait, ""),
    CUCTX_DETAIL_ROW(cuCtxSynchronize_v2, 13000, device_wait, "p"),
    CUCTX_DETAIL_ROW(cuStreamDestroy, 2000, stream_destroy, "s"),
    CUCTX_DETAIL_ROW(cuStreamDestroy_v2, 4000, stream_destroy, "s"),
    CUCTX_DETAIL_ROW(cuGraphInstantiate, 10000, instantiate, "ppppp"),
    CUCTX_DETAIL_ROW(cuGraphInstantiate_v2, 11000, instantiate, "ppppp"),
    CUCTX_DETAIL_ROW(cuGraphInstantiateWithFlags, 11040, instantiate_with_flags, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphInstantiateWithParams, 12000, instantiate_with_params, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphExecUpdate, 10020, first_update, "pppp"),
    CUCTX_DETAIL_ROW(cuGraphExecUpdate_v2, 12000, update, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphExecChildGraphNodeSetParams, 11010, replace_child, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphExecKernelNodeSetParams, 10010, edit_kernel, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphExecKernelNodeSetParams_v2, 12000, edit_kernel, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphExecNodeSetParams, 12020, edit_node, "ppp"),
    CUCTX_DETAIL_ROW(cuGraphExecMemcpyNodeSetParams, 10020, edit_copy, "pppp"),
    CUCTX_DETAIL_ROW(cuGraphExecMemsetNodeSetParams, 10020, edit_copy, "pppp"),
    CUCTX_DETAIL_ROW(cuGraphExecDestroy, 10000, exec_destroy, "p"),
};
#undef CUCTX_DETAIL_ROW
// clang-format on

// These hold for every version of a function. Names lack their `cu`, and a star stands for any ending.
inline constexpr std::string_view ignored_functions =
    "CtxGet* CtxSetCurrent CtxPushCurrent CtxPopCurrent Device* DriverGet* Get* Func* Kernel* Occupancy* "
    "Pointer* StreamGet* StreamIsCapturing TensorMap* ThreadExchangeStreamCaptureMode Logs*";

inline constexpr std::string_view other_functions =
    "Init Array* MipmappedArray* Tex* Surf* Param* Link* Module* Library* Ipc* Coredump* Checkpoint* "
    "Profiler* "
    "EGL* GL* WGL* VDPAU* Graphics* Multicast* LogicalEndpoint* UserObject* Event* DevResource* "
    "DevSmResource* "
    "CtxAttach CtxCreate CtxDestroy CtxDetach CtxDisablePeerAccess CtxEnablePeerAccess CtxFromGreenCtx "
    "CtxRecordEvent CtxResetPersistingL2Cache CtxSet* CtxWaitEvent GreenCtxCreate GreenCtxDestroy "
    "GreenCtxGet* "
    "GreenCtxRecordEvent GreenCtxStreamCreate GreenCtxWaitEvent ImportExternal* DestroyExternal* "
    "ExternalMemoryGet* SignalExternalSemaphoresAsync WaitExternalSemaphoresAsync FlushGPUDirectRDMAWrites "
    "LaunchHostFunc GraphAdd* GraphGet* GraphNode* GraphBatchMemOpNode* GraphChildGraphNode* GraphEvent* "
    "GraphExternalSemaphores* GraphHostNode* GraphKernelNode* GraphMem* GraphClone "
    "GraphConditionalHandleCreate "
    "GraphCreate GraphDebugDotPrint GraphDestroy GraphDestroyNode GraphReleaseUserObject "
    "GraphRetainUserObject "
    "GraphRemoveDependencies GraphUpload GraphExecGet* GraphExecEvent* GraphExecExternalSemaphores* "
    "GraphExecBatchMemOpNodeSetParams GraphExecHostNodeSetParams MemAddress* MemAdvise MemAlloc* MemCreate "
    "MemDiscard* MemExportToShareableHandle MemImportFromShareableHandle MemFree* MemGet* MemHost* MemMap* "
    "MemPool* MemPrefetch* MemRangeGet* MemRelease MemRetainAllocationHandle MemSetAccess MemSetMemPool "
    "MemUnmap "
    "StreamAddCallback StreamAttachMemAsync StreamBatchMemOp StreamBeginCapture* StreamBeginRecaptureToGraph "
    "StreamCopyAttributes StreamCreate* StreamEndCapture* StreamQuery StreamSet* "
    "StreamUpdateCaptureDependencies StreamWait* StreamWriteValue*";

/// "cuMemcpyHtoD", from "cuMemcpyHtoD_v2_ptds".
inline std::string_view plain_name(std::string_view symbol) { return symbol.substr(0, symbol.find('_')); }

inline bool is_listed(std::string_view symbol, std::string_view list) {
  const std::string_view name = plain_name(symbol).substr(starts_with(symbol, "cu") ? 2 : 0);
  for (std::size_t at = 0, end = 0; end != std::string_view::npos; at = end + 1) {
    end = list.find(' ', at);
    const std::string_view word = list.substr(at, end - at);
    if (word.back() == '*' ? starts_with(name, word.substr(0, word.size() - 1)) : name == word) return true;
  }
  return false;
}

constexpr std::size_t most_read_arguments = 11;

/// One entry point of the driver.
struct driver_call {
  call_role role = call_role::ignored;
  bool per_thread = false;
  /// For a call that begins with a destination, a source or a value, and a count: the bytes of an element.
  std::uint8_t element_bytes = 0;
  bool has_source = false;
  int stream_at = -1;  ///< -1 for the default one.
  const char* parameters = "";
  site* where = nullptr;  ///< Its source text is the plain name.

  std::string_view name() const { return source_part(where->text()); }
};

/// `read` is null for a function, or a version of one, that has no row.
inline driver_call describe_call(std::string_view symbol, const read_function* read, bool per_thread) {
  driver_call call;
  call.per_thread = per_thread;
  const std::string_view name = plain_name(symbol);
  bool has_rows = false;
  for (const read_function& row : read_functions) has_rows = has_rows || plain_name(row.symbol) == name;
  if (!has_rows && is_listed(symbol, ignored_functions)) return call;
  call.role = !has_rows && is_listed(symbol, other_functions) ? call_role::other : call_role::unknown;
  call.where = site_with_text(words("\x1f{}", name));
  if (read == nullptr) return call;

  call.role = read->role;
  call.parameters = read->parameters;
  if (const char* stream = std::strchr(read->parameters, 's'))
    call.stream_at = static_cast<int>(stream - read->parameters);
  const std::string_view stem = name.substr(0, name.find("Async"));
  for (const char* linear :
       {"cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD", "cuMemcpyWithAttributes"})
    call.has_source = call.has_source || stem == linear;
  call.element_bytes = call.has_source || stem == "cuMemsetD8" ? 1
                       : stem == "cuMemsetD16"                 ? 2
                       : stem == "cuMemsetD32"                 ? 4
                                                               : 0;
  return call;
}

/// By the name under which the driver exports it.
inline driver_call describe_export(std::string_view symbol) {
  const std::size_t suffix = symbol.find("_pt");
  const read_function* read = nullptr;
  for (const read_function& row : read_functions) read = symbol.substr(0, suffix) == row.symbol ? &row : read;
  return describe_call(symbol, read, suffix != std::string_view::npos);
}

CUCTX_DETAIL_END

CUCTX_DETAIL_BEGIN

struct made_call {
  const driver_call* function;
  /// The upper half of a narrow one may hold anything. The driver gets what is here after `watcher::enter`.
  std::uintptr_t* arguments;

  call_role role() const { return function->role; }

  template <class T>
  T at(int place) const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(arguments[place]);
    } else {
      return static_cast<T>(arguments[place]);
    }
  }

  CUstream named(CUstream given) const {
    return given != nullptr ? given : function->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
  CUstream stream() const {
    return named(function->stream_at >= 0 ? at<CUstream>(function->stream_at) : nullptr);
  }

  /// CUDA 13 names the context, and a null one is the current.
  bool waits_for_device() const {
    if (role() != call_role::device_wait) return false;
    return *function->parameters == '\0' || arguments[0] == 0 || at<CUcontext>(0) == current_handle();
  }

  copied_memory memory() const {
    if (function->element_bytes == 0) return {0, 0, unknown_bytes};
    return memory_of_copy(arguments[0], function->has_source ? arguments[1] : 0,
                          arguments[2] * function->element_bytes);
  }

  launch_request request() const {
    if (role() == call_role::copy) return request_for(launch_kind::copy, stream());
    if (role() == call_role::replay) return request_for(launch_kind::replay, stream(), at<void*>(0));
    if (role() == call_role::configured_launch) {
      const auto* config = at<const CUlaunchConfig*>(0);
      if (config == nullptr) return request_for(launch_kind::kernel, stream(), at<void*>(1));
      return request_for(launch_kind::kernel, named(config->hStream), at<void*>(1),
                         configured_shape(*config));
    }
    const auto size = [&](int place) { return at<unsigned>(place); };
    return request_for(launch_kind::kernel, stream(), at<void*>(0),
                       shape_of({size(1), size(2), size(3)}, {size(4), size(5), size(6)}, size(7),
                                role() != call_role::launch ? std::uint64_t{launch_shape::cooperative} : 0));
  }

  // A launch's two ways to pass arguments.
  void** kernel_arguments() const { return at<void**>(role() == call_role::configured_launch ? 2 : 9); }
  void** kernel_extra() const {
    return role() == call_role::cooperative_launch ? nullptr
                                                   : at<void**>(role() == call_role::launch ? 10 : 3);
  }
};

CUCTX_DETAIL_END

CUCTX_DETAIL_BEGIN

/// A CUgraphNodeParams.
struct any_node {
  CUgraphNodeType type;
  int reserved[3];
  union {
    CUDA_KERNEL_NODE_PARAMS kernel;
    CUgraph child;
    long long whole[30];
  };
};

/// A graph's marks, for the length of one call.
class marked_call : immovable {
 public:
  /// Null unless the call is to have marks. It may change the call's arguments.
  static marked_call* enter(const made_call& call) {
    const auto* node = call.role() == call_role::edit_node ? call.at<const any_node*>(2) : nullptr;
    const bool holds_child = node != nullptr && node->type == CU_GRAPH_NODE_TYPE_GRAPH;
    return call.role() <= call_role::replace_child || holds_child ? new marked_call(call) : nullptr;
  }

  /// After a failure, the program gets the answer that its own graph gets.
  template <class Forward>
  int retry(int status, Forward forward) {
    if (status == 0 || is_sticky(status) || !marked_.has_marks()) return status;
    const bool updates = status == cuda_error::update_failure && call_.role() <= call_role::update;
    if (!instantiates(call_.role()) && !(updates && marked_.may_retry_update())) return status;
    name_own_nodes();
    auto* result = call_.role() == call_role::update ? call_.at<CUgraphExecUpdateResultInfo*>(2) : nullptr;
    const CUgraphExecUpdateResultInfo refusal = result != nullptr ? *result : CUgraphExecUpdateResultInfo{};
    marked_.unmark();
    status = forward();
    if (status != 0 && result != nullptr) *result = refusal;
    return status;
  }

  void leave(int status) {
    if (status == cuda_error::update_failure && marked_.has_marks()) name_own_nodes();
    marked_.end(status != 0                  ? nullptr
                : instantiates(call_.role()) ? *call_.at<void**>(0)
                                             : call_.at<void*>(0));
  }

 private:
  explicit marked_call(const made_call& call) : call_(call) {
    const call_role role = call.role();
    if (instantiates(role)) {
      const auto* given = role == call_role::instantiate_with_params
                              ? call.at<const CUDA_GRAPH_INSTANTIATE_PARAMS*>(2)
                              : nullptr;
      const std::uint64_t flags = role == call_role::instantiate_with_flags ? call.arguments[2]
                                  : given != nullptr                        ? given->flags
                                                                            : 0;
      marked_.begin(call.at<CUgraph>(1), flags, mode::trace);
    } else if (role <= call_role::update) {
      marked_.begin_update(call.at<void*>(0), call.at<CUgraph>(1));
    } else {
      // Other threads may be reading the program's parameters.
      if (role == call_role::edit_node) node_ = *call.at<const any_node*>(2);
      if (role == call_role::replace_child) node_.child = call.at<CUgraph>(2);
      marked_.begin_replacement(call.at<CUgraphExec>(0), call.at<CUgraphNode>(1), node_.child);
      call.arguments[2] = role == call_role::edit_node ? reinterpret_cast<std::uintptr_t>(&node_)
                                                       : reinterpret_cast<std::uintptr_t>(node_.child);
    }
  }

  /// A refused update may name a marker.
  void name_own_nodes() const {
    if (call_.role() == call_role::first_update && call_.arguments[2] != 0)
      *call_.at<CUgraphNode*>(2) = marked_.own_node(*call_.at<CUgraphNode*>(2));
    if (call_.role() != call_role::update || call_.arguments[2] == 0) return;
    auto& result = *call_.at<CUgraphExecUpdateResultInfo*>(2);
    result.errorNode = marked_.own_node(result.errorNode);
    result.errorFromNode = marked_.own_node(result.errorFromNode);
  }

  made_call call_;
  any_node node_{};
  instantiation marked_;
};

/// After a call that had no marks has succeeded.
inline void follow_exec(const made_call& call) {
  const call_role role = call.role();
  if (role <= call_role::replace_child) return;
  if (role == call_role::exec_destroy) return forget_exec(call.at<CUgraphExec>(0));
  const auto* node = call.at<const any_node*>(2);
  if (role == call_role::edit_copy ||
      (role == call_role::edit_node && node->type != CU_GRAPH_NODE_TYPE_KERNEL)) {
    this_history().copy_edited = this_history().tick();
    return;
  }
  // CUDA 11's parameters end before `kern`, which counts only where `func` is null.
  const auto& p = role == call_role::edit_node ? node->kernel : *call.at<const CUDA_KERNEL_NODE_PARAMS*>(2);
  edit_kernel_node(call.at<void*>(0), call.at<CUgraphNode>(1), kernel_in(p), shape_in(p));
}

CUCTX_DETAIL_END
// The kernel behind each handle that a watch sees launched, with its parameters.


CUCTX_DETAIL_BEGIN

class launched_kernels {
 public:
  /// A handle is reused once its module is unloaded, so the driver is asked for its name each time. One older
  /// than CUDA 12.3 can't tell, and then `symbol` counts, or the last name that was given for the handle.
  const launched_kernel* find(const void* handle, const char* symbol) {
    if (handle == nullptr) return nullptr;
    const launched_kernel* known = newest(handle);
    if (known != nullptr) __builtin_prefetch(known->symbol), __builtin_prefetch(known->parameters.data());
    bool is_function = known != nullptr ? known->is_function : last_was_function_.load();
    if (!ask_name(handle, is_function, symbol)) ask_name(handle, is_function = !is_function, symbol);
    if (symbol == nullptr) return known;
    while (known != nullptr && (known->handle != handle || std::strcmp(known->symbol, symbol) != 0))
      known = known->next;
    return known != nullptr ? known : named(handle, symbol, is_function);
  }

  const launched_kernel* named(const void* handle, const char* symbol, bool is_function) {
    const launched_kernel* known = newest(handle);
    if (known != nullptr && known->kernel->symbol == symbol) return known;
    const known_kernel* kernel = kernel_named(symbol);
    return kernel != nullptr ? add(handle, *kernel, is_function) : nullptr;
  }

  const launched_kernel* newest(const void* handle) {
    const launched_kernel* k = bucket(handle).load(std::memory_order_acquire);
    while (k != nullptr && k->handle != handle) k = k->next;
    return k;
  }

 private:
  static bool ask_name(const void* handle, bool is_function, const char*& symbol) {
    void* given = const_cast<void*>(handle);
    const char* answer = nullptr;
    const CUresult status = is_function ? driver().cuFuncGetName(&answer, static_cast<CUfunction>(given))
                                        : driver().cuKernelGetName(&answer, static_cast<CUkernel>(given));
    if (status == CUDA_SUCCESS) symbol = answer;
    return status == CUDA_SUCCESS;
  }

  CUCTX_DETAIL_RARE const launched_kernel* add(const void* handle, const known_kernel& kernel,
                                               bool is_function) {
    last_was_function_ = is_function;
    launched_kernel* added = new_launched_kernel(handle, kernel, is_function);
    // The padding of PyTorch's closures, and the host's addresses in libraries' structs, would mislead.
    added->has_own_structs =
        added->is_typed && !contains(kernel.symbol, "2at") && !contains(kernel.symbol, "cutlass");
    while (!bucket(handle).compare_exchange_weak(added->next, added)) {
    }
    return added;
  }

  std::atomic<const launched_kernel*>& bucket(const void* handle) {
    return buckets_[(reinterpret_cast<std::uintptr_t>(handle) * 0x9e3779b97f4a7c15U) >> 52U];
  }

  std::atomic<const launched_kernel*> buckets_[4096] = {};
  std::atomic<bool> last_was_function_{true};
};

CUCTX_DETAIL_END

CUCTX_DETAIL_BEGIN

/// A call between `enter` and `leave`. The caller sets `call` and `symbol`.
struct pending_call {
  made_call call;
  const char* symbol;  ///< That of a launch's kernel, or null.
  bool is_open;
  launch_request request;
  const launched_kernel* kernel;
  open_launch opened;
  sync_ticket ticket;
  marked_call* marked;
};

/// Delivers the reports of a program whose errors become exceptions.
struct postponer {
  bool (*is_possible)();
  void (*report)(const incident& i);
  /// Another call has returned the fault that was reported.
  void (*repeat)();
};

/// Reads what a kernel is about to use.
struct look_ahead {
  /// No kernel is running, so it may load code.
  void (*prepare)(context_entry& context);
  void (*scan)(const pending_call& launch);
};

/// One for each library, and never destroyed: a call may be running on another thread when a watch ends.
/// Its callers raise `own_work`.
class watcher {
 public:
  static watcher& only() {
    static watcher instance;
    return instance;
  }

  std::atomic<int> reporters{0};
  /// Whether it began before the first context did.
  std::atomic<bool> sees_first_launches{false};
  /// Called once, around a fault's report. No thread gets the error until both have returned.
  std::atomic<void (*)()> before_fault_report{nullptr};
  std::atomic<void (*)()> after_fault_report{nullptr};

  std::atomic<const postponer*> later{nullptr};
  std::atomic<const look_ahead*> ahead{nullptr};

  static void begin() {
    this_history().tick();
    all_stubs_matter = true;
    ++this_process().watches;
  }

  void enter(thread_state& thread, pending_call& pending) {
    const made_call& call = pending.call;
    const call_role role = call.role();
    pending.is_open = false;
    pending.ticket = {};
    pending.marked = nullptr;
    // Before a context's first launch, loading waits for nothing.
    const found_context found =
        is_work(role) || instantiates(role) ? current_context(thread) : found_context{};
    if (sees_first_launches && found.entry != nullptr && found.entry->tried_ptx_in != found.entry->id) {
      load_ptx_marker(*found.entry);
      prepare_scans(*found.entry);
    }
    if (is_work(role)) return open(thread, pending, found);
    // Any other call may make a stream wait, so the next launch needs a first mark. Libraries look up a
    // function before each launch.
    if (role != call_role::find_function) this_history().tick();
    if (role == call_role::stream_wait) {
      pending.ticket = ticket_for(call.stream());
    } else if (call.waits_for_device()) {
      pending.ticket = ticket_for(nullptr);
    } else if (role == call_role::stream_destroy) {
      before_stream_destroy(call.stream());
    } else if (role >= call_role::instantiate) {
      pending.marked = marked_call::enter(call);
    }
  }

  void leave(thread_state& thread, pending_call& pending, int status) {
    const made_call& call = pending.call;
    const call_role role = call.role();
    const bool was_open = std::exchange(pending.is_open, false);
    if (was_open) {
      // A blocking copy may have run, and failed, before it returned.
      const bool refused = status != 0 && !(role == call_role::copy && is_sticky(status));
      const cudaError_t waited = close_bracket(pending.opened, refused ? ending::refused : ending::enqueued);
      if (status == 0) status = waited;
    } else if (role == call_role::stream_wait || role == call_role::device_wait) {
      const bool idle = redeem(pending.ticket, static_cast<cudaError_t>(status)) == cudaSuccess &&
                        call.waits_for_device() && covers_all_work(pending.ticket);
      context_entry* context = idle ? current_context(thread).entry : nullptr;
      if (context != nullptr && !has_best_marker(*context)) load_ptx_marker(*context);
      if (context != nullptr) prepare_scans(*context);
    } else if (marked_call* marked = std::exchange(pending.marked, nullptr)) {
      marked->leave(status);
      delete marked;
    } else if (role == call_role::unknown && (status == 0 || is_sticky(status))) {
      record_past_work(thread, {request_for(launch_kind::expression, nullptr), call.function->where, 0,
                                mode::trace, true});
    } else if (status == 0) {
      role >= call_role::instantiate ? follow_exec(call) : follow_names(call);
    }
    if (status == 0 || reporters == 0) return;
    if (is_sticky(status)) return report_fault(status, call.function->name());
    if (was_open && pending.request.kind == launch_kind::kernel) {
      const launched_kernel* kernel = pending.kernel;
      kernel_arguments arguments;
      if (kernel != nullptr)
        pending.request.arguments.written =
            arguments.write(*kernel, call.kernel_arguments(), call.kernel_extra());
      report_refusal(thread, status, *call.function, pending.request,
                     kernel != nullptr ? kernel->kernel : nullptr, nullptr);
    } else if (breaks_capture(status) && may_report(broken_captures_)) {
      announce(incident_at("", 0, call.function->name(), nullptr, status));
    }
  }

  /// A launch that ran out of memory is retried by its framework, and one at exit matters to nobody. `code`
  /// is an address in the kernel's binary.
  void report_refusal(thread_state& thread, int status, const driver_call& function,
                      const launch_request& request, const known_kernel* kernel, const void* code) {
    if (status == cudaErrorMemoryAllocation || status == cudaErrorCudartUnloading || is_wrapped(thread) ||
        !may_report(refusals_))
      return;
    const relaxed_capture relaxed;
    const launch_plan plan{request, function.where, 0, mode_in_force(thread, mode::trace), true, kernel};
    incident i = incident_at("", 0, function.name(), code, status);
    i.launch = &plan;
    i.function = function_behind(request.function);
    announce(i);
  }

  void report_fault(int status, std::string_view function) {
    if (has_fault_report_.exchange(true)) {
      // A thread that gets the error may end the process, as NCCL's watchdog does, so it waits for the
      // report.
      for (int tries = 0; tries < 10000 && !fault_is_out_; ++tries) platform::sleep_for(0.001);
      if (const postponer* p = postponing()) p->repeat();
    } else {
      if (const auto prepare = before_fault_report.load()) prepare();
      announce(incident_at("", 0, function, nullptr, status));
      if (const auto finish = after_fault_report.load()) finish();
    }
    fault_is_out_ = true;
  }

  /// For a fault that only ignored calls have returned.
  void report_unseen_fault(const char* noticer) {
    const own_work mine;
    if (reporters == 0 || has_fault_report_) return;
    if (const int fault = probe_contexts(this_history()).fault) report_fault(fault, noticer);
  }

 private:
  struct way : way_in {
    found_context found;
    const known_kernel* known;
    found_context context(thread_state&) const { return found; }
    const known_kernel* kernel(context_entry&) const { return known; }
  };

  const postponer* postponing() const {
    const postponer* p = later;
    return p != nullptr && p->is_possible() ? p : nullptr;
  }

  void announce(const incident& i) const {
    if (const postponer* p = postponing()) return p->report(i);
    report_incident(i, on_failure::warn);
  }

  /// A program with exceptions may handle some errors, and die of a later one.
  bool may_report(std::atomic<std::uint64_t>& count) const {
    return count++ < (postponing() != nullptr ? 100 : 1);
  }

  void prepare_scans(context_entry& context) const {
    if (const look_ahead* s = ahead) s->prepare(context);
  }

  /// A macro's own launch has a richer record already. A replay's wrapper may not know its exec.
  static bool is_wrapped(const thread_state& thread) {
    const enclosing_launch& outer = thread.enclosing;
    return outer.order != 0 && outer.kind != launch_kind::expression &&
           (outer.kind != launch_kind::replay || outer.knows_exec);
  }

  void open(thread_state& thread, pending_call& pending, found_context found) {
    const made_call& call = pending.call;
    const bool wrapped = is_wrapped(thread);
    if (wrapped && thread.enclosing.lacking_arguments == nullptr) return;
    copy_arguments memory;
    kernel_arguments arguments;
    launch_request request = pending.request = call.request();
    const launched_kernel* kernel = pending.kernel =
        request.kind == launch_kind::kernel ? kernels_.find(request.function, pending.symbol) : nullptr;
    const section_head*& written = request.arguments.written;
    if (kernel != nullptr) written = arguments.write(*kernel, call.kernel_arguments(), call.kernel_extra());
    if (wrapped) {
      if (written != nullptr && add_arguments(*thread.enclosing.lacking_arguments, *kernel->kernel, *written))
        thread.enclosing.lacking_arguments = nullptr;
      return;
    }
    if (request.kind == launch_kind::copy) written = memory.write(call.memory());
    admit(way{{}, found, kernel != nullptr ? kernel->kernel : nullptr},
          {request, call.function->where, 0, mode::trace, true}, pending.opened, thread);
    pending.is_open = pending.opened.thread != nullptr;
    const look_ahead* s = ahead.load(std::memory_order_relaxed);
    if (s != nullptr && kernel != nullptr && pending.is_open) s->scan(pending);
  }

  /// Drivers before CUDA 12.3 name no handle.
  void follow_names(const made_call& call) {
    const call_role role = call.role();
    if (driver().cuFuncGetName.address != nullptr) return;
    if (role == call_role::find_kernel) kernels_.named(*call.at<void**>(0), call.at<const char*>(2), true);
    const launched_kernel* kernel =
        role == call_role::find_function ? kernels_.newest(call.at<void*>(1)) : nullptr;
    if (kernel != nullptr) kernels_.named(*call.at<void**>(0), kernel->kernel->symbol.c_str(), true);
  }

  launched_kernels kernels_;
  std::atomic<bool> has_fault_report_{false};
  std::atomic<bool> fault_is_out_{false};
  std::atomic<std::uint64_t> refusals_{0};
  std::atomic<std::uint64_t> broken_captures_{0};
};

CUCTX_DETAIL_END

CUCTX_DETAIL_BEGIN

/// One for each library, and never destroyed.
class cupti_watch {
 public:
  /// Returns why it can't watch, or nothing. Watches nest.
  static std::string start(bool reports) {
    if (is_interposed()) return {};
    if (const dump_keeper* dump = this_process().dump; dump != nullptr && dump->obstacle() == nullptr)
      return "CUPTI and the dump exclude each other; `cuctx run --dump` watches without CUPTI";
    keep_stacks();
    cupti_watch& w = only();
    const locked held(w.lock_);
    if (w.users_ == 0) {
      const own_work mine;
      if (std::string problem = w.subscribe(); !problem.empty()) return problem;
    }
    ++w.users_;
    watcher::only().reporters += reports ? 1 : 0;
    return {};
  }

  static void stop(bool reports) {
    if (this_process().interposed) return;
    attempt([] { watcher::only().report_unseen_fault("the end of the watch"); });
    cupti_watch& w = only();
    const locked held(w.lock_);
    watcher::only().reporters -= reports ? 1 : 0;
    if (--w.users_ != 0) return;
    --this_process().watches;
    w.cupti_.unsubscribe(w.subscriber_);
  }

 private:
  static constexpr CUpti_CallbackId most_calls = 2048;

  static cupti_watch& only() {
    // A static's guard would be a lock around the loader's search for CUPTI.
    static std::atomic<cupti_watch*> instance{nullptr};
    cupti_watch* known = instance;
    if (known != nullptr) return *known;
    platform::pin_library(reinterpret_cast<const void*>(&callback));
    auto* made = new cupti_watch;
    if (instance.compare_exchange_strong(known, made)) return *made;
    delete made;
    return *known;
  }

  /// Under `cuctx run`, all is watched from the moment that the driver is loaded.
  static bool is_interposed() {
    driver();
    return this_process().interposed;
  }

  /// The code that reads stacks is in libcuctx.so.
  static void keep_stacks() {
    if (this_process().stacks != nullptr) return;
    if (void* keep = platform::symbol_in(platform::open_library("libcuctx.so"), "cuctx_detail_keep_stacks"))
      reinterpret_cast<void (*)()>(keep)();
  }

  std::string subscribe() {
    if (!cupti_.usable()) return "CUPTI was not found; put the folder of libcupti.so on LD_LIBRARY_PATH";
    const CUptiResult result = cupti_.subscribe(&subscriber_, callback, this);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      return "a profiler or another watch has CUPTI";
    if (result != CUPTI_SUCCESS) {
      const char* name = "an unknown error";
      cupti_.name_of_result(result, &name);
      return words("CUPTI answered {}", name);
    }
    int devices = 0;
    watcher::only().sees_first_launches = driver().cuDeviceGetCount(&devices) != CUDA_SUCCESS;
    watcher::begin();
    for (CUpti_CallbackId id = 1; id < most_calls; ++id) {
      const char* name = nullptr;
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr) {
        calls_[id] = describe_export(name);
        if (calls_[id].role != call_role::ignored && calls_[id].role != call_role::lookup)
          cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
      }
      // The runtime refuses some launches, such as those with no code for the device, before the driver sees
      // them.
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_RUNTIME_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr && starts_with(name, "cudaLaunchKernel_")) {
        runtime_launch_ = describe_export(name);
        cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_RUNTIME_API, id);
      }
    }
    return {};
  }

  static void CUPTIAPI callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const void* data) {
    thread_state& thread = this_thread();
    if (thread.own_work != 0 || id >= most_calls) return;
    const own_work mine(thread);
    const auto& w = *static_cast<const cupti_watch*>(self);
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    attempt([&] {
      domain == CUPTI_CB_DOMAIN_RUNTIME_API ? w.hear_runtime(thread, call) : hear(thread, w.calls_[id], call);
    });
  }

  static void hear(thread_state& thread, const driver_call& function, const CUpti_CallbackData& data) {
    static thread_local std::uintptr_t arguments[most_read_arguments];
    static thread_local pending_call pending;
    // CUPTI gives the arguments as the members of a struct.
    auto* members = static_cast<char*>(const_cast<void*>(data.functionParams));
    const bool enters = data.callbackSite == CUPTI_API_ENTER;
    // A watch may begin in the middle of a call.
    if (enters || pending.call.function != &function) {
      pending = {};
      pending.call = {&function, arguments};
      for (std::size_t i = 0, at = 0; function.parameters[i] != '\0'; ++i) {
        const std::size_t bytes = function.parameters[i] == 'w' ? 4 : 8;
        at = (at + bytes - 1) / bytes * bytes;
        std::memcpy(&arguments[i], members + at, bytes);
        at += bytes;
      }
    }
    if (!enters) {
      const auto* status = static_cast<const CUresult*>(data.functionReturnValue);
      watcher::only().leave(thread, pending, status != nullptr ? static_cast<int>(*status) : 0);
      pending.call.function = nullptr;
      return;
    }
    pending.symbol = is_work(function.role) && function.role < call_role::replay ? data.symbolName : nullptr;
    watcher::only().enter(thread, pending);
    if (pending.marked != nullptr && function.role >= call_role::replace_child)
      std::memcpy(members + 2 * sizeof(void*), &arguments[2], sizeof(void*));
  }

  void hear_runtime(thread_state& thread, const CUpti_CallbackData& data) const {
    watcher& w = watcher::only();
    if (data.callbackSite == CUPTI_API_ENTER || w.reporters == 0) return;
    const int status = *static_cast<const cudaError_t*>(data.functionReturnValue);
    if (is_sticky(status)) return w.report_fault(status, runtime_launch_.name());
    if (status == 0) return;
    const auto& p = *static_cast<const cudaLaunchKernel_v7000_params*>(data.functionParams);
    w.report_refusal(thread, status, runtime_launch_,
                     request_for(launch_kind::kernel, p.stream != nullptr ? p.stream : cudaStreamLegacy,
                                 nullptr, shape_of(p.gridDim, p.blockDim, p.sharedMem)),
                     kernel_named(data.symbolName), p.func);
  }

  cupti_library cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  platform::mutex lock_;
  int users_ = 0;
  driver_call calls_[most_calls];
  driver_call runtime_launch_;
};

CUCTX_DETAIL_END

// Undoes enter.hpp.
#pragma pop_macro("CUCTX_DETAIL_NESTED")
#if !defined(CUCTX_DETAIL_NESTED)
#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("B")
#pragma pop_macro("C")
#pragma pop_macro("F")
#pragma pop_macro("N")
#pragma pop_macro("P")
#pragma pop_macro("R")
#pragma pop_macro("S")
#pragma pop_macro("T")
#pragma pop_macro("U")
#pragma pop_macro("V")
#endif
#endif

CUCTX_BEGIN

#if defined(__CUDA_ARCH__) || defined(CUCTX_FALLBACK)
inline watch::watch(option chosen) : reports_(chosen == report_errors) {
  std::fputs("cuctx: kernels won't be watched: that needs CUDA 12 or later on Linux\n", stderr);
}
inline watch::~watch() = default;
#else
inline watch::watch(option chosen) : reports_(chosen == report_errors) {
  const std::string problem = detail::cupti_watch::start(reports_);
  active_ = problem.empty();
  if (!active_) detail::say("kernels won't be watched: " + problem);
}

inline watch::~watch() {
  if (active_) detail::cupti_watch::stop(reports_);
}
#endif

CUCTX_END
