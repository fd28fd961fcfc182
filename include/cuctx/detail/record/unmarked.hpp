// Work of which cuctx learns when it has been enqueued. It gets no marks.
#pragma once

#include "admit.hpp"

CUCTX_DETAIL_BEGIN

/// Work on an unknown stream stays a candidate until the device is synchronized, so one record will do for
/// all that a site enqueues until then.
inline bool renews_record(thread_state& thread, const site* where) {
  const context_entry* context = current_context(thread).entry;
  lane* l = context != nullptr ? find_lane(this_history(), unknown_stream_id(*context)) : nullptr;
  const std::uint64_t head = l != nullptr ? l->head.load() : 0;
  for (std::uint64_t back = 1; l != nullptr && back <= head - l->head_when_keyed && back <= l->capacity;
       ++back) {
    slot& s = l->slots[(head - back) % l->capacity];
    const slot_reader held(s);
    if (s.issued < context->synchronized) return false;
    if (s.head.where != where || s.issued == still_open || s.settled) continue;
    s.issued = this_history().clock.load();
    return true;
  }
  return false;
}

/// Returns its new record, if it has one in a lane.
inline slot* record_past_work(thread_state& thread, launch_plan plan, const known_kernel* kernel = nullptr) {
  struct way : way_in {
    const known_kernel* known;
    bool is_watched;
    const known_kernel* kernel(context_entry&) const { return known; }
    found_context context(thread_state& t) const {
      return is_watched ? current_context(t) : context_of_past_work(t);
    }
  };
  const launch_request& request = plan.request;
  if (request.stream == nullptr && (plan.watched || plan.is_library) && renews_record(thread, plan.where))
    return nullptr;
  open_launch opened;
  plan.is_past = true;
  admit(way{{}, kernel, plan.watched}, plan, opened, thread);
  close_bracket(opened, ending::enqueued);
  if (opened.thread != nullptr && opened.in_slot != nullptr) return opened.in_slot;
  if (request.stream == nullptr || !is_sticky(static_cast<int>(current_context(thread).status)))
    return nullptr;
  // A dead context doesn't tell a stream's id.
  launch_request on_unknown_stream = request;
  on_unknown_stream.stream = nullptr;
  launch_plan again{on_unknown_stream, plan.where, plan.line, plan.launch_mode, plan.watched};
  again.is_library = plan.is_library;
  return record_past_work(thread, again, kernel);
}

/// It waits for all blocking streams. A wait for the device would end any capture, and nothing tells of one.
inline cudaError_t drain_default_stream() {
  if (current_handle() == nullptr) return cudaSuccess;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  // It fails beside a blocking stream's capture, and once the driver knows of a fault.
  const auto status = static_cast<cudaError_t>(driver().cuStreamIsCapturing(cudaStreamLegacy, &capture));
  if (status != cudaSuccess) return is_sticky(status) ? status : cudaSuccess;
  return capture == CU_STREAM_CAPTURE_STATUS_NONE ? drain(cudaStreamLegacy) : cudaSuccess;
}

CUCTX_DETAIL_END
