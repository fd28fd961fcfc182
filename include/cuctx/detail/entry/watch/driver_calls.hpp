// What each driver function means to a watch. A test holds these tables against the toolkit's headers.
#pragma once

#include "../../base/source_text.hpp"
#include "../../record/sites.hpp"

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
