// What each mode and each kind of mark adds to a launch.
#include <cuctx/detail/record/process.hpp>
#include <thread>

#include "launches.cuh"
#include "measure.hpp"

using namespace bench;
using cuctx::mode;
using cuctx::detail::mark_style;

namespace {

cuctx::detail::settings& settings() { return cuctx::detail::this_process().chosen; }

void finish(const job& j) {
  for (int i = 0; i < j.stream_count; ++i) cuctx::synchronize(j.streams[i]);
}

variant bare(job j, bool wait_for_each = false) {
  return [=] { launch_bare(j, wait_for_each), finish(j); };
}

variant wrapped(job j, mode m, mark_style marks = mark_style::automatic) {
  return [=] {
    const cuctx::mode_guard guard{m};
    if (settings().marks != marks) settings().marks = marks;
    launch_wrapped(j), finish(j);
  };
}

variant on_threads(const std::vector<variant>& bodies) {
  return [=] {
    std::vector<std::thread> threads(bodies.begin(), bodies.end());
    for (std::thread& thread : threads) thread.join();
  };
}

void record_costs(const job& j) {
  const auto in_library = [=](bool is_wrapped) {
    return [=] {
      const cuctx::mode_guard guard{mode::record};
      launch_in_library(j, is_wrapped), finish(j);
    };
  };
  const std::vector<double> t = medians({bare(j), wrapped(j, mode::record)}, 301);
  const std::vector<double> shared = medians({in_library(false), in_library(true)}, 301);
  show("`record`, empty kernel", with_time("bare launch + `cudaGetLastError`", t[0] / j.count), t[1] / t[0]);
  show("the same in a shared library", "the same", shared[1] / shared[0]);

  cudaStream_t streams[8];
  std::vector<variant> bodies[2];
  for (cudaStream_t& stream : streams) {
    stream = new_stream();
    bodies[0].push_back(bare({j.data, 0, j.count, &stream}));
    bodies[1].push_back(wrapped({j.data, 0, j.count, &stream}, mode::record));
  }
  const std::vector<double> threaded = medians({on_threads(bodies[0]), on_threads(bodies[1])});
  show("the same on 8 threads", "the same", threaded[1] / threaded[0]);
}

void trace_costs(const job& j, const std::string& kernels) {
  cudaStream_t promised = new_stream();
  cuctx::assume_all_wrapped(promised);
  const std::vector<double> t = medians(
      {bare(j), wrapped(j, mode::trace), wrapped({j.data, j.nanoseconds, j.count, &promised}, mode::trace),
       wrapped(j, mode::trace, mark_style::values), wrapped(j, mode::trace, mark_style::memsets),
       bare(j, true)},
      j.nanoseconds != 0 ? 13 : 61);
  show("`trace`, " + kernels, with_time("bare launches", t[0] / j.count), t[1] / t[0]);
  const char* others[] = {"the same with `assume_all_wrapped`",
                          "the same with write-values only, as before sm_90", "the same with memsets only",
                          "synchronizing after each instead"};
  for (std::size_t i = 0; i < 4; ++i) show(others[i], "the same", t[i + 2] / t[0]);
}

void linked_costs(const job& j, const std::string& kernels) {
  const auto linked = [=](mode m) -> variant {
    return [=] {
      const cuctx::mode_guard guard{m};
      settings().marks = mark_style::automatic;
      launch_linked(j), finish(j);
    };
  };
  const std::vector<double> t =
      medians({bare(j), linked(mode::trace), linked(mode::record)}, j.nanoseconds != 0 ? 13 : 61);
  show("`cuctx::all_launches`, " + kernels, with_time("bare launches", t[0] / j.count), t[1] / t[0]);
  show("the same in `record` mode", "the same", t[2] / t[0]);
}

void replay_costs(const job& j) {
  const auto replaying = [&](bool is_wrapped) -> variant {
    return [=, exec = instantiated(j, is_wrapped)] {
      for (int i = 0; i < 5; ++i) replay(j, exec, is_wrapped);
      finish(j);
    };
  };
  const std::vector<double> t = medians({replaying(false), replaying(true)}, 11);
  show("`trace`, graph of 20 µs kernels", with_time("the bare graph", t[0] / 5 / j.count), t[1] / t[0]);
}

void update_costs(const job& j) {
  const auto updating = [&](bool is_wrapped) -> variant {
    return [=, exec = instantiated(j, is_wrapped), graph = captured(j, is_wrapped)] {
      cudaGraphExecUpdateResultInfo result{};
      CUCTX_CHECK(is_wrapped ? cudaGraphExecUpdate(exec, graph, &result)
                             : ::cudaGraphExecUpdate(exec, graph, &result));
    };
  };
  const std::vector<double> t = medians({updating(false), updating(true)}, 21);
  show("`trace`, updating a graph of " + std::to_string(j.count) + " launches",
       with_time("the bare update, a launch", t[0] / j.count), t[1] / t[0]);
}

void instantiation_costs(const job& j, int graphs) {
  const auto making = [&](bool is_wrapped) -> variant {
    return [=] {
      std::vector<cudaGraphExec_t> execs(static_cast<std::size_t>(graphs));
      for (cudaGraphExec_t& exec : execs) exec = instantiated(j, is_wrapped);
      for (cudaGraphExec_t exec : execs) CUCTX_CHECK(cudaGraphExecDestroy(exec));
    };
  };
  const std::vector<double> t = medians({making(false), making(true)}, 5);
  show("`trace`, making and destroying " + std::to_string(graphs) + " live graphs of " +
           std::to_string(j.count) + " launches",
       with_time("bare launches", t[0] / graphs / j.count), t[1] / t[0]);
}

/// Each cost is taken against bare launches of the same shape, which the driver's own scaling is part of.
void scaling(const job& j) {
  const auto ratio = [](const job& sized) {
    const std::vector<double> t =
        medians({bare(sized), wrapped(sized, mode::record)}, sized.count > 10000 ? 41 : 201);
    return t[1] / t[0];
  };
  show("`record`, ten times the launches", "bare launches", ratio({j.data, 0, 10 * j.count, j.streams}));
  cudaStream_t streams[10];
  for (cudaStream_t& stream : streams) stream = new_stream();
  show("`record`, ten streams", "bare launches", ratio({j.data, 0, 2 * j.count, streams, 10}));
  settings().history *= 10;
  cudaStream_t roomy = new_stream();
  wrapped({j.data, 0, static_cast<int>(settings().history), &roomy}, mode::record)();
  show("`record`, ten times the history", "bare launches", ratio({j.data, 0, j.count, &roomy}));
}

}  // namespace

void bench::launch_costs() {
  cudaStream_t stream = new_stream();
  float* data = new_data();
  record_costs({data, 0, 1024, &stream});
  trace_costs({data, 20000, 1000, &stream}, "20 µs kernels");
  trace_costs({data, 0, 1024, &stream}, "empty kernel");
  linked_costs({data, 20000, 1000, &stream}, "20 µs kernels");
  linked_costs({data, 0, 1024, &stream}, "empty kernel");
  replay_costs({data, 20000, 200, &stream});
  for (const int graphs : {10, 200}) instantiation_costs({data, 0, 500, &stream}, graphs);
  update_costs({data, 0, 500, &stream});
  scaling({data, 0, 1024, &stream});
}
