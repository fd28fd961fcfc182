// Kernels by their own names. Each is resolved before a launch, when no error is pending that a failure here
// could replace.
#pragma once

#include "../base/source_text.hpp"
#include "device_files.hpp"

CUCTX_DETAIL_BEGIN

class kernel_table {
 public:
  const known_kernel* find(const void* key) {
    const known_kernel* k = bucket(key).load(std::memory_order_acquire);
    while (k != nullptr && k->function != key) k = k->next;
    return k;
  }

  /// `describe` fills it in. Null if there is no memory for it.
  template <class Describe>
  CUCTX_DETAIL_RARE const known_kernel* add(const void* key, Describe describe) {
    auto* added = new (std::nothrow) known_kernel{key, bucket(key).load()};
    if (added == nullptr) return nullptr;
    attempt([&] { describe(*added); });
    while (!bucket(key).compare_exchange_weak(added->next, added)) {
    }
    return added;
  }

 private:
  std::atomic<const known_kernel*>& bucket(const void* key) {
    return buckets_[(reinterpret_cast<std::uintptr_t>(key) * 0x9e3779b97f4a7c15U) >> 54U];
  }

  std::atomic<const known_kernel*> buckets_[1024];
};

/// By an address in this library: a host function, or the name of a stub.
inline kernel_table host_kernels;
/// By a digest of the symbol, since a handle or an address may be reused once its module is unloaded.
inline kernel_table named_kernels;

CUCTX_DETAIL_END

CUCTX_DETAIL_COLD_BEGIN

inline void name_kernel(known_kernel& kernel, const char* symbol) {
  if (symbol == nullptr) return;
  kernel.symbol = symbol;
  kernel.name = readable_kernel(platform::demangled(symbol));
}

/// `function`, if there is one, gives the attributes.
inline const known_kernel* kernel_named(const char* symbol, CUfunction function = nullptr) {
  if (symbol == nullptr) return nullptr;
  const auto* key = reinterpret_cast<const void*>(std::hash<std::string_view>()(symbol));
  if (const known_kernel* known = named_kernels.find(key)) return known;
  return named_kernels.add(key, [&](known_kernel& kernel) {
    name_kernel(kernel, symbol);
    if (function != nullptr) kernel.attributes = attributes_of(function);
  });
}

/// `handle` is a function of the driver's, or a kernel that belongs to no context.
inline const known_kernel* kernel_behind(const void* handle) {
  const char* symbol = nullptr;
  auto* function = static_cast<CUfunction>(const_cast<void*>(handle));
  if (handle != nullptr && driver().cuFuncGetName(&symbol, function) != CUDA_SUCCESS)
    driver().cuKernelGetName(&symbol, reinterpret_cast<CUkernel>(function));
  return kernel_named(symbol);
}

inline CUfunction function_behind(const void* handle) {
  auto* function = static_cast<CUfunction>(const_cast<void*>(handle));
  if (handle == nullptr || attributes_of(function).known) return function;
  return driver().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(function)) == CUDA_SUCCESS
             ? function
             : nullptr;
}

inline const known_kernel* add_host_kernel(context_entry& context, const void* host_function) {
  return host_kernels.add(host_function, [&](known_kernel& kernel) {
    const own_work mine;
    read_stack_limit(context);
    CUfunction function = function_of(host_function);
    if (function == nullptr) return;
    kernel.is_foreign = !platform::in_same_binary(host_function, &host_kernels);
    if (kernel.is_foreign) return;
    const char* symbol = nullptr;
    driver().cuFuncGetName(&symbol, function);
    name_kernel(kernel, symbol);
    kernel.attributes = attributes_of(function);
    // A failure in there would replace the error that a plain launch leaves pending.
    if (cudaPeekAtLastError() == cudaSuccess) kernel.file = file_in_library(library_of(host_function));
    kernel.resolved = function;
    kernel.resolved_in = context.id;
  });
}

inline const known_kernel* foreign_kernel(const void* host_function) {
  const own_work mine;
  const char* symbol = nullptr;
  CUfunction function = function_of(host_function);
  if (function != nullptr) driver().cuFuncGetName(&symbol, function);
  return kernel_named(symbol, function);
}

inline const known_kernel* add_stub(const char* stub) {
  return host_kernels.add(stub, [&](known_kernel& kernel) {
    const std::string symbol(text_after(stub, "__device_stub_"));
    if (starts_with(symbol, "_Z")) name_kernel(kernel, symbol.c_str());
  });
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

inline const known_kernel* know_kernel(context_entry& context, const void* host_function) {
  const known_kernel* known = host_kernels.find(host_function);
  if (CUCTX_DETAIL_UNLIKELY(known == nullptr)) known = add_host_kernel(context, host_function);
  return known != nullptr && known->is_foreign ? foreign_kernel(host_function) : known;
}

inline const known_kernel* kernel_of_stub(const char* stub) {
  const known_kernel* known = host_kernels.find(stub);
  return known != nullptr ? known : add_stub(stub);
}

CUCTX_DETAIL_END
