// What the marks say of each launch.
#pragma once

#include "../model/inquiry.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A stream runs in order: a written mark ends all that was issued before it, and an unwritten one holds back
/// all that was issued after it.
struct stream_front {
  moment last_begun = 0;
  moment first_blocked = still_open;
  moment first_held = still_open;  ///< The same for dependent launches, which may pass a mark that lets them.
};

inline launch_state state_in_stream(const observed_launch& launch, const stream_front& front) {
  if (launch.settled || launch.mark == mark_state::ended) return launch_state::done;
  if (launch.marks != marking::by_host && launch.issued < front.last_begun) return launch_state::done;
  if (launch.mark == mark_state::unreadable) return launch_state::unknown;
  if (launch.mark == mark_state::begun) return launch_state::running;
  // An expression may begin with a dependent launch.
  const bool may_pass = launch.dependent || launch.kind == launch_kind::expression;
  if (launch.order > (may_pass ? front.first_held : front.first_blocked)) return launch_state::not_started;
  if (launch.marks == marking::end_only) return launch_state::running;
  return launch.marks == marking::none || launch.order > front.first_blocked ? launch_state::unknown
                                                                             : launch_state::not_started;
}

inline void read_stream(observed_stream& stream) {
  stream_front front;
  for (const observed_launch& launch : stream.launches) {
    if (launch.mark == mark_state::unreadable ||
        !(gpu_marks_begin(launch.marks) || gpu_marks_end(launch.marks)))
      continue;
    if (launch.mark != mark_state::unwritten && launch.order > front.last_begun)
      front.last_begun = launch.order;
    const bool pending = launch.mark == mark_state::unwritten ||
                         (launch.mark == mark_state::begun && gpu_marks_end(launch.marks));
    if (!pending || launch.settled) continue;
    if (launch.issued < front.first_blocked) front.first_blocked = launch.issued;
    if (launch.issued < front.first_held && !launch.released) front.first_held = launch.issued;
  }
  for (observed_launch& launch : stream.launches) launch.state = state_in_stream(launch, front);
  if (stream.lost_until < front.last_begun) stream.lost = 0;
}

inline launch_state state_in_chain(const observed_launch& node, std::uint32_t cursor) {
  if (cursor == 0) return launch_state::unknown;
  if (node.step == cursor && node.marks != marking::none) return launch_state::running;
  return node.step < cursor ? launch_state::done : launch_state::not_started;
}

inline void read_states(observed_history& seen) {
  for (observed_stream& stream : seen.streams) {
    if (stream.graph == 0) {
      read_stream(stream);
    } else {
      for (observed_launch& node : stream.launches) node.state = state_in_chain(node, stream.cursor);
    }
  }
}

CUCTX_DETAIL_COLD_END
