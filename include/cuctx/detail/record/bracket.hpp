// Records a launch and puts its marks around it. It needs the driver only, not the runtime.
#pragma once

#include "../base/launch_text.hpp"
#include "captures.hpp"
#include "marks.hpp"
#include "records.hpp"
#include "waits.hpp"

CUCTX_DETAIL_BEGIN

inline text_form form_of(site& where) {
  auto form = static_cast<text_form>(where.form.load(std::memory_order_relaxed));
  if (CUCTX_DETAIL_UNLIKELY(form == text_form::unread)) {
    form = read_form(source_part(where.text()));
    where.form.store(static_cast<std::uint8_t>(form), std::memory_order_relaxed);
  }
  return form;
}

/// An expression may hold kernels or copies, and no kind of mark is harmless beside both.
inline bool may_mark_expression(const launch_plan& plan, const lane& l) {
  return this_process().chosen.marks != mark_style::automatic ||
         (form_of(*plan.where) != text_form::with_transfer && has_queues_to_spare(*l.context) && is_alone(l));
}

/// The dump names the kernel, so marks need only part its launches. A watchdog needs them all, and so does a
/// program that has chosen its mode.
inline bool has_sparse_marks(const thread_state& thread) {
  const process& p = this_process();
  return is_dumping_faults() && thread.mode == no_mode && p.chosen.mode == no_mode &&
         !p.has_watchdog.load(std::memory_order_relaxed);
}

/// Kernels may share a bit, which also brings a mark at least every 64 launches. An expression may hold any
/// kernel, and a mark beside it could part a dependent launch from its primary.
inline marking sparse_marking(const launch_plan& plan, lane& l) {
  if ((plan.request.shape.flags & launch_shape::dependent) != 0) return marking::none;
  if (plan.request.kind == launch_kind::expression)
    return l.kernels_since_mark.store(~std::uint64_t{0}, std::memory_order_relaxed), marking::none;
  const void* kernel = plan.kernel != nullptr ? static_cast<const void*>(plan.kernel) : plan.where;
  const std::uint64_t bit = std::uint64_t{1}
                            << (reinterpret_cast<std::uintptr_t>(kernel) * 0x9e3779b97f4a7c15U >> 58U);
  const std::uint64_t before = l.kernels_since_mark.load(std::memory_order_relaxed);
  const bool repeats = (before & bit) != 0;
  l.kernels_since_mark.store(repeats ? bit : before | bit, std::memory_order_relaxed);
  return repeats ? marking::begin_only : marking::none;
}

inline marking marking_in_lane(const launch_plan& plan, const thread_state& thread, lane& l, moment order) {
  const launch_request& request = plan.request;
  if (request.stream == nullptr || plan.is_past || l.marks.host == nullptr) return marking::none;
  if (plan.synchronize) return marking::by_host;
  if (plan.launch_mode == mode::record || !plan.may_mark || request.kind == launch_kind::copy ||
      l.marks.device.load(std::memory_order_relaxed) == 0)
    return marking::none;
  // Nothing can follow a graph without holding up a hardware queue.
  if (request.kind == launch_kind::replay) return plan.exec.has_kernels ? marking::begin_only : marking::none;
  if (has_sparse_marks(thread)) return sparse_marking(plan, l);
  if (request.kind == launch_kind::expression && !may_mark_expression(plan, l)) return marking::none;
  // Any other call that a watch sees moves the clock, since it may make this stream wait.
  const moment ended = l.ended_by.load(std::memory_order_relaxed);
  const bool follows = ended != 0 && thread.enclosing.order == 0 &&
                       (plan.watched ? ended + 1 == order : l.all_wrapped.load(std::memory_order_relaxed));
  return follows || (request.shape.flags & launch_shape::dependent) != 0 ? marking::end_only : marking::both;
}

inline void store_record(lane& l, slot& s, const launch_plan& plan, thread_state& thread, marking marks) {
  s.head.payload_bytes = write_payload(plan.request.arguments.written, plan.stack, thread,
                                       [&](std::size_t offset, const char* bytes, std::size_t count) {
                                         l.write_payload(s, offset, bytes, count);
                                       });
  if (marks != marking::none) {
    s.mark_at_claim = l.mark_of(s).load(std::memory_order_relaxed);
    // Both values must differ from the one that is there.
    std::uint32_t uses = s.uses.load(std::memory_order_relaxed);
    do {
      s.uses.store(++uses, std::memory_order_relaxed);
    } while (s.end_value() - s.mark_at_claim < 2);
  }
  s.marks.store(marks, std::memory_order_relaxed);
  s.settled.store(false, std::memory_order_relaxed);
  s.ends_late.store(false, std::memory_order_relaxed);
  s.issued.store(still_open, std::memory_order_relaxed);
  s.taken.store(false, std::memory_order_release);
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
  const marking marks = marking_in_lane(plan, thread, *l, order);
  store_record(*l, *s, plan, thread, marks);
  l->ended_by.store(0, std::memory_order_relaxed);
  const launch_kind kind = plan.request.kind;
  if (kind != launch_kind::copy && plan.exec.has_kernels) l->last_work.store(s, std::memory_order_relaxed);

  opened.synchronize = plan.synchronize;
  if (marks == marking::by_host) l->mark_of(*s).store(s->begin_value());
  // A watch sees whatever might fill the GPU, so the cheaper mark will do.
  const bool cheap = plan.watched || kind == launch_kind::replay;
  if (gpu_marks_begin(marks) &&
      !enqueue_mark(opened, cheap ? mark_place::before_any : mark_place::before_kernel))
    s->marks = marking::none;
  return order;
}

CUCTX_DETAIL_RARE inline moment open_in_capture(open_launch& opened, thread_state& thread,
                                                context_entry& context, const launch_plan& plan) {
  opened.captured_after = capture_point_of(opened.stream).only_dependency;
  if (attempt([&] { opened.in_capture = new_captured_launch(plan, thread, context.device); }))
    return opened.in_capture->head.order;
  ++this_history().unrecorded;
  return 0;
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
  opened = {};
  opened.thread = &thread;
  opened.context = &context;
  opened.stream = plan.request.stream;
  opened.outer = thread.enclosing;
  const own_work mine(thread);
  const moment order = use == stream_use::running     ? open_in_lane(opened, thread, context, plan)
                       : use == stream_use::capturing ? open_in_capture(opened, thread, context, plan)
                                                      : 0;
  const bool lacks = plan.request.kind == launch_kind::kernel && plan.request.arguments.written == nullptr;
  thread.enclosing = {order != 0 ? order : still_open, opened.in_slot, lacks ? &opened : nullptr,
                      plan.request.kind, plan.request.function != nullptr};
}

/// Says anew what an open launch is.
inline void rename_launch(const open_launch& opened, launch_kind kind, const known_kernel* kernel) {
  const auto rename = [&](record_head& head) { head.kind = kind, head.kernel = kernel; };
  if (opened.thread == nullptr) return;
  if (opened.in_capture != nullptr) rename(opened.in_capture->head);
  if (opened.in_slot == nullptr) return;
  const slot_reader held(*opened.in_slot);
  rename(opened.in_slot->head);
}

inline void drop_end_mark(slot& s) {
  s.marks = s.marks == marking::both ? marking::begin_only : marking::none;
}

/// The next record is likely to be about as long as that of `s`, which is still open.
inline void prefetch_next_slot(const lane& l, const slot& s) {
  const std::size_t next = l.index_of(s) + 1 < l.capacity ? l.index_of(s) + 1 : 0;
  for (std::size_t line = 0; line < sizeof(slot); line += 64) {
    __builtin_prefetch(reinterpret_cast<char*>(&l.slots[next]) + line, 1);
  }
  for (std::size_t line = 0; line < s.head.payload_bytes; line += 64)
    __builtin_prefetch(l.payload_at(next, line), 1);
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
    if (opened.in_capture != nullptr) close_captured(opened, how != ending::refused);
    if (opened.in_lane != nullptr) note_unrecorded(*opened.in_lane->context);
    return cudaSuccess;
  }
  lane& l = *opened.in_lane;
  slot& s = *opened.in_slot;
  const marking marks = s.marks.load(std::memory_order_relaxed);
  cudaError_t status = cudaSuccess;
  if (how == ending::refused) {
    s.settled = true;
  } else if (CUCTX_DETAIL_UNLIKELY(s.head.kind == launch_kind::expression ||
                                   s.head.kind == launch_kind::replay) &&
             marks != marking::none && use_of(opened.stream) == stream_use::capturing) {
    // The expression has brought its stream into a capture.
    s.marks = marking::none;
  } else if (opened.synchronize) {
    if (how == ending::enqueued) status = drain(opened.stream);
    if (how == ending::enqueued && status == cudaSuccess) {
      s.settled = true;
    } else if (!is_sticky(status)) {
      s.marks = marking::none;
    }
  } else if (gpu_marks_end(marks)) {
    const bool chained = (s.head.shape.flags & launch_shape::dependent) != 0;
    if ((s.head.shape.flags & launch_shape::primary) == 0 &&
        enqueue_mark(opened, chained ? mark_place::inside_chain : mark_place::after)) {
      l.ended_by.store(s.head.order, std::memory_order_relaxed);
    } else {
      drop_end_mark(s);
    }
  }
  prefetch_next_slot(l, s);
  s.issued.store(this_history().clock.load(), std::memory_order_release);
  return status;
}

/// A launch that CUDA refused enqueued nothing; a failed expression may have enqueued a part of its work.
inline cudaError_t close_launch(const open_launch& opened, launch_kind kind, cudaError_t status) {
  const bool refused = status != cudaSuccess && !is_sticky(status) && kind != launch_kind::expression;
  const cudaError_t waited = close_bracket(opened, refused ? ending::refused : ending::enqueued);
  return status != cudaSuccess ? status : waited;
}

CUCTX_DETAIL_END
