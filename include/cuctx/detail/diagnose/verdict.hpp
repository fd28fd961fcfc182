// From the suspects to the blame.
#pragma once

#include "../model/phrases.hpp"
#include "suspects.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Tells the rest of a launch: its kernel, arguments and scopes. A verdict names few of the launches.
struct describer {
  virtual void describe(const observed_launch& launch, launch_info& into) = 0;
};

class judge {
 public:
  judge(inquiry& q, describer& source)
      : q_(q), seen_(q.seen), source_(source), blame_(q.blame), found_((read_states(q.seen), q)) {}

  void decide() {
    const std::vector<suspect>& suspects = found_.suspects;
    blame_.launches_lost = seen_.lost + (found_.has_unknown_replay ? seen_.lost_captured : 0);
    std::vector<stream_info> summaries(seen_.streams.size());
    std::size_t count = 0;
    for (const observed_stream& stream : seen_.streams) {
      blame_.launches_lost += stream.lost;
      if (!stream.launches.empty() && (stream.graph == 0 || holds_suspect(stream)))
        summarize(stream, summaries[count++]);
    }
    keep_first(summaries, count);
    blame_.streams.swap(summaries);
    std::vector<launch_info> launches(suspects.size());
    for (std::size_t i = 0; i < suspects.size(); ++i) {
      describe(*suspects[i].stream, *suspects[i].launch, launches[i]);
      if (q_.graph_gap == graph_gap::none)
        q_.graph_gap = suspects[i].is_unknown_replay() ? graph_gap::unseen : suspects[i].stream->gap;
    }
    blame_.launches.swap(launches);
    if (found_.replay.launch != nullptr)
      describe(*found_.replay.stream, *found_.replay.launch, blame_.replay.emplace());

    if (blame_.launches_lost != 0 || (seen_.streams.empty() && seen_.orders.empty())) {
      blame_.verdict = verdict::unknown;
    } else if (suspects.empty()) {
      blame_outside();
    } else if (suspects.size() == 1 && is_sure(suspects[0])) {
      blame_exactly(suspects[0]);
    } else {
      blame_.verdict = verdict::candidates;
    }
    if (q_.asked.is_fault) state_assumptions_of_fault();
    state_assumptions();
  }

 private:
  void describe(const observed_stream& stream, const observed_launch& launch, launch_info& into) {
    source_.describe(launch, into);
    into.state = launch.state;
    into.graph = launch.kind == launch_kind::replay ? launch.replays : stream.graph;
  }

  bool holds_suspect(const observed_stream& stream) const {
    for (const suspect& s : found_.suspects) {
      if (s.stream == &stream) return true;
    }
    return false;
  }

  void summarize(const observed_stream& stream, stream_info& info) {
    info.device = stream.launches[0].device;
    info.stream = stream.launches[0].stream;
    info.graph = stream.graph;
    info.done = stream.done_and_omitted;
    const observed_launch* last_done = nullptr;
    const observed_launch* next = nullptr;
    for (const observed_launch& launch : stream.launches) {
      std::uint64_t* counts[] = {&info.unmarked, &info.not_started, &info.running, &info.done};
      ++*counts[static_cast<int>(launch.state)];
      if (launch.state == launch_state::done) last_done = &launch;
      if (launch.state == launch_state::not_started && next == nullptr) next = &launch;
    }
    if (last_done != nullptr) describe(stream, *last_done, info.last_done.emplace());
    if (next != nullptr) describe(stream, *next, info.next.emplace());
  }

  /// Whether the one suspect is more than the only one that cuctx knows.
  bool is_sure(const suspect& s) const {
    const observed_launch& launch = *s.launch;
    if (launch.fits_dump()) return launch.in_dump == dump_match::arguments || !seen_.may_hide_store;
    if (!s.is_running() || !launch.is_bracketed()) return false;
    if (launch.edited == still_open) return false;
    if (seen_.is_bypassed && launch.watched && launch.marks == marking::end_only) return false;
    if (!q_.asked.is_fault) return true;
    // It may have ended long before a copy faulted.
    if (launch.ends_late && found_.dropped_copy != still_open && found_.dropped_copy <= launch.issued)
      return false;
    // Unwrapped work may overlap a dependent launch, or follow one that has let its dependents start.
    const bool overlapped = !launch.watched && (launch.dependent || launch.released);
    const int code = cuda_code(q_);
    const bool from_a_kernel = is_program_fault(code) || is_one_of(code, {0, cuda_error::launch_timeout,
                                                                          cuda_error::tensor_memory_leak});
    return from_a_kernel && !overlapped && !found_.contradicts_assertion(launch) &&
           (!seen_.shares_gpu || q_.assertion);
  }

  void blame_exactly(suspect s) {
    blame_.verdict = verdict::exact;
    if (s.is_node() && !blame_.replay) return;
    const moment issued = blame_.replay ? blame_.replay->order : s.launch->order;
    for (const moment order : seen_.orders) blame_.launches_since += order > issued ? 1 : 0;
  }

  /// Prefers a stream that is held up, then the one used last.
  void blame_outside() {
    blame_.verdict = verdict::outside;
    const auto weight = [](const stream_info& s) {
      return (s.next ? 1ULL : 0ULL) << 62U | (s.last_done ? s.last_done->order : 0);
    };
    const stream_info* chosen = nullptr;
    for (const stream_info& stream : blame_.streams) {
      if (chosen == nullptr || weight(*chosen) < weight(stream)) chosen = &stream;
    }
    // Then the fault was on a stream of which cuctx knows nothing, or the marks are too few to tell.
    if (chosen == nullptr || found_.dropped_running || q_.site) return;
    if (chosen->last_done) blame_.after.emplace(*chosen->last_done);
    if (chosen->next) blame_.before.emplace(*chosen->next);
  }

  void assume(bool needed, const char* assumption) {
    if (needed) add_once(blame_.assumptions, assumption);
  }

  void state_assumptions_of_fault() {
    if (blame_.verdict == verdict::exact) {
      const dump_match match = found_.suspects[0].launch->in_dump;
      assume(true, match == dump_match::arguments ? no_unwrapped_twin
                   : match == dump_match::kernel  ? no_unwrapped_namesake
                                                  : no_work_beside);
    }
    assume(seen_.may_hide_store, "no wait succeeded between the bad store and its error");
    assume(blame_.after || blame_.before, "the unwrapped work was on the stream of its two neighbours");
    assume(seen_.shares_gpu && !q_.assertion && !q_.site,
           "the fault is this process's, though under MPS another's ends it too");
    assume(found_.dropped_replay, "a replay ran only the exec that cuctx knows by its handle");
    assume(found_.dropped_node, "cuctx saw every edit and replay of the graph");
    assume(found_.dropped_copy != still_open, "no copy faulted whose memory is still mapped");
    assume(found_.dropped_shape, "no wrapped kernel launched the one that asserts");
  }

  void state_assumptions() {
    const bool exact = blame_.verdict == verdict::exact;
    assume(exact && q_.occasion == occasion::hang, "no unwrapped work keeps it from starting");
    assume(exact && has_call_in_arguments(blame_.launches[0].expression),
           "the launch's arguments enqueue no work");
    for (const suspect& s : found_.suspects) {
      assume(s.is_node() && !s.stream->is_capture, "cuctx saw every edit and replay of the graph");
      assume(s.launch->is_twin,
             "the node is a copy of the captured launch with the same kernel and arguments");
    }
    for (const observed_stream& stream : seen_.streams) {
      for (const observed_launch& launch : stream.launches) {
        if (launch.settled || stream.graph != 0) continue;
        assume(launch.is_library && launch.is_past && launch.stream != 0,
               "no unchecked call gave a library's handle another stream");
        assume(launch.kind == launch_kind::expression && launch.blocks == 0 && !launch.is_library,
               "CUCTX_ASYNC was given the stream that its expression uses");
        if (launch.marks != marking::end_only || launch.dependent) continue;
        assume(true, launch.watched ? all_work_watched
                                    : "all work on a stream given to assume_all_wrapped is wrapped");
      }
    }
  }

  /// The arguments of `<<<>>>` are evaluated after the first mark.
  static bool has_call_in_arguments(std::string_view expression) {
    const std::size_t chevrons = expression.rfind(">>>");
    if (chevrons == std::string_view::npos || !contains(expression, "<<<")) return false;
    return expression.find('(', expression.find('(', chevrons) + 1) != std::string_view::npos;
  }

  inquiry& q_;
  observed_history& seen_;
  describer& source_;
  blame_info& blame_;
  const lineup found_;
};

CUCTX_DETAIL_COLD_END
