// Leaves a kernel's end mark for the program's next call.
//
// The marker kernel costs the host three times as much as a write-value. But a write-value holds up a
// hardware queue and ends the overlap of a dependent launch, unless an ordinary kernel comes next in its
// stream, which does both anyway. Only the next call shows that. The mark is enqueued before that call, on
// whichever thread, so it has the same place among the program's work as if it had come at once.
#pragma once

#include <cuctx/detail/entry/watch/watcher.hpp>

namespace library {

/// Lets work that enters the history by another way enqueue the mark first.
void allow_late_marks();

/// After a call that has succeeded. A write-value is the more expensive mark for the GPU, so this is done
/// only where the GPU waits for the host. If this is true, the watcher must not hear of its end.
bool leave_unmarked(const cuctx::detail::pending_call& launch);

/// Before each call that the watcher hears of.
void mark_before(const cuctx::detail::made_call& next);

}  // namespace library
