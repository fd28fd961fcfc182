// Checked calls of cuBLAS and cuFFT.
#include <cublas_v2.h>
#include <cufft.h>

#include <cuctx/detail/cuda/driver.hpp>

#include "support/work.cuh"

using namespace test;

namespace {

constexpr std::int64_t far = std::int64_t{1} << 36;

struct blas_user {
  explicit blas_user(cudaStream_t stream = nullptr) {
    need_gpu();
    cublasCreate(&handle);
    cublasSetStream(handle, stream);
  }

  void scale(float* x) const {
    float factor = 1;
    CUCTX_CHECK(cublasSscal(handle, 1024, &factor, x, 1));
  }

  void multiply(cublasOperation_t first, int m, int n, int k, int lda, int ldb, int ldc, float* c) const {
    const float* in = data;
    CUCTX_CHECK(cublasSgemm(handle, first, CUBLAS_OP_N, m, n, k, &one, in, lda, in, ldb, &one, c, ldc));
  }

  cublasHandle_t handle = nullptr;
  float* data = (need_gpu(), device_array<float>(1 << 20));
  const float one = 1;
};

cufftHandle checked_plan() {
  cufftHandle plan = 0;
  CUCTX_CHECK(cufftPlan1d(&plan, 1024, CUFFT_C2C, 1));
  return plan;
}

}  // namespace

TEST_CASE("a checked cuBLAS call that faults is blamed, on its handle's stream") {
  need_gpu();
  cudaStream_t stream = new_stream();
  const blas_user blas(stream);
  const reduction work;
  const cuctx::report r = fault_of([&] {
    work.run(1, fault::none, stream);
    blas.scale(blas.data);
    blas.scale(blas.data - far);
    work.run(2, fault::none, stream);
  });
  REQUIRE(verdict_of(r) == "exact");
  CHECK(has(r.blame.launches[0].kernel, "cublasSscal"));
  CHECK(r.blame.launches[0].stream == reinterpret_cast<std::uintptr_t>(stream));
  CHECK(has(hint_text(r.hints, "unmapped-pointer"), "argument x"));
  CHECK(!has(r.text(), "CUCTX_ASYNC"));
}

TEST_CASE("checked library calls that have ended leave a kernel's fault exact") {
  const blas_user blas;
  const reduction work;
  const cufftHandle plan = checked_plan();
  auto* signal = reinterpret_cast<cufftComplex*>(blas.data);
  const cuctx::report r = fault_of([&] {
    for (int index = 0; index < 9; ++index) {
      blas.multiply(CUBLAS_OP_N, 64, 64, 64, 64, 64, 64, blas.data + 8192);
      CUCTX_CHECK(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
      work.run(index, index == 8 ? fault::bad_store : fault::none);
    }
  });
  CHECK(blamed(r) == 8);
}

TEST_CASE("a library call on a stream that cuctx can't learn stays a candidate") {
  need_gpu();
  const cufftHandle plan = checked_plan();
  CUCTX_CHECK(cufftSetStream(plan, new_stream()));
  auto* signal = device_array<cufftComplex>(1024);
  const cuctx::report r = fault_of([&] {
    CUCTX_LAUNCH(pause<>, {1, 1}, 0, nullptr);
    for (int i = 0; i < 5000; ++i) {
      if (i == 4999) CUCTX_LAUNCH(pause<>, {1, 1}, 500, nullptr);
      CUCTX_CHECK(cufftExecC2C(plan, signal, i == 4999 ? signal + far : signal, CUFFT_FORWARD));
    }
  });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.blame.launches.back().kernel, "cufftExecC2C"));
}

TEST_CASE("a function that launches after its cuFFT call leaves no bystander exact") {
  need_gpu();
  const cufftHandle plan = checked_plan();
  auto* signal = device_array<cufftComplex>(1024);
  const auto transform = [&](cufftComplex* out) {
    const cufftResult status = cufftExecC2C(plan, signal, out, CUFFT_FORWARD);
    CUCTX_LAUNCH(pause<>, {1, 1}, 0, nullptr);
    return status;
  };
  CUCTX_CHECK(transform(signal));
  CUCTX_CHECK(cudaDeviceSynchronize());
  const cuctx::report r = fault_of([&] {
    CUCTX_LAUNCH(pause<>, {1, 1, 0, new_stream(cudaStreamNonBlocking)}, 500, nullptr);
    CUCTX_CHECK(transform(signal + far));
  });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.text(), "transform(signal + far)"));
}

TEST_CASE("in sync mode a cuBLAS call throws at its own line") {
  need_gpu();
  const blas_user blas(new_stream());
  const cuctx::mode_guard guard(cuctx::mode::sync);
  const cuctx::report r = report_of([&] { blas.scale(blas.data - far); });
  CHECK(verdict_of(r) == "exact");
  CHECK(r.blame.launches.at(0).line == r.noticed.line);
}

TEST_CASE("in sync mode a cuFFT call throws at its own line") {
  need_gpu();
  const cufftHandle plan = checked_plan();
  auto* signal = device_array<cufftComplex>(1024);
  const cuctx::mode_guard guard(cuctx::mode::sync);
  const cuctx::report r =
      report_of([&] { CUCTX_CHECK(cufftExecC2C(plan, signal, signal + far, CUFFT_FORWARD)); });
  CHECK(r.blame.launches.at(0).line == r.noticed.line);
}

TEST_CASE("in sync mode a cuFFT call is blamed though its fault is known before it returns") {
  need_gpu();
  const cufftHandle plan = checked_plan();
  auto* signal = device_array<cufftComplex>(1024);
  const auto transform = [&] {
    const cufftResult status = cufftExecC2C(plan, signal, signal + far, CUFFT_FORWARD);
    return cuctx::detail::driver().cuStreamSynchronize(CU_STREAM_LEGACY), status;
  };
  const cuctx::mode_guard guard(cuctx::mode::sync);
  const cuctx::report r = report_of([&] { CUCTX_CHECK(transform()); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].line == r.noticed.line);
}

TEST_CASE("a cuFFT call that fails behind a kernel on the default stream leaves it exact") {
  need_gpu();
  const cufftHandle plan = checked_plan();
  auto* signal = device_array<cufftComplex>(1024);
  const reduction work;
  work.run(3, fault::bad_store);
  REQUIRE(cudaDeviceSynchronize() != cudaSuccess);
  CHECK(blamed(report_of([&] { CUCTX_CHECK(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD)); })) == 3);
}

TEST_CASE("in sync mode library calls break no capture") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  for (const unsigned flags : {cudaStreamNonBlocking, cudaStreamDefault}) {
    cudaStream_t stream = new_stream(flags);
    const blas_user blas(stream);
    const cufftHandle plan = checked_plan();
    CUCTX_CHECK(cufftSetStream(plan, stream));
    auto* signal = reinterpret_cast<cufftComplex*>(blas.data);
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    CUCTX_CHECK(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
    blas.scale(blas.data);
    pause<<<1, 1, 0, stream>>>(0, nullptr);
    CUCTX_CHECK_LAUNCH();
    CHECK(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  }
}

TEST_CASE("blas-argument names the leading dimension that cuBLAS refuses, and no other") {
  const blas_user blas;
  const auto refusal = [&](cublasOperation_t first, int m, int lda, int ldb, int ldc) {
    return report_of([&] { blas.multiply(first, m, 128, 64, lda, ldb, ldc, blas.data + (1 << 19)); });
  };
  const cuctx::report r = refusal(CUBLAS_OP_T, 256, 64, 64, 128);
  CHECK(has(hint_text(r.hints, "blas-argument"), "proven: In cublasSgemm, ldc = 128 is less than m = 256"));
  CHECK(has(r.text(), "transa=CUBLAS_OP_T, transb=CUBLAS_OP_N, m=256, n=128, k=64"));
  CHECK(has(refusal(CUBLAS_OP_N, 256, 64, 64, 256).hints.at(0).evidence, "lda = 64 is less than m = 256"));
  CHECK(has(refusal(CUBLAS_OP_T, 256, 63, 64, 256).hints.at(0).evidence, "lda = 63 is less than k = 64"));
  CHECK(has(refusal(CUBLAS_OP_T, 256, 64, 63, 256).hints.at(0).evidence, "ldb = 63 is less than k = 64"));
  CHECK(has(refusal(CUBLAS_OP_T, -1, 64, 64, 256).hints.at(0).evidence, "m = -1 is negative"));
  const cuctx::report batched = report_of([&] {
    CUCTX_CHECK(cublasGemmStridedBatchedEx(blas.handle, CUBLAS_OP_N, CUBLAS_OP_T, 8, 32, 16, &blas.one,
                                           blas.data, CUDA_R_32F, 8, 0, blas.data, CUDA_R_32F, 16, 0,
                                           &blas.one, blas.data, CUDA_R_32F, 8, 256, 2, CUBLAS_COMPUTE_32F,
                                           CUBLAS_GEMM_DEFAULT));
  });
  CHECK(has(hint_text(batched.hints, "blas-argument"), "ldb = 16 is less than n = 32"));
}

TEST_CASE("a gemm whose result doesn't fit its allocation") {
  const blas_user blas;
  float* c = device_array<float>(16384 * 4096);
  const cuctx::report r =
      fault_of([&] { blas.multiply(CUBLAS_OP_N, 16384, 16384, 16, 16384, 16, 16384, c); });
  CHECK(has(hint_text(r.hints, "out-of-allocation"), "C spans 1073741824 bytes"));
}
