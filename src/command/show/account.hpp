// What a summary keeps of one report: a few hundred bytes, so that a job of any size fits in memory.
#pragma once

#include <cuctx/detail/model/data.hpp>

namespace command {

/// A process's part in the job's end, the most telling first.
enum class role : std::uint8_t {
  fault,         ///< Its GPU's context died of its own work.
  exception,     ///< A Python exception ended it.
  shared_fault,  ///< A failure that a peer's end can cause, such as one in a kernel of NCCL's.
  error,         ///< A call failed, which a program may handle.
  consequence,   ///< It lost a peer.
  exited,        ///< With a code other than 0, and nothing more is known.
  waiting,
  working,
  bystander,  ///< A warning or an audit.
};

/// In microseconds, on one host's clock.
using moment = std::int64_t;
constexpr moment second = 1'000'000;

struct account {
  std::size_t file = 0;   ///< Its place among the files,
  std::size_t index = 0;  ///< and among the reports of that one.

  std::optional<int> rank, world_size, attempt;
  std::uint64_t pid = 0;
  std::string host;
  std::string clock;  ///< Equal only for times that can be compared. Empty if there is no time, or no host.
  std::string job;
  std::optional<moment> time, started;
  std::string time_text;

  command::role role = role::bystander;
  bool is_fatal = false;
  bool is_left_state = false;
  bool points_to_report = false;  ///< A state whose exception has a report of its own.
  bool is_of_stall = false;       ///< A state that answers no alarm: its rank may have been killed since.
  bool was_handling = false;      ///< It lost a peer while it handled an exception, as in a `finally`.
  moment idle = 0;
  moment within = 0;  ///< An exception may have been raised this long before its time.

  std::string kind;                ///< Equal for the reports that one entry of the summary stands for.
  std::vector<std::string> lines;  ///< At least one. For a state, the first is its place, if that is known.

  bool is_failure() const { return role <= role::error; }
};

account account_of(const cuctx::report& r);

}  // namespace command
