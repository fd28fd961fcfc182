// A report as text: the answer first, and short enough for one screen.
#pragma once

#include "../base/source_text.hpp"
#include "../model/phrases.hpp"
#include "arguments.hpp"
#include "machine_text.hpp"
#include "site.hpp"
#include "stack_text.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::string scope_phrase(const scope_info& scope) {
  std::string values;
  for (const named_value& value : scope.values)
    values += words(", {}={}", value.name, is_labelled(value) ? value.text : value_phrase(value));
  if (scope.items_cut != 0) values += words(", … {} more", scope.items_cut);
  return values.empty() ? scope.name : scope.name + " {" + values.substr(2) + "}";
}

inline void show_scopes(page& out, const std::vector<scope_info>& scopes, int cut, bool with_tensors = true) {
  constexpr std::size_t most = 12;
  for (std::size_t i = 0; i < scopes.size(); ++i) {
    // The outermost ones say which request or step this is.
    if (scopes.size() > most && i == most - 4) {
      out.line(words("… {} more scopes", scopes.size() - most + 1));
      i = scopes.size() - 3;
    }
    const std::string text = "in " + scope_phrase(scopes[i]);
    out.line(scopes[i].file.empty() ? text : padded(text, 44) + "  " + place(scopes[i].file, scopes[i].line));
    if (with_tensors) show_tensors(out, scopes[i].tensors);
  }
  if (cut != 0) out.line(words("… {} outer scopes were cut", cut));
}

inline std::string kernel_phrase(const launch_info& launch) {
  std::string text = shortened(launch.kernel, 160);
  if (launch.kind == launch_kind::kernel && (launch.stream != 0 || launch.captured())) {
    text += words("<<<{}, {}{}>>>", triple(launch.grid), triple(launch.block),
                  launch.shared_bytes != 0 ? words(", {}", launch.shared_bytes) : "");
  }
  return launch.cluster[0] != 0 ? text + " in clusters of " + triple(launch.cluster) : text;
}

inline std::string launch_line(const launch_info& launch, bool with_stream = true) {
  std::string text = is_of_framework(launch) ? operator_phrase(launch) : kernel_phrase(launch);
  if (!launch.file.empty()) text += " at " + place(launch.file, launch.line);
  if (!launch.captured()) return with_stream ? text + ", " + stream_phrase(launch.stream) : text;
  return text + (launch.stream != 0 ? ", captured in a graph" : ", a node of a graph");
}

inline void show_launch(page& out, const launch_info& launch, std::size_t most_frames, bool with_stream) {
  out.line(launch_line(launch, with_stream));
  show_origin(out, launch, most_frames);
  if (is_of_framework(launch)) {
    out.line((launch.kind == launch_kind::kernel ? "kernel " : "by ") + kernel_phrase(launch));
  } else {
    show_arguments(out, launch);
    if (!launch.model.empty()) out.line(module_phrase(launch));
  }
  show_scopes(out, launch.scopes, launch.scopes_cut);
}

/// Launches from one line are folded into the first of them.
inline void show_candidates(page& out, const std::vector<launch_info>& launches) {
  struct group {
    const launch_info* first;
    const launch_info* last;
    std::size_t count;
  };
  constexpr std::size_t most = 6;
  group groups[most];
  group* end = groups;
  std::size_t others = 0;
  for (const launch_info& launch : launches) {
    group* g = groups;
    while (g != end && (g->first->line != launch.line || g->first->stream != launch.stream ||
                        g->first->kernel != launch.kernel || g->first->file != launch.file))
      ++g;
    if (g != end) {
      *g = {g->first, &launch, g->count + 1};
    } else if (end != groups + most) {
      *end++ = {&launch, &launch, 1};
    } else {
      ++others;
    }
  }
  for (int index = 0; groups + index != end; ++index) {
    const group& g = groups[index];
    out.label("  -");
    if (index < 3) {
      show_launch(out, *g.first, 2, true);
    } else {
      out.line(launch_line(*g.first));
    }
    if (g.count == 1) continue;
    const scope_info* valued = nullptr;
    for (const scope_info& scope : g.last->scopes)
      valued = valued == nullptr && !scope.values.empty() ? &scope : valued;
    out.line(words("and {} more from this line{}", g.count - 1,
                   valued != nullptr ? ", up to " + scope_phrase(*valued) : ""));
  }
  if (others != 0) out.line(words("and {} more; the JSON report has them all", others));
}

inline void show_streams(page& out, const std::vector<stream_info>& streams, bool with_idle) {
  constexpr std::size_t most = 8;
  std::size_t shown = 0;
  out.label("streams");
  for (const bool busy : {true, false}) {
    for (const stream_info& s : streams) {
      if ((s.running + s.unmarked + s.not_started != 0) != busy || (!busy && !with_idle) || ++shown > most)
        continue;
      out.line(words("cuda:{} {}: {} done, {} running, {} not started{}", s.device,
                     s.graph != 0 ? "in a graph" : stream_phrase(s.stream), s.done, s.running, s.not_started,
                     s.unmarked != 0 ? words(", {} unmarked", s.unmarked) : ""));
    }
  }
  if (shown > most) out.line(words("and {} more streams", shown - most));
  out.label("");
}

inline void show_neighbour(page& out, const char* label, const std::optional<launch_info>& launch,
                           bool with_stream = true) {
  if (!launch) return;
  out.label(label).line(launch_line(*launch, with_stream));
  show_origin(out, *launch, 2);
  show_scopes(out, launch->scopes, launch->scopes_cut, false);
}

inline void show_blame(page& out, const report& r) {
  const blame_info& blame = r.blame;
  const bool is_state = r.occasion == occasion::state;
  // Then streams and unwrapped work have no bearing on the verdict.
  const bool is_plain = r.is_watched && r.occasion == occasion::failure;
  out.label(r.occasion == occasion::hang ? "hangs"
            : is_state                   ? "running"
            : r.sticky                   ? "faulted"
            : is_warning(r)              ? "launch"
                                         : "refused");
  if (blame.verdict == verdict::exact || blame.verdict == verdict::call) {
    if (!blame.launches.empty()) show_launch(out, blame.launches[0], 8, !is_plain);
  } else if (blame.launches.empty() && r.site && !r.site->kernel.empty()) {
    out.line(shortened(r.site->kernel, 160) +
             (blame.launches_lost != 0 ? ", whose record may be gone" : ", in unwrapped work"));
  } else if (blame.verdict == verdict::outside) {
    bool any_ran = false;
    for (const stream_info& stream : blame.streams) any_ran = any_ran || (r.sticky && stream.running != 0);
    out.line(is_state  ? "no wrapped launch"
             : any_ran ? "unwrapped work: no wrapped launch that was running can have caused this"
                       : "unwrapped work: no wrapped launch was running");
    show_neighbour(out, "after", blame.after);
    show_neighbour(out, "before", blame.before);
  } else if (blame.launches_lost != 0) {
    out.prose(words("not known: the records of {} that may have been unfinished are gone{}",
                    counted(blame.launches_lost, "launch", "launches"),
                    blame.launches.empty() ? "" : ". These remain:"));
  } else if (blame.verdict == verdict::candidates) {
    const std::string count =
        blame.launches.size() == 1 ? "this launch" : words("one of these {} launches", blame.launches.size());
    out.line(is_state ? counted(blame.launches.size(), "launch", "launches")
             : is_plain
                 ? count
                 : count + ", or unwrapped work beside " + (blame.launches.size() == 1 ? "it" : "them"));
  } else if (r.sticky || r.occasion != occasion::failure) {
    out.line("not known: no launch has been recorded");
  }
  if (blame.verdict == verdict::candidates || blame.verdict == verdict::unknown)
    show_candidates(out, blame.launches);
  if (r.site) show_site(out, *r.site);
  if (r.assertion) {
    const assertion_info& a = *r.assertion;
    out.label("assert").line(words("`{}` failed at {} in block {}, thread {}", a.condition,
                                   place(a.file, a.line), triple(a.block), triple(a.thread)));
    if (!a.values.empty() && a.grid_size[0] != 0) out.line("  " + values_phrase(a.values));
  }
  if (blame.replay && (blame.launches.size() != 1 || blame.launches[0].order != blame.replay->order))
    show_neighbour(out, "replay", blame.replay, !is_plain);
  if (!is_plain && (blame.streams.size() > 1 || is_state || blame.verdict == verdict::candidates))
    show_streams(out, blame.streams, !r.sticky);
  std::vector<std::string> assumed;
  for (const std::string& one : blame.assumptions) {
    const bool holds_under_watch = one == no_work_beside || one == all_work_watched ||
                                   one == no_unwrapped_twin || one == no_unwrapped_namesake;
    if (!is_plain || !holds_under_watch) assumed.push_back(one);
  }
  if (!assumed.empty() && !is_state) out.label("assumes").line(joined(assumed, "; "));
}

inline std::string call_phrase(const call_info& call) {
  // The text of CUCTX_LAUNCH is a list of arguments, of which the kernel is enough.
  const std::string_view first = kernel_in_source(call.expression, true);
  const bool is_list =
      call.is_macro && first.size() != call.expression.size() && !contains(call.expression, "<<<");
  const std::string text = shortened(is_list ? words("the launch of {}", first) : call.expression, 120);
  return call.file.empty() ? text : text + " at " + place(call.file, call.line);
}

inline void show_noticed(page& out, const report& r) {
  const blame_info& blame = r.blame;
  const bool own_line = blame.launches.size() == 1 && blame.launches[0].line == r.noticed.line &&
                        blame.launches[0].file == r.noticed.file;
  if (r.occasion == occasion::state || is_warning(r) ||
      (blame.verdict == verdict::call && own_line && r.noticed.arguments.empty()))
    return;
  if (own_line && blame.launches[0].launch_mode == mode::sync && !r.first_noticed &&
      !blame.launches[0].captured()) {
    return out.label("noticed").line("at once, by the synchronization after it");
  }
  std::string text = blame.launches_since != 0 && !r.first_noticed
                         ? counted(blame.launches_since, "launch", "launches") + " later, "
                         : "";
  if (r.sticky && !r.noticed.file.empty() && !r.noticed.stack.empty() && r.noticed.stack.back().is_python) {
    text += "at " + place(r.noticed.file, r.noticed.line);
    if (blame.verdict == verdict::exact && !blame.launches.empty() &&
        !passes_through(blame.launches[0], r.noticed))
      text += ": the traceback points there, not at the fault";
  } else {
    text += (blame.verdict == verdict::call ? "" : "by ") + call_phrase(r.noticed);
  }
  out.label(blame.verdict == verdict::call ? "failed" : "noticed").line(text);
  if (!r.sticky && blame.launches.empty()) show_frames(out, r.noticed.stack, 8);
  if (!r.sticky) show_arguments(out, r.noticed);
  show_scopes(out, r.noticed.scopes, r.noticed.scopes_cut, !r.sticky);
}

/// Null if the report doesn't have it.
inline const named_value* environment_value(const report& r, std::string_view name) {
  for (const named_value& value : r.environment) {
    if (value.name == name) return &value;
  }
  return nullptr;
}

inline void show_rank(page& out, const report& r) {
  const named_value* rank = environment_value(r, "rank");
  const named_value* size = environment_value(r, "world_size");
  const named_value* host = environment_value(r, "host");
  const named_value* time = environment_value(r, "time");
  if (rank == nullptr || host == nullptr || time == nullptr) return;
  out.label("rank").line(words("{}{} on {}, at {}", rank->integer(),
                               size != nullptr ? words(" of {}", size->integer()) : "", host->text,
                               time->text));
}

/// Where the program was when a rank left its state, and the exception that ended it.
inline void show_standing(page& out, const call_info& noticed) {
  if (!noticed.message.empty()) out.label("raised").prose(noticed.message);
  if (!noticed.file.empty()) out.label("stood").line("at " + place(noticed.file, noticed.line));
  show_frames(out, noticed.stack, 8);
}

inline std::string headline(const report& r) {
  if (r.occasion == occasion::state) return "cuctx: the state of the GPU's work";
  if (r.occasion == occasion::audit) {
    if (!r.machine) return "cuctx: nothing was audited";
    if (!r.machine->can_run) return "cuctx: this can't run here";
    return rests_on_unread_code(*r.machine)
               ? "cuctx: this may run here, but its GPU code is not wholly understood"
               : "cuctx: this can run here";
  }
  if (is_warning(r)) return "cuctx warning: " + r.status.message;
  const auto phrase = [](const status_info& s) { return words("{} ({}, {})", s.message, s.name, s.code); };
  std::string text = "CUDA error: " + phrase(r.fault ? *r.fault : r.status);
  if (r.device >= 0) text += words(" on cuda:{} {}", r.device, r.device_name);
  if (const named_value* rank = environment_value(r, "rank")) text += ", rank " + value_phrase(*rank);
  return r.fault ? text + ", reported as " + phrase(r.status) : text;
}

inline std::string report_text(const report& r) {
  page out(headline(r));
  if (r.occasion == occasion::audit) {
    if (r.machine) show_machine(out, *r.machine);
  } else {
    const bool is_left = environment_value(r, "left_for") != nullptr;
    if (is_left) show_standing(out, r.noticed);
    show_blame(out, r);
    show_noticed(out, r);
    if (!is_left && !r.noticed.message.empty()) out.label("message").line(r.noticed.message);
    show_rank(out, r);
  }
  out.paragraph();
  for (const hint& h : r.hints) {
    // Another hint explains this assertion.
    if (h.id == "device-assert" && h.fix.empty()) continue;
    out.label("cause").prose(words("[{}] {}: {}", name_of(h.confidence), h.id, h.evidence));
    if (!h.fix.empty()) out.label("fix").prose(h.fix);
  }
  const bool explained = !r.hints.empty() && r.hints[0].confidence == confidence::proven;
  for (std::size_t i = r.driver_log.size() > 2 ? r.driver_log.size() - 2 : 0;
       !explained && !r.sticky && i < r.driver_log.size(); ++i) {
    out.label("driver").line(r.driver_log[i]);
  }
  for (const std::string& step : r.next_steps) out.label("next").prose(step);
  for (const std::string& note : r.notes) out.label("note").prose(note);
  return out.take();
}

CUCTX_DETAIL_COLD_END
