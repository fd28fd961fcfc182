// The one door into the history, for the macros, the watch and the C interface.
#pragma once

#include "../base/source_text.hpp"
#include "bracket.hpp"
#include "execs.hpp"

CUCTX_DETAIL_BEGIN

/// Whether CUCTX_SYNC names the launch or one of its scopes.
CUCTX_DETAIL_RARE inline bool is_singled_out(const launch_plan& plan, thread_state& thread) {
  const std::string_view source = source_part(plan.where->text());
  for (const std::string& pattern : this_process().chosen.sync_patterns) {
    if (plan.kernel != nullptr && matches(plan.kernel->name, pattern)) return true;
    if (matches(kernel_in_source(source, plan.request.arguments.written != nullptr), pattern)) return true;
    scope_walk scopes(thread);
    for (std::string_view scope; !(scope = scopes.next()).empty();) {
      if (matches(name_of_scope(scope.data()), pattern)) return true;
    }
  }
  return false;
}

/// A wrapper that only launches a graph learns here which one, and the launch needs no record of its own.
CUCTX_DETAIL_RARE inline bool joins_enclosing_replay(const launch_plan& plan, const thread_state& thread) {
  slot* outer = thread.enclosing.order != 0 ? thread.enclosing.in_slot : nullptr;
  if (outer == nullptr || thread.enclosing.kind != launch_kind::replay) return false;
  const slot_reader held(*outer);
  if (outer->head.exec != 0 || outer->head.stream != reinterpret_cast<std::uintptr_t>(plan.request.stream))
    return false;
  outer->head.exec = plan.exec.id;
  outer->head.covered = plan.exec.covered;
  return true;
}

/// What differs among the ways in. A way derives from this, and hides what it does differently.
struct way_in {
  static found_context context(thread_state& thread) { return current_context(thread); }
  static const known_kernel* kernel(context_entry&) { return nullptr; }
  /// The last word before the launch is recorded, after any wait that its mode asks for.
  static bool accepts(const launch_plan&, context_entry&, stream_use) { return true; }
};

/// Decides the launch's mode, records it and enqueues its first mark; `close_bracket` ends it. `plan` comes
/// with the way's default mode. Returns the sticky error that stands in the launch's way, or success.
template <class Way>
CUCTX_DETAIL_INLINE cudaError_t admit(Way&& way, launch_plan plan, open_launch& opened,
                                      thread_state& thread = this_thread()) {
  opened.thread = nullptr;
  opened.function = nullptr;
  if (!plan.watched) enqueue_late_mark();
  const found_context found = way.context(thread);
  if (CUCTX_DETAIL_UNLIKELY(found.entry == nullptr)) {
    if (found.status == CUDA_SUCCESS) ++this_history().unrecorded;
    return is_sticky(static_cast<int>(found.status)) ? static_cast<cudaError_t>(found.status) : cudaSuccess;
  }
  context_entry& context = *found.entry;
  const settings& chosen = this_process().chosen;
  CUstream stream = plan.request.stream;
  // Only past work comes here with a dead context, which has no capture left.
  const stream_use use = found.status == CUDA_SUCCESS ? use_of(stream) : stream_use::running;
  plan.launch_mode = mode_in_force(thread, plan.launch_mode);
  plan.kernel = way.kernel(context);
  plan.synchronize =
      stream != nullptr && !plan.is_past && plan.may_wait &&
      (plan.launch_mode == mode::sync ||
       (!chosen.sync_patterns.empty() && thread.mode == no_mode && is_singled_out(plan, thread)));
  if (plan.synchronize && use == stream_use::running) {
    const cudaError_t earlier = drain(stream);
    if (is_sticky(earlier)) return earlier;
  }
  if (CUCTX_DETAIL_UNLIKELY(!way.accepts(plan, context, use))) return cudaSuccess;

  if (CUCTX_DETAIL_UNLIKELY(chosen.watchdog_seconds > 0)) start_watchdog_from_setting();
  // A watch records the work inside it, piece by piece.
  if (plan.request.kind == launch_kind::expression && !plan.synchronize && !plan.watched &&
      this_process().watches != 0)
    return cudaSuccess;
  if (CUCTX_DETAIL_UNLIKELY(plan.request.kind == launch_kind::replay)) {
    find_exec(plan);
    if (joins_enclosing_replay(plan, thread)) return cudaSuccess;
  }
  kept_stack stack;
  plan.stack = take_stack(plan.where, plan.kernel, stack, plan.keeper);
  open_bracket(opened, thread, context, plan, use);
  if (plan.kernel != nullptr && plan.kernel->resolved_in == context.id.load())
    opened.function = plan.kernel->resolved;
  return cudaSuccess;
}

CUCTX_DETAIL_END
