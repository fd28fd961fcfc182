#include "runs.hpp"

#include <algorithm>
#include <map>
#include <set>

using namespace command;

namespace {

/// torchrun starts a host's ranks together. Another launcher may start one after the first has failed.
constexpr moment most_stagger = 60 * second;
/// For reports that don't tell when their process began. No job takes this long to end.
constexpr moment most_ending = second * 24 * 3600;
/// Finding one takes a pass over the rest, so the oldest ones stay together.
constexpr std::size_t most_runs_of_a_job = 16;

bool has_start(const account& a) { return !a.clock.empty() && a.started && *a.started <= *a.time; }

/// The clocks on which a rank has left a state in a process that began after another of that rank had ended.
std::set<std::string> clocks_with_rerun(const accounts& run) {
  std::map<std::pair<std::string, int>, moment> first_report;
  for (const account* a : run) {
    if (!has_start(*a)) continue;
    moment& time = first_report.try_emplace({a->clock, *a->rank}, *a->time).first->second;
    time = std::min(time, *a->time);
  }
  std::set<std::string> clocks;
  for (const account* a : run) {
    if (has_start(*a) && a->is_left_state && first_report[{a->clock, *a->rank}] < *a->started)
      clocks.insert(a->clock);
  }
  return clocks;
}

/// Whether its process may have begun while that of its rank's state was alive. A rank that waits doesn't
/// write its state again, so it may live on for any time. Only a fault after that state is taken for a
/// rerun's.
bool may_be_helper(const account& a, const account& state) {
  const bool lives_on = (state.role == role::waiting || state.role == role::working) && !a.is_fatal;
  return *state.started < *a.started && (lives_on || *a.started < *state.time);
}

/// Moves out those that ended before the latest run began. Only a clock's own times can prove that.
accounts take_earlier(accounts& run) {
  // A rank's helper may start at any time, and leaves no state. So a state speaks for its rank, if there is
  // one.
  std::map<std::pair<std::string, int>, const account*> states;
  std::map<std::string, moment> last_times;
  for (const account* a : run) {
    if (!a->clock.empty()) last_times[a->clock] = std::max(last_times[a->clock], *a->time);
    if (!has_start(*a) || !a->is_left_state) continue;
    const account*& known = states[{a->clock, *a->rank}];
    if (known == nullptr || known->time < a->time) known = a;
  }
  std::map<std::string, const account*> newest;
  for (const account* a : run) {
    if (!has_start(*a)) continue;
    const account* state = states[{a->clock, *a->rank}];
    if (state != nullptr && may_be_helper(*a, *state)) continue;
    const account*& known = newest[a->clock];
    if (known == nullptr || *known->started < *a->started) known = a;
  }
  const std::set<std::string> reruns = clocks_with_rerun(run);
  std::pair<std::optional<int>, moment> last_attempt;
  for (const auto& [clock, a] : newest) last_attempt = std::max(last_attempt, {a->attempt, *a->started});
  const auto is_current = [&](const account* a) {
    if (!has_start(*a)) return a->clock.empty() || *a->time + most_ending > last_times[a->clock];
    const account& latest = *newest[a->clock];
    if (a->attempt < latest.attempt ||
        *a->time + (latest.attempt || reruns.count(a->clock) != 0 ? 0 : most_stagger) < *latest.started)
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
  std::map<std::string, std::optional<moment>> last_start_on;
  for (const account* a : run) {
    last_start = std::max(last_start, a->started);
    if (!a->clock.empty()) last_start_on[a->clock] = std::max(last_start_on[a->clock], a->started);
  }
  const std::optional<moment> last = last_time(run);
  return std::any_of(run.begin(), run.end(), [&](const account* a) {
    return a->time && (a->time < last_start_on[a->clock] || *a->time + most_stagger < last_start ||
                       *a->time + most_ending < last);
  });
}
