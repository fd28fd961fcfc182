// Defines what the stand-ins tell the history. They run in destructors too, so none throws.
#pragma once

#include "../capture/intercept.hpp"
#include "../collect/addresses.hpp"
#include "../collect/scan.hpp"
#include "../record/bracket.hpp"
#include "../record/frees.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE std::uint64_t allocation_bytes(const void* address) noexcept {
  return address != nullptr ? ask_address(reinterpret_cast<std::uintptr_t>(address)).bytes : 0;
}

CUCTX_DETAIL_DEFINE void after_allocation(const void* address, std::size_t bytes) noexcept {
  attempt([&] {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    history& h = this_history();
    const locked held(h.lock);
    std::size_t kept = 0;
    for (const free_record& freed : h.frees) {
      if (freed.address >= start + bytes || freed.address + freed.bytes <= start) h.frees[kept++] = freed;
    }
    keep_first(h.frees, kept);
  });
}

CUCTX_DETAIL_DEFINE void after_free(const void* address, std::uint64_t bytes, bool stream_ordered) noexcept {
  if (address == nullptr || innermost_call == nullptr) return;
  attempt([&] {
    keep_free({site_of(innermost_call->site.text), innermost_call->site.line, stream_ordered,
               reinterpret_cast<std::uintptr_t>(address), bytes != 0 ? bytes : 1, this_history().tick()});
  });
}

/// A stream that has no end marks gets a moment to finish, since nothing will tell of it later.
inline bool is_left_busy(cudaStream_t stream) {
  const sync_ticket ticket = ticket_for(stream);
  const lane* l = existing_lane(stream);
  const bool waits = l != nullptr && inherits_work(*l);
  const double deadline = platform::monotonic_seconds() + (waits ? 2e-4 : 0);
  CUresult status = driver().cuStreamQuery(stream);
  while (status == CUDA_ERROR_NOT_READY && platform::monotonic_seconds() < deadline)
    status = driver().cuStreamQuery(stream);
  return redeem(ticket, static_cast<cudaError_t>(status)) == cudaErrorNotReady;
}

CUCTX_DETAIL_DEFINE void before_stream_destroy(cudaStream_t stream) noexcept {
  attempt([&] {
    const own_work mine;
    const relaxed_capture relaxed;
    context_entry* context = current_context(this_thread()).entry;
    const bool busy = context != nullptr && stream != nullptr && use_of(stream) == stream_use::running &&
                      is_left_busy(stream);
    history& h = this_history();
    const locked held(h.lock);
    if (busy) note_busy_stream_gone(h, *context, stream);
    for (int i = 0; i < h.context_count; ++i) {
      for (lane* l = h.contexts[i].lanes; l != nullptr; l = l->next) {
        if (l->holder == stream) l->holder = nullptr;
      }
    }
  });
}

CUCTX_DETAIL_DEFINE void after_limit_change() noexcept {
  attempt([] {
    if (context_entry* context = current_context(this_thread()).entry) read_stack_limit(*context);
  });
}

/// Unless another thread has launched since, the device is idle.
inline void after_device_sync(const sync_ticket& ticket, mode compiled) {
  if (!covers_all_work(ticket)) return;
  thread_state& thread = this_thread();
  const own_work mine(thread);
  context_entry* context = current_context(thread).entry;
  if (context == nullptr) return;
  const mode in_force = mode_in_force(thread, compiled);
  load_while_idle(*context, in_force != mode::record);
  if (in_force == mode::sync) scanner::in_context(context->id);
}

CUCTX_DETAIL_DEFINE cudaError_t end_device_sync(const sync_ticket& ticket, cudaError_t status) noexcept {
  // A program that is built with CUCTX_DISABLE has neither a record nor a file.
  const bool in_use = innermost_call != nullptr || ticket.watermark != nullptr || device_files != nullptr;
  if (redeem(ticket, status) != cudaSuccess || !in_use) return status;
  attempt([&] {
    const platform::uncancelled whole;
    after_device_sync(ticket, innermost_call != nullptr ? innermost_call->site.default_mode : mode::trace);
  });
  return status;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_DEFINE cudaError_t recorded_copy(cudaStream_t stream, const void* to, const void* from,
                                              std::size_t bytes, const real_call& enqueue,
                                              std::uint64_t flags) {
  copy_arguments arguments;
  launch_request request = request_for(launch_kind::copy, stream, nullptr, no_shape(flags));
  request.arguments.written = arguments.write(
      memory_of_copy(reinterpret_cast<std::uintptr_t>(to), reinterpret_cast<std::uintptr_t>(from), bytes));
  return recorded(request, enqueue);
}

CUCTX_DETAIL_DEFINE sync_ticket begin_sync(cudaStream_t stream) noexcept {
  sync_ticket ticket{};
  attempt([&] { ticket = ticket_for(stream); });
  return ticket;
}

CUCTX_DETAIL_DEFINE cudaError_t end_sync(const sync_ticket& ticket, cudaError_t status) noexcept {
  return redeem(ticket, status);
}

CUCTX_DETAIL_END
