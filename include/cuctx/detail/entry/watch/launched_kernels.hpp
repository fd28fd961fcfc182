// The kernel behind each handle that a watch sees launched, with its parameters.
#pragma once

#include "../../record/parameters.hpp"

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
