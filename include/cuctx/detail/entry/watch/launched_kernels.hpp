// The kernel behind each handle that a watch sees launched, with its parameters.
#pragma once

#include "../../record/kernels.hpp"
#include "signature.hpp"

CUCTX_DETAIL_BEGIN

/// Never freed.
struct launched_kernel {
  const void* handle;
  const launched_kernel* next;
  const known_kernel* kernel;
  bool is_function;  ///< Otherwise it is a CUkernel, which belongs to no context.
  bool is_typed = false;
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

class launched_kernels {
 public:
  /// A handle is reused once its module is unloaded, so the driver is asked for its name each time. One older
  /// than CUDA 12.3 can't tell, and then `symbol` counts, or the last name that was given for the handle.
  const launched_kernel* find(const void* handle, const char* symbol) {
    if (handle == nullptr) return nullptr;
    const launched_kernel* known = newest(handle);
    bool is_function = known != nullptr ? known->is_function : last_was_function_.load();
    if (!ask_name(handle, is_function, symbol)) ask_name(handle, is_function = !is_function, symbol);
    if (symbol == nullptr) return known;
    while (known != nullptr && (known->handle != handle || known->kernel->symbol != symbol))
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

  /// Whether the driver, if it can tell, has the sizes that the types give.
  static bool confirm(launched_kernel& k) {
    std::size_t bytes = 0;
    for (typed_parameter& p : k.parameters) {
      const CUresult status = k.ask(static_cast<std::size_t>(&p - k.parameters.data()), p.offset, bytes);
      if (status == CUDA_ERROR_NOT_FOUND) p.offset = unknown_bytes;
      if (status == CUDA_ERROR_NOT_FOUND) continue;
      if (status != CUDA_SUCCESS || (p.bytes() != 0 && p.bytes() != bytes)) return false;
    }
    return true;
  }

  CUCTX_DETAIL_RARE const launched_kernel* add(const void* handle, const known_kernel& kernel,
                                               bool is_function) {
    last_was_function_ = is_function;
    launched_kernel made{handle, nullptr, &kernel, is_function};
    made.is_typed =
        read_parameters(platform::demangled(kernel.symbol.c_str()), made.parameters) && confirm(made);
    if (!made.is_typed) {
      made.parameters.clear();
      for (std::size_t offset = 0, bytes = 0; made.find_parameter(made.parameters.size(), offset, bytes);)
        made.parameters.emplace_back();
    }
    auto* added = new launched_kernel(std::move(made));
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
