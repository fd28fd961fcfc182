// A folder may hold the files of several jobs, and of a job's restarts. This parts them.
#pragma once

#include "account.hpp"

namespace command {

using accounts = std::vector<const account*>;

/// The latest first. Reports with no rank come last, together.
std::vector<accounts> part_into_runs(const std::vector<account>& all);

/// Whether one report is older than another's process, or than another report by a day.
bool may_mix_runs(const accounts& run);

}  // namespace command
