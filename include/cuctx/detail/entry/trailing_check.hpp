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
  if (std::exchange(last.context_id, context->id) != context->id) {
    last.ended = nullptr;
    status = driver().cuEventCreate(&last.ended, CU_EVENT_DISABLE_TIMING);
  }
  if (status == CUDA_SUCCESS) status = driver().cuEventRecord(last.ended, request.stream);
  last.is_new = status == CUDA_SUCCESS || is_sticky(static_cast<int>(status));
  last.request = request;
  const launched_kernel* launched = launched_by(*context, request.function, CUDART_VERSION >= 13000);
  last.kernel = launched != nullptr ? launched->kernel : nullptr;
  kernel_arguments arguments;
  const section_head* written = launched != nullptr ? arguments.write(*launched, values, nullptr) : nullptr;
  last.request.arguments.written = written != nullptr ? &last.arguments : nullptr;
  if (written != nullptr) std::memcpy(static_cast<void*>(&last.arguments), written, written->bytes);
}

/// A launch that cuctx hasn't heard is waited for only if the check is CUCTX_CHECK_LAUNCH.
CUCTX_DETAIL_RARE inline cudaError_t wait_for_last_launch(thread_state& thread, const call_site& where) {
  const own_work mine(thread);
  const auto [context, known] = is_driver_loaded() ? context_of_past_work(thread) : found_context{};
  unchecked_launch* last = thread.unchecked;
  if (context == nullptr || last == nullptr || !std::exchange(last->is_new, false) ||
      last->context_id != context->id)
    return contains(where.text, "CUCTX_CHECK_LAUNCH") ? drain_default_stream() : cudaSuccess;
  launch_request request = last->request;
  request.stream = nullptr;
  slot* s = record_past_work(thread, {request, site_of(where.text), where.line, mode::sync}, last->kernel);
  if (s != nullptr)
    (slot_reader(*s), s->head.stream = reinterpret_cast<std::uintptr_t>(last->request.stream));
  const relaxed_capture relaxed;
  const auto status =
      static_cast<cudaError_t>(known != CUDA_SUCCESS ? known : driver().cuEventSynchronize(last->ended));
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
    if (mode_in_force(thread, site.default_mode) == mode::sync) waited = wait_for_last_launch(thread, site);
  });
  return is_sticky(waited) ? failed(waited) : cudaSuccess;
}

CUCTX_DETAIL_END
