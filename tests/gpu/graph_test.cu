// Captures, replays and updates.
#include <atomic>
#include <thread>

#include "support/work.cuh"

using namespace test;
using cuctx::mode;

namespace test {
void add_from_host_file(const void* kernel, const int* trigger, int index, int* count, cudaStream_t stream);
}

namespace {

struct graph_work {
  int* trigger = device_array<int>(1);
  int* count = device_array<int>(1);
  cudaStream_t stream = new_stream();

  void add(int index, cudaStream_t to = nullptr) const {
    CUCTX_SCOPE("layer", index);
    CUCTX_LAUNCH(triggered<>, {1, 1, 0, to != nullptr ? to : stream}, trigger, index,
                 cuctx::tensor("count", count, {1}));
  }
  void add_range(int first, int last) const {
    for (int index = first; index <= last; ++index) add(index);
  }

  template <class Body>
  cudaGraph_t capture(Body body) const {
    cudaGraph_t graph = nullptr;
    REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
    body();
    REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
    return graph;
  }

  /// As a framework would: cuctx sees none of it, and the graph goes at once.
  template <class Body>
  cudaGraphExec_t instantiate(Body body) const {
    cudaGraph_t graph = capture(body);
    cudaGraphExec_t exec = nullptr;
    REQUIRE(cudaGraphInstantiate(&exec, graph) == cudaSuccess);
    REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
    return exec;
  }

  void replay(cudaGraphExec_t exec, int times) const {
    for (int step = 0; step < times; ++step) {
      CUCTX_SCOPE("replay", step);
      CUCTX_CHECK(cudaGraphLaunch(exec, stream));
    }
  }

  cuctx::report fault_in(cudaGraphExec_t exec, int index) const {
    cuctx::synchronize();
    put_value(trigger, index);
    return fault_of([&] { cudaGraphLaunch(exec, stream); });
  }
};

void first_use_in_capture(mode m) {
  need_gpu();
  const cuctx::mode_guard guard{m};
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] {
    work.add(1);
    CUCTX_CHECK(cudaMemsetAsync(work.trigger, 0, sizeof(int), work.stream));
    CUCTX_CHECK(triggered<<<1, 1, 0, work.stream>>>(work.trigger, 2, work.count));
    CUCTX_ASYNC(work.stream, work.add(3));
    CHECK(!cuctx::find_fault());
    CHECK(cuctx::current_state().status.code == 0);
  });
  work.replay(exec, 5);
  cuctx::synchronize();
  CHECK(read_back(work.count) == 15);
}

std::size_t graphs_known() {
  std::size_t count = 0;
  for (const cuctx::stream_info& stream : cuctx::current_state().blame.streams)
    count += stream.graph != 0 ? 1 : 0;
  return count;
}

}  // namespace

TEST_CASE("first use inside a capture, in record mode") { first_use_in_capture(mode::record); }
TEST_CASE("first use inside a capture, in trace mode") { first_use_in_capture(mode::trace); }
TEST_CASE("first use inside a capture, in sync mode") { first_use_in_capture(mode::sync); }

TEST_CASE("no mode breaks another thread's global capture") {
  need_gpu();
  const graph_work work;
  const graph_work other;
  float* values = device_array<float>(reduction::rows * reduction::columns);
  cudaGraphExec_t exec = work.instantiate([&] {
    triggered<<<1, 1, 0, work.stream>>>(work.trigger, 1, work.count);
    std::thread([&] {
      for (const mode m : {mode::sync, mode::trace, mode::record}) {
        const cuctx::mode_guard guard{m};
        other.add(1);
        CUCTX_LAUNCH(kernels::reduce<float>, {1, kernels::reduce_threads, 0, other.stream},
                     cuctx::tensor("values", values, {1024}).finite(), values, 1024, fault::none);
        CHECK(hint_list(report_of([&] {
                          CUCTX_LAUNCH(pause<>, {1, 2048, 0, other.stream}, 0, nullptr);
                        }).hints) == "block-too-large:proven");
        CHECK(!cuctx::find_fault());
      }
    }).join();
  });
  work.replay(exec, 1);
  cuctx::synchronize();
  CHECK(read_back(work.count) == 1);
  CHECK(read_back(other.count) == 3);
}

TEST_CASE("a fault in the 1000th replay names the captured launch and the replay") {
  setenv("CUCTX_HISTORY", "64", 1);
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] { work.add_range(1, 10); });
  work.replay(exec, 999);
  cuctx::synchronize();
  CHECK(read_back(work.count) == 9990);
  put_value(work.trigger, 6);
  save_next_evidence("graph-replay");
  const cuctx::report r = fault_of([&] {
    for (int step = 999; step < 1003; ++step) {
      CUCTX_SCOPE("replay", step);
      CUCTX_CHECK(cudaGraphLaunch(exec, work.stream));
    }
  });
  CHECK(blamed(r) == 6);
  CHECK(r.blame.launches[0].captured());
  CHECK(r.blame.launches[0].tensors.at(0).name == "count");
  CHECK(scope_value(r.blame.replay.value().scopes, "step") == 999);
}

TEST_CASE("a fault on a forked stream of a graph that others launch") {
  need_gpu();
  const graph_work work;
  cudaStream_t side = new_stream();
  cudaEvent_t event = nullptr;
  CUCTX_CHECK(cudaEventCreate(&event));
  cudaGraphExec_t exec = work.instantiate([&] {
    work.add(1);
    CUCTX_CHECK(cudaEventRecord(event, work.stream));
    CUCTX_CHECK(cudaStreamWaitEvent(side, event));
    pause<<<1, 1, 0, side>>>(5, nullptr);
    work.add(2, side);
    work.add(3);
    CUCTX_CHECK(cudaEventRecord(event, side));
    CUCTX_CHECK(cudaStreamWaitEvent(work.stream, event));
    work.add(4);
  });
  for (int i = 0; i < 20; ++i) REQUIRE(cudaGraphLaunch(exec, work.stream) == cudaSuccess);
  CHECK(blamed(work.fault_in(exec, 2)) == 2);
}

TEST_CASE("an unwrapped kernel in a graph is outside, between its captured neighbours") {
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] {
    work.add_range(1, 3);
    triggered<<<1, 1, 0, work.stream>>>(work.trigger, 99, work.count);
    work.add_range(4, 6);
  });
  work.replay(exec, 3);
  save_next_evidence("graph-outside");
  const cuctx::report r = work.fault_in(exec, 99);
  REQUIRE(verdict_of(r) == "outside");
  CHECK(scope_value(r.blame.after.value().scopes, "index") == 3);
  CHECK(scope_value(r.blame.before.value().scopes, "index") == 4);
}

TEST_CASE("a graph captured in record mode gives its launches as candidates") {
  need_gpu();
  const cuctx::mode_guard guard{mode::record};
  const graph_work work;
  save_next_evidence("graph-candidates");
  const cuctx::report r = work.fault_in(work.instantiate([&] { work.add_range(1, 4); }), 3);
  CHECK(verdict_of(r) == "candidates");
  CHECK(is_candidate(r, 3));
}

TEST_CASE("a graph captured by a file without nvcc is marked too") {
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] {
    for (int index = 1; index < 5; ++index) {
      add_from_host_file(reinterpret_cast<const void*>(triggered<>), work.trigger, index, work.count,
                         work.stream);
    }
  });
  work.replay(exec, 3);
  CHECK(blamed(work.fault_in(exec, 3)) == 3);
}

TEST_CASE("an updated exec blames the launches of its new graph") {
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] { work.add_range(1, 20); });
  for (int round = 1; round <= 5; ++round) {
    work.replay(exec, 30);
    cudaGraph_t graph = work.capture([&] { work.add_range(100 * round + 1, 100 * round + 20); });
    cudaGraphExecUpdateResultInfo result{};
    CUCTX_CHECK(cudaGraphExecUpdate(exec, graph, &result));
    CUCTX_CHECK(cudaGraphDestroy(graph));
  }
  cuctx::synchronize();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  work.instantiate([&] { work.add_range(901, 920); });
  CHECK(blamed(work.fault_in(exec, 507)) == 507);
}

TEST_CASE("a graph's records go with its last exec") {
  need_gpu();
  const cuctx::mode_guard guard{mode::record};
  const graph_work work;
  cudaGraph_t graph = work.capture([&] { work.add(1); });
  cudaGraphExec_t execs[2] = {};
  for (cudaGraphExec_t& exec : execs) CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
  CUCTX_CHECK(cudaGraphDestroy(graph));
  CUCTX_CHECK(cudaGraphExecDestroy(execs[0]));
  work.replay(execs[1], 2);
  cuctx::synchronize();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  CHECK(graphs_known() == 1);
  CUCTX_CHECK(cudaGraphExecDestroy(execs[1]));
  for (int tries = 0; tries < 200 && graphs_known() != 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(graphs_known() == 0);
}

#if CUDART_VERSION >= 13000
TEST_CASE("a launch in a conditional body is marked") {
  need_gpu();
  const graph_work work;
  cudaGraph_t graph = nullptr;
  CUCTX_CHECK(cudaGraphCreate(&graph, 0));
  cudaGraphNodeParams parameters = {};
  parameters.type = cudaGraphNodeTypeConditional;
  CUCTX_CHECK(
      cudaGraphConditionalHandleCreate(&parameters.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  parameters.conditional.type = cudaGraphCondTypeIf;
  parameters.conditional.size = 1;
  cudaGraphNode_t node = nullptr;
  CUCTX_CHECK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
  CUCTX_CHECK(cudaStreamBeginCaptureToGraph(work.stream, parameters.conditional.phGraph_out[0], nullptr,
                                            nullptr, 0, cudaStreamCaptureModeGlobal));
  work.add_range(1, 3);
  CUCTX_CHECK(cudaStreamEndCapture(work.stream, nullptr));
  cudaGraphExec_t exec = nullptr;
  CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
  CUCTX_CHECK(cudaGraphDestroy(graph));
  work.replay(exec, 2);
  cuctx::synchronize();
  CHECK(read_back(work.count) == 6);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  work.instantiate([&] { work.add_range(11, 13); });
  CHECK(blamed(work.fault_in(exec, 2)) == 2);
}
#endif

TEST_CASE("freed-pointer: a graph is replayed after its memory was freed") {
  need_gpu();
  graph_work work;
  CUCTX_CHECK(cudaMalloc(&work.count, 64 << 20));
  cudaGraphExec_t exec = work.instantiate([&] { work.add(1); });
  work.replay(exec, 1);
  CUCTX_CHECK(cudaFree(work.count));
  save_next_evidence("freed-pointer-graph");
  const cuctx::report r = fault_of([&] { work.replay(exec, 1); });
  CHECK(blamed(r) == 1);
  CHECK(hint_list(r.hints) == "freed-pointer:likely");
  CHECK(has(r.hints.at(0).evidence, "before the graph was replayed"));
}
