// The life of one graph and its exec. What the program can see of it goes to the phase's log.
#pragma once

#include <map>

#include "random_program_digest.cuh"
#include "random_program_steps.cuh"

namespace random_program {

class live_graph {
 public:
  live_graph(step_runner& runner, const graph_plan& planned, std::string& log)
      : runner_(runner), plan_(planned), log_(log) {
    plan_.captured ? capture() : build_by_hand();
    note(plan_.captured ? "captured" : "hand-built");
    if (plan_.edits_graph) edit_graph();
    if (plan_.tail != 0) embed();
    if (plan_.cloned) clone();
  }

  void instantiate() {
    CHECK_IF(plan_.wraps_instantiation, cudaGraphInstantiate(&exec_, graph_, 0));
    note(plan_.wraps_instantiation ? "checked-instantiation" : "unwrapped-instantiation");
    if (!plan_.destroyed_early) return;
    runner_.uses("exec-outlives-graph");
    destroy_graphs();
  }

  void upload() const { must(cudaGraphUpload(exec_, runner_.stream_of(plan_.replay))); }

  void replay() const {
    const int number = plan_.replay;
    CUCTX_SCOPE("replay", number);
    const wrapping wrap = runner_.steps[number].wrap;
    cudaStream_t on = runner_.stream_of(number);
    const auto launch_unseen = [&] { return cudaGraphLaunch(exec_, on); };
    runner_.uses(wrap, "replay");
    if (wrap == wrapping::async) {
      CUCTX_REPLAY(on, launch_unseen());
    } else {
      CHECK_IF(wrap == wrapping::checked, cudaGraphLaunch(exec_, on));
    }
  }

  void edit_exec() {
    runner_.with_node_parameters(plan_.edited, 2, [&](const cudaKernelNodeParams& parameters) {
      note("exec-edit",
           TRY_IF(plan_.wraps_other_calls, cudaGraphExecKernelNodeSetParams(exec_, edited_, &parameters)));
    });
  }

  void set_enabled(bool enabled) {
    note(enabled ? "enable" : "disable",
         TRY_IF(plan_.wraps_other_calls, cudaGraphNodeSetEnabled(exec_, edited_, enabled ? 1 : 0)));
  }

  /// Updates the other's exec to this graph and takes it over. If CUDA refuses, it makes its own.
  void take_exec_of(live_graph& old) {
    cudaGraphExecUpdateResultInfo info{};
    const cudaError_t status =
        TRY_IF(plan_.wraps_instantiation, cudaGraphExecUpdate(old.exec_, graph_, &info));
    note(plan_.captured ? "update-by-capture" : "update-by-hand", status);
    // Of two graphs that differ, marks can change whether CUDA first finds another type or another edge.
    const bool differs = info.result == cudaGraphExecUpdateErrorTopologyChanged ||
                         info.result == cudaGraphExecUpdateErrorNodeTypeChanged;
    log_ += differs ? "/differs" : "/" + std::to_string(info.result);
    if (status != cudaSuccess) {
      runner_.uses("refused-update");
      return instantiate();
    }
    if (old.plan_.captured && !plan_.captured) runner_.uses("hand-built-twin");
    std::swap(exec_, old.exec_);
    note("updated");
  }

  void destroy() {
    if (graph_ != nullptr) note("at-end");
    destroy_graphs();
    if (exec_ != nullptr) CHECK_IF(plan_.wraps_other_calls, cudaGraphExecDestroy(exec_));
  }

 private:
  void note(const char* moment) {
    runner_.uses(moment);
    log_ += std::string(" ") + moment + "=" + graph_digest(graph_).text();
  }

  void note(const char* call, cudaError_t status) {
    if (status == cudaSuccess) runner_.uses(call);
    if (status != cudaSuccess) cudaGetLastError();
    log_ += std::string(" ") + call + "=" + std::to_string(status);
  }

  static cudaGraphNode_t latest_node(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* nodes = nullptr;
    std::size_t count = 0;
#if CUDART_VERSION >= 13000
    const cudaGraphEdgeData* data = nullptr;
    must(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &data, &count));
#else
    must(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &count));
#endif
    return count != 0 ? nodes[0] : nullptr;
  }

  void capture() {
    cudaStream_t origin = runner_.stream_of(plan_.body.first);
    const auto mode = static_cast<cudaStreamCaptureMode>(plan_.capture_mode);
    CHECK_IF(plan_.wraps_other_calls, cudaStreamBeginCapture(origin, mode));
    must(cudaEventRecord(runner_.space.fork, origin));
    std::vector<cudaStream_t> forked;
    for (int number = plan_.body.first; number < plan_.body.end; ++number) {
      const step& s = runner_.steps[number];
      cudaStream_t on = runner_.stream_of(number);
      if (on != origin && !plan_.body.holds(s.previous)) {
        forked.push_back(on);
        // Any wait for a captured event brings a stream into the capture.
        if (s.awaited == 0) must(cudaStreamWaitEvent(on, runner_.space.fork));
      }
      runner_.enqueue(number);
      if (number == plan_.edited) edited_ = latest_node(on);
    }
    for (cudaStream_t branch : forked) runner_.order(branch, origin);
    if (!forked.empty()) runner_.uses("fork");
    CHECK_IF(plan_.wraps_other_calls, cudaStreamEndCapture(origin, &graph_));
  }

  void build_by_hand() {
    must(cudaGraphCreate(&graph_, 0));
    std::map<int, cudaGraphNode_t> nodes;
    for (int number = plan_.body.first; number < plan_.body.end; ++number) {
      std::vector<cudaGraphNode_t> after;
      for (const int other : {runner_.steps[number].previous, runner_.steps[number].awaited}) {
        if (plan_.body.holds(other)) after.push_back(nodes[other]);
      }
      nodes[number] = runner_.add_node(graph_, number, after);
    }
    edited_ = nodes[plan_.edited];
  }

  void edit_graph() {
    runner_.with_node_parameters(plan_.edited, 1, [&](const cudaKernelNodeParams& parameters) {
      note("graph-edit", TRY_IF(plan_.wraps_other_calls, cudaGraphKernelNodeSetParams(edited_, &parameters)));
    });
  }

  /// The parent gets a copy, so the edited node is out of reach from here on.
  void embed() {
    sources_.push_back(graph_);
    cudaGraphNode_t child = nullptr;
    must(cudaGraphCreate(&graph_, 0));
    CHECK_IF(plan_.wraps_other_calls,
             cudaGraphAddChildGraphNode(&child, graph_, nullptr, 0, sources_.back()));
    runner_.add_node(graph_, plan_.tail, {child});
    edited_ = nullptr;
    note("child");
  }

  void clone() {
    sources_.push_back(graph_);
    CHECK_IF(plan_.wraps_other_calls, cudaGraphClone(&graph_, sources_.back()));
    if (edited_ != nullptr) must(cudaGraphNodeFindInClone(&edited_, edited_, graph_));
    note("clone");
  }

  void destroy_graphs() {
    if (graph_ != nullptr) sources_.push_back(graph_);
    for (cudaGraph_t graph : sources_) CHECK_IF(plan_.wraps_other_calls, cudaGraphDestroy(graph));
    sources_.clear();
    graph_ = nullptr;
  }

  step_runner& runner_;
  const graph_plan& plan_;
  std::string& log_;
  cudaGraph_t graph_ = nullptr;
  std::vector<cudaGraph_t> sources_;
  cudaGraphNode_t edited_ = nullptr;
  cudaGraphExec_t exec_ = nullptr;
};

}  // namespace random_program
