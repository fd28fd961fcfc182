// All that a report is computed from. It is plain data, which the tests' fixtures save and replay.
#pragma once

#include "../base/marking.hpp"
#include "data.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct observed_launch {
  std::size_t record = 0;  ///< Where the witness finds the rest of it.
  moment order = 0;
  moment parent = 0;
  std::uint64_t stream = 0;
  int device = 0;
  launch_kind kind = launch_kind::kernel;
  bool watched = false;
  moment issued = 0;
  marking marks = marking::none;
  mark_state mark = mark_state::unwritten;
  bool settled = false;       ///< A synchronization covered it, or it was never enqueued.
  std::uint64_t replays = 0;  ///< For a replay: the capture behind its exec, if that is known.
  std::uint32_t begin_step = 0;
  std::uint32_t end_step = 0;
  launch_state state = launch_state::unknown;

  /// Whether nothing but this launch lies between its marks.
  bool is_bracketed() const { return gpu_marks_end(marks) || marks == marking::by_host; }
};

/// A stream, or one branch of a captured graph.
struct observed_stream {
  std::uint64_t id = 0;
  std::vector<observed_launch> launches;  ///< Oldest first.
  std::uint64_t done_and_omitted = 0;
  std::uint64_t lost = 0;
  moment lost_until = 0;
  std::uint64_t graph = 0;
  std::uint32_t cursor = 0;
  std::uint32_t steps = 0;

  /// A branch at its last step may be between two replays.
  bool is_mid_replay() const { return graph != 0 && cursor != 0 && cursor != steps; }
};

struct observed_history {
  std::vector<observed_stream> streams;
  std::vector<moment> orders;  ///< Of every launch, the omitted ones too.
  std::uint64_t lost = 0;      ///< Of streams that aren't listed.
};

/// What to judge: a fault, which may be anywhere, or the hang of one stream or one launch.
struct question {
  bool is_fault = true;
  std::uint64_t stream_id = 0;
  moment order = 0;
};

/// The evidence that rules see, and what its blame is judged from.
struct inquiry : evidence {
  observed_history seen;
  question asked;
  std::uint32_t checks = 0;  ///< Before a launch: the checks of `sync` mode that may refuse it.
  std::string program;       ///< The name under which the process was started.
  bool whole = true;         ///< False once a stage has failed.

  bool consults_history() const {
    return sticky || occasion == occasion::hang || occasion == occasion::state;
  }
};

CUCTX_DETAIL_COLD_END
