// Bad arguments: refused before the launch in sync mode, and named after the fault in the others.
#include <cuda_fp16.h>

#include <vector>

#include "kernels/gather.cuh"
#include "support/work.cuh"

using namespace test;
using cuctx::mode;
using cuctx::tensor;

namespace {

struct fill_parameters {
  float* out;
  int count;
};
CUCTX_DESCRIBE(fill_parameters, out, count);

__global__ void fill(float* out, int count) {
  for (int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < count;
       i += static_cast<int>(gridDim.x * blockDim.x))
    out[i] = 1;
}
__global__ void fill_apart(float* out, const float* bias, std::int64_t stride) {
  out[blockIdx.x * stride] = bias != nullptr ? *bias : 1;
}
__global__ void fill_by_struct(fill_parameters p) { p.out[p.count - 1] = 1; }
__global__ void fill_by_four(float* out) { reinterpret_cast<float4*>(out)[threadIdx.x] = {1, 1, 1, 1}; }
__global__ void fill_rows(char* out, int columns) {
  const int offset = static_cast<int>(blockIdx.x * static_cast<unsigned>(columns));
  out[offset] = 1;
}

__device__ __noinline__ int descend(int depth) {
  volatile int frame[64];
  for (int i = 0; i < 64; ++i) frame[i] = depth + i;
  return depth == 0 ? 0 : descend(depth - 1) + frame[depth % 64];
}
__global__ void recurse(int* out, int depth) { *out = descend(depth); }

/// `launch` must be refused in sync mode, and fault with the same hint in `m`.
template <class Launch>
void expect_before_and_after(const std::string& id, const char* before, mode m, Launch launch) {
  {
    const cuctx::mode_guard guard{mode::sync};
    const cuctx::report refusal = recorded_report(id + "-refused", launch);
    CHECK(refusal.status.library == "cuctx");
    CHECK(verdict_of(refusal) == "call");
    CHECK(hint_list(refusal.hints) == id + ":" + before);
  }
  const cuctx::mode_guard guard{m};
  save_next_evidence(id);
  const cuctx::report r = fault_of(launch);
  CHECK(r.sticky);
  CHECK(has(hint_list(r.hints), id + ":likely"));
}

void need_separate_memories() {
  need_gpu();
  int shared = 0;
  CUCTX_CHECK(cudaDeviceGetAttribute(&shared, cudaDevAttrPageableMemoryAccess, 0));
  if (shared != 0) skip("this GPU can read ordinary host memory");
}

}  // namespace

TEST_CASE("host-pointer: in a described struct") {
  need_separate_memories();
  std::vector<float> host(256);
  const fill_parameters parameters{host.data(), 256};
  expect_before_and_after("host-pointer", "likely", mode::record,
                          [&] { CUCTX_LAUNCH(fill_by_struct, {1, 1}, parameters); });
  CHECK(has(cuctx::last_report().value().hints.at(0).evidence, "parameters.out"));
}

TEST_CASE("freed-pointer") {
  need_gpu();
  float* gone = nullptr;
  CUCTX_LAUNCH(fill, {1, 1}, gone, 0);
  CUCTX_CHECK(cudaMalloc(&gone, 64 << 20));
  CUCTX_CHECK(cudaFree(gone));
  expect_before_and_after("freed-pointer", "likely", mode::trace,
                          [&] { CUCTX_LAUNCH(fill, {64, 256}, gone + (8 << 20), 1 << 20); });
}

TEST_CASE("unmapped-pointer: a miscomputed address isn't called freed") {
  need_gpu();
  float* stray = device_array<float>(64) - (std::int64_t{1} << 40);
  const auto launch = [&] { CUCTX_LAUNCH(fill, {1, 32}, stray, 32); };
  {
    const cuctx::mode_guard guard{mode::sync};
    CHECK(hint_list(report_of(launch).hints) == "unmapped-pointer:likely");
  }
  CHECK(hint_list(fault_of(launch).hints) == "unmapped-pointer:likely");
}

TEST_CASE("an optional null isn't blamed for another argument's fault") {
  need_gpu();
  float* out = device_array<float>(64);
  const float* bias = nullptr;
  CHECK(fault_of([&] { CUCTX_LAUNCH(fill_apart, {4, 1}, out, bias, std::int64_t{1} << 36); }).hints.empty());
}

TEST_CASE("null-pointer") {
  need_gpu();
  float* absent = nullptr;
  save_next_evidence("null-pointer");
  CHECK(hint_list(fault_of([&] { CUCTX_LAUNCH(fill, {1, 32}, tensor("out", absent, {32}), 32); }).hints) ==
        "null-pointer:likely");
}

TEST_CASE("out-of-allocation: a scope's tensor, matched by address") {
  need_gpu();
  float* small = device_array<float>(1000);
  const cuctx::scope layer{"layer", tensor("out", small, {1 << 14, 1 << 14})};
  expect_before_and_after("out-of-allocation", "likely", mode::trace,
                          [&] { CUCTX_LAUNCH(fill, {256, 256}, small, 1 << 28); });
}

TEST_CASE("misaligned-pointer") {
  need_gpu();
  float* data = device_array<float>(1024);
  expect_before_and_after("misaligned-pointer", "proven", mode::trace, [&] {
    CUCTX_LAUNCH(fill_by_four, {1, 32}, tensor("slice", data + 1, {128}).aligned(16));
  });
}

TEST_CASE("dtype-mismatch") {
  need_gpu();
  __half* halves = device_array<__half>(1 << 27);
  expect_before_and_after("dtype-mismatch", "proven", mode::record,
                          [&] { CUCTX_LAUNCH(fill, {256, 256}, tensor("out", halves, {1 << 27}), 1 << 27); });
}

TEST_CASE("not-contiguous") {
  need_gpu();
  float* row = device_array<float>(1 << 14);
  expect_before_and_after("not-contiguous", "proven", mode::trace, [&] {
    CUCTX_LAUNCH(fill, {256, 256}, tensor("out", row, {1 << 14, 1 << 14}, {0, 1}).contiguous(), 1 << 28);
  });
}

TEST_CASE("narrowed-argument") {
  need_gpu();
  const cuctx::mode_guard guard{mode::sync};
  float* out = device_array<float>(64);
  const std::size_t count = 3'000'000'000;
  const cuctx::report r =
      recorded_report("narrowed-argument", [&] { CUCTX_LAUNCH(fill, {1, 32}, out, count); });
  CHECK(has(hint_text(r.hints, "narrowed-argument"),
            "count is 3000000000, and its int32 parameter receives -1294967296"));
  cuctx::skip_check("narrowed-argument");
  CUCTX_LAUNCH(fill, {1, 32}, out, count);
}

TEST_CASE("int32-overflow: a tensor of over 2^31 elements, indexed with int") {
  need_gpu();
  char* data = nullptr;
  CUCTX_CHECK(cudaMalloc(&data, std::size_t{3} << 30));
  CUCTX_LAUNCH(fill_rows, {2048, 1}, tensor("out", data, {2048, 1 << 20}), 1 << 20);
  cuctx::synchronize();
  save_next_evidence("int32-overflow");
  CHECK(hint_list(fault_of([&] {
                    CUCTX_LAUNCH(fill_rows, {3072, 1}, tensor("out", data, {3072, 1 << 20}), 1 << 20);
                  }).hints) == "int32-overflow:likely");
}

TEST_CASE("index-out-of-range") {
  need_gpu();
  const cuctx::mode_guard guard{mode::sync};
  const float* table = device_array<float>(std::size_t{100} * 32);
  auto* ids = device_array<std::int64_t>(std::size_t{8} * 16);
  float* out = device_array<float>(std::size_t{128} * 32);
  const auto look_up = [&] {
    CUCTX_LAUNCH(kernels::gather<float>, {kernels::gather_blocks(128), kernels::gather_threads}, table,
                 tensor("ids", ids, {8, 16}).indices_below(100), out, 128, 100, 32);
  };
  put_value<std::int64_t>(ids + 37, 99);
  look_up();
  put_value<std::int64_t>(ids + 101, -1);
  put_value<std::int64_t>(ids + 37, 100);
  CHECK(has(hint_text(recorded_report("index-out-of-range", look_up).hints, "index-out-of-range"),
            "proven: ids[2, 5] is 100"));
  put_value<std::int64_t>(ids + 37, 0);
  CHECK(has(hint_text(report_of(look_up).hints, "index-out-of-range"), "proven: ids[6, 5] is -1"));
}

TEST_CASE("non-finite: the first bad element, by the tensor's own strides") {
  need_gpu();
  const cuctx::mode_guard guard{mode::sync};
  float* data = device_array<float>(std::size_t{1000} * 1001);
  const auto check = [&](const tensor& view) { CUCTX_LAUNCH(fill, {1, 1}, view.finite(), 0); };
  put_value(data + 5, 3.4e38F);
  check(tensor("x", data, {1000, 1001}));
  put_value(data + 700 * 1001L + 1000, NAN);
  check(tensor("x", data, {1000, 1000}, {1001, 1}));
  put_value(data + 900 * 1001L + 3, -INFINITY);
  CHECK(has(hint_text(recorded_report("non-finite", [&] { check(tensor("x", data, {1000, 1001})); }).hints,
                      "non-finite"),
            "proven: x[700, 1000] is nan"));
  CHECK(has(
      hint_text(report_of([&] { check(tensor("x", data, {1001, 1000}, {1, 1001})); }).hints, "non-finite"),
      "x[3, 900] is -inf"));

  __half* halves = device_array<__half>(4099);
  put_value(halves + 4098, __half(INFINITY));
  const auto check_halves = [&](int count) {
    CUCTX_LAUNCH(fill_rows, {1, 1}, tensor("h", halves + 1, {count}).finite(), 0);
  };
  check_halves(4097);
  CHECK(has(hint_text(report_of([&] { check_halves(4098); }).hints, "non-finite"), "h[4097] is inf"));
}

TEST_CASE("stack-overflow") {
  need_gpu();
  int* out = device_array<int>(1);
  CUCTX_LAUNCH(recurse, {1, 1}, out, 1);
  cuctx::synchronize();
  save_next_evidence("stack-overflow");
  CHECK(hint_list(fault_of([&] { CUCTX_LAUNCH(recurse, {1, 1}, out, 100000); }).hints) ==
        "stack-overflow:likely");
}
