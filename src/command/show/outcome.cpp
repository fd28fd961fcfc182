#include "outcome.hpp"

#include <algorithm>
#include <map>
#include <tuple>

using namespace command;

namespace {

/// A process that works on for longer than this after an error has handled it.
constexpr moment most_dying = 5 * second;
/// An exception gets its time when Python ends, which may be this long after it was raised, or longer if it
/// says so.
constexpr moment exception_lag = 2 * second;

/// Of two faults the first counts. Of other reports the last, since the process went on after the rest.
bool tells_more(const account& a, const account& b) {
  if (a.is_failure() && b.is_failure() && a.is_fatal != b.is_fatal) return a.is_fatal;
  if (a.role != b.role) return a.role < b.role;
  return a.is_fatal ? std::tie(a.time, a.index) < std::tie(b.time, b.index)
                    : std::tie(a.time, a.index) > std::tie(b.time, b.index);
}

/// A process's state says whether its error ended it.
account account_of_process(const accounts& own) {
  const auto best = [&](bool is_state) {
    return *std::min_element(own.begin(), own.end(), [&](const account* a, const account* b) {
      return a->is_left_state != b->is_left_state ? a->is_left_state == is_state : tells_more(*a, *b);
    });
  };
  const account* report = best(false);
  const account* state = best(true);
  if (report == state) return *report;
  if (report->is_fatal) return *report;
  if (report->role != role::error) return tells_more(*report, *state) ? *report : *state;
  const bool went_on = state->time && report->time && *state->time - state->idle - *report->time > most_dying;
  if (!state->points_to_report && (went_on || state->is_fatal)) return *state;
  account error = *report;
  error.is_fatal = state->points_to_report || state->role == role::exited;
  return error;
}

std::vector<account> members_of(const accounts& run) {
  std::map<std::tuple<std::optional<int>, std::size_t, std::string, std::uint64_t>, accounts> processes;
  for (const account* a : run) processes[{a->rank, a->rank ? 0 : a->file, a->host, a->pid}].push_back(a);
  std::vector<account> members;
  for (const auto& [process, own] : processes) {
    account next = account_of_process(own);
    if (members.empty() || !next.rank || members.back().rank != next.rank) {
      members.push_back(std::move(next));
    } else if (tells_more(next, members.back())) {
      members.back() = std::move(next);
    }
  }
  return members;
}

using earliest_by_clock = std::map<std::string, const account*>;

template <class Counts>
earliest_by_clock earliest_of(const std::vector<account>& members, Counts counts) {
  earliest_by_clock earliest;
  for (const account& a : members) {
    if (a.clock.empty() || !counts(a)) continue;
    const account*& known = earliest[a.clock];
    if (known == nullptr || a.time < known->time) known = &a;
  }
  return earliest;
}

moment earliest_time(const account& a) {
  if (a.was_handling) return a.started.value_or(0);
  return *a.time - (a.is_left_state ? std::max(exception_lag, a.within) : 0);
}

/// Whether something on its clock is known to have come before it.
bool is_preceded(const account& a, const earliest_by_clock& earliest) {
  const auto found = earliest.find(a.clock);
  return found != earliest.end() && *found->second->time < earliest_time(a);
}

/// A fault that a peer can cause is taken for a consequence if a peer has failed, unless it came before all.
void settle_shared_faults(std::vector<account>& members) {
  const auto is_own = [](const account& a) {
    return a.is_failure() && a.is_fatal && a.role != role::shared_fault;
  };
  const earliest_by_clock earliest = earliest_of(members, is_own);
  std::optional<std::string> one_clock;
  for (const account& a : members) {
    if (is_own(a)) one_clock = !one_clock || one_clock == a.clock ? a.clock : "";
  }
  for (account& a : members) {
    if (a.role != role::shared_fault || !one_clock) continue;
    const bool came_before =
        !a.clock.empty() && a.clock == one_clock && *a.time < earliest_time(*earliest.at(a.clock));
    if (!came_before) a.role = role::consequence;
  }
}

doubt doubt_about(const outcome& found) {
  const account& lead = *found.firsts[0];
  doubt why = doubt::none;
  for (const account* other : found.firsts) {
    if (other == &lead) continue;
    if (other->clock.empty() || lead.clock.empty()) return doubt::no_times;
    if (other->clock != lead.clock) why = doubt::clocks;
    if (why != doubt::none) continue;
    why = other->was_handling                ? doubt::in_handler
          : other->is_fatal != lead.is_fatal ? doubt::handled
                                             : doubt::too_close;
  }
  if (why != doubt::none) return why;
  if (lead.was_handling) return doubt::in_handler;
  const auto came_before = [&](const account& a, moment margin) {
    return !a.clock.empty() && a.clock == lead.clock && *a.time < *lead.time - margin;
  };
  // Frameworks turn an exception into an exit code, which is dated as late as an exception. A rank's end can
  // cause any failure but a fault.
  for (const account& a : found.members) {
    if (a.role == role::exited && (a.clock != lead.clock || came_before(a, 0) || lead.role != role::fault))
      return doubt::exited_before;
  }
  if (lead.role != role::exception) return why;
  // A fault may come to light after the peers have given up waiting. An exception shows at once. That it may
  // have been raised long before doesn't show that it was.
  for (const account& a : found.members) {
    if (a.role == role::consequence && came_before(a, exception_lag)) return doubt::peer_lost_before;
  }
  return why;
}

}  // namespace

outcome command::outcome_of(const accounts& run) {
  outcome found;
  found.members = members_of(run);
  settle_shared_faults(found.members);
  const bool has_fatal = std::any_of(found.members.begin(), found.members.end(),
                                     [](const account& a) { return a.is_failure() && a.is_fatal; });
  const earliest_by_clock earliest = earliest_of(found.members, [&](const account& a) {
    return a.is_failure() && !a.was_handling && (a.is_fatal || !has_fatal);
  });
  for (const account& a : found.members) {
    if (a.is_failure() && !is_preceded(a, earliest)) found.firsts.push_back(&a);
  }
  // An exception that cuctx doesn't know may still be a consequence.
  std::stable_sort(found.firsts.begin(), found.firsts.end(), [](const account* a, const account* b) {
    return std::tuple(!a->is_fatal, a->was_handling, a->role, a->time) <
           std::tuple(!b->is_fatal, b->was_handling, b->role, b->time);
  });
  if (!found.firsts.empty()) found.doubt = doubt_about(found);
  return found;
}
