// Kernels as the driver knows them, for launches that no copy of the runtime in reach can resolve.
#pragma once

#include "../../record/kernels.hpp"

CUCTX_DETAIL_BEGIN

/// Keyed by the name itself: a handle or a string may be reused once its module is unloaded.
inline const known_kernel* kernel_named(const char* symbol) {
  static kernel_table table;
  if (symbol == nullptr) return nullptr;
  const auto* key = reinterpret_cast<const void*>(std::hash<std::string_view>()(symbol));
  if (const known_kernel* known = table.find(key)) return known;
  return table.add(key,
                   [&](known_kernel& kernel) { kernel.name = readable_kernel(platform::demangled(symbol)); });
}

/// `handle` is a function, or a kernel that belongs to no context.
inline CUfunction function_behind(const void* handle) {
  auto* function = static_cast<CUfunction>(const_cast<void*>(handle));
  if (handle == nullptr || attributes_of(function).known) return function;
  return driver().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(function)) == CUDA_SUCCESS
             ? function
             : nullptr;
}

/// The marker kernel of capture/marker.hpp. The blanks are its target and its wait.
inline constexpr const char* marker_ptx = R"ptx(
.version 7.8
.target {}
.address_size 64
.visible .entry cuctx_mark(.param .u64 mark, .param .u32 value, .param .u64 cursor, .param .u32 position) {
  .reg .b64 to, also_to;
  .reg .b32 first, second;
  .reg .pred twice;
  ld.param.u64 to, [mark];
  ld.param.u32 first, [value];
  ld.param.u64 also_to, [cursor];
  ld.param.u32 second, [position];
  setp.ne.u64 twice, also_to, 0;
  {}
  st.volatile.global.u32 [to], first;
  @twice st.volatile.global.u32 [also_to], second;
  ret;
}
)ptx";

/// Loaded at a context's first watched call, when it is least likely to have to wait for a kernel. Threads
/// that race here each load a copy.
inline const loaded_marker* watch_marker(const context_entry& context) {
  static loaded_marker markers[max_contexts];
  loaded_marker& marker = markers[context.index];
  if (CUCTX_DETAIL_UNLIKELY(marker.context_id.load() != context.id.load())) {
    const relaxed_capture relaxed;
    const bool waits = driver_version() >= 12030 &&
                       device_attribute(context.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
    const std::string ptx = words(marker_ptx, waits ? "sm_90" : "sm_50", waits ? "griddepcontrol.wait;" : "");
    CUmodule code = nullptr;
    CUfunction function = nullptr;
    if (driver().cuModuleLoadData(&code, ptx.c_str()) == CUDA_SUCCESS)
      driver().cuModuleGetFunction(&function, code, "cuctx_mark");
    marker.dependent = waits;
    marker.function = function;
    marker.context_id = context.id.load();
  }
  return marker.function.load() != nullptr ? &marker : nullptr;
}

CUCTX_DETAIL_END
