// Records a launch and puts its marks around it. It needs the driver only, not the runtime.
#pragma once

#include "graphs.hpp"
#include "records.hpp"
#include "waits.hpp"

CUCTX_DETAIL_BEGIN

inline marking marking_by_shape(const launch_plan& plan) {
  if (plan.launch_mode == mode::record) return marking::none;
  // A watch can't know that a chain is coming, so it gives up the overlap and keeps the blame exact.
  if (plan.watch != 0) return marking::both;
  if ((plan.request.shape.flags & launch_shape::dependent) != 0) return marking::chained;
  return (plan.request.shape.flags & launch_shape::primary) != 0 ? marking::begin_only : marking::both;
}

inline marking marking_in_lane(const launch_plan& plan, const thread_state& thread, lane& l) {
  if (plan.request.stream == nullptr || l.marks.host == nullptr) return marking::none;
  if (plan.synchronize) return marking::by_host;
  const marking marks = marking_by_shape(plan);
  if (marks == marking::none || l.marks.device.load(std::memory_order_relaxed) == 0) return marking::none;
  if (plan.watch != 0) {
    // The last mark on a stream that is watched throughout serves as this launch's first.
    const bool follows = l.watched_by.exchange(plan.watch, std::memory_order_relaxed) == plan.watch;
    l.last_site.store(nullptr, std::memory_order_relaxed);
    return follows && thread.enclosing.order == 0 ? marking::end_only : marking::both;
  }
  site* previous = l.last_site.load(std::memory_order_acquire);
  l.last_site.store(plan.where, std::memory_order_release);
  if (marks == marking::chained && previous != nullptr)
    previous->leads_chain.store(true, std::memory_order_relaxed);
  if (marks != marking::both) return marks;
  if (plan.where->leads_chain.load(std::memory_order_relaxed)) return marking::begin_only;
  return l.all_wrapped.load(std::memory_order_relaxed) && thread.enclosing.order == 0 ? marking::end_only
                                                                                      : marks;
}

inline void store_record(lane& l, slot& s, const launch_plan& plan, thread_state& thread, marking marks) {
  const std::size_t index = l.index_of(s);
  s.head.payload_bytes = write_payload(
      plan.request.arguments.written, thread, [&](std::size_t offset, const char* bytes, std::size_t count) {
        for (std::size_t part = 0; count != 0; offset += part, bytes += part, count -= part) {
          const std::size_t room = lane::chunk_bytes - offset % lane::chunk_bytes;
          part = count < room ? count : room;
          std::memcpy(l.payload_at(index, offset), bytes, part);
        }
      });
  if (marks != marking::none && marks != marking::chained) {
    s.mark_at_claim = l.mark_of(s).load(std::memory_order_relaxed);
    // Both values must differ from the one that is there.
    std::uint32_t uses = s.uses.load(std::memory_order_relaxed);
    do {
      s.uses.store(++uses, std::memory_order_relaxed);
    } while (s.end_value() - s.mark_at_claim < 2);
  }
  s.marks.store(marks, std::memory_order_relaxed);
  s.settled.store(false, std::memory_order_relaxed);
  s.issued.store(still_open, std::memory_order_relaxed);
  s.taken.store(false, std::memory_order_release);
}

/// False if the stream lives on without the mark. In a dead context no mark is missed.
inline bool mark_slot(const open_launch& opened, std::uint32_t value) {
  lane& l = *opened.in_lane;
  const CUdeviceptr mark = l.marks.device_word(l.index_of(*opened.in_slot));
  const CUresult status = enqueue_mark(*l.context, opened.stream, mark, value, opened.marker);
  return status == CUDA_SUCCESS || is_sticky(static_cast<int>(status));
}

/// A launch with no record can't be ruled out until the device is synchronized.
inline void note_unrecorded(context_entry& context) {
  context.lost.add(1, this_history().tick(), context.synchronized.load());
}

inline moment open_in_lane(open_launch& opened, thread_state& thread, context_entry& context,
                           const launch_plan& plan) {
  std::uint64_t stream_id = 0;
  lane* l = lane_for(thread, context, opened.stream, stream_id);
  slot* s = l != nullptr ? claim_slot(*l) : nullptr;
  opened.in_lane = l;
  opened.in_slot = s;
  if (CUCTX_DETAIL_UNLIKELY(s == nullptr)) {
    if (stream_id != 0) note_unrecorded(context);
    return 0;
  }
  const moment order = this_history().tick();
  l->last_used.store(order, std::memory_order_relaxed);
  fill_head(s->head, plan, thread, l->context->device.load(std::memory_order_relaxed), order);
  s->head.stream_id = stream_id;
  const marking marks = marking_in_lane(plan, thread, *l);
  store_record(*l, *s, plan, thread, marks);

  opened.synchronize = plan.synchronize;
  if (marks == marking::by_host) l->mark_of(*s).store(s->begin_value());
  if (!gpu_marks_begin(marks) && !gpu_marks_end(marks)) return order;
  if (plan.marker != nullptr && l->context == &context) {
    const mark_style style = this_process().chosen.marks;
    // A framework launches in bursts, which fill a short queue even when the host is the slower side.
    const std::size_t deep = plan.watch != 0 ? 40 : 8;
    const bool cheaper =
        style == mark_style::automatic && plan.marker->dependent && is_queue_deep(*l, *s, deep);
    if (cheaper || style == mark_style::kernels) opened.marker = plan.marker;
  }
  if (gpu_marks_begin(marks) && !mark_slot(opened, s->begin_value())) s->marks = marking::none;
  return order;
}

CUCTX_DETAIL_RARE inline moment open_in_capture(open_launch& opened, thread_state& thread,
                                                context_entry& context, const launch_plan& plan) {
  moment order = 0;
  const bool kept = attempt([&] {
    record_copy record{};
    copy_record(record, plan, thread, context.device);
    order = record.head.order;
    if (this_process().chosen.marks != mark_style::memsets) opened.marker = plan.marker;
    const bool only_matched = plan.synchronize && plan.launch_mode == mode::record;
    open_captured(opened, context, std::move(record), only_matched ? marking::both : marking_by_shape(plan));
  });
  if (!kept) ++this_history().unrecorded;
  return order;
}

enum class stream_use : std::uint8_t { running, capturing, unusable };

inline stream_use use_of(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (stream == nullptr) return stream_use::running;
  if (driver().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS) return stream_use::unusable;
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) return stream_use::running;
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? stream_use::capturing : stream_use::unusable;
}

/// `context` is the current one. On an unusable stream nothing is recorded: the launch will fail by itself.
inline void open_bracket(open_launch& opened, thread_state& thread, context_entry& context,
                         const launch_plan& plan, stream_use use) {
  opened = {&thread, nullptr,          nullptr, nullptr, nullptr, plan.request.stream,
            nullptr, thread.enclosing, false};
  const own_work mine(thread);
  const moment order = use == stream_use::running     ? open_in_lane(opened, thread, context, plan)
                       : use == stream_use::capturing ? open_in_capture(opened, thread, context, plan)
                                                      : 0;
  thread.enclosing = {order != 0 ? order : still_open, plan.request.kind};
}

enum class ending : std::uint8_t {
  enqueued,
  refused,    ///< Nothing was enqueued.
  abandoned,  ///< An exception passed through, so don't wait.
};

/// Returns the status of the synchronization, if one was planned.
inline cudaError_t close_bracket(const open_launch& opened, ending how) {
  if (opened.thread == nullptr) return cudaSuccess;
  opened.thread->enclosing = opened.outer;
  const own_work mine(*opened.thread);
  if (CUCTX_DETAIL_UNLIKELY(opened.in_slot == nullptr)) {
    if (opened.in_capture != nullptr) close_captured(opened);
    if (opened.in_lane != nullptr) note_unrecorded(*opened.in_lane->context);
    return cudaSuccess;
  }
  lane& l = *opened.in_lane;
  slot& s = *opened.in_slot;
  const marking marks = s.marks.load(std::memory_order_relaxed);
  cudaError_t status = cudaSuccess;
  if (how == ending::refused) {
    s.settled = true;
  } else if (opened.synchronize) {
    if (how == ending::enqueued) status = drain(opened.stream);
    if (how == ending::enqueued && status == cudaSuccess) {
      s.settled = true;
    } else if (!is_sticky(status)) {
      s.marks = marking::none;
    }
  } else if (gpu_marks_end(marks) && !mark_slot(opened, s.end_value())) {
    s.marks = marks == marking::both ? marking::begin_only : marking::none;
  }
  // The next record is likely to be about as long.
  const std::size_t bytes =
      s.head.payload_bytes < lane::chunk_bytes ? s.head.payload_bytes : lane::chunk_bytes;
  s.issued.store(this_history().clock.load(), std::memory_order_release);
  const std::size_t next = l.index_of(s) + 1 < l.capacity ? l.index_of(s) + 1 : 0;
  for (std::size_t line = 0; line < sizeof(slot); line += 64) {
    __builtin_prefetch(reinterpret_cast<char*>(&l.slots[next]) + line, 1);
  }
  for (std::size_t line = 0; line < bytes; line += 64) __builtin_prefetch(l.payload_at(next, line), 1);
  return status;
}

/// A launch that CUDA refused enqueued nothing; a failed expression may have enqueued a part of its work.
inline cudaError_t close_launch(const open_launch& opened, launch_kind kind, cudaError_t status) {
  const bool refused = status != cudaSuccess && !is_sticky(status) && kind != launch_kind::expression;
  const cudaError_t waited = close_bracket(opened, refused ? ending::refused : ending::enqueued);
  return status != cudaSuccess ? status : waited;
}

CUCTX_DETAIL_END
