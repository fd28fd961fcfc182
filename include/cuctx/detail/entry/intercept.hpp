// Defines what the stand-ins tell the history. They run in destructors too, so none throws.
#pragma once

#include "../collect/addresses.hpp"
#include "../record/graphs.hpp"
#include "../record/kernels.hpp"
#include "../record/waits.hpp"
#include "../report/mailbox.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE std::uint64_t allocation_bytes(const void* address) noexcept {
  return address != nullptr ? ask_address(reinterpret_cast<std::uintptr_t>(address)).bytes : 0;
}

CUCTX_DETAIL_DEFINE void after_allocation(const void* address, std::size_t bytes) noexcept {
  attempt([&] {
    // Kernels that are launched unwrapped can then report their assertions too.
    context_entry* context = current_context(this_thread()).entry;
    if (context != nullptr && cudaPeekAtLastError() == cudaSuccess) arm_assertions(*context);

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
    history& h = this_history();
    const free_record freed{
        site_of(innermost_call->site.text),        innermost_call->site.line, stream_ordered,
        reinterpret_cast<std::uintptr_t>(address), bytes != 0 ? bytes : 1,    h.tick()};
    const locked held(h.lock);
    if (h.frees.size() == history::most_frees) h.frees.erase(h.frees.begin());
    h.frees.push_back(freed);
  });
}

CUCTX_DETAIL_DEFINE void before_stream_destroy(cudaStream_t stream) noexcept {
  attempt([&] {
    history& h = this_history();
    const locked held(h.lock);
    for (int i = 0; i < h.context_count; ++i) {
      for (lane* l = h.contexts[i].lanes; l != nullptr; l = l->next) {
        if (l->holder == stream) l->holder = nullptr;
      }
    }
  });
}

CUCTX_DETAIL_DEFINE void before_capture() noexcept {
  attempt([] {
    failures& failed = this_mailbox().failed;
    const locked held(failed.lock);
    failed.broke_capture = {};
  });
}

CUCTX_DETAIL_DEFINE void after_limit_change() noexcept {
  attempt([] {
    if (context_entry* context = current_context(this_thread()).entry) read_stack_limit(*context);
  });
}

CUCTX_DETAIL_DEFINE void after_graph_change(cudaGraphExec_t exec, cudaGraph_t graph) noexcept {
  attempt([&] { link_exec(this_history(), exec, graph); });
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_DEFINE sync_ticket begin_sync(cudaStream_t stream) noexcept {
  sync_ticket ticket{};
  attempt([&] { ticket = ticket_for(stream); });
  return ticket;
}

CUCTX_DETAIL_DEFINE cudaError_t end_sync(const sync_ticket& ticket, cudaError_t status) noexcept {
  return redeem(ticket, status);
}

CUCTX_DETAIL_END
