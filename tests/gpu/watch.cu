// Launches that nobody wrapped, under a cuctx::watch.
#include <cuctx/adapters/cupti.hpp>
#include <cuctx/detail/entry/watch/cupti_library.hpp>

#include "support/work.cuh"

using namespace test;

namespace {

__global__ void slow_primary() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const std::uint64_t start = nanoseconds(); nanoseconds() - start < 1'000'000'000;) {
  }
}

}  // namespace

TEST_CASE("a watch names an unwrapped launch, with its scopes") {
  need_gpu();
  const reduction work;
  const cuctx::watch watch;
  REQUIRE(watch.active());
  const cuctx::report r =
      fault_of([&] { work.run_many(300, 212, fault::bad_store, new_stream(), form::unwrapped); });
  CHECK(blamed(r) == 212);
  CHECK(r.blame.launches[0].kernel == "kernels::reduce<float>");
  CHECK(r.blame.launches[0].grid[0] == reduction::rows);
}

TEST_CASE("under a watch, an unwrapped launch has its arguments") {
  need_gpu();
  int on_host = 0;
  const cuctx::watch watch;
  const cuctx::report r = fault_of([&] { pause<<<1, 1>>>(3, &on_host); });
  CHECK(has(r.text(), "#1=3, #2=0x"));
  CHECK(r.hints.at(0).id == "host-pointer");
}

TEST_CASE("under a watch, a wrapped <<<>>> has its arguments, by their names") {
  need_gpu();
  int on_host = 0;
  const int milliseconds = 3;
  const cuctx::watch watch;
  const cuctx::report r = fault_of([&] { CUCTX_CHECK(pause<<<1, 1>>>(milliseconds, &on_host)); });
  CHECK(has(r.text(), "milliseconds=3, &on_host=0x"));
  CHECK(r.hints.at(0).id == "host-pointer");
}

TEST_CASE("under a watch, a wrapped <<<>>> keeps its arguments and scopes in a graph") {
  need_gpu();
  int* stray = stray_address();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  const cuctx::watch watch;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  for (int index = 0; index < 3; ++index) {
    CUCTX_SCOPE("layer", index);
    CUCTX_CHECK(pause<<<1, 1, 0, stream>>>(index, index == 1 ? stray : nullptr));
  }
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&exec, graph) == cudaSuccess);
  const cuctx::report r = fault_of([&] { cudaGraphLaunch(exec, stream); });
  CHECK(blamed(r) == 1);
  CHECK(r.blame.launches[0].arguments.at(1).value.bits == reinterpret_cast<std::uintptr_t>(stray));
}

TEST_CASE("with libcuctx.so, a watch keeps call stacks") {
  need_gpu();
  REQUIRE(dlopen(CUCTX_TEST_BINARY_DIR "/libcuctx.so", RTLD_NOW) != nullptr);
  const reduction work;
  const cuctx::watch watch;
  const cuctx::report r =
      fault_of([&] { work.run_many(30, 21, fault::bad_store, new_stream(), form::unwrapped); });
  CHECK(r.blame.launches.at(0).occurrence == 22);
  CHECK(has(r.text(), "in test::reduction::run_many"));
}

TEST_CASE("a watch counts each launch, copy and memset once, and stops when it ends") {
  need_gpu();
  const reduction work;
  cudaStream_t stream = new_stream();
  {
    const cuctx::watch watch;
    for (const form how : {form::launch_macro, form::chevrons, form::unwrapped})
      work.run(0, fault::none, stream, how);
    cudaMemsetAsync(work.sums, 0, 64, stream);
    cudaMemcpyAsync(work.sums, work.values, 64, cudaMemcpyDeviceToDevice, stream);
  }
  work.run(0, fault::none, stream, form::unwrapped);
  cuctx::synchronize();
  CHECK(cuctx::current_state().blame.streams.at(0).done == 5);
  const cuctx::watch again;
  CHECK(fault_of([&] { work.run(1, fault::bad_load, stream); }).blame.launches.at(0).tensors.size() == 2);
}

TEST_CASE("a watch doesn't blame a launch that only waits for another stream") {
  need_gpu();
  const reduction work;
  int* stray = stray_address();
  cudaStream_t streams[] = {new_stream(), new_stream()};
  cudaEvent_t event = nullptr;
  CUCTX_CHECK(cudaEventCreate(&event));
  const cuctx::watch watch;
  work.run(1, fault::none, streams[1], form::unwrapped);
  const cuctx::report r = fault_of([&] {
    const cuctx::scope job{"job", cuctx::value("index", 2)};
    pause<<<1, 1, 0, streams[0]>>>(200, stray);
    cudaEventRecord(event, streams[0]);
    cudaStreamWaitEvent(streams[1], event);
    work.run(3, fault::none, streams[1], form::unwrapped);
  });
  CHECK(blamed(r) == 2);
}

TEST_CASE("a watch blames a launch in a graph") {
  need_gpu();
  int* data = device_array<int>(2);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  const cuctx::watch watch;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  for (int index = 1; index <= 5; ++index) {
    CUCTX_SCOPE("layer", index);
    triggered<<<1, 1, 0, stream>>>(data, index, data + 1);
  }
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&exec, graph) == cudaSuccess);
  for (int i = 0; i < 10; ++i) cudaGraphLaunch(exec, stream);
  cuctx::synchronize();
  CHECK(read_back(data + 1) == 50);
  put_value(data, 4);
  const cuctx::report r = fault_of([&] { cudaGraphLaunch(exec, stream); });
  CHECK(blamed(r) == 4);
  CHECK(r.blame.replay.value().kernel == "cuGraphLaunch");
}

TEST_CASE("under a watch, a dependent launch overlaps its primary, and both are candidates") {
  need_sm90();
  int* stray = stray_address();
  const cuctx::watch watch;
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, new_stream(), &attribute, 1};
  pause<<<1, 1, 0, config.stream>>>(0, nullptr);
  const cuctx::report r = fault_of([&] {
    slow_primary<<<1, 1, 0, config.stream>>>();
    cudaLaunchKernelEx(&config, pause<>, 0, stray);
  });
  REQUIRE(r.blame.launches.size() == 2);
  // The later one leads, for its stray argument.
  CHECK(r.blame.launches[0].kernel == "test::pause<0>");
  CHECK(r.blame.launches[1].kernel == "slow_primary");
}

TEST_CASE("under a watch, a launch that waits for the default stream's turn doesn't hang") {
  need_gpu();
  std::vector<cuctx::report> reports;
  cuctx::set_handler([&](const cuctx::report& r) { reports.push_back(r); });
  cudaStream_t blocking = new_stream(cudaStreamDefault);
  const cuctx::watch watch;
  pause<1><<<1, 1>>>(0, nullptr);
  pause<2><<<1, 1>>>(0, nullptr);
  {
    const cuctx::watchdog dog{std::chrono::seconds(1)};
    pause<2><<<1, 1, 0, blocking>>>(2500, nullptr);
    pause<1><<<1, 1>>>(0, nullptr);
    cuctx::synchronize();
  }
  REQUIRE(reports.size() == 1);
  REQUIRE(verdict_of(reports[0]) == "exact");
  CHECK(reports[0].blame.launches[0].kernel == "test::pause<2>");
}

TEST_CASE("a watch steps aside when a profiler has CUPTI") {
  need_gpu();
  const cuctx::detail::cupti_library cupti;
  CUpti_SubscriberHandle profiler = nullptr;
  REQUIRE(cupti.subscribe(
              &profiler, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr) ==
          CUPTI_SUCCESS);
  const cuctx::watch watch;
  CHECK(!watch.active());
  reduction().run(0);
  cuctx::synchronize();
}

TEST_CASE("cuctx run explains unmodified programs, and their children") {
  need_gpu_unstarted();
  const scratch_folder folder;
  const child_result faulted =
      run("./cuctx run --report " + folder.path + "/r.json -- sh -c './migrate_before; exit $?'");
  CHECK(faulted.exit_code == 1);
  CHECK(has(faulted.output, "faulted  add_bias<<<(1,1,1), (256,1,1)>>>"));
  CHECK(json_at(content_of(folder.path + "/r.json"), "/blame/verdict") == R"("exact")");
  if (!has(run("./cuctx doctor").output, ", sm_8"))
    CHECK(has(run("./cuctx run -- ./unwrapped_sm80").output, "] arch-mismatch"));
}

TEST_CASE("under a watch, every exec of a graph takes the same child graphs, again and again") {
  need_gpu();
  const reduction work;
  const cuctx::watch watch;
  cudaStream_t stream = new_stream();
  cudaGraph_t children[3] = {};
  for (cudaGraph_t& child : children) {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 2; ++i) work.run(i, fault::none, stream, form::unwrapped);
    REQUIRE(cudaStreamEndCapture(stream, &child) == cudaSuccess);
  }
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphCreate(&graph, 0);
  cudaGraphAddChildGraphNode(&node, graph, nullptr, 0, children[0]);
  for (int i = 0; i < 3; ++i) {
    cudaGraphExec_t exec = nullptr;
    REQUIRE(cudaGraphInstantiate(&exec, graph) == cudaSuccess);
    for (cudaGraph_t child : children) {
      CHECK(cudaGraphExecChildGraphNodeSetParams(exec, node, child) == cudaSuccess);
#if CUDART_VERSION >= 12020
      cudaGraphNodeParams p{};
      p.type = cudaGraphNodeTypeGraph;
      p.graph.graph = child;
      CHECK(cudaGraphExecNodeSetParams(exec, node, &p) == cudaSuccess);
      CHECK(p.graph.graph == child);
#endif
    }
    cudaGraphLaunch(exec, stream);
  }
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}
