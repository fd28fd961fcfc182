// What to run next when a report leaves the launch or the cause open.
#pragma once

#include "../base/marking.hpp"
#include "../base/source_text.hpp"
#include "../model/inquiry.hpp"
#include "../model/statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The distinct names of the suspects, as CUCTX_SYNC and compute-sanitizer match them.
inline std::vector<std::string> suspect_names(const blame_info& blame, bool kernels_only) {
  std::vector<std::string> names;
  const std::string* previous = nullptr;
  for (const launch_info& launch : blame.launches) {
    if (kernels_only && launch.kind != launch_kind::kernel) return {};
    if (previous != nullptr && *previous == launch.kernel) continue;
    previous = &launch.kernel;
    const std::string name = bare_name(launch.kernel);
    if (name.empty() || names.size() == 8) return {};
    add_once(names, name);
  }
  return names;
}

inline std::string narrowing_step_in_graph(graph_gap gap, const std::string& program) {
  switch (gap) {
    case graph_gap::unseen:
      return words(
          "A graph gets marks when cuctx sees it instantiated: run `cuctx run -- {} ...`, or wrap "
          "`cudaGraphInstantiate` in CUCTX_CHECK.",
          program);
    case graph_gap::record_mode:
      return "Run again with CUCTX_MODE=trace, which marks each launch inside the graph.";
    case graph_gap::setting:
      return "Run again with CUCTX_GRAPH_MARKS=all, which marks each launch inside the graph.";
    case graph_gap::no_marker:
      return "To have the graph marked, call `cuctx::synchronize()` once before it is instantiated.";
    case graph_gap::dump: return "Run again without the dump, which keeps marks out of graphs.";
    default: return "A graph's launches can't be synchronized: run without the graph, with CUCTX_MODE=sync.";
  }
}

inline std::string narrowing_step(const blame_info& blame, const std::string& program, graph_gap gap,
                                  bool has_site) {
  if (blame.launches.empty() && blame.launches_lost == 0) {
    return has_site ? words("For the call that launched it, run `cuctx run --dump -- {} ...`.", program)
                    : words("To name kernels that aren't wrapped, run `cuctx run -- {} ...`.", program);
  }
  bool unmarked = false;
  bool captured = false;
  for (const launch_info& launch : blame.launches) {
    unmarked = unmarked || launch.launch_mode == mode::record;
    captured = captured || launch.captured();
  }
  if (captured || gap != graph_gap::none) return narrowing_step_in_graph(gap, program);
  const std::vector<std::string> names = suspect_names(blame, false);
  const std::string sync = names.empty() || blame.launches_lost != 0
                               ? "CUCTX_MODE=sync"
                               : "CUCTX_SYNC=" + shell_word(joined(names, ","));
  const std::string longer = blame.launches_lost != 0 ? " A larger CUCTX_HISTORY keeps more launches." : "";
  return words("Run again with {}{}.{}", unmarked ? "CUCTX_MODE=trace, or with " : "", sync, longer);
}

/// For suspects that no mode would mark; else nothing.
inline std::string marking_step(const report& r, const inquiry& q, const std::string& program) {
  for (const observed_stream& stream : q.seen.streams) {
    for (const observed_launch& launch : stream.launches) {
      const bool is_last = !r.blame.launches.empty() && launch.order == r.blame.launches.back().order;
      if (!is_last || !launch.is_past || launch.watched) continue;
      if (launch.is_library)
        return words(
            "To have the library's call marked, write `CUCTX_ASYNC(stream, call)`, or run `cuctx run -- {} "
            "...`.",
            program);
      if (r.blame.launches.back().launch_mode == mode::sync && launch.kind == launch_kind::kernel)
        return "To have plain launches marked, link `cuctx::all_launches`.";
    }
  }
  return {};
}

/// The rest of a sentence that begins with "For the line, ".
inline std::string dump_phrase(dump_offer offer, const std::string& command) {
  if (offer == dump_offer::is_off) return "arm the dump, which CUCTX_DUMP=off prevents";
  if (offer == dump_offer::by_python) return "call `cuctx.install(dump=True)` before CUDA starts";
  return offer == dump_offer::by_flag ? "add -DCUCTX_DUMP"
                                      : words("run `cuctx run --dump -- {} ...`", command);
}

/// Empty if the report has all that another run could give.
inline std::string site_step(const report& r, dump_offer offer, const std::string& command) {
  const int code = (r.fault ? *r.fault : r.status).code;
  if (offer != dump_offer::is_asked_for && is_program_fault(code) && !stopped_itself(code))
    return words("For the line, thread and address inside the kernel, build with -lineinfo and {}.",
                 dump_phrase(offer, command));
  const char* lead = "For the line inside the kernel, build with -lineinfo and";
  if (r.site && r.site->offset) {
    if (r.site->file.empty())
      return words("For the line, build {} with -lineinfo, which changes no code.",
                   bare_name(r.site->function.empty() ? r.site->kernel : r.site->function));
    const std::optional<access_info>& access = r.site->access;
    if (!access || access->address || access->space == memory_space::local) return {};
    lead = r.site->has_thread ? "For the address," : "For the thread and the address,";
  }
  std::string filters;
  for (const std::string& name : suspect_names(r.blame, true)) filters += " --kernel-name kns=" + name;
  return words("{} run `compute-sanitizer{} {} ...`.", lead, filters, command);
}

/// For a fault or a hang.
inline std::vector<std::string> next_steps(const report& r, const inquiry& q) {
  std::vector<std::string> steps;
  const std::string command = shell_word(q.program);
  if (r.blame.verdict != verdict::exact) {
    const std::string marking = marking_step(r, q, command);
    steps.push_back(!marking.empty() ? marking
                    : q.seen.is_bypassed
                        ? "To have all work watched, load the driver only as `libcuda.so.1`, with no folder."
                        : narrowing_step(r.blame, command, q.graph_gap, r.site.has_value()));
  }
  if (!r.sticky) return steps;
  for (const hint& h : r.hints) {
    if (h.confidence == confidence::proven) return steps;
  }
  if (std::string step = site_step(r, q.dump_offer, command); !step.empty()) steps.push_back(std::move(step));
  return steps;
}

CUCTX_DETAIL_COLD_END
