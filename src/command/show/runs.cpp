#include "runs.hpp"

#include <algorithm>
#include <map>

using namespace command;

namespace {

/// torchrun starts a host's ranks together. Another launcher may start one after the first has failed.
constexpr moment most_stagger = 60 * second;
/// Finding one takes a pass over the rest, so the oldest ones stay together.
constexpr std::size_t most_runs_of_a_job = 16;

bool has_start(const account& a) { return !a.clock.empty() && a.started && *a.started <= *a.time; }

/// Moves out those that ended before the latest run began. Only a clock's own times can prove that.
accounts take_earlier(accounts& run) {
  std::map<std::string, const account*> newest;
  for (const account* a : run) {
    if (!has_start(*a)) continue;
    const account*& known = newest[a->clock];
    if (known == nullptr || *known->started < *a->started) known = a;
  }
  std::pair<std::optional<int>, moment> last_attempt;
  for (const auto& [clock, a] : newest) last_attempt = std::max(last_attempt, {a->attempt, *a->started});
  const auto is_current = [&](const account* a) {
    if (!has_start(*a)) return true;
    const account& latest = *newest[a->clock];
    if (a->attempt < latest.attempt || *a->time + (latest.attempt ? 0 : most_stagger) < *latest.started)
      return false;
    // Each host counts its own restarts, so across hosts the count and the clocks must agree.
    return !(a->attempt < last_attempt.first && *a->time < last_attempt.second);
  };
  const auto end = std::stable_partition(run.begin(), run.end(), is_current);
  accounts earlier(end, run.end());
  run.erase(end, run.end());
  return earlier;
}

std::optional<moment> last_time(const accounts& run) {
  std::optional<moment> last;
  for (const account* a : run) last = std::max(last, a->time);
  return last;
}

}  // namespace

std::vector<accounts> command::part_into_runs(const std::vector<account>& all) {
  std::map<std::pair<std::string, std::optional<int>>, accounts> by_job;
  accounts unranked;
  for (const account& a : all) (a.rank ? by_job[{a.job, a.world_size}] : unranked).push_back(&a);
  std::multimap<std::optional<moment>, accounts, std::greater<>> jobs;
  for (auto& [name, job] : by_job) {
    const std::optional<moment> last = last_time(job);
    jobs.emplace(last, std::move(job));
  }
  std::vector<accounts> runs;
  for (auto& [last, rest] : jobs) {
    for (std::size_t count = 1; !rest.empty(); ++count) {
      accounts earlier = count < most_runs_of_a_job ? take_earlier(rest) : accounts();
      runs.push_back(std::exchange(rest, std::move(earlier)));
    }
  }
  if (!unranked.empty()) runs.push_back(std::move(unranked));
  return runs;
}

bool command::may_mix_runs(const accounts& run) {
  std::optional<moment> last_start;
  for (const account* a : run) last_start = std::max(last_start, a->started);
  return last_start && std::any_of(run.begin(), run.end(), [&](const account* a) {
           return a->time && *a->time + most_stagger < *last_start;
         });
}
