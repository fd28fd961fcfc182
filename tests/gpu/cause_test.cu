// Mistakes of real kernel code, each explained in the default mode.
#include <cuda.h>

#include <cuctx/detail/cuda/driver.hpp>
#include <future>

#include "support/work.cuh"

using namespace test;

namespace {

__global__ void sum_rows(const float* matrix, float* totals, int width) {
  const int row = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  for (int i = 0; i < width; ++i) totals[row] += matrix[std::int64_t{row} * width + i];
}

__global__ void mirror(float* data, int width) {
  extern __shared__ float tile[];
  for (int i = static_cast<int>(threadIdx.x); i < width; i += 256) tile[i] = data[i];
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x); i < width; i += 256) data[i] = tile[width - 1 - i];
}

__global__ void set_all(double* data, int rows, int width) {
  for (int i = static_cast<int>(threadIdx.x); i < width && static_cast<int>(blockIdx.x) < rows; i += 256)
    data[std::int64_t{blockIdx.x} * width + i] = 1;
}

__global__ void set_at(float* data, std::int64_t at) { data[at] = 1; }

template <class Body>
__global__ void apply(Body body) {
  body(static_cast<int>(threadIdx.x));
}

/// With no `<<<>>>`, which a trailing check would know of.
void fault_unheard() {
  int milliseconds = 20;
  auto* target = stray_address();
  void* arguments[] = {&milliseconds, static_cast<void*>(&target)};
  REQUIRE(cudaLaunchKernel(pause<>, dim3(1), dim3(1), arguments) == cudaSuccess);
}

}  // namespace

// nvcc takes no extended lambda in a function whose class has no linkage.
struct heat_grid {
  float* cells;

  void reset(bool by_macro) {
    const auto body = [this] __device__(int i) { cells[i] = 0; };
    if (by_macro) {
      CUCTX_LAUNCH(apply<decltype(body)>, {1, 32}, body);
    } else {
      CUCTX_CHECK(apply<<<1, 32>>>(body));
    }
  }
};

TEST_CASE("a lambda that captures this, by CUCTX_LAUNCH") {
  need_gpu();
  const cuctx::report r = fault_of([] { heat_grid{device_array<float>(32)}.reset(true); });
  CHECK(hint_list(r.hints) == "host-pointer:likely");
  CHECK(has(hint_text(r.hints, "host-pointer"), "The closure body holds, at byte 0, a host address"));
  CHECK(has(r.hints.at(0).fix, "capture `*this`"));
}

TEST_CASE("a lambda that captures this, by a checked <<<>>>") {
  need_gpu();
  const cuctx::report r = fault_of([] { heat_grid{device_array<float>(32)}.reset(false); });
  CHECK(has(hint_text(r.hints, "host-pointer"), "likely: The closure body holds"));
}

void fill_far(float* data, std::int64_t at) {
  const auto body = [=] __host__ __device__(int i) { data[at + i] = 0; };
  CUCTX_CHECK(apply<<<1, 32>>>(body));
}

void copy_from(float* data, const float* source) {
  const auto body = [=] __device__(int i) { data[i] = data[i] + source[i]; };
  CUCTX_CHECK(apply<<<1, 32>>>(body));
}

TEST_CASE("the host address in every __host__ __device__ lambda is no cause") {
  need_gpu();
  CHECK(fault_of([] { fill_far(device_array<float>(32), std::int64_t{1} << 50); }).hints.empty());
}

TEST_CASE("a __device__ lambda whose last capture is a host address") {
  need_gpu();
  const std::vector<float> source(32);
  CHECK(hint_list(fault_of([&] { copy_from(device_array<float>(32), source.data()); }).hints) ==
        "host-pointer:likely");
}

TEST_CASE("threads past the last row") {
  need_gpu();
  const int rows = 1025, width = 1 << 18;
  float* totals = device_array<float>(rows);
  float* matrix = device_array<float>(std::size_t{rows} * width);
  const cuctx::report r = fault_of([&] {
    CUCTX_LAUNCH(sum_rows, {2, 1024}, cuctx::tensor("matrix", matrix, {rows, width}),
                 cuctx::tensor("totals", totals, {rows}), width);
  });
  CHECK(hint_list(r.hints) == "out-of-bounds:likely");
  CHECK(has(r.hints.at(0).evidence, "2048 threads along x pass the 1025 rows of matrix and totals"));
}

TEST_CASE("dynamic shared memory that wasn't given") {
  need_gpu();
  const cuctx::report r = fault_of([] { CUCTX_CHECK(mirror<<<1, 256>>>(device_array<float>(4096), 4096)); });
  CHECK(hint_list(r.hints) == "shared-memory-overrun:likely");
  CHECK(has(r.hints.at(0).evidence, "launched with 0 bytes"));
}

TEST_CASE("a kernel beside one with dynamic shared memory isn't taken to use it") {
  need_gpu();
  float* data = device_array<float>(1);
  CHECK(fault_of([&] { CUCTX_LAUNCH(set_at, {1, 1}, data, std::int64_t{1} << 36); }).hints.empty());
}

TEST_CASE("an allocation sized in elements") {
  need_gpu();
  const int rows = 8192, width = 8192;
  double* data = nullptr;
  CUCTX_CHECK(cudaMalloc(&data, std::size_t{rows} * width));
  const cuctx::report r = fault_of([&] { CUCTX_CHECK(set_all<<<rows, 256>>>(data, rows, width)); });
  CHECK(hint_list(r.hints) == "out-of-allocation:likely");
  CHECK(has(r.hints.at(0).evidence, "67108864 bytes, which is rows * width, as if it was sized in elements"));
}

TEST_CASE("a launch in the arguments of a checked one lends it no arguments") {
  need_gpu();
  float* data = device_array<float>(1);
  const auto prepared = [&] { return set_at<<<1, 1>>>(data, 0), data; };
  const cuctx::report r = fault_of([&] { CUCTX_CHECK(set_at<<<1, 1>>>(prepared(), std::int64_t{1} << 36)); });
  CHECK(r.blame.launches.at(0).kind == cuctx::launch_kind::expression);
  CHECK(r.blame.launches.at(0).arguments.empty());
}

TEST_CASE("in sync mode a trailing check warns of a broken declaration") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  std::string heard;
  cuctx::set_handler([&](const cuctx::report& r) { heard += hint_list(r.hints); });
  float* data = device_array<float>(8);
  CUCTX_SCOPE("step", cuctx::tensor("data", data + 1, {4}).aligned(16));
  set_at<<<1, 1>>>(data + 1, 0);
  CUCTX_CHECK_LAUNCH();
  CHECK(heard == "misaligned-pointer:likely");
}

TEST_CASE("a driver call in a thread with no context") {
  need_gpu();
  device_array<float>(1);
  const cuctx::report r = std::async(std::launch::async, [] {
                            CUmodule code = nullptr;
                            const auto cuModuleLoadData = cuctx::detail::driver().cuModuleLoadData;
                            return report_of([&] { CUCTX_CHECK(cuModuleLoadData(&code, "")); });
                          }).get();
  CHECK(hint_list(r.hints) == "no-context:proven");
  CHECK(has(r.hints.at(0).evidence, "cuModuleLoadData"));
}

TEST_CASE("in sync mode a checked <<<>>> is refused for a broken declaration, and for nothing else") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  float* data = device_array<float>(8);
  float unused = 0;
  CUCTX_CHECK(sum_rows<<<1, 1>>>(&unused, data, 0));
  CUCTX_SCOPE("step", cuctx::tensor("data", data + 1, {4}).aligned(16));
  CHECK(hint_list(report_of([&] { CUCTX_CHECK(set_at<<<1, 1>>>(data + 1, 0)); }).hints) ==
        "misaligned-pointer:likely");
  CHECK(read_back(data + 1) == 0);
}

TEST_CASE("in sync mode a trailing check blames a launch whose fault only the driver knows") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  pause<<<1, 1>>>(20, stray_address());
  REQUIRE(cuctx::detail::driver().cuStreamSynchronize(CU_STREAM_LEGACY) != CUDA_SUCCESS);
  const cuctx::report r = report_of([] { CUCTX_CHECK_LAUNCH(); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].kernel == "test::pause<0>");
}

TEST_CASE("in sync mode a trailing check blames a launch whose fault the runtime knows") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  pause<<<1, 1>>>(20, stray_address());
  REQUIRE(cudaDeviceSynchronize() != cudaSuccess);
  set_at<<<1, 1>>>(nullptr, 0);
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaGetLastError()); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].kernel == "test::pause<0>");
}

TEST_CASE("in sync mode a trailing check doesn't blame a launch that a synchronization covered") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  set_at<<<1, 1>>>(device_array<float>(1), 0);
  CUCTX_CHECK(cudaDeviceSynchronize());
  fault_unheard();
  CHECK(report_of([] { CUCTX_CHECK_LAUNCH(); }).blame.launches.empty());
}

TEST_CASE("in sync mode a trailing check doesn't blame a launch whose stream was waited for") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  cudaStream_t stream = new_stream();
  set_at<<<1, 1, 0, stream>>>(device_array<float>(1), 0);
  CUCTX_CHECK(cudaStreamSynchronize(stream));
  fault_unheard();
  REQUIRE(cudaDeviceSynchronize() != cudaSuccess);
  CHECK(report_of([] { CUCTX_CHECK_LAUNCH(); }).blame.launches.empty());
}

TEST_CASE("in sync mode a free between a launch and its trailing check came after the launch") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  float* data = device_array<float>(1 << 24);
  set_at<<<1, 1>>>(data, 0);
  CUCTX_CHECK(cudaFree(data));
  fault_unheard();
  REQUIRE(cudaDeviceSynchronize() != cudaSuccess);
  const cuctx::report r = report_of([] { CUCTX_CHECK_LAUNCH(); });
  CHECK(r.blame.launches.size() == 1);
  CHECK(!has(r.text(), "before the launch"));
}

TEST_CASE("in sync mode CUCTX_CHECK_LAUNCH waits for the launch before it") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  cudaStream_t gone = new_stream();
  pause<<<1, 1, 0, gone>>>(20, nullptr);
  cudaStreamDestroy(gone);
  CUCTX_CHECK_LAUNCH();
  pause<<<1, 1, 0, new_stream()>>>(50, stray_address());
  const cuctx::report r = report_of([] { CUCTX_CHECK_LAUNCH(); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].kernel == "test::pause<0>");
  CHECK(r.blame.launches[0].line == r.noticed.line);
  CHECK(has(hint_list(r.hints), "unmapped-pointer"));
}
