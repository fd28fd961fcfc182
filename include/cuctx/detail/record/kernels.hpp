// What only this library's copy of the runtime can resolve: kernels, markers and assertion variables.
// Each is resolved once, before a launch, when no error is pending that a failure here could replace.
#pragma once

#include "../base/source_text.hpp"
#include "contexts.hpp"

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
    auto* added = new (std::nothrow) known_kernel{key, bucket(key).load(), {}, {}, nullptr, 0};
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

inline kernel_table host_kernels;

inline const known_kernel* know_kernel(context_entry& context, const void* host_function) {
  if (const known_kernel* known = host_kernels.find(host_function)) return known;
  return host_kernels.add(host_function, [&](known_kernel& kernel) {
    const own_work mine;
    read_stack_limit(context);
    CUfunction function = function_of(host_function);
    if (function == nullptr) return;
    const char* symbol = nullptr;
    driver().cuFuncGetName(&symbol, function);
    if (symbol != nullptr) kernel.name = readable_kernel(platform::demangled(symbol));
    kernel.attributes = attributes_of(function);
    if (!platform::in_same_binary(host_function, &host_kernels)) return;
    kernel.resolved = function;
    kernel.resolved_in = context.id;
  });
}

CUCTX_DETAIL_RARE inline void load_marker(const file_marker& marker, const context_entry& context) {
  const own_work mine;
  const auto* kernel = reinterpret_cast<const void*>(marker.kernel);
  loaded_marker& loaded = marker.loaded[context.index];
  CUfunction function = function_of(kernel);
  const kernel_attributes attributes = attributes_of(function);
  // Only sm_90 code holds the wait, and graphs take dependent launches from CUDA 12.3.
  loaded.dependent = attributes.values[CU_FUNC_ATTRIBUTE_PTX_VERSION] >= 90 && driver_version() >= 12030;
  loaded.function = attributes.known ? function : nullptr;
  loaded.context_id = context.id.load();
}

inline const loaded_marker* usable_marker(const file_marker* marker, const context_entry& context,
                                          bool may_load) {
  if (marker == nullptr) return nullptr;
  const loaded_marker& loaded = marker->loaded[context.index];
  if (CUCTX_DETAIL_UNLIKELY(loaded.context_id.load() != context.id.load())) {
    if (!may_load) return nullptr;
    load_marker(*marker, context);
  }
  return loaded.function.load() != nullptr ? &loaded : nullptr;
}

/// For each context: its id, and the newest asserting file, when the files were last pointed at its channel.
struct armed_context {
  std::atomic<std::uint64_t> id;
  std::atomic<const asserting_file*> newest;
};
inline armed_context armed_contexts[max_contexts];

/// Threads that race here write the same address.
CUCTX_DETAIL_RARE inline void point_files_at_channel(context_entry& context) {
  const asserting_file* newest = asserting_files.load();
  const std::uint64_t id = context.id;
  CUstream stream = context.own_stream;
  if (newest != nullptr && stream != nullptr) {
    const platform::uncancelled whole;
    const own_work mine;
    const relaxed_capture relaxed;
    {
      const locked held(this_history().lock);
      map_pages(context.assertion, id);
    }
    const CUdeviceptr channel = context.assertion.device;
    for (const asserting_file* file = newest; file != nullptr; file = file->next) {
      void* variable = nullptr;
      if (file->unloaded) continue;
      if (file->find(&variable, file->variable) == cudaSuccess) {
        driver().cuMemcpyHtoDAsync(reinterpret_cast<CUdeviceptr>(variable), &channel, sizeof channel, stream);
      } else {
        cudaGetLastError();
      }
    }
    driver().cuStreamSynchronize(stream);
  }
  armed_contexts[context.index].newest = newest;
  armed_contexts[context.index].id = id;
}

inline void arm_assertions(context_entry& context) {
  const armed_context& armed = armed_contexts[context.index];
  if (CUCTX_DETAIL_UNLIKELY(armed.id.load() != context.id.load() ||
                            armed.newest.load() != asserting_files.load()))
    point_files_at_channel(context);
}

CUCTX_DETAIL_END
