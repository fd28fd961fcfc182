// What became of each rank of one run, and which failed first.
#pragma once

#include "runs.hpp"

namespace command {

/// Why the first failure isn't known.
enum class doubt : std::uint8_t {
  none,
  no_times,
  clocks,
  too_close,
  handled,
  in_handler,
  peer_lost_before,
  exited_before
};

struct outcome {
  /// The most telling report of each rank, by rank; or of each process, where there are no ranks.
  std::vector<account> members;
  /// The failures that no other is known to precede, the likeliest first. They point into `members`.
  accounts firsts;
  command::doubt doubt = doubt::none;
};

outcome outcome_of(const accounts& run);

}  // namespace command
