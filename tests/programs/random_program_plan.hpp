// A random program as plain data.
//
// Each step writes only the cell that has its number, and reads only cells of steps that must end before it.
// So there is no race, and a step that runs early, twice or never changes the result.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace random_program {

using word = std::uint64_t;

enum class stream_kind { blocking, non_blocking, legacy, per_thread };
enum class action { kernel, copy, download, memset, host_function, replay, serve };
enum class wrapping { checked, async, unwrapped };
enum class launcher { macro, chevrons, runtime, driver };
enum class chain_role { none, primary, dependent };
enum class fault { none, stray_store, stray_load, misaligned, plain_assert, device_assert, trap };
enum class phase_kind {
  streams,
  graph,
  stream_meeting,
  replay_meeting,
  branch_meeting,
  dependent_meeting,
  server
};

template <class Enum>
const char* pick_name(Enum value, std::initializer_list<const char*> names) {
  return names.begin()[static_cast<int>(value)];
}
inline const char* name_of(stream_kind k) {
  return pick_name(k, {"blocking", "non-blocking", "legacy", "per-thread"});
}
inline const char* name_of(wrapping w) { return pick_name(w, {"checked", "async", "unwrapped"}); }
inline const char* name_of(launcher l) { return pick_name(l, {"macro", "chevrons", "runtime", "driver"}); }
inline const char* name_of(fault f) {
  return pick_name(f, {"none", "stray-store", "stray-load", "misaligned", "assert", "device-assert", "trap"});
}
inline const char* name_of(phase_kind k) {
  return pick_name(k, {"streams", "graph", "stream-meeting", "replay-meeting", "branch-meeting",
                       "dependent-meeting", "server"});
}

/// A launch's sizes spell its number, since a report has them even where it has no scopes.
constexpr int most_threads = 64;
constexpr unsigned blocks_of(int number) { return static_cast<unsigned>(1 + number / most_threads); }
constexpr unsigned threads_of(int number) { return static_cast<unsigned>(1 + number % most_threads); }
constexpr std::int64_t number_of(std::int64_t blocks, std::int64_t threads) {
  return threads > most_threads ? 0 : (blocks - 1) * most_threads + threads - 1;
}

/// Other steps are named by their numbers. Number 0 is no step, and its cell stays zero.
struct step {
  action does = action::kernel;
  wrapping wrap = wrapping::unwrapped;
  launcher through = launcher::chevrons;
  int stream = 0;    // Where it is enqueued or captured.
  int previous = 0;  // The step before it on that stream.
  int awaited = 0;   // The latest step of another stream.
  int replay = 0;    // The step that launches its graph.
  int runs = 1;      // At least this often.
  word constant = 0;
  unsigned microseconds = 0;
  bool has_assertions = false;
  bool allocates = false;
  chain_role role = chain_role::none;
  int meets_at = 0;  // The step whose cell counts the arrivals.
  int party = 0;

  bool writes_to_host() const { return does == action::download || does == action::host_function; }
};

struct step_range {
  int first = 0;
  int end = 0;

  bool holds(int number) const { return number >= first && number < end; }
};

struct graph_plan {
  step_range body;
  int replay = 0;
  int tail = 0;  // With one, the body is a child graph, and this kernel follows it in the parent.
  int capture_mode = 0;
  bool captured = false;
  bool cloned = false;
  bool wraps_instantiation = false;
  bool wraps_other_calls = false;
  bool destroyed_early = false;

  int edited = 0;
  bool edits_graph = false;
  bool edits_exec = false;
  bool disables_node = false;
  int replays = 1;  // Before the exec is edited.
};

struct phase {
  enum class ending { open, stream_synchronized, device_synchronized };

  phase_kind kind = phase_kind::streams;
  step_range all;
  step_range work;                 // Goes straight to streams, before any graph.
  std::vector<graph_plan> graphs;  // In a graph phase, a second one updates the exec of the first.
  int reader = 0;                  // Follows the last replay.
  ending ends = ending::open;
};

struct stream_plan {
  stream_kind kind = stream_kind::blocking;
  int priority = 0;
};

struct planted_fault {
  fault kind = fault::none;
  int culprit = 0;
  unsigned run = 0;
  unsigned microseconds = 0;
};

struct plan {
  static constexpr int most_steps = 1024;

  std::vector<stream_plan> streams;
  std::vector<step> steps = std::vector<step>(1);
  std::vector<phase> phases;
  planted_fault planted;

  int size() const { return static_cast<int>(steps.size()); }
  step& operator[](int number) { return steps.at(static_cast<std::size_t>(number)); }
  const step& operator[](int number) const { return steps.at(static_cast<std::size_t>(number)); }
  stream_kind kind_of(int stream) const { return streams.at(static_cast<std::size_t>(stream)).kind; }

  int runs_on(int number) const {
    const step& s = (*this)[number];
    return s.replay != 0 ? (*this)[s.replay].stream : s.stream;
  }
};

}  // namespace random_program
