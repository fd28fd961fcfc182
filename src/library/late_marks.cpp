#include "late_marks.hpp"

#include <pthread.h>

#include "pace.hpp"
#include "stacks/guesses.hpp"

using namespace cuctx::detail;
using cuctx::launch_kind;

namespace {

enum class debt : std::uint8_t { none, owed, in_hand };

/// Whoever has made `state` `in_hand` may touch the next three.
struct {
  std::atomic<debt> state{debt::none};
  open_launch launch{};
  std::uint64_t context_id = 0;
  library::pace pace;

  std::atomic<moment> replayed{0};       // One call may fill CUDA's queue.
  std::atomic<bool> uses_memory{false};  // A stream's memory operation can fault, and has no record.
  std::atomic<bool> has_blocked{false};  // An enqueueing has taken so long that no more marks come late.
} last;

[[maybe_unused]] const int forgotten_in_child =
    pthread_atfork(nullptr, nullptr, [] { last.state = debt::none; });

/// A launch that CUDA refuses would leave a write-value before it on its own.
library::guesses<std::uint64_t> accepted;

bool was_accepted(std::uint64_t digest) {
  std::uint64_t nothing = 0;
  return accepted.find(digest, nothing);
}

std::uint64_t digest_of(const launch_request& request) {
  const launch_shape& shape = request.shape;
  std::uint64_t digest = mixed(mixed(0, pointer_index::key_of(request.function)), shape.flags);
  for (const auto* sizes : {&shape.grid, &shape.block, &shape.cluster}) {
    for (const std::int64_t size : sizes->size) digest = mixed(digest, static_cast<std::uint64_t>(size));
  }
  return mixed(digest, static_cast<std::uint64_t>(shape.shared_bytes));
}

/// Unlike `is_alone`, it counts copies too.
bool have_other_streams_ended(const lane& own) {
  for (const lane* l = own.context->lanes; l != nullptr; l = l->next) {
    if (l == &own) continue;
    const slot& newest = l->slots[(l->head - 1) % l->capacity];
    // That it is settled says nothing of earlier work, if CUDA refused it.
    if (newest.issued < l->synchronized || newest.issued < own.context->synchronized) continue;
    if (read_mark(*l, newest) != mark_state::ended) return false;
  }
  return true;
}

/// The legacy stream of a primary context can't be destroyed or captured meanwhile, and any thread can reach
/// it.
bool may_wait_for_mark(const open_launch& opened) {
  const process& p = this_process();
  const context_entry& context = *opened.context;
  return opened.stream == CU_STREAM_LEGACY && opened.in_slot != nullptr && opened.outer.order == 0 &&
         gpu_marks_end(opened.in_slot->marks) && p.chosen.marks == mark_style::automatic && context.primary &&
         p.recorded.context_count == 1 && !p.is_bypassed && !last.has_blocked && !is_dumping_faults() &&
         marker_in(context, &loaded_marker::dependent) != nullptr;
}

/// Then a fault is likely to be this launch's or an earlier one's in its stream, and its end mark isn't
/// missed. The verdict allows for the launches and copies that threads can slip past this.
bool is_all_that_can_fault(const open_launch& opened) {
  return !last.uses_memory && have_other_streams_ended(*opened.in_lane) &&
         this_history().clock == opened.in_slot->head.order;
}

bool is_ordinary_kernel_in_legacy_stream(const made_call& call) {
  if (call.role() != call_role::launch && call.role() != call_role::configured_launch) return false;
  const launch_request request = call.request();
  return request.stream == CU_STREAM_LEGACY && (request.shape.flags & launch_shape::dependent) == 0 &&
         was_accepted(digest_of(request));
}

bool is_memory_operation(const made_call& call) {
  if (call.role() != call_role::other) return false;
  const std::string_view name = call.function->name();
  return starts_with(name, "cuStreamBatchMemOp") || starts_with(name, "cuStreamWaitValue") ||
         starts_with(name, "cuStreamWriteValue");
}

/// A marker just before this call would make an idle stream look busy to it, or lose a race with its fault.
bool may_meet_marker(const made_call& call) {
  if (is_work(call.role())) return call.request().stream != CU_STREAM_LEGACY;
  return call.role() == call_role::unknown || is_memory_operation(call) ||
         (call.role() == call_role::other && call.function->name() == "cuStreamQuery");
}

/// As `enqueue_mark`. The launch's context is current; so is that of `next`, unless `is_visit`.
bool enqueue_end(const open_launch& opened, const made_call* next, bool is_visit) {
  unsigned long long id = 0;
  const CUresult status = driver().cuCtxGetId(nullptr, &id);
  if (status != CUDA_SUCCESS) return is_sticky(static_cast<int>(status));
  // A reset has ended the launch, and unmapped its mark.
  if (id != last.context_id) return opened.in_slot->settled = true, false;
  if (next != nullptr && !is_visit && is_ordinary_kernel_in_legacy_stream(*next))
    return enqueue_mark(opened, mark_place::between_ordinary_kernels);
  // A capture that began during the launch would be broken by any work in the legacy stream.
  if (use_of(opened.stream) != stream_use::running) return is_context_dead(this_thread());
  if (next == nullptr || may_meet_marker(*next)) {
    const relaxed_capture relaxed;
    if (driver().cuStreamQuery(opened.stream) == CUDA_SUCCESS) return opened.in_slot->settled = true, false;
  }
  return enqueue_mark(opened, mark_place::after);
}

/// No call may overtake the mark that another thread is enqueueing. The queue is short, so that shouldn't
/// block.
[[gnu::cold]] bool take_after_wait() {
  const double limit = platform::monotonic_seconds() + 1;
  for (debt found = debt::owed; !last.state.compare_exchange_strong(found, debt::in_hand);
       found = debt::owed) {
    if (platform::monotonic_seconds() > limit) last.has_blocked = true;
    if (found == debt::none || last.has_blocked) return false;
    platform::yield_thread();
  }
  return true;
}

/// `next` is null unless it is a call to the driver.
void pay_debt(const made_call* next) {
  debt found = last.state;
  if (found == debt::none) return;
  const platform::uncancelled whole;
  const bool is_taken = found == debt::owed && last.state.compare_exchange_strong(found, debt::in_hand);
  if (!is_taken && !take_after_wait()) return;
  const open_launch& opened = last.launch;
  slot& s = *opened.in_slot;
  CUcontext owner = opened.context->handle;
  const bool is_current = current_handle() == owner;
  const context_visit visit(is_current ? nullptr : owner);
  const bool is_marked = enqueue_end(opened, next, !is_current);
  const moment now = this_history().clock;
  if (!is_marked) drop_end_mark(s);
  if (is_marked && now == s.head.order) opened.in_lane->ended_by.store(now, std::memory_order_relaxed);
  s.issued.store(now, std::memory_order_release);
  last.state.store(debt::none, std::memory_order_release);
}

}  // namespace

void library::allow_late_marks() {
  this_process().enqueue_late_mark = []() noexcept {
    attempt([] {
      const own_work mine;
      pay_debt(nullptr);
    });
  };
}

bool library::leave_unmarked(const pending_call& launch) {
  const open_launch& opened = launch.opened;
  debt found = debt::none;
  if (!launch.is_open || launch.request.kind != launch_kind::kernel || !may_wait_for_mark(opened) ||
      !last.state.compare_exchange_strong(found, debt::in_hand))
    return false;
  if (const std::uint64_t digest = digest_of(launch.request); !was_accepted(digest)) accepted.keep(digest, 0);
  last.pace.follow(*opened.in_lane, *opened.in_slot);
  // A watchdog needs every end mark. One that starts from here on finds the debt.
  if (this_process().has_watchdog || !last.pace.is_the_hosts() ||
      !last.pace.has_short_queue(opened.in_slot->head.order, last.replayed) ||
      !is_all_that_can_fault(opened)) {
    last.state.store(debt::none, std::memory_order_release);
    return false;
  }
  // The record stays open, so nothing that another thread launches meanwhile is taken to wait behind its
  // mark.
  opened.thread->enclosing = opened.outer;
  opened.in_slot->ends_late.store(true, std::memory_order_relaxed);
  last.launch = opened;
  last.context_id = opened.context->id;
  prefetch_next_slot(*opened.in_lane, *opened.in_slot);
  last.state.store(debt::owed, std::memory_order_release);
  return true;
}

void library::mark_before(const made_call& next) {
  if (next.role() == call_role::find_function) return;
  if (is_memory_operation(next)) last.uses_memory = true;
  pay_debt(&next);
  if (next.role() == call_role::replay) last.replayed = this_history().clock.load();
}
