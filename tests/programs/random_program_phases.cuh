// Runs a plan, phase by phase, and says in one line what came of it.
#pragma once

#include <chrono>
#include <deque>

#include "random_program_graphs.cuh"

namespace random_program {

class execution {
 public:
  execution(const plan& planned, workspace& shared) : runner_(planned, shared), space_(shared) {}

  /// Stops after a phase in which a spin gave up.
  std::string run() {
    space_.clear();
    for (const phase& p : runner_.steps.phases) {
      if (!gave_up()) run_phase(p, logs_.emplace_back(name_of(p.kind)));
    }
    CUCTX_CHECK(cudaDeviceSynchronize());
    for (live_graph& graph : graphs_) graph.destroy();
    runner_.destroy_streams();
    return summary();
  }

  bool gave_up() const { return space_.limit.told->gave_up != 0 && runner_.steps.planted.culprit == 0; }
  cudaStream_t stream(int index) const { return runner_.stream(index); }

 private:
  void run_phase(const phase& p, std::string& log) {
    // Phases share no cells, so these two needn't wait for the ones before them.
    if (p.kind == phase_kind::streams) {
      enqueue(p.work);
    } else if (p.kind == phase_kind::graph) {
      run_graph(p, log);
    } else {
      return run_waiting(p, log);
    }
    if (p.ends == phase::ending::stream_synchronized)
      CUCTX_CHECK(cudaStreamSynchronize(runner_.stream_of(p.work.first)));
    if (p.ends == phase::ending::device_synchronized) CUCTX_CHECK(cudaDeviceSynchronize());
  }

  void enqueue(step_range work) {
    for (int number = work.first; number < work.end; ++number) runner_.enqueue(number);
  }

  void run_graph(const phase& p, std::string& log) {
    const graph_plan& planned = p.graphs[0];
    live_graph& graph = graphs_.emplace_back(runner_, planned, log);
    graph.instantiate();
    enqueue(p.work);
    for (int i = 0; i < planned.replays; ++i) graph.replay();
    if (planned.edits_exec) {
      graph.edit_exec();
      graph.replay();
    }
    if (planned.disables_node) {
      graph.set_enabled(false);
      graph.replay();
      graph.set_enabled(true);
      graph.replay();
    }
    if (p.graphs.size() == 2) {
      live_graph& twin = graphs_.emplace_back(runner_, p.graphs[1], log);
      twin.take_exec_of(graph);
      twin.replay();
    }
    runner_.enqueue(p.reader);
  }

  /// All that may block is done first, and the kernels then have an idle device to themselves.
  void run_waiting(const phase& p, std::string& log) {
    const bool is_chain = p.kind == phase_kind::dependent_meeting;
    runner_.chains_launches = is_chain && space_.has_dependent_launch && (p.graphs.empty() || sees_edge_data);
    runner_.kernels_wait =
        space_.not_waiting.count(name_of(p.kind)) == 0 && is_chain == runner_.chains_launches;
    std::vector<const live_graph*> ready;
    for (const graph_plan& planned : p.graphs) {
      live_graph& graph = graphs_.emplace_back(runner_, planned, log);
      graph.instantiate();
      graph.upload();
      ready.push_back(&graph);
    }
    if (p.kind == phase_kind::server) must(cudaMemset(space_.inbox, 0, sizeof *space_.inbox));
    CUCTX_CHECK(cudaDeviceSynchronize());

    if (p.kind != phase_kind::server) enqueue(p.work);
    if (p.kind == phase_kind::server && runner_.kernels_wait) feed_server(p.work);
    for (const live_graph* graph : ready) graph->replay();
    CUCTX_CHECK(cudaDeviceSynchronize());

    if (!runner_.kernels_wait) return;
    runner_.uses(name_of(p.kind));
    if (runner_.steps[p.all.first].party > 8) runner_.uses("more-than-8-meet");
    log += gave_up() ? std::string(" gave-up=") + name_of(p.kind) : " met";
  }

  void start_server(int number) {
    CUCTX_SCOPE("step", number);
    cudaStream_t on = runner_.stream_of(number);
    cell* own = runner_.cell_of(number);
    space_.limit.told->is_full = 0;
    if (runner_.steps[number].wrap == wrapping::unwrapped) {
      serve<<<static_cast<unsigned>(space_.blocks_to_fill), server_threads, 0, on>>>(own, space_.inbox,
                                                                                     space_.limit);
      must(cudaGetLastError());
    } else {
      CUCTX_LAUNCH(serve, {space_.blocks_to_fill, server_threads, 0, on}, own, space_.inbox, space_.limit);
    }
    // Until the GPU is full, a copy that needs a multiprocessor would still get one.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
    while (space_.limit.told->is_full == 0 && std::chrono::steady_clock::now() < deadline) {
    }
  }

  void feed_server(step_range work) {
    start_server(work.first);
    for (int number = work.first + 1; number < work.end; ++number) {
      CUCTX_SCOPE("step", number);
      const auto part = number + 1 < work.end ? &mail::food : &mail::stop;
      cudaStream_t on = runner_.stream_of(number);
      word* to = space_.inbox->*part;
      const word* from = space_.outbox->*part;
      ENQUEUE_AS(runner_.steps[number].wrap, on,
                 cudaMemcpyAsync(to, from, sizeof(mail::food), cudaMemcpyHostToDevice, on));
    }
  }

  std::string summary() const {
    std::vector<cell> cells(runner_.steps.steps.size());
    CUCTX_CHECK(
        cudaMemcpy(cells.data(), space_.device_cells, cells.size() * sizeof(cell), cudaMemcpyDeviceToHost));
    std::string line;
    for (std::size_t i = 0; i < logs_.size(); ++i) {
      const step_range steps = runner_.steps.phases[i].all;
      word result = 0;
      for (int number = steps.first; number < steps.end; ++number) {
        const cell& on_device = cells[static_cast<std::size_t>(number)];
        result = mix(mix(mix(result, on_device.value), on_device.runs), space_.host_cells[number].value);
      }
      line += " | " + logs_[i] + " result=" + short_hex(result);
    }
    line += " | uses";
    for (const std::string& ingredient : runner_.ingredients) line += " " + ingredient;
    return line;
  }

  step_runner runner_;
  workspace& space_;
  // Their elements are referred to while they grow.
  std::deque<std::string> logs_;
  std::deque<live_graph> graphs_;
};

}  // namespace random_program
