#include "late_marks.hpp"

#include <pthread.h>

using namespace cuctx::detail;
using cuctx::launch_kind;

namespace {

enum class debt : std::uint8_t { none, owed, in_hand };

/// Whoever has made it `in_hand` may touch the launch.
struct {
  std::atomic<debt> state{debt::none};
  open_launch launch{};
  std::uint64_t context_id = 0;
} last;

[[maybe_unused]] const int forgotten_in_child =
    pthread_atfork(nullptr, nullptr, [] { last.state = debt::none; });

/// A write-value is the more expensive mark for the GPU, so it pays only where the GPU waits for the host. If it has
/// done so for long, a queue that follows is likely to be one part of a step, and to be caught up again.
bool is_host_the_bottleneck(const lane& l, const slot& newest) {
  constexpr unsigned launches_between_looks = 8, looks_that_are_long = 8, looks_of_credit = 128;
  // A race only spoils the guess.
  static std::atomic<unsigned> launches{0}, kept_up{0}, credit{0};
  static std::atomic<const slot*> sample{nullptr};
  const unsigned count = launches.load(std::memory_order_relaxed);
  launches.store(count + 1, std::memory_order_relaxed);
  if (count % launches_between_looks == 0) {
    // A reset may give the stream another lane.
    const slot* earlier = sample.exchange(&newest);
    const bool has_ended =
        earlier >= l.slots && earlier < l.slots + l.capacity && read_mark(l, *earlier) == mark_state::ended;
    const unsigned in_a_row = kept_up = has_ended ? kept_up + 1 : 0;
    const unsigned left = credit;
    credit = in_a_row >= looks_that_are_long ? looks_of_credit : left != 0 ? left - 1 : 0;
  }
  return kept_up != 0 || credit != 0;
}

/// The legacy stream can't be destroyed or captured meanwhile. While no other has work, the launch is the
/// only one that can fault, so its end mark isn't missed. A watchdog would take its absence for a hang.
bool may_wait_for_mark(const open_launch& opened) {
  const process& p = this_process();
  return opened.stream == CU_STREAM_LEGACY && opened.in_slot != nullptr && opened.outer.order == 0 &&
         gpu_marks_end(opened.in_slot->marks) && p.chosen.marks == mark_style::automatic &&
         p.recorded.context_count == 1 && !p.has_watchdog && !p.is_bypassed && !is_dumping_faults() &&
         marker_in(*opened.context, &loaded_marker::dependent) != nullptr &&
         is_host_the_bottleneck(*opened.in_lane, *opened.in_slot) && is_alone(*opened.in_lane) &&
         p.recorded.clock == opened.in_slot->head.order;
}

bool is_ordinary_kernel_in_legacy_stream(const made_call& call) {
  if (call.role() == call_role::launch) return call.stream() == CU_STREAM_LEGACY;
  if (call.role() != call_role::configured_launch) return false;
  const launch_request request = call.request();
  return request.stream == CU_STREAM_LEGACY && (request.shape.flags & launch_shape::dependent) == 0;
}

/// As `enqueue_mark`. The launch's context is current, unless it is gone.
bool enqueue_end(const open_launch& opened, bool by_store) {
  unsigned long long id = 0;
  const CUresult status = driver().cuCtxGetId(nullptr, &id);
  if (status != CUDA_SUCCESS || id != last.context_id) return is_sticky(static_cast<int>(status));
  const lane& l = *opened.in_lane;
  const slot& s = *opened.in_slot;
  if (by_store) {
    const CUresult stored =
        mark_by_store(*opened.context, opened.stream, {l.marks.device_word(l.index_of(s)), s.end_value(), 0});
    return stored == CUDA_SUCCESS || is_sticky(static_cast<int>(stored));
  }
  // A capture that began during the launch would be broken by any work in the legacy stream.
  if (use_of(opened.stream) != stream_use::running) return is_context_dead(this_thread());
  return enqueue_mark(opened, mark_place::after);
}

[[gnu::cold]] bool enqueue_end_from_elsewhere(const open_launch& opened) {
  if (!opened.context->primary) return false;
  const context_visit visit(opened.context->handle);
  return enqueue_end(opened, false);
}

/// No call may overtake the mark that another thread is enqueueing. That takes microseconds.
[[gnu::cold]] bool take_after_wait() {
  for (const double limit = platform::monotonic_seconds() + 1; platform::monotonic_seconds() < limit;) {
    debt found = debt::owed;
    if (last.state.compare_exchange_strong(found, debt::in_hand)) return true;
    if (found == debt::none) break;
    platform::yield_thread();
  }
  return false;
}

}  // namespace

bool library::leave_unmarked(const pending_call& launch) {
  const open_launch& opened = launch.opened;
  debt found = debt::none;
  if (!launch.is_open || launch.request.kind != launch_kind::kernel || !may_wait_for_mark(opened) ||
      !last.state.compare_exchange_strong(found, debt::in_hand))
    return false;
  // The record stays open, so nothing that another thread launches meanwhile is taken to wait behind its
  // mark.
  opened.thread->enclosing = opened.outer;
  opened.in_slot->ends_late.store(true, std::memory_order_relaxed);
  last.launch = opened;
  last.context_id = opened.context->id;
  last.state.store(debt::owed, std::memory_order_release);
  prefetch_next_slot(*opened.in_lane, *opened.in_slot);
  return true;
}

void library::mark_before(const made_call& next) {
  debt found = last.state.load(std::memory_order_acquire);
  if (found == debt::none) return;
  const bool is_taken = found == debt::owed && last.state.compare_exchange_strong(found, debt::in_hand);
  if (!is_taken && !take_after_wait()) return;
  const open_launch& opened = last.launch;
  slot& s = *opened.in_slot;
  const bool is_marked = current_handle() == opened.context->handle
                             ? enqueue_end(opened, is_ordinary_kernel_in_legacy_stream(next))
                             : enqueue_end_from_elsewhere(opened);
  const moment now = this_history().clock;
  if (!is_marked) drop_end_mark(s);
  if (is_marked && now == s.head.order) opened.in_lane->ended_by.store(now, std::memory_order_relaxed);
  s.issued.store(now, std::memory_order_release);
  last.state.store(debt::none, std::memory_order_release);
}
