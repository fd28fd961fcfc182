// Deadlines, the watchdog, and the state on demand. Every kernel here ends by itself.
#include <chrono>
#include <vector>

#include "support/work.cuh"

using namespace test;
using namespace std::chrono_literals;

namespace {

void run_with_slow_third(cudaStream_t stream, int milliseconds) {
  for (int index = 0; index < 5; ++index) {
    CUCTX_SCOPE("step", index);
    CUCTX_LAUNCH(pause<>, {1, 1, 0, stream}, index == 2 ? milliseconds : 0, nullptr);
  }
}

}  // namespace

TEST_CASE("hang: a deadline names the launch that runs, on its own stream") {
  need_gpu();
  cudaStream_t stream = new_stream();
  cudaStream_t other = new_stream();
  CUCTX_LAUNCH(pause<>, {1, 1, 0, stream}, 0, nullptr);
  cuctx::synchronize(stream, 30s);
  CUCTX_LAUNCH(pause<>, {1, 1, 0, other}, 3000, nullptr);
  run_with_slow_third(stream, 3000);
  const cuctx::report r = recorded_report("hang", [&] { cuctx::synchronize(stream, 1s); });
  CHECK(blamed(r) == 2);
  CHECK(!r.sticky);
  CHECK(hint_list(r.hints) == "hang:likely");

  const cuctx::report state = cuctx::current_state();
  CHECK(state.blame.launches.size() == 2);
  CHECK(has(state.text(), "3 done, 1 running, 2 not started"));
  cuctx::synchronize(stream, 30s);
  cuctx::synchronize();
  CHECK(cuctx::current_state().blame.launches.empty());
}

TEST_CASE("a launch that waits for room isn't called hung") {
  need_gpu();
  int multiprocessors = 0;
  CUCTX_CHECK(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  cudaStream_t stream = new_stream();
  CUCTX_LAUNCH(pause<1>, {1, 1, 0, stream}, 0, nullptr);
  CUCTX_LAUNCH(pause<2>, {2 * multiprocessors, 1024, 0, new_stream()}, 2000, nullptr);
  usleep(300'000);
  CUCTX_LAUNCH(pause<1>, {1, 1024, 0, stream}, 0, nullptr);
  const cuctx::report r = report_of([&] { cuctx::synchronize(stream, 500ms); });
  CHECK(r.blame.launches.at(0).kernel == "test::pause<2>");
  cuctx::synchronize();
}

TEST_CASE("the watchdog reports a slow launch once, and a slow captured one too") {
  need_gpu();
  std::vector<cuctx::report> reports;
  cuctx::set_handler([&](const cuctx::report& r) { reports.push_back(r); });
  cudaStream_t stream = new_stream();
  const auto graph_of = [&](int milliseconds) {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    run_with_slow_third(stream, milliseconds);
    CUCTX_CHECK(cudaStreamEndCapture(stream, &graph));
    CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
    return exec;
  };
  {
    const cuctx::watchdog dog{1s};
    cudaGraphExec_t busy = graph_of(10);
    for (int i = 0; i < 150; ++i) CUCTX_CHECK(cudaGraphLaunch(busy, stream));
    run_with_slow_third(stream, 2500);
    CUCTX_CHECK(cudaGraphLaunch(graph_of(2500), stream));
    cuctx::synchronize();
  }
  for (const cuctx::report& r : reports) std::puts(r.text().c_str());
  REQUIRE(reports.size() == 2);
  CHECK(blamed(reports[0]) == 2);
  CHECK(blamed(reports[1]) == 2);
  CHECK(reports[1].blame.launches[0].captured());
}

TEST_CASE("CUCTX_WATCHDOG needs no change to the program") {
  need_gpu_unstarted();
  const child_result child = in_child([] {
    setenv("CUCTX_WATCHDOG", "0.5", 1);
    run_with_slow_third(nullptr, 2000);
    cuctx::synchronize();
  });
  CHECK(child.exit_code == 0);
  CHECK(has(child.output, "in step {index=2}"));
}
