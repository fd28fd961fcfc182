// Calls that CUDA refuses.
#include <cstdlib>
#include <vector>

#include "support/work.cuh"

using namespace test;

namespace {

/// The hints of a call that a driver may refuse or not; none of them may be proven.
std::vector<cuctx::hint> unproven_hints(cudaError_t status) {
  if (status == cudaSuccess) return {};
  const cuctx::report r = cuctx::last_report().value();
  CHECK_MESSAGE(!has(hint_list(r.hints), "proven"), r.text());
  return r.hints;
}

}  // namespace

TEST_CASE("out-of-memory and negative-size") {
  need_gpu();
  void* p = nullptr;
  const cuctx::report r =
      recorded_report("out-of-memory", [&] { CUCTX_CHECK(cudaMalloc(&p, std::size_t{1} << 40)); });
  CHECK(hint_list(r.hints) == "out-of-memory:proven");
  CHECK(has(r.hints.at(0).evidence, "asked for 1.00 TiB"));
  const auto wrapped = static_cast<std::size_t>(-1073741824);
  CHECK(hint_list(recorded_report("negative-size", [&] { CUCTX_CHECK(cudaMalloc(&p, wrapped)); }).hints) ==
        "negative-size:proven");
}

TEST_CASE("copy-out-of-range and copy-direction") {
  need_gpu();
  char* device = device_array<char>(3368);
  std::vector<char> host(4096);
  CUCTX_CHECK(cudaMemcpy(device + 1880, host.data(), 1488, cudaMemcpyHostToDevice));
  const cuctx::report r = recorded_report("copy-out-of-range", [&] {
    CUCTX_CHECK(cudaMemcpy(device + 1880, host.data(), 1504, cudaMemcpyHostToDevice));
  });
  CHECK(hint_list(r.hints) == "copy-out-of-range:proven");
  CHECK(has(r.hints.at(0).evidence, "1504 bytes at offset 1880 of dst don't fit its allocation of 3368"));
  CHECK(hint_list(recorded_report("copy-direction", [&] {
                    CUCTX_CHECK(cudaMemcpy(host.data(), device, 64, cudaMemcpyHostToDevice));
                  }).hints) == "copy-direction:likely");
}

TEST_CASE("invalid-free and invalid-device") {
  need_gpu();
  char* device = device_array<char>(4096);
  CHECK(has(
      hint_text(recorded_report("invalid-free-interior", [&] { CUCTX_CHECK(cudaFree(device + 256)); }).hints,
                "invalid-free"),
      "256 bytes into"));
  CUCTX_CHECK(cudaFree(device));
  CHECK(has(hint_text(recorded_report("invalid-free", [&] { CUCTX_CHECK(cudaFree(device)); }).hints,
                      "invalid-free"),
            "already freed at call_hint_test.cu"));
  CUCTX_CHECK(cudaSetDevice(0));
  CHECK(hint_list(recorded_report("invalid-device", [] { CUCTX_CHECK(cudaSetDevice(99)); }).hints) ==
        "invalid-device:proven");
}

TEST_CASE("invalid-free: pinned memory that is freed twice, or was only registered") {
  need_gpu();
  void* neighbour = nullptr;
  void* pinned = nullptr;
  CUCTX_CHECK(cudaMallocHost(&neighbour, 64));
  CUCTX_CHECK(cudaMallocHost(&pinned, 64));
  CUCTX_CHECK(cudaFreeHost(pinned));
  const std::vector<cuctx::hint> twice = unproven_hints(CUCTX_TRY(cudaFreeHost(pinned)));
  CHECK(has(hint_text(twice, "invalid-free"), "already freed at call_hint_test.cu"));

  void* pages = std::aligned_alloc(1 << 16, 1 << 16);
  CUCTX_CHECK(cudaHostRegister(pages, 1 << 16, cudaHostRegisterDefault));
  const std::vector<cuctx::hint> registered = unproven_hints(CUCTX_TRY(cudaFreeHost(pages)));
  if (!registered.empty()) CHECK(has(hint_text(registered, "invalid-free"), "cudaHostUnregister"));
}

TEST_CASE("a copy from partly registered memory, and a pool's limit, prove nothing") {
  need_gpu();
  constexpr std::size_t piece = 1 << 16;
  char* device = device_array<char>(4 * piece);
  void* pages = std::aligned_alloc(piece, 4 * piece);
  CUCTX_CHECK(cudaHostRegister(pages, piece, cudaHostRegisterDefault));
  unproven_hints(CUCTX_TRY(cudaMemcpy(device, pages, 4 * piece, cudaMemcpyHostToDevice)));

#if CUDART_VERSION >= 12020
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.maxSize = 64 << 20;
  cudaMemPool_t pool = nullptr;
  if (cudaMemPoolCreate(&pool, &properties) != cudaSuccess) return;
  void* p = nullptr;
  const cudaError_t status = CUCTX_TRY(cudaMallocAsync(&p, 256 << 20, pool, nullptr));
  const std::vector<cuctx::hint> hints = unproven_hints(status);
  if (status == cudaErrorMemoryAllocation) CHECK(has(hint_text(hints, "out-of-memory"), "maxSize"));
#endif
}

TEST_CASE("capture-violation: a check of host work isn't accused of an unchecked call's error") {
  need_gpu();
  void* p = nullptr;
  const auto host_work = [] {};
  CUCTX_CHECK(cudaStreamBeginCapture(new_stream(), cudaStreamCaptureModeGlobal));
  REQUIRE(cudaMalloc(&p, 64) == cudaErrorStreamCaptureUnsupported);
  const std::vector<cuctx::hint> hints = unproven_hints(CUCTX_TRY(host_work()));
  CHECK(find_hint(hints, "capture-violation") != nullptr);
}

TEST_CASE("stale-error: thrown before the launch, as not its own") {
  need_gpu();
  int* trigger = device_array<int>(2);
  const auto launch = [&] { CUCTX_CHECK(triggered<<<1, 1>>>(trigger, 1, trigger + 1)); };
  pause<<<1, 2048>>>(0, nullptr);
  const cuctx::report r = recorded_report("stale-error", launch);
  CHECK(r.hints.at(0).id == "stale-error");
  CHECK(r.blame.launches.empty());
  CHECK(read_back(trigger + 1) == 0);
  launch();
  CHECK(read_back(trigger + 1) == 1);
}

TEST_CASE("capture-violation names the call that broke the capture") {
  need_gpu();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  void* p = nullptr;
  CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(hint_list(recorded_report("capture-violation", [&] { CUCTX_CHECK(cudaMalloc(&p, 64)); }).hints) ==
        "capture-violation:proven");
  CHECK(has(hint_text(report_of([&] { CUCTX_LAUNCH(pause<>, {1, 1, 0, stream}, 0, nullptr); }).hints,
                      "capture-violation"),
            "by cudaMalloc at"));
  const cuctx::report r =
      recorded_report("capture-violation-end", [&] { CUCTX_CHECK(cudaStreamEndCapture(stream, &graph)); });
  CHECK(has(hint_text(r.hints, "capture-violation"), "by cudaMalloc at call_hint_test.cu"));
}

TEST_CASE("shutdown: a static destructor frees after the runtime has gone") {
  need_gpu_unstarted();
  const child_result late = run("./late_free");
  CHECK(late.exit_code == 0);
  CHECK(has(late.output, "] shutdown"));
}

TEST_CASE("an unrelated error gets no advice") {
  need_gpu();
  int value = 0;
  CHECK(report_of([&] {
          CUCTX_CHECK(cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(0), 0));
        }).hints.empty());
}
