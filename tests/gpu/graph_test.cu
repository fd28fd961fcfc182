// Captures, replays and updates.
#include <array>
#include <atomic>
#include <cuctx/detail/record/process.hpp>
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

  /// Its one node is a child graph, of the launches from 1 to `last`.
  cudaGraph_t parent_of(int last, cudaGraphNode_t& node) const {
    cudaGraph_t graph = nullptr;
    CUCTX_CHECK(cudaGraphCreate(&graph, 0));
    CUCTX_CHECK(cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, capture([&] { add_range(1, last); })));
    return graph;
  }

  static cudaGraphExec_t exec_of(cudaGraph_t graph) {
    cudaGraphExec_t exec = nullptr;
    CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
    return exec;
  }

  /// The graph goes at once.
  template <class Body>
  cudaGraphExec_t instantiate(Body body) const {
    cudaGraph_t graph = capture(body);
    cudaGraphExec_t exec = exec_of(graph);
    REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
    return exec;
  }

  /// The parameters of a node that faults for `*index`, which must outlive them.
  cudaKernelNodeParams node_for(int* index, void (*kernel)(const int*, int, int*) = triggered<1>) {
    arguments = {static_cast<void*>(&trigger), index, static_cast<void*>(&count)};
    return {reinterpret_cast<void*>(kernel), 1, 1, 0, arguments.data(), nullptr};
  }
  std::array<void*, 3> arguments{};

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

cudaGraphNode_t only_node(cudaGraph_t graph) {
  cudaGraphNode_t nodes[4] = {};
  std::size_t count = 4;
  CUCTX_CHECK(cudaGraphGetNodes(graph, nodes, &count));
  REQUIRE(count == 1);
  return nodes[0];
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

TEST_CASE("an unwrapped kernel in a graph is named") {
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] {
    work.add_range(1, 3);
    triggered<2><<<1, 1, 0, work.stream>>>(work.trigger, 99, work.count);
    work.add_range(4, 6);
  });
  work.replay(exec, 3);
  save_next_evidence("graph-unwrapped");
  const cuctx::report r = work.fault_in(exec, 99);
  CHECK(blamed(r) == -1);
  CHECK(r.blame.launches[0].kernel == "test::triggered<2>");
}

TEST_CASE("a graph that others instantiate gives its launches as candidates, with the replay") {
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = nullptr;
  REQUIRE(cudaGraphInstantiate(&exec, work.capture([&] { work.add_range(1, 4); })) == cudaSuccess);
  put_value(work.trigger, 3);
  save_next_evidence("graph-unseen");
  const cuctx::report r = fault_of([&] { work.replay(exec, 3); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(is_candidate(r, 3));
  CHECK(r.blame.launches.back().kind == cuctx::launch_kind::replay);
  CHECK(scope_value(r.blame.replay.value().scopes, "step") == 0);
  CHECK(has(r.next_steps.at(0), "cuctx run"));
}

TEST_CASE("a node that was added by hand, beside a captured one, is a candidate") {
  need_gpu();
  graph_work work;
  int index = 7;
  cudaGraphNode_t node = nullptr;
  cudaGraph_t graph = work.capture([&] { CUCTX_LAUNCH(pause<>, {1, 1, 0, work.stream}, 2000, nullptr); });
  const cudaKernelNodeParams parameters = work.node_for(&index);
  CUCTX_CHECK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
  CHECK(has(work.fault_in(graph_work::exec_of(graph), 7).text(),
            "test::triggered<1><<<(1,1,1), (1,1,1)>>>, a node"));
}

TEST_CASE("a launch in a child graph is named with its scopes") {
  need_gpu();
  const graph_work work;
  cudaGraphNode_t node = nullptr;
  cudaGraph_t graph = work.parent_of(3, node);
  CHECK(blamed(work.fault_in(graph_work::exec_of(graph), 2)) == 2);
}

TEST_CASE("in a clone with several kernels, launches are told apart by their last argument") {
  need_gpu();
  const graph_work work;
  cudaGraph_t graph = work.capture([&] {
    for (int index = 1; index <= 3; ++index) {
      CUCTX_SCOPE("layer", index);
      CUCTX_LAUNCH(pause<>, {1, 1, 0, work.stream}, 0, nullptr);
      CUCTX_LAUNCH(triggered<>, {1, 1, 0, work.stream}, work.trigger, 0, index == 2 ? nullptr : work.count);
    }
  });
  cudaGraph_t clone = nullptr;
  CUCTX_CHECK(cudaGraphClone(&clone, graph));
  CHECK(blamed(work.fault_in(graph_work::exec_of(clone), 1)) == 2);
}

TEST_CASE("a child graph can be replaced in an exec, and its launches are then candidates") {
  need_gpu();
  const graph_work work;
  cudaGraphNode_t node = nullptr;
  cudaGraph_t graph = work.parent_of(3, node);
  cudaGraphExec_t exec = graph_work::exec_of(graph);
  CUCTX_CHECK(
      cudaGraphExecChildGraphNodeSetParams(exec, node, work.capture([&] { work.add_range(11, 13); })));
  const cuctx::report r = work.fault_in(exec, 12);
  CHECK(verdict_of(r) == "candidates");
  CHECK(is_candidate(r, 12));
}

TEST_CASE("every exec of a graph takes the same child graphs, again and again") {
  need_gpu();
  const graph_work work;
  cudaGraphNode_t node = nullptr;
  cudaGraph_t graph = work.parent_of(2, node);
  cudaGraph_t children[] = {work.capture([&] { work.add_range(3, 4); }),
                            work.capture([&] { work.add_range(5, 6); })};
  cudaGraphExec_t execs[] = {graph_work::exec_of(graph), graph_work::exec_of(graph),
                             graph_work::exec_of(graph)};
  const auto replace_all = [&](auto replace) {
    for (cudaGraphExec_t exec : execs) {
      for (cudaGraph_t child : children) CHECK(replace(exec, child) == cudaSuccess);
    }
  };
  replace_all([&](auto exec, auto child) {
    return CUCTX_TRY(cudaGraphExecChildGraphNodeSetParams(exec, node, child));
  });
#if CUDART_VERSION >= 12020
  const auto by_parameters = [&](auto exec, auto child) {
    cudaGraphNodeParams p{};
    p.type = cudaGraphNodeTypeGraph;
    p.graph.graph = child;
    const cudaError_t status = CUCTX_TRY(cudaGraphExecNodeSetParams(exec, node, &p));
    CHECK(p.graph.graph == child);
    return status;
  };
  replace_all(by_parameters);
#endif
  replace_all([&](auto exec, auto child) {
    cudaError_t status = cudaErrorUnknown;
    std::thread([&] { status = CUCTX_TRY(cudaGraphExecChildGraphNodeSetParams(exec, node, child)); }).join();
    return status;
  });
  CHECK(is_candidate(work.fault_in(execs[2], 6), 6));
}

TEST_CASE("marked-child-graph: a child that has had marks of its own is refused with a hint") {
  need_gpu();
  const graph_work work;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t exec = graph_work::exec_of(work.parent_of(2, node));
  cudaGraph_t child = work.capture([&] { work.add_range(3, 4); });
  graph_work::exec_of(child);
  save_next_evidence("marked-child-graph");
  const cuctx::report r =
      report_of([&] { CUCTX_CHECK(cudaGraphExecChildGraphNodeSetParams(exec, node, child)); });
  CHECK(hint_list(r.hints) == "marked-child-graph:possible");
  CHECK(!has(r.text(), "cuFuncGetParamInfo"));
  CHECK(blamed(work.fault_in(exec, 2)) == 2);
}

TEST_CASE("a child that was edited in its node reaches the exec by an update") {
  need_gpu();
  graph_work work;
  cudaGraphNode_t node = nullptr;
  cudaGraph_t graph = work.parent_of(1, node);
  cudaGraphExec_t exec = graph_work::exec_of(graph);
  cudaGraph_t child = nullptr;
  CUCTX_CHECK(cudaGraphChildGraphNodeGetGraph(node, &child));
  int index = 7;
  const cudaKernelNodeParams parameters = work.node_for(&index);
  CUCTX_CHECK(cudaGraphKernelNodeSetParams(only_node(child), &parameters));
  cudaGraphExecUpdateResultInfo result{};
  std::thread([&] { CHECK(CUCTX_TRY(cudaGraphExecUpdate(exec, graph, &result)) == cudaSuccess); }).join();
  const cuctx::report r = work.fault_in(exec, 7);
  REQUIRE(verdict_of(r) == "exact");
  CHECK(r.blame.launches[0].kernel == "test::triggered<1>");
}

TEST_CASE("a checked edit of a copy keeps that copy a candidate") {
  need_gpu();
  const graph_work work;
  int* words = device_array<int>(2);
  cudaGraph_t graph = work.capture(
      [&] { CUCTX_CHECK(cudaMemcpyAsync(words, words + 1, 4, cudaMemcpyDefault, work.stream)); });
  cudaGraphExec_t exec = graph_work::exec_of(graph);
  CUCTX_CHECK(
      cudaGraphExecMemcpyNodeSetParams1D(exec, only_node(graph), words + 1, words, 4, cudaMemcpyDefault));
  int* stray = stray_address();
  const cuctx::report r = fault_of([&] {
    work.replay(exec, 1);
    CUCTX_LAUNCH(pause<>, {1, 1, 0, new_stream()}, 0, stray);
  });
  REQUIRE(r.blame.launches.size() == 2);
  CHECK(r.blame.launches[1].kind == cuctx::launch_kind::copy);
}

TEST_CASE("an edit reaches the program's own node, which is then named after its new kernel") {
  need_gpu();
  graph_work work;
  cudaGraph_t graph = work.capture([&] { work.add(1); });
  cudaGraphExec_t exec = graph_work::exec_of(graph);
  CUCTX_CHECK(cudaGraphNodeSetEnabled(exec, only_node(graph), 0));
  work.replay(exec, 1);
  CUCTX_CHECK(cudaGraphNodeSetEnabled(exec, only_node(graph), 1));
  work.replay(exec, 1);
  cuctx::synchronize();
  CHECK(read_back(work.count) == 1);
  int index = 7;
  const cudaKernelNodeParams parameters = work.node_for(&index);
  CUCTX_CHECK(cudaGraphExecKernelNodeSetParams(exec, only_node(graph), &parameters));
  const cuctx::report r = work.fault_in(exec, 7);
  CHECK(blamed(r) == -1);
  CHECK(r.blame.launches[0].kernel == "test::triggered<1>");
}

TEST_CASE("unwrapped-graph-update: the one update that fails says why, unless the marks are off") {
  need_gpu_unstarted();
  const auto update_unseen = [](const char* marks) {
    return in_child([&] {
             setenv("CUCTX_GRAPH_MARKS", marks, 1);
             const graph_work work;
             cudaGraphExec_t exec = work.instantiate([&] { work.add_range(1, 2); });
             cudaGraphExecUpdateResultInfo result{};
             save_next_evidence("unwrapped-graph-update");
             CUCTX_WARN(::cudaGraphExecUpdate(exec, work.capture([&] { work.add_range(3, 4); }), &result));
           })
        .output;
  };
  CHECK(has(update_unseen("auto"), "[likely] unwrapped-graph-update"));
  CHECK(update_unseen("off").empty());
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
  work.instantiate([&] { work.add_range(901, 920); });
  CHECK(blamed(work.fault_in(exec, 507)) == 507);
}

TEST_CASE("a loop that captures and updates keeps few records") {
  need_gpu();
  const graph_work work;
  cudaGraphExec_t exec = work.instantiate([&] { work.add_range(1, 3); });
  for (int round = 0; round < 500; ++round) {
    cudaGraph_t graph = work.capture([&] { work.add_range(1, 3); });
    cudaGraphExecUpdateResultInfo result{};
    CUCTX_CHECK(cudaGraphExecUpdate(exec, graph, &result));
    REQUIRE(cudaGraphDestroy(graph) == cudaSuccess);
    work.replay(exec, 1);
  }
  const cuctx::detail::history& h = cuctx::detail::this_history();
  CHECK(h.captures.count + h.execs.count < 100);
  CHECK(blamed(work.fault_in(exec, 2)) == 2);
}

#if CUDART_VERSION >= 13000
TEST_CASE("the launches in a conditional body are candidates") {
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
  work.instantiate([&] { work.add_range(11, 13); });
  const cuctx::report r = work.fault_in(exec, 2);
  CHECK(verdict_of(r) == "candidates");
  CHECK(is_candidate(r, 2));
  CHECK(!is_candidate(r, 12));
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
