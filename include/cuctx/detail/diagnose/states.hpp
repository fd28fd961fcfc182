// What the marks say of each launch.
#pragma once

#include "../model/inquiry.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline launch_state state_in_stream(const observed_launch& launch, moment last_begun, moment first_blocked) {
  if (launch.settled || launch.mark == mark_state::ended) return launch_state::done;
  if (launch.marks == marking::none) return launch_state::unknown;
  if (launch.marks != marking::by_host && launch.issued < last_begun) return launch_state::done;
  if (launch.mark == mark_state::unreadable) return launch_state::unknown;
  if (launch.mark == mark_state::begun) return launch_state::running;
  const bool marks_begin = launch.marks != marking::chained && launch.marks != marking::end_only;
  return marks_begin || launch.order > first_blocked ? launch_state::not_started : launch_state::running;
}

/// A stream runs in order: a written mark ends all that was issued before it, and an unwritten one holds back
/// all that was issued after it.
inline void read_stream(observed_stream& stream) {
  moment last_begun = 0;
  moment first_blocked = still_open;
  for (const observed_launch& launch : stream.launches) {
    if (launch.mark == mark_state::unreadable ||
        !(gpu_marks_begin(launch.marks) || gpu_marks_end(launch.marks)))
      continue;
    if (launch.mark != mark_state::unwritten && launch.order > last_begun) last_begun = launch.order;
    const bool pending = launch.mark == mark_state::unwritten ||
                         (launch.mark == mark_state::begun && gpu_marks_end(launch.marks));
    if (pending && !launch.settled && launch.issued < first_blocked) first_blocked = launch.issued;
  }
  for (observed_launch& launch : stream.launches)
    launch.state = state_in_stream(launch, last_begun, first_blocked);
  if (stream.lost_until < last_begun) stream.lost = 0;
}

inline launch_state state_in_branch(const observed_launch& launch, const observed_stream& branch) {
  if (launch.marks == marking::none) return launch_state::unknown;
  if (launch.marks == marking::both) {
    if (launch.mark == mark_state::begun) return launch_state::running;
    return branch.cursor >= launch.end_step ? launch_state::done : launch_state::not_started;
  }
  if (launch.marks == marking::end_only) {
    if (branch.cursor < launch.begin_step) return launch_state::not_started;
    return branch.cursor < launch.end_step ? launch_state::running : launch_state::done;
  }
  // A chain with no mark before it may be the start of the next replay.
  const bool at_start = launch.begin_step == 0 && branch.cursor == branch.steps;
  if (branch.cursor == launch.begin_step || at_start) return launch_state::running;
  return branch.cursor > launch.begin_step ? launch_state::done : launch_state::not_started;
}

inline void read_states(observed_history& seen) {
  for (observed_stream& stream : seen.streams) {
    if (stream.graph == 0) {
      read_stream(stream);
    } else {
      for (observed_launch& launch : stream.launches) launch.state = state_in_branch(launch, stream);
    }
  }
}

CUCTX_DETAIL_COLD_END
