#include "summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cuctx/detail/render/page.hpp>
#include <functional>
#include <map>
#include <set>

#include "outcome.hpp"

using namespace command;
using cuctx::detail::counted;
using cuctx::detail::joined;
using cuctx::detail::page;
using cuctx::detail::printable;
using cuctx::detail::shortened;
using cuctx::detail::split;
using cuctx::detail::words;

namespace {

constexpr std::size_t screen_lines = 48;
constexpr std::size_t most_groups = 5;
constexpr std::size_t most_other_runs = 2;

struct rank_range {
  std::int64_t first, last;
};

/// "rank 3", "ranks 0-2, 5".
std::string ranks_phrase(const std::vector<rank_range>& ranges) {
  constexpr std::size_t most = 8;
  std::vector<std::string> parts;
  std::int64_t left_out = 0;
  for (const auto& [first, last] : ranges) {
    if (parts.size() == most) {
      left_out += last - first + 1;
    } else {
      parts.push_back(first == last ? words("{}", first) : words("{}-{}", first, last));
    }
  }
  const bool is_one = ranges.size() == 1 && ranges[0].first == ranges[0].last;
  return (is_one ? "rank " : "ranks ") + joined(parts) +
         (left_out != 0 ? words(" and {} more", left_out) : "");
}

/// Those with no member, below the size of the job or else the highest rank.
std::vector<rank_range> silent_ranks(const std::vector<account>& members) {
  std::vector<rank_range> gaps;
  if (!members[0].rank) return gaps;
  std::int64_t next = 0;
  for (const account& a : members) {
    if (*a.rank > next) gaps.push_back({next, *a.rank - 1});
    next = std::int64_t{*a.rank} + 1;
  }
  if (const std::int64_t size = members[0].world_size.value_or(0); size > next)
    gaps.push_back({next, size - 1});
  return gaps;
}

class summary {
 public:
  summary(const accounts& run, const std::vector<std::string>& files, bool all_read = true)
      : files_(files), all_read_(all_read), found_(outcome_of(run)), silent_(silent_ranks(found_.members)) {}

  const account* lead() const { return found_.firsts.empty() ? nullptr : found_.firsts[0]; }

  std::string verdict() const {
    const account& any = found_.members[0];
    const std::string of_all = any.world_size ? words(" of {}", *any.world_size) : "";
    if (lead() == nullptr)
      return any.rank ? words("no rank{} reports a failure of its own", of_all) : "no report is of a failure";
    if (found_.firsts.size() > 1)
      return words("{}{} failed, and which was first isn't known", names(found_.firsts), of_all);
    const std::string who = names(found_.firsts) + of_all;
    if (found_.doubt != doubt::none) return who + " failed, but perhaps not first";
    if (!all_read_ && (!silent_.empty() || !any.world_size))
      return who + " failed first, of those whose report can be read";
    const bool all_answered = silent_.empty() && std::none_of(found_.members.begin(), found_.members.end(),
                                                              std::mem_fn(&account::is_of_stall));
    return who + (all_answered ? " failed first" : " failed first, of those that left a report");
  }

  void show(page& out) const {
    if (lead() != nullptr) show_lead(out, *lead());
    show_groups(out);
    if (!silent_.empty())
      out.label("silent").prose(ranks_phrase(silent_) +
                                (all_read_ ? " left nothing: killed, ended well, or still running"
                                           : " left nothing that can be read"));
    if (found_.doubt != doubt::none) out.label("order").prose(doubt_phrase());
    if (lead() != nullptr && !lead()->is_fatal)
      out.label("note").prose("That error leaves CUDA usable, so the program may have handled it.");
    if (lead() != nullptr && lead()->was_handling && !silent_.empty()) out.label("next").prose(next_step());
    if (lead() != nullptr || !found_.members[0].rank) return;
    const auto is_older = [](const account& a, const account& b) { return a.time < b.time; };
    const account& last = *std::max_element(found_.members.begin(), found_.members.end(), is_older);
    if (last.time) out.label("written").line("up to " + last.time_text);
    out.label("next").prose(next_step());
  }

  /// One line for a run that isn't the latest.
  std::string brief() const {
    const account& a = lead() != nullptr ? *lead() : found_.members[0];
    const std::string run = !a.rank         ? "with no rank"
                            : a.job.empty() ? "of another run"
                                            : "of job " + shortened(a.job, 40);
    return words("{}{}{}: {}{}", run, a.attempt ? words(", attempt {}", *a.attempt) : "",
                 a.time ? ", at " + a.time_text : "", verdict(),
                 lead() != nullptr && a.rank ? "; see " + files_[a.file] : "");
  }

 private:
  void show_lead(page& out, const account& a) const {
    const std::string who =
        !a.rank ? ""
                : words("{}{}{}{}: ", names({&a}), on_hosts({&a}), a.time ? ", at " + a.time_text : "",
                        a.attempt > 0 ? words(", after restart {}", *a.attempt) : "");
    out.label(found_.doubt == doubt::none ? "first" : "shown").line(who + files_[a.file]);
    for (const std::string& line : a.lines) out.line("  " + line);
  }

  std::string names(accounts group) const {
    if (!group[0]->rank) {
      constexpr std::size_t width = 60;
      std::vector<std::string> shown;
      for (const account* a : group) {
        const std::string name = cuctx::detail::base_name(files_[a->file]);
        if (!shown.empty() && joined(shown).size() + name.size() > width) break;
        shown.push_back(name);
      }
      return joined(shown) +
             (group.size() > shown.size() ? words(" and {} more", group.size() - shown.size()) : "");
    }
    std::sort(group.begin(), group.end(),
              [](const account* a, const account* b) { return a->rank < b->rank; });
    std::vector<rank_range> ranges;
    for (const account* a : group) {
      if (ranges.empty() || ranges.back().last + 1 != *a->rank) ranges.push_back({*a->rank, *a->rank});
      ranges.back().last = *a->rank;
    }
    return ranks_phrase(ranges);
  }

  /// Failures that keep to one host point at its hardware.
  static std::string on_hosts(const accounts& group) {
    const auto is_elsewhere = [&](const account* a) { return a->host != group[0]->host; };
    if (group[0]->host.empty() || std::any_of(group.begin(), group.end(), is_elsewhere)) return {};
    return " on " + shortened(group[0]->host, 64);
  }

  /// By their role, the largest first.
  std::vector<accounts> groups() const {
    std::map<std::tuple<bool, role, std::string>, accounts> by_kind;
    for (const account& a : found_.members) {
      if (&a != lead()) by_kind[{!is_as_lead(a), a.role, a.kind}].push_back(&a);
    }
    std::vector<accounts> all;
    all.reserve(by_kind.size());
    for (auto& [kind, group] : by_kind) all.push_back(std::move(group));
    std::stable_sort(all.begin(), all.end(), [&](const accounts& a, const accounts& b) {
      return std::tuple(!is_as_lead(*a[0]), section_of(a), b.size()) <
             std::tuple(!is_as_lead(*b[0]), section_of(b), a.size());
    });
    return all;
  }

  bool is_as_lead(const account& a) const {
    return lead() != nullptr && a.is_failure() && a.kind == lead()->kind;
  }
  static role section_of(const accounts& group) {
    return group[0]->is_failure() ? role::fault : group[0]->role;
  }

  /// The margin's word, and what follows the ranks.
  std::pair<const char*, const char*> heading_of(const accounts& group) const {
    if (is_as_lead(*group[0]))
      return {"same", group[0]->role == role::exception ? "the same exception" : "the same fault"};
    switch (section_of(group)) {
      case role::fault: return {"other", "another failure"};
      case role::consequence:
        return {"lost", lead() != nullptr ? "a consequence" : "a peer was gone or late"};
      case role::exited: return {"exited", "ended with no report of why"};
      case role::waiting: return {"waiting", "no new work for the GPU"};
      case role::working: return {"working", "still launching when last seen"};
      default: return {"besides", "no failure"};
    }
  }

  void show_groups(page& out) const {
    const std::vector<accounts> all = groups();
    std::map<role, std::size_t> left;
    for (const accounts& group : all) left[section_of(group)] += is_as_lead(*group[0]) ? 0 : 1;
    const std::size_t most_in_section =
        std::max<std::size_t>(1, most_groups / std::max<std::size_t>(1, left.size()));
    std::map<role, std::size_t> shown;
    accounts rest;
    std::size_t kinds = 0;
    for (const accounts& group : all) {
      const auto [label, meaning] = heading_of(group);
      const role section = section_of(group);
      const bool is_same = is_as_lead(*group[0]);
      if (is_same || ++shown[section] <= most_in_section) {
        out.label(label).line(words("{}{}: {}", names(group), on_hosts(group), meaning));
        if (is_same || section == role::working) continue;
        for (const std::string& line : group[0]->lines) out.line("  " + line);
        continue;
      }
      rest.insert(rest.end(), group.begin(), group.end());
      ++kinds;
      if (shown[section] != left[section]) continue;
      out.label(label).line(words("{}: {}", names(std::exchange(rest, {})),
                                  counted(std::exchange(kinds, 0), "more kind", "more kinds")));
    }
  }

  std::string doubt_phrase() const {
    switch (found_.doubt) {
      case doubt::no_times: return "Not every report has its host and time.";
      case doubt::too_close:
        return "They failed too close together to tell, given that an exception is dated only when Python "
               "ends.";
      case doubt::handled: return "Another rank had an error before it, which the program may have handled.";
      case doubt::in_handler:
        return "A rank lost a peer while it handled its own exception, which may be the cause, or harmless.";
      case doubt::peer_lost_before:
        return "Other ranks had lost a peer before this exception ended its rank.";
      case doubt::exited_before:
        return "A rank that exited with an error code may have failed before it: read that one's output.";
      default: break;
    }
    accounts by_time = found_.firsts;
    std::stable_sort(by_time.begin(), by_time.end(), [](auto* a, auto* b) { return a->time < b->time; });
    const account* first = by_time[0];
    const account* next =
        *std::find_if(by_time.begin(), by_time.end(), [&](auto* a) { return a->clock != first->clock; });
    return words("They failed on hosts whose clocks may differ. By those clocks, {} came {} s before {}.",
                 names({first}),
                 fmt::format("{:.3f}", static_cast<double>(*next->time - *first->time) / second),
                 names({next}));
  }

  std::string next_step() const {
    if (!silent_.empty())
      return words(
          "Read the output of {}, and the system's log there: a rank that crashes, or is killed for "
          "memory, leaves no report.",
          ranks_phrase(silent_));
    std::map<role, accounts> by_role;
    for (const account& a : found_.members)
      by_role[a.role == role::working ? role::waiting : a.role].push_back(&a);
    if (by_role.count(role::exited) != 0)
      return words("Read the output of {}.", names(by_role[role::exited]));
    std::set<std::string> lost_at;
    for (const account* a : by_role[role::consequence]) lost_at.insert(a->lines.at(0));
    accounts elsewhere;
    for (const account* a : by_role[role::waiting]) {
      if (lost_at.count(a->lines.at(0)) == 0) elsewhere.push_back(a);
    }
    if (!lost_at.empty() && !elsewhere.empty())
      return words("The others may have waited for {}, last seen elsewhere.", names(elsewhere));
    if (const accounts& lost = by_role[role::consequence]; by_role[role::waiting].empty() && !lost.empty()) {
      const account* earliest =
          *std::min_element(lost.begin(), lost.end(), [](auto* a, auto* b) { return a->time < b->time; });
      return words(
          "Each rank says that it lost another, so look at the network, and at {}, the earliest by its "
          "clock.",
          names({earliest}));
    }
    return "A rank that stands elsewhere than the rest may be the one that they wait for.";
  }

  const std::vector<std::string>& files_;
  const bool all_read_;
  const outcome found_;
  const std::vector<rank_range> silent_;
};

/// Keeps the start of the blame and of the causes, which follow the second blank line.
std::string within(const std::string& text, std::size_t room, const std::string& file) {
  std::vector<std::string> lines = split(text, '\n');
  if (lines.size() <= room) return text;
  const auto causes = std::find(lines.begin() + 2, lines.end(), "");
  std::vector<std::string> tail(causes, lines.end());
  lines.erase(causes, lines.end());
  tail.resize(std::min(tail.size(), room - 1 - std::min(lines.size(), room / 2)));
  lines.resize(std::min(lines.size(), room - 1 - tail.size()));
  lines.insert(lines.end(), tail.begin(), tail.end());
  lines.push_back(printable(words("… `cuctx show {}` prints all of it", cuctx::detail::shell_word(file))));
  return joined(lines, "\n");
}

}  // namespace

std::string command::summary_of(const std::vector<account>& all, const std::vector<std::string>& files,
                                bool all_read, const std::function<std::string(const account&)>& text_of) {
  const std::vector<accounts> runs = part_into_runs(all);
  const summary latest(runs[0], files, all_read);
  page out("cuctx: " + latest.verdict());
  latest.show(out);
  if (may_mix_runs(runs[0]))
    out.label("note").prose(
        "Some reports are older than others' processes: those began late, the hosts' clocks differ, or the "
        "files are of several runs.");
  for (std::size_t i = 1; i < runs.size() && i <= most_other_runs; ++i)
    out.label("left out")
        .prose(counted(runs[i].size(), "report ", "reports ") + summary(runs[i], files).brief());
  if (runs.size() > most_other_runs + 1)
    out.line("and those of " + counted(runs.size() - most_other_runs - 1, "more run", "more runs"));
  std::string text = out.take();
  // Of an exception, the summary has said all.
  if (latest.lead() == nullptr || latest.lead()->is_left_state) return text;
  constexpr std::size_t least_room = 16;
  const auto used = static_cast<std::size_t>(std::count(text.begin(), text.end(), '\n')) + 2;
  const std::size_t room = std::max(least_room, screen_lines - std::min(used, screen_lines));
  return text + "\n\n" + within(text_of(*latest.lead()), room, files[latest.lead()->file]);
}
