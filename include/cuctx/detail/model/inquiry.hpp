// All that a report is computed from. It is plain data, which the tests' fixtures save and replay.
#pragma once

#include "../base/marking.hpp"
#include "data.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr std::uint64_t shape_digest(const std::int64_t (&grid)[3], const std::int64_t (&block)[3]) {
  std::uint64_t digest = 0;
  for (const std::int64_t size : {grid[0], grid[1], grid[2], block[0], block[1], block[2]})
    digest = (digest + static_cast<std::uint64_t>(size)) * 0x9e3779b97f4a7c15U;
  return digest;
}

/// What the driver's dump says of a launch.
enum class dump_match : std::uint8_t {
  unknown,
  ruled_out,
  kernel,     ///< It has the kernel that faulted, and nothing speaks against it.
  arguments,  ///< All its arguments are the dump's too.
};

/// How a program would arm the dump.
enum class dump_offer : std::uint8_t { by_flag, by_command, by_python, is_off, is_asked_for };

struct observed_launch {
  std::size_t record = 0;  ///< Where the witness finds the rest of it.
  moment order = 0;
  moment parent = 0;
  std::uint64_t stream = 0;
  int device = 0;
  launch_kind kind = launch_kind::kernel;
  bool watched = false;
  bool is_library = false;
  bool is_past = false;  ///< cuctx learned of it when it had been enqueued.
  moment issued = 0;
  marking marks = marking::none;
  mark_state mark = mark_state::unwritten;
  bool settled = false;    ///< A synchronization covered it, or it was never enqueued.
  bool released = false;   ///< Its end mark has let dependent launches start.
  bool ends_late = false;  ///< Its end mark waited for the next call, until `issued`.
  bool dependent = false;
  bool needs_room = false;   ///< Several of its blocks must start together.
  std::uint64_t blocks = 0;  ///< 0 if its shape isn't known.
  std::uint64_t shape = 0;   ///< A `shape_digest`.
  bool intact = false;       ///< A copy whose memory is still mapped.
  bool cannot_assert = false;
  dump_match in_dump = dump_match::unknown;
  // For a replay.
  std::uint64_t replays = 0;  ///< The id of its exec, if that is known.
  bool covered = false;
  // For a graph's node.
  std::uint32_t step = 0;
  moment edited = 0;  ///< `still_open` if cuctx couldn't follow the edit.
  bool is_twin = false;
  launch_state state = launch_state::unknown;

  /// Whether nothing but this launch lies between its marks.
  bool is_bracketed() const { return gpu_marks_end(marks) || marks == marking::by_host; }
  bool fits_dump() const { return in_dump >= dump_match::kernel; }
};

/// A stream; a running chain of an exec; or the nodes of an exec or a capture that no mark tells of.
struct observed_stream {
  std::uint64_t id = 0;
  std::vector<observed_launch> launches;  ///< Oldest first.
  std::uint64_t done_and_omitted = 0;
  std::uint64_t lost = 0;
  moment lost_until = 0;
  std::uint64_t graph = 0;
  std::uint32_t cursor = 0;
  graph_gap gap = graph_gap::none;
  bool is_capture = false;
  whereabouts found = whereabouts::unknown;
};

struct observed_history {
  std::vector<observed_stream> streams;
  std::vector<moment> orders;        ///< Of every launch, the omitted ones too.
  std::uint64_t lost = 0;            ///< Of streams that aren't listed.
  bool has_unknown_replays = false;  ///< The program has wrapped a replay of an exec that cuctx doesn't know.
  std::uint64_t lost_captured =
      0;                     ///< Captured launches that such a replay may hold, and whose records are gone.
  bool shares_gpu = false;   ///< With other processes, under MPS.
  bool is_bypassed = false;  ///< The watch may have missed work.
  bool may_hide_store = false;  ///< A wait may have succeeded between a bad store and its error.
  std::uint64_t multiprocessors = 0;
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
  bool may_refuse = true;    ///< Otherwise they only warn.
  std::string program;       ///< The name under which the process was started.
  detail::graph_gap graph_gap = graph_gap::none;  ///< Of the first suspect that has one.
  bool has_marked_execs = false;
  detail::dump_offer dump_offer = dump_offer::by_flag;
  bool whole = true;  ///< False once a stage has failed.

  bool consults_history() const {
    return sticky || occasion == occasion::hang || occasion == occasion::state;
  }
};

CUCTX_DETAIL_COLD_END
