// CUCTX_DEVICE_ASSERT. gather.cuh asserts too, in another file of this program.
#include <cuda_fp16.h>

#include "kernels/reduce.cuh"

// From here on only: the reduction is shared with files that need its `assert`.
#define NDEBUG

#include "support/work.cuh"

using namespace test;

namespace {

__global__ void all_fail(int limit, const float* address) {
  const unsigned long long id = blockIdx.x * 1024ULL + threadIdx.x;
  const __half scale = 0.5F;
  CUCTX_DEVICE_ASSERT(limit > 0, limit, id, scale, 0.1F, address, limit < 0);
}
constexpr int assertion_line = __LINE__ - 2;

// clang-format off
__global__ void shifts(int i, int j) { CUCTX_DEVICE_ASSERT(i > j, i << 2, j >> 1, i < j, j > (i), j); }
// clang-format on

void expect_values(const cuctx::report& r) {
  const cuctx::assertion_info& a = r.assertion.value();
  CHECK(r.status.code == cudaErrorAssert);
  CHECK(a.condition == "limit > 0");
  CHECK(has(a.file, "assertion_test.cu"));
  CHECK(a.line == assertion_line);
  REQUIRE(a.values.size() == 6);
  CHECK(a.values[0].integer() == -3);
  CHECK(a.values[1].integer() == a.block[0] * 1024 + a.thread[0]);
  CHECK(has(r.text(), "scale = 0.5, 0.1F = 0.1, address = 0x0, limit < 0 = true"));
  CHECK(r.hints.at(0).id == "device-assert");
}

}  // namespace

TEST_CASE("device-assert: a million threads fail, and one is reported") {
  need_gpu_unstarted();
  const child_result child = in_child([] {
    save_next_evidence("device-assert");
    expect_values(fault_of([] { CUCTX_LAUNCH(all_fail, {1024, 1024}, -3, nullptr); }));
  });
  CHECK(!has(child.output, "ERROR"));
  CHECK(has(child.output, "[proven] device-assert: `limit > 0` is false for limit = -3"));
  CHECK(child.output.find("Assertion `") == child.output.rfind("Assertion `"));
}

TEST_CASE("an assertion's values keep their names among shifts and comparisons") {
  need_gpu();
  const cuctx::report r = fault_of([] { CUCTX_LAUNCH(shifts, {1, 1}, 1, 30); });
  CHECK(has(hint_text(r.hints, "device-assert"),
            "for i << 2 = 4, j >> 1 = 15, i < j = true, j > (i) = true, j = 30."));
}

TEST_CASE("an assertion in record mode, after a reset, ranks its launch first") {
  need_gpu();
  const cuctx::mode_guard guard{cuctx::mode::record};
  CUCTX_LAUNCH(all_fail, {1, 1}, 1, nullptr);
  REQUIRE(cudaDeviceReset() == cudaSuccess);
  const reduction work;
  const cuctx::report r = fault_of([&] {
    work.run_many(9, -1, fault::none);
    CUCTX_CHECK(all_fail<<<8, 1024>>>(-3, nullptr));
  });
  expect_values(r);
  CHECK(r.blame.launches.at(0).kernel == "all_fail");
}

TEST_CASE("an assertion in a graph whose capture is cuctx's first use") {
  need_gpu();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  REQUIRE(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal) == cudaSuccess);
  CUCTX_LAUNCH(all_fail, {8, 1024, 0, stream}, -3, nullptr);
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
  const cuctx::report r = fault_of([&] { cudaGraphLaunch(exec, stream); });
  expect_values(r);
  CHECK(verdict_of(r) == "exact");
}
