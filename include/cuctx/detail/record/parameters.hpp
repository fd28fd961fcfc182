// The parameters of a kernel that is launched with the bytes of its arguments.
#pragma once

#include "kernels.hpp"
#include "signature.hpp"

CUCTX_DETAIL_BEGIN

/// Never freed.
struct launched_kernel {
  const void* handle;
  const launched_kernel* next;
  const known_kernel* kernel;
  bool is_function;  ///< Otherwise it is a CUkernel, which belongs to no context.
  bool is_typed = false;
  bool is_lasting = false;      ///< It never stands for another kernel, though `handle` may have gone.
  bool has_own_structs = true;  ///< They are worth searching for addresses.
  mutable std::atomic<bool> needs_no_scan{false};
  const char* symbol = kernel->symbol.c_str();  ///< So that a launch needn't read `kernel`.
  std::vector<typed_parameter> parameters{};

  /// False past the last one, and before CUDA 12.4.
  bool find_parameter(std::size_t place, std::size_t& offset, std::size_t& bytes) const {
    return ask(place, offset, bytes) == CUDA_SUCCESS;
  }

  CUresult ask(std::size_t place, std::size_t& offset, std::size_t& bytes) const {
    void* given = const_cast<void*>(handle);
    return is_function ? driver().cuFuncGetParamInfo(static_cast<CUfunction>(given), place, &offset, &bytes)
                       : driver().cuKernelGetParamInfo(static_cast<CUkernel>(given), place, &offset, &bytes);
  }
};

/// By the address of their `known_kernel`.
inline std::atomic<const launched_kernel*> lasting_kernels[256];

/// The name of the stub that is about to launch, if its file includes cuctx, and that file's default mode.
inline thread_local const char* heard_stub = nullptr;
inline thread_local mode heard_mode = mode::trace;

CUCTX_DETAIL_END

CUCTX_DETAIL_COLD_BEGIN

/// Whether the driver, if it can tell, has the sizes that the types give.
inline bool confirm_types(launched_kernel& k) {
  for (typed_parameter& p : k.parameters) {
    const CUresult status = k.ask(static_cast<std::size_t>(&p - k.parameters.data()), p.offset, p.real_bytes);
    if (status == CUDA_ERROR_NOT_FOUND) p.offset = unknown_bytes;
    if (status == CUDA_ERROR_NOT_FOUND) continue;
    if (status != CUDA_SUCCESS || (p.bytes() != 0 && p.bytes() != p.real_bytes)) return false;
  }
  return true;
}

inline launched_kernel* new_launched_kernel(const void* handle, const known_kernel& kernel,
                                            bool is_function) {
  launched_kernel made{handle, nullptr, &kernel, is_function};
  made.is_typed =
      read_parameters(platform::demangled(kernel.symbol.c_str()), made.parameters) && confirm_types(made);
  if (!made.is_typed) {
    made.parameters.clear();
    for (typed_parameter p; made.find_parameter(made.parameters.size(), p.offset, p.real_bytes);)
      made.parameters.insert(made.parameters.end(), typed_parameter(p));
  }
  auto* kept = new launched_kernel{handle, nullptr, &kernel, is_function, made.is_typed};
  kept->parameters.swap(made.parameters);
  return kept;
}

/// A stub's handle lasts as long as its binary, and so as this table.
inline const known_kernel* add_stub_handle(context_entry& context, const void* handle) {
  const own_work mine;
  const relaxed_capture relaxed;
  CUfunction function = nullptr;
  const char* symbol = nullptr;
  auto* given = static_cast<CUkernel>(const_cast<void*>(handle));
  if (handle == nullptr || driver().cuKernelGetName(&symbol, given) != CUDA_SUCCESS) return nullptr;
  read_stack_limit(context);
  driver().cuKernelGetFunction(&function, given);
  return host_kernels.add(handle, [&](known_kernel& kernel) {
    name_kernel(kernel, symbol);
    kernel.attributes = attributes_of(function);
    kernel.resolved = function;
    kernel.resolved_in = context.id;
  });
}

inline const launched_kernel* add_lasting(std::atomic<const launched_kernel*>& bucket,
                                          const known_kernel& kernel, const void* function, bool is_handle) {
  const own_work mine;
  const void* handle = is_handle ? function : function_of(function);
  if (handle == nullptr) return nullptr;
  launched_kernel* added = new_launched_kernel(handle, kernel, !is_handle);
  added->is_lasting = true;
  while (!bucket.compare_exchange_weak(added->next, added)) {
  }
  return added;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

/// `function` is a host function, or the handle that a stub launches. Null if the kernel has no name.
inline const launched_kernel* launched_by(context_entry& context, const void* function, bool is_handle) {
  const char* stub = std::exchange(heard_stub, nullptr);
  const known_kernel* kernel = is_handle ? host_kernels.find(function) : know_kernel(context, function);
  if (CUCTX_DETAIL_UNLIKELY(kernel == nullptr && is_handle)) kernel = add_stub_handle(context, function);
  // In other binaries, kernels that differ may share a plain name.
  if (kernel == nullptr || kernel->symbol.empty() ||
      (kernel->function != function && kernel->symbol[0] != '_'))
    return nullptr;
  auto& bucket = lasting_kernels[(reinterpret_cast<std::uintptr_t>(kernel) * 0x9e3779b97f4a7c15U) >> 56U];
  const launched_kernel* known = bucket.load(std::memory_order_acquire);
  while (known != nullptr && known->kernel != kernel) known = known->next;
  if (known != nullptr) return known;
  if (stub != nullptr) kernel->has_only_device_lambdas = contains(stub, "Unvdl") && !contains(stub, "Unvhdl");
  return add_lasting(bucket, *kernel, function, is_handle);
}

CUCTX_DETAIL_END
