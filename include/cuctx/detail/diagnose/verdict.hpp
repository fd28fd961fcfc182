// From the states of the launches to the blame.
#pragma once

#include "states.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Tells the rest of a launch: its kernel, arguments and scopes. A verdict names few of the launches.
struct describer {
  virtual void describe(const observed_launch& launch, launch_info& into) = 0;
};

class judge {
 public:
  judge(inquiry& q, describer& source) : seen_(q.seen), asked_(q.asked), source_(source), blame_(q.blame) {}

  void decide() {
    read_states(seen_);
    blame_.launches_lost = seen_.lost;
    std::vector<stream_info>(seen_.streams.size()).swap(blame_.streams);
    for (const observed_stream& stream : seen_.streams) {
      blame_.launches_lost += stream.lost;
      summarize(stream);
      for (const launch_state wanted : {launch_state::running, launch_state::unknown}) {
        for (const observed_launch& launch : stream.launches) {
          if (launch.state != wanted || has_running_inner(stream, launch)) continue;
          const suspect one{&stream, &launch};
          (wanted == launch_state::running ? suspects_ : unmarked_).push_back(one);
        }
      }
    }
    keep_first(blame_.streams, summaries_);
    for (const suspect& s : unmarked_) suspects_.push_back(s);
    focus();
    unwrap_replays();
    std::vector<launch_info>(suspects_.size()).swap(blame_.launches);
    for (std::size_t i = 0; i < suspects_.size(); ++i) describe(suspects_[i], blame_.launches[i]);

    if (blame_.launches_lost != 0 || (seen_.streams.empty() && seen_.orders.empty())) {
      blame_.verdict = verdict::unknown;
    } else if (suspects_.empty()) {
      blame_outside();
    } else if (suspects_.size() == 1 && suspects_[0].launch->state == launch_state::running &&
               suspects_[0].launch->is_bracketed()) {
      blame_exactly(suspects_[0]);
    } else {
      blame_.verdict = verdict::candidates;
    }
    state_assumptions();
  }

 private:
  struct suspect {
    const observed_stream* stream;
    const observed_launch* launch;

    bool is_replay() const { return launch->kind == launch_kind::replay; }
  };

  void describe(suspect s, launch_info& launch) {
    source_.describe(*s.launch, launch);
    launch.state = s.launch->state;
    launch.graph = s.is_replay() ? s.launch->replays : s.stream->graph;
  }

  /// While an inner launch runs, the rest of the wrapper's work on that stream waits or is done.
  static bool has_running_inner(const observed_stream& stream, const observed_launch& outer) {
    if (outer.state != launch_state::running) return false;
    for (const observed_launch& inner : stream.launches) {
      if (inner.parent == outer.order && inner.state == launch_state::running && inner.is_bracketed())
        return true;
    }
    return false;
  }

  void summarize(const observed_stream& stream) {
    if (stream.launches.empty()) return;
    stream_info info;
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
    if (stream.graph != 0 && !stream.is_mid_replay() && info.running + info.unmarked == 0) return;
    if (last_done != nullptr) describe({&stream, last_done}, info.last_done.emplace());
    if (next != nullptr) describe({&stream, next}, info.next.emplace());
    move_into(blame_.streams[summaries_++], info);
  }

  /// A stream with nothing running waits for another, so then all suspects stay.
  void focus() {
    std::vector<suspect> kept;
    bool found = false;
    bool in_replay = false;
    for (const suspect& s : suspects_) {
      const bool meant = asked_.order != 0 ? s.launch->order == asked_.order
                                           : asked_.stream_id != 0 && s.stream->id == asked_.stream_id;
      found = found || meant;
      in_replay = in_replay || (meant && (s.is_replay() || s.stream->graph != 0));
      if (meant) kept.push_back(s);
    }
    if (!found) return;
    const bool has_captured = kept[0].stream->graph != 0;
    for (const suspect& s : suspects_) {
      if (in_replay && (has_captured ? s.is_replay() && s.stream->graph == 0 : s.stream->graph != 0))
        kept.push_back(s);
    }
    suspects_ = std::move(kept);
  }

  /// A replay is the context of the launches in its graph, and a suspect only where they can't speak for it.
  void unwrap_replays() {
    bool any_graph = false;
    for (const observed_stream& stream : seen_.streams) any_graph = any_graph || stream.graph != 0;
    const suspect* replay = nullptr;
    std::uint64_t graph = 0;
    bool has_others = false;
    for (const suspect& s : suspects_) {
      if (s.is_replay() && replay != nullptr) return;
      if (s.is_replay()) {
        replay = &s;
      } else if (s.stream->graph != 0 && (graph == 0 || graph == s.stream->graph)) {
        graph = s.stream->graph;
      } else {
        has_others = true;
      }
    }
    if (replay == nullptr || !any_graph) return;
    const std::uint64_t replayed = replay->launch->replays;
    if (graph == 0 ? has_others || replay->launch->state != launch_state::running
                   : replayed != 0 && replayed != graph)
      return;
    describe(*replay, blame_.replay.emplace());
    suspects_.erase(suspects_.begin() + (replay - suspects_.data()));
  }

  void blame_exactly(suspect s) {
    blame_.verdict = verdict::exact;
    if (s.stream->graph != 0 && !blame_.replay) return;
    const moment issued = blame_.replay ? blame_.replay->order : s.launch->order;
    for (const moment order : seen_.orders) blame_.launches_since += order > issued ? 1 : 0;
  }

  /// Prefers a graph in the middle of a replay, then a stream that is held up, then the one used last.
  void blame_outside() {
    blame_.verdict = verdict::outside;
    const auto weight = [](const stream_info& s) {
      return (s.graph != 0 ? 2ULL : s.next ? 1ULL : 0ULL) << 62U | (s.last_done ? s.last_done->order : 0);
    };
    const stream_info* chosen = nullptr;
    for (const stream_info& stream : blame_.streams) {
      if (blame_.replay && stream.graph == 0) continue;
      if (chosen == nullptr || weight(*chosen) < weight(stream)) chosen = &stream;
    }
    if (chosen == nullptr) return;
    if (chosen->last_done) blame_.after.emplace(*chosen->last_done);
    if (chosen->next) blame_.before.emplace(*chosen->next);
  }

  void state_assumptions() {
    std::vector<std::string>& assumed = blame_.assumptions;
    if (asked_.is_fault && blame_.verdict == verdict::exact) {
      assumed.push_back("no unwrapped work ran at the same time, on another stream or from another thread");
    }
    if (asked_.is_fault && (blame_.after || blame_.before)) {
      assumed.push_back("the unwrapped work was on the stream of its two neighbours");
    }
    if (blame_.verdict == verdict::exact && has_call_in_arguments(blame_.launches[0].expression)) {
      assumed.push_back("the launch's arguments enqueue no work");
    }
    for (const observed_stream& stream : seen_.streams) {
      if (stream.graph != 0) add_once(assumed, "two execs of one graph never run at once");
      for (const observed_launch& launch : stream.launches) {
        if (launch.settled) continue;
        if (launch.kind == launch_kind::expression) {
          add_once(assumed, "CUCTX_ASYNC was given the stream that its expression uses");
        }
        if (launch.marks != marking::end_only || stream.graph != 0) continue;
        add_once(assumed, launch.watched ? "the watch saw all work on the stream"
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

  observed_history& seen_;
  question asked_;
  describer& source_;
  blame_info& blame_;
  std::size_t summaries_ = 0;
  std::vector<suspect> suspects_;
  std::vector<suspect> unmarked_;
};

CUCTX_DETAIL_COLD_END
