// From a seed to a plan. It asks CUDA nothing, so a seed means the same program everywhere.
#pragma once

#include <algorithm>
#include <random>

#include "random_program_plan.hpp"

namespace random_program {

class generator {
 public:
  explicit generator(unsigned seed) : seed_(seed), random_(seed), wraps_all_(one_in(2)) {
    add_streams();
    for (int left = between(2, 5); left > 0; --left) add_phase();
  }

  const plan& healthy() const { return plan_; }

  /// Any 18 seeds in a row have each kind of fault once at full speed, and twice after the other streams have
  /// had time to drain.
  plan faulty() {
    plan result = plan_;
    int culprit = 0;
    // The phase is chosen first, or the long ones would get nearly all faults.
    while (culprit == 0) {
      const step_range steps = one_of(plan_.phases).all;
      culprit = some_kernel(steps);
    }
    result.planted = {static_cast<fault>(1 + seed_ % 6), culprit,
                      static_cast<unsigned>(between(1, plan_[culprit].runs)),
                      seed_ / 6 % 3 == 0 ? 0U : 50'000U};
    if (result.planted.kind == fault::plain_assert || result.planted.kind == fault::device_assert)
      result[culprit].has_assertions = true;
    return result;
  }

 private:
  using stream_list = std::vector<int>;

  // The standard's distributions differ from one library to the next; its engines don't.
  int between(int low, int high) {
    return low + static_cast<int>(random_() % static_cast<word>(high - low + 1));
  }
  bool one_in(int n) { return between(1, n) == 1; }
  template <class T>
  static int count_of(const std::vector<T>& list) {
    return static_cast<int>(list.size());
  }
  template <class T>
  const T& one_of(const std::vector<T>& list) {
    return list[random_() % list.size()];
  }
  wrapping some_wrapping() {
    if (!wraps_all_ && one_in(3)) return wrapping::unwrapped;
    return one_in(4) ? wrapping::async : wrapping::checked;
  }

  /// 0 if there is none.
  int some_kernel(step_range steps) {
    std::vector<int> kernels;
    for (int number = steps.first; number < steps.end; ++number) {
      if (plan_[number].does == action::kernel) kernels.push_back(number);
    }
    return kernels.empty() ? 0 : one_of(kernels);
  }

  /// Streams that were made one after another, as these are the least likely to share a hardware queue.
  stream_list some_of(const stream_list& streams, int most) {
    const int count = std::min(most, count_of(streams));
    const auto first = streams.begin() + between(0, count_of(streams) - count);
    return {first, first + count};
  }

  void add_streams() {
    const int count = one_in(8) ? 32 : between(1, 12);
    const int legacy = count < 32 && one_in(2) ? between(0, count - 1) : -1;
    const int per_thread = one_in(2) ? between(0, count - 1) : -1;
    const bool has_priorities = one_in(2);
    for (int i = 0; i < count; ++i) {
      stream_plan stream;
      if (i == legacy || i == per_thread) {
        stream.kind = i == legacy ? stream_kind::legacy : stream_kind::per_thread;
      } else {
        stream.kind = one_in(2) ? stream_kind::blocking : stream_kind::non_blocking;
        stream.priority = has_priorities ? between(-2, 0) : 0;
      }
      plan_.streams.push_back(stream);
      all_streams_.push_back(i);
      if (i != legacy) independent_streams_.push_back(i);
    }
  }

  int add_step(action does, int stream, int previous = 0) {
    step s;
    s.does = does;
    s.stream = stream;
    s.previous = previous;
    s.wrap = some_wrapping();
    s.through = static_cast<launcher>(between(s.wrap == wrapping::checked ? 0 : 1, 3));
    s.constant = random_();
    s.microseconds = one_in(3) ? static_cast<unsigned>(between(5, 60)) : 0;
    s.has_assertions = one_in(2);
    plan_.steps.push_back(s);
    return plan_.size() - 1;
  }

  /// A copy from the host to the host wouldn't keep stream order, so a download follows only device results.
  action action_after(const step& previous) {
    if (previous.does == action::download && !one_in(3)) return action::host_function;
    switch (between(0, 9)) {
      case 0: return action::copy;
      case 1: return action::memset;
      case 2: return previous.writes_to_host() ? action::copy : action::download;
      default: return action::kernel;
    }
  }

  step_range add_work(const stream_list& streams, int count, int input) {
    const step_range work{plan_.size(), plan_.size() + count};
    std::vector<int> latest(streams.size(), input);
    for (int number = work.first; number < work.end; ++number) {
      const std::size_t lane = random_() % streams.size();
      add_step(number == work.first ? action::kernel : action_after(plan_[latest[lane]]), streams[lane],
               latest[lane]);
      const int other = one_of(latest);
      if (work.holds(other) && other != latest[lane] && one_in(2)) plan_[number].awaited = other;
      latest[lane] = number;
    }
    return work;
  }

  /// One kernel on each stream. With a second, a stream could hold up a queue that it shares.
  step_range add_party(const stream_list& streams) {
    const int first = plan_.size();
    for (const int stream : streams) {
      step& s = plan_[add_step(action::kernel, stream)];
      s.meets_at = first;
      s.party = count_of(streams);
      s.has_assertions = false;
    }
    return {first, plan_.size()};
  }

  graph_plan graph_of(step_range body, bool captured, int stream) {
    graph_plan graph;
    graph.body = body;
    graph.captured = captured;
    graph.capture_mode = between(0, 2);
    graph.wraps_instantiation = wraps_all_ || one_in(2);
    graph.wraps_other_calls = one_in(2);
    graph.replay = add_step(action::replay, stream);
    for (int number = body.first; number < body.end; ++number) {
      plan_[number].replay = graph.replay;
      if (!captured) plan_[number].wrap = wrapping::unwrapped;
    }
    return graph;
  }

  void make_child(graph_plan& graph) {
    graph.tail = add_step(action::kernel, plan_[graph.replay].stream, graph.body.end - 1);
    plan_[graph.tail].replay = graph.replay;
    plan_[graph.tail].wrap = wrapping::unwrapped;
  }

  void choose_edits(graph_plan& graph) {
    graph.edited = some_kernel(graph.body);
    if (plan_[graph.edited].allocates) return;
    graph.edits_graph = one_in(3);
    graph.edits_exec = graph.tail == 0 && one_in(3);
    graph.disables_node = graph.tail == 0 && one_in(3);
  }

  /// The same shape with other numbers and constants. One that has grown makes the update fail.
  graph_plan twin_of(const graph_plan& original, bool captured) {
    const int shift = plan_.size() - original.body.first;
    for (int number = original.body.first; number < original.body.end; ++number) {
      const step model = plan_[number];
      const auto shifted = [&](int other) { return original.body.holds(other) ? other + shift : other; };
      step& s = plan_[add_step(model.does, model.stream, shifted(model.previous))];
      s.awaited = shifted(model.awaited);
      s.has_assertions = model.has_assertions;
    }
    if (one_in(6)) add_step(action::kernel, plan_.steps.back().stream, plan_.size() - 1);
    graph_plan twin =
        graph_of({original.body.first + shift, plan_.size()}, captured, plan_[original.replay].stream);
    twin.wraps_instantiation = original.wraps_instantiation;
    if (original.tail != 0) make_child(twin);
    return twin;
  }

  void add_graph_phase(phase& p) {
    const int stream = one_of(all_streams_);
    const int writer = add_step(action::kernel, stream);
    p.work = {writer, writer + 1};

    const bool can_capture = !independent_streams_.empty();
    const stream_list lanes = some_of(can_capture ? independent_streams_ : all_streams_, between(1, 4));
    const step_range body = add_work(lanes, between(1, 12), writer);
    graph_plan graph = graph_of(body, can_capture && !one_in(3), stream);
    // A graph that allocates can't be cloned or be a child.
    const bool allocates = graph.captured && one_in(6);
    if (allocates) plan_[some_kernel(body)].allocates = true;
    if (!allocates && one_in(4)) make_child(graph);
    graph.cloned = !allocates && one_in(4);
    choose_edits(graph);
    graph.destroyed_early = !graph.edits_exec && !graph.disables_node && one_in(2);
    graph.replays = between(1, 3);
    for (int number = body.first; number < plan_.size(); ++number)
      plan_[number].runs = graph.replays + (graph.edits_exec ? 1 : 0);
    p.graphs.push_back(graph);

    if (!allocates && one_in(2)) p.graphs.push_back(twin_of(graph, can_capture && one_in(2)));
    p.reader = add_step(action::kernel, stream, p.graphs.back().body.end - 1);
  }

  void add_replay_meeting(phase& p) {
    const step_range party = add_party(some_of(independent_streams_, between(2, 4)));
    for (int number = party.first; number < party.end; ++number)
      p.graphs.push_back(graph_of({number, number + 1}, one_in(2), plan_[number].stream));
  }

  void add_branch_meeting(phase& p) {
    const step_range party = add_party(some_of(independent_streams_, between(2, 4)));
    const bool captured = one_in(2);
    p.graphs.push_back(graph_of(party, captured, one_of(all_streams_)));
  }

  void add_dependent_meeting(phase& p) {
    const int stream = one_of(independent_streams_);
    const step_range pair = add_party({stream, stream});
    step& primary = plan_[pair.first];
    step& dependent = plan_[pair.first + 1];
    primary.role = chain_role::primary;
    dependent.role = chain_role::dependent;
    dependent.previous = pair.first;
    // Only the macro can announce a primary.
    const bool wrapped = primary.wrap != wrapping::unwrapped;
    primary.wrap = dependent.wrap = wrapped ? wrapping::checked : wrapping::unwrapped;
    primary.through = wrapped ? launcher::macro : launcher::runtime;
    dependent.through = wrapped && one_in(2) ? launcher::macro : launcher::runtime;
    if (one_in(3)) {
      p.graphs.push_back(graph_of(pair, true, stream));
    } else {
      p.work = pair;
    }
  }

  /// The last copy stops the server.
  void add_server(phase& p) {
    const stream_list streams = some_of(independent_streams_, 2);
    p.work.first = add_step(action::serve, streams[0]);
    for (int left = between(2, 12); left > 0; --left) add_step(action::copy, streams[1]);
    p.work.end = plan_.size();
  }

  phase_kind some_kind() {
    // The first phase has a kernel, so that there is always a place for a fault.
    const bool can_meet = independent_streams_.size() >= 2;
    if (can_meet && one_in(3)) return static_cast<phase_kind>(between(2, plan_.phases.empty() ? 5 : 6));
    return one_in(3) ? phase_kind::streams : phase_kind::graph;
  }

  void add_phase() {
    phase p;
    p.kind = some_kind();
    p.all.first = plan_.size();
    const int streams = count_of(all_streams_);
    switch (p.kind) {
      case phase_kind::streams: p.work = add_work(all_streams_, between(4, 30) + streams, 0); break;
      case phase_kind::graph: add_graph_phase(p); break;
      case phase_kind::stream_meeting:
        p.work = add_party(some_of(independent_streams_, one_in(3) ? between(2, streams) : streams));
        break;
      case phase_kind::replay_meeting: add_replay_meeting(p); break;
      case phase_kind::branch_meeting: add_branch_meeting(p); break;
      case phase_kind::dependent_meeting: add_dependent_meeting(p); break;
      case phase_kind::server: add_server(p); break;
    }
    p.all.end = plan_.size();
    if (one_in(3))
      p.ends = one_in(2) ? phase::ending::stream_synchronized : phase::ending::device_synchronized;
    plan_.phases.push_back(p);
  }

  unsigned seed_;
  std::mt19937_64 random_;
  bool wraps_all_;
  plan plan_;
  stream_list all_streams_;
  stream_list independent_streams_;  // The legacy stream can't be captured, nor overlap a blocking one.
};

}  // namespace random_program
