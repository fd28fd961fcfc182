// Defines what synchronize.hpp declares.
#pragma once

#include "../../synchronize.hpp"
#include "../capture/intercept.hpp"
#include "../record/bracket.hpp"
#include "../report/wait.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE void wait_for(bool whole_device, cudaStream_t stream, const double* seconds, caller from,
                                  on_failure policy) {
  const sync_ticket ticket = begin_sync(stream);
  const cudaError_t waited = wait_until_idle(whole_device, stream, seconds);
  const cudaError_t status = whole_device ? end_device_sync(ticket, waited) : redeem(ticket, waited);
  if (status == cudaSuccess) return;
  incident i = failed_wait(status, whole_device, seconds, from);
  if (const lane* l = i.why == occasion::hang ? existing_lane(stream) : nullptr)
    i.asked.stream_id = l->stream_id;
  report_incident(i, policy);
}

CUCTX_DETAIL_DEFINE void set_all_wrapped(cudaStream_t stream, bool wrapped) noexcept {
  thread_state& thread = this_thread();
  const context_entry* context = bound_context(thread).entry;
  if (context == nullptr || use_of(stream) != stream_use::running) return;
  std::uint64_t id = 0;
  if (lane* l = lane_for(thread, *context, stream, id)) l->all_wrapped = wrapped;
}

CUCTX_DETAIL_COLD_END
