// Whether a report leaves room for the launch that was made to fault.
#pragma once

#include <cuctx/cuctx.hpp>
#include <string>

#include "random_program_plan.hpp"

namespace random_program {

struct verdict_check {
  const plan& steps;
  const cuctx::blame_info& blame;
  std::uint64_t culprit_stream;  // The handle, as reports give it.
  bool is_watched;

  /// The step that a launch stands for, or 0.
  int step_of(const cuctx::launch_info& launch) const {
    std::int64_t number = 0;
    if (launch.kind == cuctx::launch_kind::kernel && launch.block[0] != 0) {
      number = number_of(launch.grid[0], launch.block[0]);
    } else if (!launch.scopes.empty() && !launch.scopes[0].values.empty()) {
      number = launch.scopes[0].values[0].integer();
    }
    return number > 0 && number < steps.size() ? static_cast<int>(number) : 0;
  }

  bool holds_culprit(const cuctx::launch_info& launch) const {
    const int number = step_of(launch);
    return number != 0 && (number == steps.planted.culprit || number == steps[steps.planted.culprit].replay);
  }

  bool is_on_another_stream(const cuctx::launch_info& launch) const {
    const int number = step_of(launch);
    return number != 0 ? steps.runs_on(number) != steps.runs_on(steps.planted.culprit)
                       : launch.stream != culprit_stream;
  }

  /// "named", or the reason why it needn't be; else "EXCLUDED".
  std::string finding() const {
    using cuctx::verdict;
    const step& culprit = steps[steps.planted.culprit];
    const bool names_replay = blame.replay && holds_culprit(*blame.replay);
    if (blame.verdict == verdict::unknown) return "no-claim";
    if (blame.verdict == verdict::exact || blame.verdict == verdict::candidates) {
      for (const cuctx::launch_info& launch : blame.launches) {
        if (holds_culprit(launch)) return "named";
      }
    }
    if (blame.verdict == verdict::candidates && names_replay) return "named";

    if (is_watched || culprit.wrap != wrapping::unwrapped) return "EXCLUDED";
    if (blame.verdict == verdict::outside && names_replay) return "unseen";
    if (culprit.replay != 0 && steps[culprit.replay].wrap != wrapping::unwrapped) return "EXCLUDED";
    if (blame.verdict == verdict::outside || blame.verdict == verdict::candidates) return "unseen";
    const bool is_assumed_away = blame.verdict == verdict::exact && !blame.assumptions.empty() &&
                                 !blame.launches.empty() && is_on_another_stream(blame.launches[0]);
    return is_assumed_away ? "assumed-away" : "EXCLUDED";
  }
};

/// Where the fault is, for the reader of a failed test.
inline std::string describe_culprit(const plan& steps) {
  const int number = steps.planted.culprit;
  const step& s = steps[number];
  std::string text = std::string(name_of(steps.planted.kind)) + " in step " + std::to_string(number);
  text += " <<<" + std::to_string(blocks_of(number)) + "," + std::to_string(threads_of(number)) + ">>>";
  text +=
      " run " + std::to_string(steps.planted.run) + (steps.planted.microseconds != 0 ? " late" : " at-once");
  const std::string form = std::string(" ") + name_of(s.wrap) + "-" + name_of(s.through);
  if (s.replay == 0) text += form;
  for (const phase& p : steps.phases) {
    if (!p.all.holds(number)) continue;
    text += std::string(" ") + name_of(p.kind);
    for (const graph_plan& graph : p.graphs) {
      if (graph.replay != s.replay) continue;
      text += graph.captured && number != graph.tail ? " captured" + form : " hand-built";
      if (graph.tail != 0) text += number == graph.tail ? " parent" : " child";
      if (graph.cloned) text += " clone";
      if (p.kind == phase_kind::graph && graph.replay != p.graphs[0].replay) text += " twin";
      text += graph.wraps_instantiation ? " checked-instantiation " : " unwrapped-instantiation ";
      text += name_of(steps[s.replay].wrap) + (" replay " + std::to_string(s.replay));
    }
  }
  return text;
}

}  // namespace random_program
