// Streams, threads, dependent launches, resets and forks.
#include <thread>
#include <vector>

#include "support/work.cuh"

using namespace test;

namespace {

/// Triggers its dependents at once, and then waits a while for one of them to raise `flags[0]`.
__global__ void lead(volatile int* flags, int milliseconds) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const std::uint64_t start = nanoseconds();
       flags[0] == 0 && nanoseconds() - start < milliseconds * 1'000'000ULL;) {
  }
  flags[1] = flags[0];
  flags[2] = 41;
}

__global__ void follow(volatile int* flags, int* stray) {
  if (stray != nullptr) *stray = 1;
  flags[0] = 1;
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  flags[3] = flags[2] + 1;
}

void run_chain(int* flags, cudaStream_t stream, bool declared, int* stray = nullptr) {
  CUCTX_CHECK(cudaMemsetAsync(flags, 0, 4 * sizeof(int), stream));
  const cuctx::launch_config config{1, 1, 0, stream};
  {
    const cuctx::scope first{"lead", cuctx::value("index", 1)};
    CUCTX_LAUNCH(lead, declared ? config.primary() : config, flags, 200);
  }
  const cuctx::scope second{"follow", cuctx::value("index", 2)};
  CUCTX_LAUNCH(follow, config.dependent(), flags, stray);
}

void load_chain_kernels() {
  cudaFuncAttributes attributes{};
  CUCTX_CHECK(cudaFuncGetAttributes(&attributes, lead));
  CUCTX_CHECK(cudaFuncGetAttributes(&attributes, follow));
}

}  // namespace

TEST_CASE("a fault on the per-thread stream of a thread that has ended") {
  need_gpu();
  const reduction work;
  int* stray = stray_address();
  const cuctx::scope request{"request", cuctx::value("id", 9)};
  const cuctx::saved_scopes saved = cuctx::saved_scopes::here();
  for (int index = 0; index < 20; ++index) {
    std::thread([&] {
      const cuctx::resumed_scopes resumed{saved};
      CUCTX_SCOPE("worker", index);
      CUCTX_LAUNCH(pause<>, {1, 1, 0, cudaStreamPerThread}, index == 19 ? 200 : 0,
                   index == 19 ? stray : nullptr);
      if (index < 19) cuctx::synchronize(cudaStreamPerThread);
    }).join();
  }
  const cuctx::report r = fault_of([] {});
  CHECK(blamed(r) == 19);
  CHECK(blamed(r, "id") == 9);
  CHECK(r.blame.launches[0].thread != r.noticed.thread);
}

TEST_CASE("a destroyed stream's launch is still blamed after its handle was reused") {
  need_gpu();
  const reduction work;
  int* stray = stray_address();
  work.run(0);
  const cuctx::report r = fault_of([&] {
    for (int index = 0; index < 300; ++index) {
      cudaStream_t stream = new_stream();
      CUCTX_SCOPE("job", index);
      CUCTX_LAUNCH(pause<>, {1, 1, 0, stream}, index == 297 ? 500 : 0, index == 297 ? stray : nullptr);
      if (index < 297) cuctx::synchronize(stream);
      CUCTX_CHECK(cudaStreamDestroy(stream));
    }
  });
  // The two streams after it inherit its handle, and with that get no end marks.
  CHECK(scope_value(r.blame.launches.at(0).scopes, "index") == 297);
  CHECK(r.blame.launches.size() <= 3);
}

TEST_CASE("threads that share a stream never hide the culprit") {
  need_gpu();
  const reduction work;
  cudaStream_t stream = new_stream();
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      try {
        for (int index = t * 200; index < t * 200 + 200; ++index)
          work.run(index, index == 470 ? fault::bad_store : fault::none, stream);
      } catch (const cuctx::fatal_error& e) {
        CHECK(is_candidate(e.report(), 470));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  const cuctx::report r = fault_of([] {});
  CHECK(is_candidate(r, 470));
  CHECK(r.blame.launches.size() <= 4);
}

TEST_CASE("concurrent launches are candidates, and the one with a bad argument ranks first") {
  need_gpu();
  int* gone = nullptr;
  cudaStream_t streams[] = {new_stream(), new_stream(cudaStreamDefault), new_stream()};
  for (cudaStream_t stream : streams) CUCTX_LAUNCH(pause<>, {1, 1, 0, stream}, 0, nullptr);
  CUCTX_CHECK(cudaMalloc(&gone, 64 << 20));
  CUCTX_CHECK(cudaFree(gone));
  save_next_evidence("three-streams");
  const cuctx::report r = fault_of([&] {
    for (int index = 0; index < 3; ++index) {
      CUCTX_SCOPE("job", index);
      CUCTX_LAUNCH(pause<>, {1, 1, 0, streams[index]}, index == 1 ? 300 : 3000, index == 1 ? gone : nullptr);
      CUCTX_LAUNCH(pause<>, {1, 1, 0, streams[index]}, 0, nullptr);
    }
  });
  REQUIRE(verdict_of(r) == "candidates");
  REQUIRE(r.blame.launches.size() == 3);
  CHECK(scope_value(r.blame.launches[0].scopes, "index") == 1);
  CHECK(r.hints.at(0).id == "freed-pointer");
  CHECK(has(r.text(), "1 done, 1 running, 1 not started"));
  CHECK(has(r.text(), "CUCTX_SYNC=pause"));
  CHECK(has(r.text(), "build with -lineinfo and add -DCUCTX_DUMP"));
}

TEST_CASE("dependent launches keep their overlap and their order") {
  need_sm90();
  load_chain_kernels();
  int* flags = device_array<int>(4);
  cudaStream_t stream = new_stream();
  const auto overlapped = [&](bool declared) {
    run_chain(flags, stream, declared);
    cuctx::synchronize(stream);
    CHECK(read_back(flags + 3) == 42);
    return read_back(flags + 1) == 1;
  };
  SUBCASE("declared as primary") { CHECK(overlapped(true)); }
  SUBCASE("not declared") { CHECK(overlapped(false)); }
}

TEST_CASE("a fault in a dependent launch's prologue isn't put on its primary") {
  need_sm90();
  load_chain_kernels();
  int* stray = stray_address();
  const reduction work;
  cudaStream_t stream = new_stream();
  const cuctx::report r = fault_of([&] {
    work.run(0, fault::none, stream);
    run_chain(device_array<int>(4), stream, true, stray);
    work.run(3, fault::none, stream);
  });
  CHECK(verdict_of(r) == "candidates");
  CHECK(r.blame.launches.size() == 2);
  CHECK(is_candidate(r, 2));
}

TEST_CASE("a fault in an unwrapped dependent launch isn't put on its primary alone") {
  need_sm90();
  load_chain_kernels();
  int* stray = stray_address();
  int* flags = device_array<int>(4);
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, new_stream(), &attribute, 1};
  CHECK(verdict_of(fault_of([&] {
          CUCTX_LAUNCH(lead, {1, 1, 0, config.stream}, flags, 1000);
          cudaLaunchKernelEx(&config, follow, flags, stray);
        })) == "candidates");
}

TEST_CASE("a launch after a chain is blamed exactly, in a graph too") {
  need_sm90();
  int* flags = device_array<int>(4);
  const reduction work;
  cudaStream_t stream = new_stream();
  run_chain(flags, stream, true);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  run_chain(flags, stream, true);
  work.run(3, fault::bad_store, stream);
  CUCTX_CHECK(cudaStreamEndCapture(stream, &graph));
  CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
  CHECK(blamed(fault_of([&] { CUCTX_CHECK(cudaGraphLaunch(exec, stream)); })) == 3);
}

TEST_CASE("blame and assertions survive an unwrapped cudaDeviceReset") {
  need_gpu();
  for (int round = 0; round < 2; ++round) {
    reduction().run_many(100, -1, fault::none);
    REQUIRE(cudaDeviceReset() == cudaSuccess);
  }
  CUCTX_LAUNCH(pause<>, {1, 1}, 0, nullptr);
  const reduction work;
  CHECK(blamed(fault_of([&] { work.run_many(100, 61, fault::bad_load); })) == 61);
}

TEST_CASE("a child forked before CUDA starts has a history of its own") {
  need_gpu_unstarted();
  const cuctx::scope job{"job", cuctx::value("id", 5)};
  const child_result child = in_child([] {
    const reduction work;
    fault_of([&] { work.run_many(50, 31, fault::bad_store); });
  });
  CHECK(has(child.output, "in step {index=31}"));
  CHECK(has(child.output, "in job {id=5}"));
  reduction().run(0);
  cuctx::synchronize();
}

TEST_CASE("forked-process: a child forked after CUDA started") {
  need_gpu();
  const reduction work;
  work.run(0);
  const child_result child = in_child([&] { recorded_report("forked-process", [&] { work.run(1); }); });
  CHECK(child.exit_code == 0);
  CHECK(has(child.output, "] forked-process"));
  work.run(2);
  cuctx::synchronize();
}
