// Has the GPU store a word in pinned memory when a stream reaches this point.
//
// A write-value costs the host little and the GPU much; a marker kernel is the reverse. A memset works
// where neither does.
#pragma once

#include "contexts.hpp"

CUCTX_DETAIL_BEGIN

/// One store, or two: a captured mark also moves its branch's cursor.
struct mark_stores {
  CUdeviceptr mark;
  std::uint32_t value;
  CUdeviceptr cursor;
  std::uint32_t step;
};

inline CUresult mark_by_kernel(CUstream stream, mark_stores stores, const loaded_marker& marker) {
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream, &overlap, marker.dependent.load() ? 1U : 0U};
  void* arguments[] = {&stores.mark, &stores.value, &stores.cursor, &stores.step};
  return driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(marker.function.load()), arguments,
                                   nullptr);
}

inline CUresult mark_by_memset(CUstream stream, mark_stores stores) {
  const auto& set = driver().cuMemsetD32Async;
  const CUresult status = set(stores.mark, stores.value, 1, stream);
  return status == CUDA_SUCCESS && stores.cursor != 0 ? set(stores.cursor, stores.step, 1, stream) : status;
}

/// For a stream that isn't capturing.
inline CUresult enqueue_mark(context_entry& context, CUstream stream, CUdeviceptr mark, std::uint32_t value,
                             const loaded_marker* marker) {
  const mark_stores stores{mark, value, 0, 0};
  if (marker != nullptr) return mark_by_kernel(stream, stores, *marker);
  if (!context.refuses_write_value.load(std::memory_order_relaxed) &&
      this_process().chosen.marks != mark_style::memsets) {
    const CUresult status = driver().cuStreamWriteValue32(stream, mark, value, 0);
    if (status != CUDA_ERROR_NOT_SUPPORTED && status != CUDA_ERROR_NOT_FOUND) return status;
    context.refuses_write_value = true;
  }
  return mark_by_memset(stream, stores);
}

/// Whether the GPU is so far behind on this lane that its time is dearer than the host's.
inline bool is_queue_deep(const lane& l, const slot& newest, std::size_t wanted_depth) {
  const std::size_t depth = wanted_depth < l.capacity ? wanted_depth : l.capacity - 1;
  const std::size_t index = l.index_of(newest);
  const slot& earlier = l.slots[index >= depth ? index - depth : index + l.capacity - depth];
  return gpu_marks_end(earlier.marks.load(std::memory_order_relaxed)) &&
         l.mark_of(earlier).load(std::memory_order_relaxed) != earlier.end_value();
}

CUCTX_DETAIL_END
