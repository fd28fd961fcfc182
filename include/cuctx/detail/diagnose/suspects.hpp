// Which launches may be the one that faulted, or that hangs.
#pragma once

#include "../model/statuses.hpp"
#include "states.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct suspect {
  const observed_stream* stream;
  observed_launch* launch;

  bool is_running() const { return launch->state == launch_state::running; }
  bool is_node() const { return stream->graph != 0; }
  bool is_replay() const { return launch->kind == launch_kind::replay && !is_node(); }
  bool is_unknown_replay() const { return is_replay() && launch->replays == 0; }
  bool may_replay(const suspect& node) const {
    return is_replay() && node.is_node() && (launch->replays == 0 || launch->replays == node.stream->graph);
  }
};

class lineup {
 public:
  explicit lineup(inquiry& q) : q_(q), code_(cuda_code(q)) {
    for (const launch_state wanted : {launch_state::running, launch_state::unknown}) add_marked(wanted);
    add_unmarked_nodes();
    if (suspects.empty()) suspects.swap(doubted_);
    focus();
    place_replays();
  }

  std::vector<suspect> suspects;
  suspect replay{nullptr, nullptr};  ///< The one that runs the suspects' graph, if there is just one.
  moment dropped_copy = still_open;  ///< The order of the oldest that was dropped for its memory.
  bool dropped_shape = false;        ///< For the assertion's grid and block.
  bool dropped_running = false;
  bool dropped_node = false;
  bool dropped_replay = false;  ///< For the marks of its exec.
  bool has_unknown_replay = false;

  bool fits_assertion(const observed_launch& launch) const {
    return q_.assertion && launch.kind == launch_kind::kernel &&
           launch.shape == shape_digest(q_.assertion->grid_size, q_.assertion->block_size);
  }
  bool contradicts_assertion(const observed_launch& launch) const {
    return q_.assertion && launch.kind == launch_kind::kernel && launch.blocks != 0 &&
           !fits_assertion(launch);
  }

 private:
  bool can_raise(const observed_launch& launch) {
    if (launch.in_dump == dump_match::ruled_out) return false;
    if (launch.kind == launch_kind::copy) {
      const bool needs_kernel =
          q_.assertion || (is_program_fault(code_) && code_ != cuda_error::illegal_address &&
                           code_ != cuda_error::launch_failure);
      if (!q_.asked.is_fault || needs_kernel) return false;
      if (!launch.intact || !is_program_fault(code_)) return true;
      if (launch.order < dropped_copy) dropped_copy = launch.order;
      return false;
    }
    if (!q_.asked.is_fault) return true;
    dropped_shape = dropped_shape || contradicts_assertion(launch);
    return !contradicts_assertion(launch) && !(launch.cannot_assert && code_ == cuda_error::assertion);
  }

  void offer(const suspect& s) {
    if (can_raise(*s.launch)) return suspects.push_back(s);
    dropped_node = dropped_node || (s.is_node() && is_in_flight(s.stream->graph));
    if (s.launch->kind == launch_kind::copy) return;
    dropped_running = dropped_running || s.is_running();
    // A node may have been given another shape since cuctx saw it.
    if (s.is_node() && s.is_running() && s.launch->in_dump != dump_match::ruled_out) doubted_.push_back(s);
  }

  /// While an inner launch runs, the rest of the wrapper's work on that stream waits or is done.
  static bool has_running_inner(const observed_stream& stream, const observed_launch& outer) {
    if (outer.kind == launch_kind::kernel || outer.kind == launch_kind::copy) return false;
    for (const observed_launch* inner = &outer + 1;
         inner != stream.launches.data() + stream.launches.size() && inner->order <= outer.issued; ++inner) {
      if (inner->parent == outer.order && inner->state == launch_state::running && inner->is_bracketed() &&
          !inner->dependent && !inner->released)
        return true;
    }
    return false;
  }

  /// The launches of the streams, and the nodes that a cursor points at.
  void add_marked(launch_state wanted) {
    for (observed_stream& stream : q_.seen.streams) {
      if (stream.graph != 0 && wanted != launch_state::running) continue;
      for (observed_launch& launch : stream.launches) {
        const suspect s{&stream, &launch};
        if (launch.state != wanted || has_running_inner(stream, launch)) continue;
        if (!s.is_replay()) {
          offer(s);
        } else {
          replays_.push_back(s);
        }
      }
    }
  }

  bool is_mid_replay(std::uint64_t exec) const {
    for (const observed_stream& stream : q_.seen.streams) {
      if (stream.graph == exec && stream.cursor != 0) return true;
    }
    return false;
  }

  bool is_in_flight(std::uint64_t exec) const {
    for (const suspect& s : replays_) {
      if (s.launch->replays == exec) return true;
    }
    return is_mid_replay(exec);
  }

  /// A graph may also be replayed unseen. That is suspected if nothing else was running, or if cuctx has
  /// never seen what became of a capture.
  void add_unmarked_nodes() {
    bool any_runs = false;
    bool node_runs = false;
    for (const suspect& s : suspects) {
      // A first mark alone doesn't show that its launch is still running.
      const observed_launch& launch = *s.launch;
      any_runs = any_runs || (launch.fits_dump() && !launch.is_bracketed() ? launch.watched : s.is_running());
      node_runs = node_runs || (s.is_running() && s.is_node());
    }
    for (const suspect& s : replays_) any_runs = any_runs || (s.is_running() && !s.launch->covered);
    const bool unknown_replay = has_unknown_replay = is_in_flight(0);
    // Its handle may have passed to an exec that was made unseen.
    bool silent_replay = false;
    for (const suspect& s : replays_)
      silent_replay = silent_replay || (q_.asked.is_fault && !is_mid_replay(s.launch->replays));
    const bool idle = q_.asked.is_fault && !any_runs;
    bool unknown_node = false;
    // The execs come before the captures.
    for (observed_stream& stream : q_.seen.streams) {
      if (stream.graph == 0 || stream.cursor != 0) continue;
      const bool unaccounted = q_.asked.is_fault && stream.found == whereabouts::unknown &&
                               (silent_replay || !q_.seen.has_unknown_replays);
      const bool suspected = !stream.is_capture ? unknown_replay || idle || is_in_flight(stream.graph)
                             : stream.found == whereabouts::in_exec
                                 ? unknown_replay && !node_runs
                                 : unknown_replay || idle || unknown_node || unaccounted;
      for (observed_launch& node : stream.launches) {
        if (!suspected) break;
        offer({&stream, &node});
        unknown_node = unknown_node || (!stream.is_capture && node.kind == launch_kind::expression);
      }
    }
  }

  bool is_asked_about(const suspect& s) const {
    return q_.asked.order != 0 ? s.launch->order == q_.asked.order
                               : q_.asked.stream_id != 0 && s.stream->id == q_.asked.stream_id;
  }

  /// A launch that has its first mark may still wait for room, or with no such mark for anything.
  bool may_only_wait(const std::vector<suspect>& asked, const std::vector<suspect>& others) const {
    std::uint64_t blocks = 0;
    for (const suspect& s : others) {
      if (s.launch->kind != launch_kind::kernel) return true;
      blocks += s.launch->blocks;
    }
    for (const suspect& s : asked) {
      const observed_launch& launch = *s.launch;
      if (launch.needs_room || (launch.marks == marking::end_only && (!launch.watched || launch.dependent)))
        return true;
    }
    return blocks >= q_.seen.multiprocessors;
  }

  /// A hang is asked about one stream or one launch. If nothing runs there, it waits for another.
  void focus() {
    if (q_.asked.order == 0 && q_.asked.stream_id == 0) return;
    std::vector<suspect> asked_replays;
    const observed_stream* chain = nullptr;
    for (const suspect& s : replays_) {
      if (is_asked_about(s)) asked_replays.push_back(s);
    }
    for (const suspect& s : suspects) chain = s.is_node() && is_asked_about(s) ? s.stream : chain;
    std::vector<suspect> asked;
    std::vector<suspect> others;
    for (const suspect& s : suspects) {
      bool meant = is_asked_about(s) || s.stream == chain;
      for (const suspect& r : asked_replays) meant = meant || r.may_replay(s);
      if (meant || s.is_running()) (meant ? asked : others).push_back(s);
    }
    bool found = !asked.empty();
    for (const suspect& r : asked_replays) found = found || r.is_unknown_replay();
    if (!found) return;
    if (!others.empty() && may_only_wait(asked, others)) {
      for (const suspect& s : asked) others.push_back(s);
      return suspects.swap(others);
    }
    suspects.swap(asked);
    if (chain == nullptr) replays_.swap(asked_replays);
  }

  bool explains_a_node(const suspect& r) const {
    for (const suspect& s : suspects) {
      if (r.may_replay(s)) return true;
    }
    return false;
  }

  /// Not if a node has been edited since, or if its graph may be one of which cuctx knows nothing.
  bool is_spoken_for(const suspect& r, bool is_only_replay) const {
    bool node_runs = false;
    for (const suspect& s : suspects) {
      if (!r.may_replay(s)) continue;
      if (s.launch->edited > r.launch->order) return false;
      node_runs = node_runs || s.is_running() || s.launch->fits_dump();
    }
    return r.is_unknown_replay() ? node_runs && is_only_replay : r.is_running() || is_only_replay;
  }

  /// A replay is the context of the nodes of its graph, and a suspect only where they can't speak for it.
  void place_replays() {
    std::vector<suspect> in_play;
    for (const suspect& r : replays_) {
      if (r.is_unknown_replay() ? q_.asked.order == 0 || is_asked_about(r) || explains_a_node(r)
                                : explains_a_node(r)) {
        in_play.push_back(r);
      } else if (!r.is_unknown_replay() && q_.asked.is_fault) {
        r.launch->state = launch_state::done;
        dropped_replay = true;
      }
    }
    if (in_play.size() == 1) replay = in_play[0];
    for (const suspect& r : in_play) {
      if (!is_spoken_for(r, in_play.size() == 1)) suspects.push_back(r);
    }
  }

  inquiry& q_;
  int code_;
  std::vector<suspect> replays_;  // Those that may not have ended.
  std::vector<suspect> doubted_;
};

CUCTX_DETAIL_COLD_END
