// Loads the marker and links the assertions, without ever making the program wait for a running kernel.
//
// A file is made ready when the program launches one of its kernels, which loads its module anyway. Any other
// code is loaded only when the device is known to be idle.
#pragma once

#include "contexts.hpp"

CUCTX_DETAIL_BEGIN

/// From this library's files. Unlike `context_entry::from_ptx`, it goes when the library is unloaded.
inline loaded_marker library_markers[max_contexts];

/// Null if none is loaded.
inline CUfunction marker_in(const context_entry& context, std::atomic<CUfunction> loaded_marker::* kind) {
  const std::uint64_t id = context.id.load();
  const loaded_marker& own = library_markers[context.index];
  CUfunction found = context.from_ptx.context_id.load() == id ? (context.from_ptx.*kind).load() : nullptr;
  return found == nullptr && own.context_id.load() == id ? (own.*kind).load() : found;
}

CUCTX_DETAIL_END

CUCTX_DETAIL_COLD_BEGIN

/// Graphs take dependent launches from CUDA 12.3.
inline bool has_dependent_launches(const context_entry& context) {
  return driver_version() >= 12030 &&
         device_attribute(context.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
}

inline bool has_best_marker(const context_entry& context) {
  return marker_in(context, &loaded_marker::dependent) != nullptr ||
         (marker_in(context, &loaded_marker::plain) != nullptr && !has_dependent_launches(context));
}

inline void keep_marker(loaded_marker& kept, const context_entry& context, CUfunction function) {
  const kernel_attributes attributes = attributes_of(function);
  if (!attributes.known) return;
  // Only sm_90 code holds the wait.
  const bool waits =
      attributes.values[CU_FUNC_ATTRIBUTE_PTX_VERSION] >= 90 && has_dependent_launches(context);
  if (waits || kept.context_id != context.id) kept.dependent = waits ? function : nullptr;
  kept.plain = function;
  kept.context_id = context.id.load();
}

/// The kernel of capture/device_file.hpp. The blanks are its target and its wait.
inline constexpr const char* marker_ptx = R"ptx(
.version 7.8
.target {}
.address_size 64
.visible .entry cuctx_mark(.param .u64 mark, .param .u32 value, .param .u64 released) {
  .reg .b64 to, first_to;
  .reg .b32 word;
  .reg .pred twice;
  ld.param.u64 to, [mark];
  ld.param.u32 word, [value];
  ld.param.u64 first_to, [released];
  setp.ne.u64 twice, first_to, 0;
  @twice st.volatile.global.u32 [first_to], word;
  {}
  st.volatile.global.u32 [to], word;
  ret;
}
)ptx";

/// This waits for every running kernel.
inline void load_ptx_marker(context_entry& context) {
  if (context.tried_ptx_in.exchange(context.id) == context.id) return;
  const own_work mine;
  const relaxed_capture relaxed;
  const bool waits = has_dependent_launches(context);
  const std::string ptx = words(marker_ptx, waits ? "sm_90" : "sm_50",
                                waits ? "griddepcontrol.launch_dependents; griddepcontrol.wait;" : "");
  CUmodule code = nullptr;
  CUfunction function = nullptr;
  if (driver().cuModuleLoadData(&code, ptx.c_str()) == CUDA_SUCCESS)
    driver().cuModuleGetFunction(&function, code, "cuctx_mark");
  keep_marker(context.from_ptx, context, function);
}

/// The driver's handle of the module that holds a kernel; null before CUDA 12.5. It loads nothing.
inline void* library_holding(CUkernel kernel) {
  void* library = nullptr;
  if (kernel != nullptr) driver().cuKernelGetLibrary(&library, kernel);
  return library;
}

inline void* library_of([[maybe_unused]] const void* host_function) {
  CUkernel kernel = nullptr;
#if CUDART_VERSION >= 12010
  const relaxed_capture relaxed;
  if (cudaGetKernel(&kernel, host_function) != cudaSuccess) cudaGetLastError();
#endif
  return library_holding(kernel);
}

inline void* library_of(device_file& file) {
  if (file.library == nullptr) file.library = library_of(reinterpret_cast<const void*>(file.marker));
  return file.library;
}

/// Null if no file of this library is in that module. Where modules can't be told apart, any file passes.
inline device_file* file_in_library(const void* library) {
  device_file* file = device_files;
  while (file != nullptr && (file->unloaded || library_of(*file) != library)) file = file->next;
  return file;
}

/// Threads that race here write the same address.
inline void link_assertions(context_entry& context, const device_file& file) {
  CUstream stream = context.own_stream;
  void* variable = nullptr;
  if (stream == nullptr) return;
  if (cudaGetSymbolAddress(&variable, file.assertions) != cudaSuccess)
    return static_cast<void>(cudaGetLastError());
  {
    const locked held(this_history().lock);
    map_pages(context.assertion, context.id);
  }
  const CUdeviceptr channel = context.assertion.device;
  driver().cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(variable), &channel, sizeof channel, stream);
  // The stream may share a hardware queue with work that waits for this thread.
  const double deadline = platform::monotonic_seconds() + 0.2;
  while (driver().cuStreamQuery(stream) == CUDA_ERROR_NOT_READY && platform::monotonic_seconds() < deadline)
    platform::yield_thread();
}

/// Device linking puts several files in one module.
inline void load_file(context_entry& context, device_file& file) {
  if (file.unloaded || cudaPeekAtLastError() != cudaSuccess) return;
  const platform::uncancelled whole;
  const own_work mine;
  const relaxed_capture relaxed;
  const std::uint64_t id = context.id;
  if (!has_best_marker(context))
    keep_marker(library_markers[context.index], context,
                function_of(reinterpret_cast<const void*>(file.marker)));
  for (device_file* other = device_files; other != nullptr; other = other->next) {
    if (other->assertions == nullptr || other->unloaded || other->ready_in[context.index] == id ||
        library_of(*other) != library_of(file))
      continue;
    link_assertions(context, *other);
    other->ready_in[context.index] = id;
  }
  file.ready_in[context.index] = id;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

/// The file's module must be loaded, or about to be; or the device must be idle.
inline void make_ready(context_entry& context, device_file& file) {
  if (CUCTX_DETAIL_UNLIKELY(file.ready_in[context.index].load() != context.id.load()))
    load_file(context, file);
}

CUCTX_DETAIL_END

CUCTX_DETAIL_COLD_BEGIN

inline void load_while_idle(context_entry& context, bool with_marker) {
  device_file* newest = device_files;
  for (device_file* file = newest; file != nullptr; file = file->next) {
    if (file->assertions != nullptr) make_ready(context, *file);
  }
  if (!with_marker || context.tried_ptx_in == context.id || has_best_marker(context)) return;
  if (newest != nullptr) make_ready(context, *newest);
  if (!has_best_marker(context)) load_ptx_marker(context);
}

CUCTX_DETAIL_COLD_END
