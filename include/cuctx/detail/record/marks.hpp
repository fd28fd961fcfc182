// Has the GPU store a word in pinned memory when a stream reaches this point.
//
// Streams share a few hardware queues. Whatever waits for earlier work in its stream holds up its whole
// queue, except a programmatic dependent launch. So the mark after a kernel is a marker kernel of that kind:
// any other would delay the streams that share the queue. Before a kernel or a graph, which wait anyway, any
// mark will do. A marker kernel needs room on a multiprocessor, which a copy doesn't, so copies get no marks.
#pragma once

#include "device_files.hpp"
#include "lanes.hpp"

CUCTX_DETAIL_BEGIN

/// The parameters of the marker kernel.
struct mark_store {
  CUdeviceptr mark;
  std::uint32_t value;
  CUdeviceptr released;
};

inline CUresult mark_by_kernel(const context_entry& context, CUstream stream, mark_store store,
                               CUfunction marker, bool dependent) {
  CUlaunchAttribute attributes[2] = {};
  // At the stream's own priority it would wait for all the blocks of a large grid on another stream.
  attributes[0].id = CU_LAUNCH_ATTRIBUTE_PRIORITY;
  attributes[0].value.priority = context.top_priority.load(std::memory_order_relaxed);
  attributes[1].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  attributes[1].value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, 1, 1, 1, 0, stream, attributes, dependent ? 2U : 1U};
  void* arguments[] = {&store.mark, &store.value, &store.released};
  return driver().cuLaunchKernelEx(&config, marker, arguments, nullptr);
}

/// A write-value, or a memset where there is none.
inline CUresult mark_by_store(context_entry& context, CUstream stream, mark_store store) {
  if (!context.refuses_write_value.load(std::memory_order_relaxed) &&
      this_process().chosen.marks != mark_style::memsets) {
    const CUresult status = driver().cuStreamWriteValue32(stream, store.mark, store.value, 0);
    if (status != CUDA_ERROR_NOT_SUPPORTED && status != CUDA_ERROR_NOT_FOUND) return status;
    context.refuses_write_value = true;
  }
  return driver().cuMemsetD32Async(store.mark, store.value, 1, stream);
}

/// Whether each stream that cuctx has seen can have a hardware queue to itself, with one to spare.
inline bool has_queues_to_spare(const context_entry& context) {
  return context.lane_count.load(std::memory_order_relaxed) < this_process().chosen.connections;
}

/// Whether no other stream is known to have kernels left, which might fill the GPU.
inline bool is_alone(const lane& own) {
  for (const lane* l = own.context->lanes.load(); l != nullptr; l = l->next) {
    if (l != &own && has_work_left(*l)) return false;
  }
  return true;
}

enum class mark_place : std::uint8_t {
  before_kernel,  ///< A marker there also shows whether the GPU has room.
  before_any,
  after,
  inside_chain,              ///< After a kernel whose overlap with the next must stay.
  between_ordinary_kernels,  ///< The second holds up the hardware queue as a write-value does.
};

/// False if the stream lives on without the mark. In a dead context no mark is missed.
inline bool enqueue_mark(const open_launch& opened, mark_place place) {
  const lane& l = *opened.in_lane;
  const slot& s = *opened.in_slot;
  context_entry& context = *l.context;
  const mark_style style = this_process().chosen.marks;
  const bool ends = place >= mark_place::after;
  const bool is_store_harmless =
      place == mark_place::before_any || place == mark_place::between_ordinary_kernels;
  const bool inherits = inherits_work(l);
  if (inherits && ends && style == mark_style::automatic) return false;
  const bool wants_kernel = !inherits && (style == mark_style::automatic || style == mark_style::kernels) &&
                            !is_store_harmless && opened.context == &context;
  // While the dump is armed, a dependent launch runs past a bad store.
  CUfunction marker =
      wants_kernel && !is_dumping_faults() ? marker_in(context, &loaded_marker::dependent) : nullptr;
  const bool dependent = marker != nullptr;
  if (!dependent) {
    if (place == mark_place::inside_chain) return false;
    if (place == mark_place::after && style == mark_style::automatic && !has_queues_to_spare(context))
      return false;
    if (wants_kernel && style == mark_style::kernels) marker = marker_in(context, &loaded_marker::plain);
  }
  const mark_store store{l.marks.device_word(l.index_of(s)), ends ? s.end_value() : s.begin_value(),
                         ends && dependent ? l.marks.device_word(l.release_index(s)) : 0};
  const CUresult status = marker != nullptr ? mark_by_kernel(context, opened.stream, store, marker, dependent)
                                            : mark_by_store(context, opened.stream, store);
  return status == CUDA_SUCCESS || is_sticky(static_cast<int>(status));
}

CUCTX_DETAIL_END
