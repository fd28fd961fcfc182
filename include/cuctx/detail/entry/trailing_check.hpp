// A check that follows a plain launch, such as CUCTX_CHECK_LAUNCH().
#pragma once

#include "plain_launch.hpp"

CUCTX_DETAIL_BEGIN

/// In `sync` mode, for a check that may follow. By then the stream may be gone, so an event stands for it.
CUCTX_DETAIL_RARE inline void keep_for_check(thread_state& thread, const launch_request& request,
                                             void** values) {
  const own_work mine(thread);
  const stream_use use = use_of(request.stream);
  auto [context, status] = context_of_past_work(thread);
  if (context == nullptr || (use != stream_use::running && status == CUDA_SUCCESS)) return;
  if (thread.unchecked == nullptr) thread.unchecked = lasting<unchecked_launch>();
  unchecked_launch& last = *thread.unchecked;
  const relaxed_capture relaxed;
  last.is_new = false;
  unchecked_launch::context_event* end = last.events;
  while (end != nullptr && end->context_id != context->id) end = end->next;
  if (end == nullptr) {
    end = lasting<unchecked_launch::context_event>();
    *end = {std::exchange(last.events, end), context->id, nullptr};
  }
  last.end = end;
  if (status == CUDA_SUCCESS && end->ended == nullptr)
    status = driver().cuEventCreate(&end->ended, CU_EVENT_DISABLE_TIMING);
  if (status == CUDA_SUCCESS) status = driver().cuEventRecord(end->ended, request.stream);
  // The record's lane serves only what came after it was taken. The stream's hears of synchronizations.
  lane_for(thread, *context, nullptr, last.stream_id);
  last.streams_lane = lane_for(thread, *context, request.stream, last.stream_id);
  last.order = this_history().tick();
  last.is_new = status == CUDA_SUCCESS || is_sticky(static_cast<int>(status));
  last.request = request;
  const launched_kernel* launched = launched_by(*context, request.function, CUDART_VERSION >= 13000);
  last.kernel = launched != nullptr ? launched->kernel : nullptr;
  kernel_arguments arguments;
  const section_head* written = launched != nullptr ? arguments.write(*launched, values, nullptr) : nullptr;
  last.request.arguments.written = written != nullptr ? &last.arguments : nullptr;
  if (written != nullptr) std::memcpy(static_cast<void*>(&last.arguments), written, written->bytes);
}

inline bool was_waited_for(const unchecked_launch& last, const context_entry& context) {
  const lane* l = last.streams_lane;
  return last.order < context.synchronized ||
         (l != nullptr && last.order < l->synchronized && l->stream_id == last.stream_id);
}

/// Records the kept launch as the check's, and waits for it. Nothing if there is none, or it was waited for.
CUCTX_DETAIL_RARE inline std::optional<cudaError_t> wait_for_last_launch(thread_state& thread,
                                                                         const call_site& where) {
  unchecked_launch* last = thread.unchecked;
  if (last == nullptr || !std::exchange(last->is_new, false)) return {};
  const own_work mine(thread);
  const auto [context, known] = context_of_past_work(thread);
  if (context == nullptr || last->end->context_id != context->id || was_waited_for(*last, *context))
    return {};
  launch_request request = last->request;
  request.stream = nullptr;
  slot* s = record_past_work(thread, {request, site_of(where.text), where.line, mode::sync}, last->kernel);
  if (s != nullptr) {
    const slot_reader held(*s);
    s->head.stream = reinterpret_cast<std::uintptr_t>(last->request.stream);
    s->head.order = last->order;
  }
  const relaxed_capture relaxed;
  const auto status =
      static_cast<cudaError_t>(known != CUDA_SUCCESS ? known : driver().cuEventSynchronize(last->end->ended));
  if (status != cudaSuccess) return status;
  if (s != nullptr) s->settled = true;
  warn_of_work({request, site_of(where.text), where.line, mode::sync, false, last->kernel},
               stream_use::running);
  return status;
}

CUCTX_DETAIL_DEFINE cudaError_t call::after_launch_check() {
  cudaError_t waited = cudaSuccess;
  if (!site.enabled || progress.reported) return waited;
  attempt([&] {
    thread_state& thread = this_thread();
    if (mode_in_force(thread, site.default_mode) != mode::sync) return;
    if (const std::optional<cudaError_t> ended = wait_for_last_launch(thread, site)) {
      waited = *ended;
    } else if (contains(site.text, "CUCTX_CHECK_LAUNCH")) {
      waited = drain_default_stream();  // For a launch that cuctx hasn't heard.
    }
  });
  return is_sticky(waited) ? failed(waited) : cudaSuccess;
}

CUCTX_DETAIL_END
