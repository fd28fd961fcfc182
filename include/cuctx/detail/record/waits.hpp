// What a synchronization tells the history.
#pragma once

#include "../capture/stand_in/support.hpp"
#include "streams.hpp"

CUCTX_DETAIL_BEGIN

/// A null stream is the device.
inline sync_ticket ticket_for(CUstream stream) {
  history& h = this_history();
  if (h.context_count.load() == 0) return {};
  if (stream != nullptr) {
    // The time comes first: a lane that changes hands after it was found holds only later launches.
    const moment time = h.tick();
    lane* l = existing_lane(stream);
    return {time, l != nullptr ? &l->synchronized : nullptr};
  }
  unsigned long long id = 0;
  context_entry* context = driver().cuCtxGetId(nullptr, &id) == CUDA_SUCCESS ? find_context(h, id) : nullptr;
  return {h.tick(), context != nullptr ? &context->synchronized : nullptr};
}

inline cudaError_t redeem(const sync_ticket& ticket, cudaError_t status) {
  if (status == cudaSuccess && ticket.watermark != nullptr) raise_to(*ticket.watermark, ticket.time);
  return status;
}

/// Waits for a stream that isn't capturing, whoever else is.
inline cudaError_t drain(CUstream stream) {
  const own_work mine;
  const relaxed_capture relaxed;
  const sync_ticket ticket = ticket_for(stream);
  return redeem(ticket, static_cast<cudaError_t>(driver().cuStreamSynchronize(stream)));
}

/// Whether nothing has been issued since the wait began, on any thread.
inline bool covers_all_work(const sync_ticket& ticket) {
  return ticket.time == 0 || ticket.time == this_history().clock;
}

CUCTX_DETAIL_END
