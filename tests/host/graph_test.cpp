// Marks in execs, on the simulated driver.
#include <random>

#include "support/reports.hpp"
#include "support/simulated_runtime.hpp"

using namespace test;
using cuctx::mode;

namespace {

struct graphs {
  graphs() { gpu.renew(stream), gpu.load_marker(); }

  /// The launches from `first` to `last`. Kernel 99 is unwrapped.
  simulated_graph& capture(int first, int last, bool with_unwrapped = false) {
    simulated_stream captured;
    simulated_graph& graph = gpu.begin_capture(captured);
    for (int number = first; number <= last; ++number) {
      if (with_unwrapped && number == last) gpu.enqueue(captured, 99);
      launch(gpu, captured, number);
    }
    return graph;
  }

  static simulated_exec& instantiate(simulated_graph& graph) {
    cudaGraphExec_t exec = nullptr;
    CUCTX_CHECK(cudaGraphInstantiateWithFlags(&exec, graph.handle()));
    return simulated_exec::of(exec);
  }

  /// Of a kernel that is running in an unseen replay.
  cuctx::report report_in(const simulated_exec& exec, int kernel) {
    std::deque<operation> running = exec.work;
    gpu.advance_to(running, kernel);
    const cuctx::report r = as_if_faulted();
    gpu.advance_to(running, -2);
    return r;
  }

  simulated_driver& gpu = simulated_runtime::start();
  simulated_stream stream;
};

/// Edges are added in any order, and nodes of all kinds lie between the kernels.
simulated_graph& random_graph(simulated_driver& gpu, std::mt19937& random, int& kernels, bool may_nest) {
  simulated_graph& graph = gpu.graphs.emplace_back();
  std::vector<simulated_node*> nodes(1 + random() % 12);
  for (simulated_node*& node : nodes) {
    const auto kind = random() % 10;
    node = kind < 7 ? &graph.add_kernel(++kernels)
           : kind < 8
               ? &graph.add(CU_GRAPH_NODE_TYPE_HOST)
               : &graph.add(may_nest && kind == 8 ? CU_GRAPH_NODE_TYPE_GRAPH : CU_GRAPH_NODE_TYPE_EMPTY);
    if (node->type == CU_GRAPH_NODE_TYPE_GRAPH) node->child = &random_graph(gpu, random, kernels, false);
  }
  std::shuffle(nodes.begin(), nodes.end(), random);
  for (std::size_t tries = random() % (2 * nodes.size()); tries > 0; --tries) {
    const std::size_t from = random() % nodes.size();
    const std::size_t to = from + 1 + (random() % 2 == 0 ? 0 : random() % 4);
    const simulated_graph::node_list& outputs = nodes[from]->outputs;
    if (to < nodes.size() && std::count(outputs.begin(), outputs.end(), nodes[to]) == 0)
      graph.link(*nodes[from], *nodes[to]);
  }
  std::shuffle(graph.sinks.begin(), graph.sinks.end(), random);
  return graph;
}

}  // namespace

TEST_CASE_FIXTURE(graphs,
                  "a capture holds nothing of cuctx's, and its exec names each kernel in any replay") {
  simulated_graph& graph = capture(1, 3, true);
  CHECK(graph.nodes.size() == 4);
  const simulated_exec& exec = instantiate(graph);
  CHECK(graph.nodes.size() == 4);
  CHECK(exec.work.size() == 9);
  for (int replay = 0; replay < 2; ++replay) {
    for (const int number : {1, 2, 3})
      CHECK(summary(report_in(exec, number).blame) == "exact " + std::to_string(number));
    const cuctx::report unwrapped = report_in(exec, 99);
    CHECK(summary(unwrapped.blame) == "exact 0");
    CHECK(has(unwrapped.text(), "kernels::gather<<<(99,1,1), (1,1,1)>>>, a node of a graph"));
    CHECK(as_if_faulted().blame.launches.empty());
  }
}

TEST_CASE_FIXTURE(graphs, "any graph is given back as it was, and each of its kernels is named") {
  detail::this_process().chosen.in_graphs = detail::graph_marks::all;
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    int kernels = 0;
    simulated_graph& graph = random_graph(gpu, random, kernels, true);
    const std::string before = graph.listing();
    simulated_exec& exec = instantiate(graph);
    REQUIRE(graph.listing() == before);

    for (int number = 1; number <= kernels; ++number) {
      const cuctx::report r = report_in(exec, number);
      REQUIRE(verdict_of(r) == "exact");
      REQUIRE(r.blame.launches[0].grid[0] == number);
    }
    CUCTX_CHECK(cudaGraphExecDestroy(exec.handle()));
  }
  CHECK(detail::this_history().execs.count == detail::most_retired_execs);
}

TEST_CASE_FIXTURE(graphs,
                  "an exec that cuctx didn't see made gives candidates, and says how to narrow them") {
  const simulated_exec exec(capture(1, 3));
  launch(gpu, stream, 7);
  gpu.advance_to(*stream.queue, 7);
  const cuctx::report r = report_in(exec, 2);
  CHECK(summary(r.blame) == "candidates 7 1 2 3");
  CHECK(has(r.next_steps.at(0), "wrap `cudaGraphInstantiate` in CUCTX_CHECK"));
}

TEST_CASE_FIXTURE(graphs, "where the program wraps its replays, an idle graph is no candidate") {
  simulated_exec exec(capture(1, 3));
  CUCTX_CHECK(cudaGraphLaunch(exec.handle(), stream.handle()));
  launch(gpu, stream, 7);
  gpu.advance_to(*stream.queue, 2);
  const cuctx::blame_info blame = as_if_faulted().blame;
  CHECK(has(summary(blame), "candidates 1 2 3 "));
  CHECK(blame.launches.back().kind == cuctx::launch_kind::replay);
  CHECK(has(as_if_faulted().blame.replay.value().kernel, "cudaGraphLaunch"));
  gpu.advance_to(*stream.queue, 7);
  CHECK(summary(as_if_faulted().blame) == "exact 7");
}

TEST_CASE_FIXTURE(graphs, "a graph that can't have marks, or isn't to, is left alone") {
  simulated_graph& graph = capture(1, 2);
  std::string advice;
  SUBCASE("memory nodes") { graph.add(CU_GRAPH_NODE_TYPE_MEM_ALLOC), advice = "without the graph"; }
  SUBCASE("the setting") {
    detail::this_process().chosen.in_graphs = detail::graph_marks::off;
    advice = "CUCTX_GRAPH_MARKS=all";
  }
  const std::string before = graph.listing();
  simulated_exec& exec = instantiate(graph);
  CHECK(graph.listing() == before);
  CHECK(exec.work.size() == 2);
  const cuctx::report r = report_in(exec, 2);
  CHECK(summary(r.blame) == "candidates 1 2");
  CHECK(has(r.next_steps.at(0), advice));
}

TEST_CASE_FIXTURE(graphs, "past the limit of live marks, one stands for 32 kernels") {
  simulated_exec& large = instantiate(capture(1, 8200));
  CHECK(large.work.size() == 2 * 8200 + 1);
  const simulated_exec& sparse = instantiate(capture(1, 70));
  CHECK(sparse.work.size() == 70 + 4);
  const cuctx::report r = report_in(sparse, 40);
  REQUIRE(r.blame.launches.size() == 32);
  CHECK(r.blame.launches[0].line == 33);
  CHECK(has(r.next_steps.at(0), "CUCTX_GRAPH_MARKS=all"));
  CUCTX_CHECK(cudaGraphExecDestroy(large.handle()));
  CHECK(summary(report_in(instantiate(capture(1, 70)), 40).blame) == "exact 40");
}

TEST_CASE_FIXTURE(graphs, "a node that was edited keeps its line, and a copy of one finds it") {
  simulated_graph& graph = capture(1, 2);
  graph.nodes.back().work.kernel = 5;
  CHECK(summary(report_in(instantiate(graph), 5).blame) == "exact 2");

  capture(11, 12);
  simulated_graph& copy = gpu.graphs.emplace_back();
  copy.add_kernel(12, {&copy.add_kernel(11)});
  const cuctx::report r = report_in(instantiate(copy), 12);
  CHECK(summary(r.blame) == "exact 12");
  CHECK(has(r.text(), "the node is a copy of the captured launch"));
}

TEST_CASE_FIXTURE(graphs, "a copy takes no launch if the driver can't tell its arguments") {
  cuctx::detail::driver_table.cuFuncGetParamInfo.address = nullptr;
  capture(11, 11);
  simulated_graph& copy = gpu.graphs.emplace_back();
  copy.add_kernel(11);
  CHECK(!has(report_in(instantiate(copy), 11).text(), "the node is a copy of the captured launch"));
}

TEST_CASE_FIXTURE(graphs, "an exec that was destroyed in the middle of a replay is still blamed") {
  simulated_exec& exec = instantiate(capture(1, 2));
  gpu.advance_to(exec.work, 2);
  CUCTX_CHECK(cudaGraphExecDestroy(exec.handle()));
  for (int others = 0; others < 20; ++others)
    CUCTX_CHECK(cudaGraphExecDestroy(instantiate(capture(3, 4)).handle()));
  CHECK(summary(as_if_faulted().blame) == "exact 2");
}

TEST_CASE_FIXTURE(graphs, "captures that cuctx lost track of are kept up to a limit, and the loss is told") {
  simulated_exec first(capture(1, 2));
  for (int others = 0; others < 70; ++others) capture(1, 1000);
  CHECK(detail::this_history().captured_launches < detail::most_captured_launches + 1100);
  CUCTX_CHECK(cudaGraphLaunch(first.handle(), stream.handle()));
  gpu.advance_to(*stream.queue, 2);
  const cuctx::report r = as_if_faulted();
  CHECK(verdict_of(r) == "unknown");
  CHECK(r.blame.launches_lost == 5002);
}

TEST_CASE_FIXTURE(graphs, "an exec that took another's handle unseen isn't taken for it") {
  simulated_exec& exec = instantiate(capture(1, 2));
  simulated_exec other(capture(5, 5));
  CUCTX_CHECK(cudaGraphLaunch(other.handle(), stream.handle()));
  exec = simulated_exec(capture(11, 12));
  CUCTX_CHECK(cudaGraphLaunch(exec.handle(), stream.handle()));
  gpu.advance_to(*stream.queue, 12);
  simulated_stream beside;
  gpu.renew(beside);
  launch(gpu, beside, 7);
  gpu.advance_to(*beside.queue, 7);
  CHECK(summary(as_if_faulted().blame) == "candidates 7 5 11 12");
}

TEST_CASE_FIXTURE(graphs, "a replay stays a candidate if its node has been edited since") {
  simulated_graph& graph = capture(1, 2);
  simulated_exec& exec = instantiate(graph);
  CUCTX_CHECK(cudaGraphLaunch(exec.handle(), stream.handle()));
  gpu.advance_to(*stream.queue, 2);
  CHECK(summary(as_if_faulted().blame) == "exact 2");
  struct {
    static cudaError_t cudaGraphExecKernelNodeSetParams() { return cudaSuccess; }
  } unseen;
  SUBCASE("by a call that cuctx follows") {
    detail::edit_kernel_node(&exec, graph.nodes.back().handle(), nullptr, {});
  }
  SUBCASE("by one that it only knows of") { CUCTX_CHECK(unseen.cudaGraphExecKernelNodeSetParams()); }
  const cuctx::blame_info blame = as_if_faulted().blame;
  CHECK(blame.verdict == cuctx::verdict::candidates);
  CHECK(blame.launches.back().kind == cuctx::launch_kind::replay);
}

TEST_CASE_FIXTURE(graphs, "an expression that brings its stream into a capture leaves no mark there") {
  simulated_graph& graph = gpu.graphs.emplace_back();
  CUCTX_ASYNC(stream.handle(), stream.capture = &graph, gpu.enqueue(stream, 1));
  CHECK(graph.nodes.size() == 1);
}

TEST_CASE_FIXTURE(graphs, "an update that cuctx didn't see gets a hint only if an exec has marks") {
  const auto hints = [] {
    return hint_list(report_of([] { CUCTX_CHECK(cudaErrorGraphExecUpdateFailure); }).hints);
  };
  CHECK(hints().empty());
  instantiate(capture(1, 1));
  CHECK(hints() == "unwrapped-graph-update:likely");
}
