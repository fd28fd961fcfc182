// From the launch macros to the thrown report, on the simulated runtime.
#include "support/reports.hpp"
#include "support/simulated_runtime.hpp"

using namespace test;
using cuctx::mode;

namespace {

void gather(int, const float*, int) {}

struct program {
  program() {
    gpu.renew(stream);
    simulated_runtime::add_kernel(reinterpret_cast<const void*>(gather), "_ZN7kernels6gatherEiPKfi");
  }

  static constexpr int launch_line = __LINE__ + 4;
  void step(int index, simulated_stream& on) {
    const int rows = 10 * index;
    CUCTX_SCOPE("step", index);
    CUCTX_LAUNCH(gather, {4, 128, 256, on.handle()}, index, cuctx::tensor("table", table, {rows, 8}), rows);
  }

  static constexpr int async_line = __LINE__ + 3;
  void library_step(int index) {
    CUCTX_SCOPE("library step", index);
    CUCTX_ASYNC(stream.handle(), gpu.enqueue(stream, index));
  }

  static constexpr int replay_line = __LINE__ + 3;
  void replay(int index, cudaGraphExec_t exec) {
    CUCTX_SCOPE("replay", index);
    CUCTX_REPLAY(stream.handle(), ::cudaGraphLaunch(exec, stream.handle()));
  }

  static constexpr int wait_line = __LINE__ + 1;
  void wait() { CUCTX_CHECK(cudaStreamSynchronize(stream.handle())); }

  /// Makes three steps and waits for them.
  template <class Step>
  cuctx::report fault_in(int kernel, Step make_step) {
    gpu.faulting_kernel = kernel;
    return report_of([&] {
      CUCTX_SCOPE("job");
      for (int index = 1; index <= 3; ++index) make_step(index);
      wait();
    });
  }

  cuctx::report fault_in_second_launch() {
    return fault_in(2, [&](int index) { step(index, stream); });
  }

  /// Captures the launches 11 to 13, and replays them three times. Launch 12 faults in the second replay.
  cuctx::report fault_in_second_replay() {
    simulated_stream captured;
    cudaGraphExec_t exec = nullptr;
    gpu.load_marker();
    simulated_graph& graph = gpu.begin_capture(captured);
    for (int index = 11; index <= 13; ++index) step(index, captured);
    CUCTX_CHECK(cudaGraphInstantiateWithFlags(&exec, graph.handle()));
    return fault_in(0, [&](int index) {
      if (index == 2) wait(), gpu.faulting_kernel = 12;
      replay(index, exec);
    });
  }

  void check_second_launch(const cuctx::launch_info& launch) {
    CHECK(launch.kernel == "kernels::gather");
    CHECK(has(launch.file, "launch_test.cpp"));
    CHECK(launch.line == launch_line);
    CHECK(launch.stream == reinterpret_cast<std::uintptr_t>(stream.handle()));
    CHECK(launch.grid[0] == 4);
    CHECK(launch.block[0] == 128);
    CHECK(launch.shared_bytes == 256);
    REQUIRE(launch.arguments.size() == 3);
    CHECK(launch.arguments[0].value.integer() == 2);
    CHECK(launch.arguments[2].value.name == "rows");
    CHECK(launch.arguments[2].value.integer() == 20);
    REQUIRE(launch.tensors.size() == 1);
    CHECK(launch.tensors[0].name == "table");
    CHECK(launch.tensors[0].address == reinterpret_cast<std::uintptr_t>(table));
    CHECK(launch.tensors[0].shape == std::vector<std::int64_t>{20, 8});
    REQUIRE(launch.scopes.size() == 2);
    CHECK(scope_value(launch.scopes, "index") == 2);
    CHECK(launch.scopes[1].name == "job");
  }

  simulated_driver& gpu = simulated_runtime::start();
  simulated_stream stream;
  const float* table = reinterpret_cast<const float*>(std::uintptr_t{0x7f0000000000});
};

/// The simulated driver knows no allocation, so every pointer looks wrong to `sync` mode.
struct program_in_sync_mode : program {
  program_in_sync_mode() { cuctx::skip_check("host-pointer"), cuctx::skip_check("freed-pointer"); }
  cuctx::mode_guard guard{mode::sync};
};

struct program_in_record_mode : program {
  cuctx::mode_guard guard{mode::record};
};

}  // namespace

TEST_CASE_FIXTURE(program, "in trace mode, the launch that faulted is named at the next wait") {
  const cuctx::report r = fault_in_second_launch();
  CHECK(r.sticky);
  CHECK(r.status.code == cudaErrorIllegalAddress);
  CHECK(blamed(r) == 2);
  check_second_launch(r.blame.launches[0]);
  CHECK(r.blame.launches_since == 1);
  CHECK(r.noticed.line == wait_line);
  CHECK(has(r.text(), "kernels::gather<<<(4,1,1), (128,1,1), 256>>>"));
  CHECK(has(r.text(), "in step {index=2}"));
  CHECK(json_at(r.json(), "/blame/launches/0/kernel") == R"("kernels::gather")");
}

TEST_CASE_FIXTURE(program_in_record_mode,
                  "in record mode, nothing is marked and every launch is a candidate") {
  step(9, stream);
  CHECK(stream.queue->size() == 1);
  wait();
  const cuctx::report r = fault_in_second_launch();
  CHECK(verdict_of(r) == "candidates");
  REQUIRE(r.blame.launches.size() == 3);
  check_second_launch(r.blame.launches[1]);
}

TEST_CASE_FIXTURE(program_in_sync_mode, "in sync mode, the launch that faults is the one that throws") {
  const cuctx::report r = fault_in_second_launch();
  CHECK(blamed(r) == 2);
  check_second_launch(r.blame.launches[0]);
  CHECK(r.noticed.line == launch_line);
  CHECK(has(r.text(), "at once"));
}

TEST_CASE_FIXTURE(program_in_sync_mode,
                  "sync mode refuses a narrowed argument, unless that check is skipped") {
  const std::int64_t rows = std::int64_t{1} << 32;
  const auto launch_it = [&] { CUCTX_LAUNCH(gather, {1, 1, 0, stream.handle()}, 1, table, rows); };
  gpu.faulting_kernel = 1;
  const cuctx::report refusal = report_of(launch_it);
  CHECK(refusal.status.name == "launch_refused");
  CHECK(has(hint_text(refusal.hints, "narrowed-argument"), "4294967296"));
  CHECK(stream.queue->empty());
  cuctx::skip_check("narrowed-argument");
  CHECK_THROWS_AS(launch_it(), cuctx::fatal_error);
}

TEST_CASE_FIXTURE(program, "a launch that CUDA refuses is the call's own error, and is never blamed later") {
  const cuctx::report r =
      report_of([&] { CUCTX_LAUNCH(gather, {1, 2048, 0, stream.handle()}, 9, table, 0); });
  CHECK(r.status.code == cudaErrorInvalidConfiguration);
  CHECK(verdict_of(r) == "call");
  CHECK(r.blame.launches.at(0).block[0] == 2048);
  CHECK(blamed(fault_in_second_launch()) == 2);
}

TEST_CASE_FIXTURE(program, "a launch with attributes is recorded with them, on the default stream") {
  gpu.faulting_kernel = 1;
  CUCTX_LAUNCH(gather, cuctx::launch_config(4, 32).cluster(2).cooperative(), 1, table, 0);
  const cuctx::report r = report_of([] { cuctx::synchronize(cudaStreamLegacy); });
  REQUIRE(verdict_of(r) == "exact");
  CHECK(r.blame.launches[0].cluster[0] == 2);
  CHECK(r.blame.launches[0].cooperative);
  CHECK(r.blame.launches[0].stream == 1);
}

TEST_CASE_FIXTURE(program, "a fault in unwrapped work is placed between its neighbours") {
  const cuctx::report r =
      fault_in(2, [&](int index) { index == 2 ? gpu.enqueue(stream, 2) : step(index, stream); });
  CHECK(verdict_of(r) == "outside");
  CHECK(scope_value(r.blame.after.value().scopes, "index") == 1);
  CHECK(scope_value(r.blame.before.value().scopes, "index") == 3);
}

TEST_CASE_FIXTURE(program, "a launch after a fault repeats the first report") {
  fault_in_second_launch();
  const cuctx::report again = report_of([&] { step(4, stream); });
  CHECK(again.sticky);
  CHECK(blamed(again) == 2);
  CHECK(again.noticed.line == launch_line);
  CHECK(again.first_noticed.value().line == wait_line);
  CHECK(find_hint(again.hints, "earlier-fault") != nullptr);
}

TEST_CASE_FIXTURE(program, "in trace mode, CUCTX_ASYNC names its expression") {
  const cuctx::report r = fault_in(2, [&](int index) { library_step(index); });
  CHECK(blamed(r) == 2);
  CHECK(r.blame.launches[0].kind == cuctx::launch_kind::expression);
  CHECK(r.blame.launches[0].kernel == "gpu.enqueue(stream, index)");
  CHECK(r.blame.launches[0].line == async_line);
  CHECK(r.noticed.line == wait_line);
}

TEST_CASE_FIXTURE(program_in_record_mode, "in record mode, each CUCTX_ASYNC is a candidate") {
  const cuctx::report r = fault_in(2, [&](int index) { library_step(index); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(r.blame.launches.size() == 3);
  CHECK(is_candidate(r, 2));
}

TEST_CASE_FIXTURE(program_in_sync_mode, "in sync mode, CUCTX_ASYNC throws at once") {
  const cuctx::report r = fault_in(2, [&](int index) { library_step(index); });
  CHECK(blamed(r) == 2);
  CHECK(r.noticed.line == async_line);
}

TEST_CASE_FIXTURE(program, "a launch inside CUCTX_ASYNC is named in place of the wrapper") {
  const cuctx::report r = fault_in(2, [&](int index) { CUCTX_ASYNC(stream.handle(), step(index, stream)); });
  CHECK(blamed(r) == 2);
  check_second_launch(r.blame.launches[0]);
}

TEST_CASE_FIXTURE(program, "in trace mode, CUCTX_REPLAY names the captured launch and the replay") {
  const cuctx::report r = fault_in_second_replay();
  CHECK(blamed(r) == 12);
  CHECK(r.blame.launches[0].captured());
  CHECK(r.blame.launches[0].arguments.at(2).value.integer() == 120);
  CHECK(r.blame.replay.value().line == replay_line);
  CHECK(scope_value(r.blame.replay.value().scopes, "index") == 2);
  CHECK(r.noticed.line == wait_line);
}

TEST_CASE_FIXTURE(program_in_record_mode, "in record mode, the replays since the last wait are candidates") {
  const cuctx::report r = fault_in_second_replay();
  CHECK(verdict_of(r) == "candidates");
  CHECK(!is_candidate(r, 1));
  CHECK(is_candidate(r, 2));
  CHECK(is_candidate(r, 3));
}

TEST_CASE_FIXTURE(program_in_sync_mode, "in sync mode, CUCTX_REPLAY throws at once") {
  const cuctx::report r = fault_in_second_replay();
  CHECK(blamed(r) == 12);
  CHECK(scope_value(r.blame.replay.value().scopes, "index") == 2);
  CHECK(r.noticed.line == replay_line);
}
