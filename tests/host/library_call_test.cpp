// Checked calls of NVIDIA's libraries, with their own headers and simulated functions.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <cusolverDn.h>
#include <cusparse.h>
#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include <cuctx/detail/base/launch_text.hpp>

#include "support/reports.hpp"
#include "support/simulated_runtime.hpp"

using namespace test;

namespace {

/// All handles share it.
cudaStream_t library_stream = nullptr;
simulated_driver* simulated = nullptr;
constexpr int library_kernel = 99;

template <class Status>
Status enqueued(cudaStream_t stream = library_stream) {
  simulated->enqueue(simulated_driver::stream_of(stream), library_kernel);
  return Status{};
}

template <class Status>
Status told(cudaStream_t* stream) {
  return *stream = library_stream, Status{};
}

void bystander(int) {}

struct program {
  program() {
    simulated = &gpu;
    gpu.renew(own);
    gpu.renew(other);
    gpu.faulting_kernel = library_kernel;
    library_stream = other.handle();
    simulated_runtime::add_kernel(reinterpret_cast<const void*>(bystander), "_Z9bystanderi");
  }

  template <class Call>
  cuctx::report fault_in(Call call) {
    return report_of([&] {
      call();
      CUCTX_CHECK(cudaStreamSynchronize(library_stream));
    });
  }

  template <class Call>
  void expect_exact(Call call) {
    const cuctx::report r = fault_in(call);
    CHECK(verdict_of(r) == "exact");
    CHECK(r.blame.launches.at(0).stream == reinterpret_cast<std::uintptr_t>(library_stream));
  }

  simulated_driver& gpu = simulated_runtime::start();
  simulated_stream own;
  simulated_stream other;
  float data[4] = {};
  const float one = 1;
};

}  // namespace

// NOLINTBEGIN(readability-non-const-parameter)
cublasStatus_t cublasGetStream_v2(cublasHandle_t, cudaStream_t* stream) {
  return told<cublasStatus_t>(stream);
}
cublasStatus_t cublasSgemm_v2(cublasHandle_t, cublasOperation_t, cublasOperation_t, int m, int, int,
                              const float*, const float*, int, const float*, int, const float*, float*,
                              int ldc) {
  return ldc < m ? CUBLAS_STATUS_INVALID_VALUE : enqueued<cublasStatus_t>();
}
cublasStatus_t cublasIsamax_v2(cublasHandle_t, int, const float*, int, int*) {
  return enqueued<cublasStatus_t>();
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t, const void*, const void*,
                              cublasLtMatrixLayout_t, const void*, cublasLtMatrixLayout_t, const void*,
                              const void*, cublasLtMatrixLayout_t, void*, cublasLtMatrixLayout_t,
                              const cublasLtMatmulAlgo_t*, void*, size_t, cudaStream_t stream) {
  return enqueued<cublasStatus_t>(stream);
}
cusolverStatus_t cusolverDnGetStream(cusolverDnHandle_t, cudaStream_t* stream) {
  return told<cusolverStatus_t>(stream);
}
cusolverStatus_t cusolverDnSgetrf(cusolverDnHandle_t, int, int, float*, int, float*, int*, int*) {
  return enqueued<cusolverStatus_t>();
}
cusparseStatus_t cusparseGetStream(cusparseHandle_t, cudaStream_t* stream) {
  return told<cusparseStatus_t>(stream);
}
cusparseStatus_t cusparseSpMV(cusparseHandle_t, cusparseOperation_t, const void*, cusparseConstSpMatDescr_t,
                              cusparseConstDnVecDescr_t, const void*, cusparseDnVecDescr_t, cudaDataType,
                              cusparseSpMVAlg_t, void*) {
  return enqueued<cusparseStatus_t>();
}
cufftResult cufftPlan1d(cufftHandle*, int, cufftType, int) { return CUFFT_SUCCESS; }
cufftResult cufftExecR2C(cufftHandle, cufftReal*, cufftComplex*) { return enqueued<cufftResult>(); }
cufftResult cufftExecC2R(cufftHandle, cufftComplex*, cufftReal*) {
  return simulated->synchronize(library_stream), CUFFT_EXEC_FAILED;
}
cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }
// NOLINTEND(readability-non-const-parameter)

TEST_CASE_FIXTURE(program, "a gemm whose arguments have just its types is recorded on its handle's stream") {
  const float* in = data;
  float* out = data;
  expect_exact([&] {
    CUCTX_CHECK(
        cublasSgemm(cublasHandle_t{}, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, in, 2, in, 2, &one, out, 2));
  });
}

TEST_CASE_FIXTURE(program, "a gemm neither copies the program's objects nor converts them twice") {
  struct buffer {
    buffer() = default;
    buffer(const buffer&) = delete;
    buffer& operator=(const buffer&) = delete;
    operator float*() { return ++conversions, values; }
    float values[4] = {};
    int conversions = 0;
  } out;
  gpu.faulting_kernel.reset();
  CUCTX_CHECK(cublasSgemm(cublasHandle_t{}, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, data, 2, 0, 2, &one, out,
                          2));  // NOLINT(modernize-use-nullptr)
  CHECK(out.conversions == 1);
  const auto through = [&](decltype(&cublasSgemm) gemm) {
    return gemm(nullptr, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, data, 2, data, 2, &one, data, 2);
  };
  CUCTX_CHECK(through(cublasSgemm));
  CHECK(other.queue->size() == 2);
  CUCTX_CHECK(cublasSgemm(0, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, data, 2, data, 2, &one, data,
                          2));  // NOLINT(modernize-use-nullptr)
}

TEST_CASE_FIXTURE(program, "a size that cuBLAS gets cut proves nothing of the others") {
  const std::int64_t m = (std::int64_t{1} << 32) + 4;
  const cuctx::report r = report_of([&] {
    CUCTX_CHECK(cublasSgemm(cublasHandle_t{}, CUBLAS_OP_N, CUBLAS_OP_N, m, 2, 2, &one, data, 4, data, 2, &one,
                            data, 2));
  });
  CHECK(has(hint_text(r.hints, "blas-argument"),
            "likely: In cublasSgemm, m = 4294967300 doesn't fit an `int`"));
}

TEST_CASE_FIXTURE(program, "cuBLASLt's call takes a 0 for a null pointer") {
  expect_exact([&] {
    CUCTX_CHECK(cublasLtMatmul(cublasLtHandle_t{}, nullptr, &one, data, nullptr, data, nullptr, &one, data,
                               nullptr, data, nullptr, NULL,  // NOLINT(modernize-use-nullptr)
                               0, 0, library_stream));        // NOLINT(modernize-use-nullptr)
  });
}

TEST_CASE_FIXTURE(program, "a call of cuSOLVER is recorded on its handle's stream") {
  expect_exact([&] {
    CUCTX_CHECK(cusolverDnSgetrf(cusolverDnHandle_t{}, 2, 2, data, 2, data, 0, nullptr));
  });  // NOLINT(modernize-use-nullptr)
}

TEST_CASE_FIXTURE(program, "a call of cuSPARSE is recorded on its handle's stream") {
  expect_exact([&] {
    CUCTX_CHECK(cusparseSpMV(cusparseHandle_t{}, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, nullptr, nullptr,
                             &one, nullptr, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, data));
  });
}

#if defined(CUDNN_MAJOR)
cudnnStatus_t cudnnGetStream(cudnnHandle_t, cudaStream_t* stream) { return told<cudnnStatus_t>(stream); }
cudnnStatus_t cudnnAddTensor(cudnnHandle_t, const void*, cudnnTensorDescriptor_t, const void*, const void*,
                             cudnnTensorDescriptor_t, void*) {
  return enqueued<cudnnStatus_t>();
}

TEST_CASE_FIXTURE(program, "a call of cuDNN is recorded on its handle's stream") {
  expect_exact(
      [&] { CUCTX_CHECK(cudnnAddTensor(cudnnHandle_t{}, &one, nullptr, data, &one, nullptr, data)); });
}
#endif

#if defined(NCCL_MAJOR)
ncclResult_t ncclAllReduce(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t,
                           cudaStream_t stream) {
  return enqueued<ncclResult_t>(stream);
}

TEST_CASE_FIXTURE(program, "a collective gets no marks, and in sync mode a wait") {
  const auto reduce = [&] {
    CUCTX_CHECK(ncclAllReduce(data, data, 4, ncclFloat, ncclSum, ncclComm_t{}, library_stream));
  };
  gpu.faulting_kernel.reset();
  reduce();
  CHECK(other.queue->size() == 1);
  CUCTX_CHECK(cudaStreamSynchronize(library_stream));
  gpu.faulting_kernel = library_kernel;
  const cuctx::mode_guard guard(cuctx::mode::sync);
  CHECK(verdict_of(report_of(reduce)) == "exact");
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }

TEST_CASE_FIXTURE(program, "a collective in a group stays a candidate in sync mode") {
  const cuctx::mode_guard guard(cuctx::mode::sync);
  CUCTX_CHECK(ncclGroupStart());
  CUCTX_CHECK(ncclGroupStart());
  CUCTX_CHECK(ncclGroupEnd());
  CUCTX_CHECK(ncclAllReduce(data, data, 4, ncclFloat, ncclSum, ncclComm_t{}, library_stream));
  CHECK(has(fault_in([] {}).blame.launches.at(0).kernel, "ncclAllReduce"));
}

TEST_CASE_FIXTURE(program, "a group is over when its end has failed") {
  const cuctx::mode_guard guard(cuctx::mode::sync);
  const auto ncclGroupEnd = [] { return ncclInvalidUsage; };
  CUCTX_CHECK(ncclGroupStart());
  report_of([&] { CUCTX_CHECK(ncclGroupEnd()); });
  const cuctx::report r = report_of(
      [&] { CUCTX_CHECK(ncclAllReduce(data, data, 4, ncclFloat, ncclSum, ncclComm_t{}, library_stream)); });
  CHECK(verdict_of(r) == "exact");
}
#endif

TEST_CASE_FIXTURE(program,
                  "a call on an unknown stream keeps a bystander from being exact, with one record") {
  int place = 0;
  const cuctx::report r = fault_in([&] {
    CUCTX_LAUNCH(bystander, {1, 1, 0, own.handle()}, 1);
    gpu.advance_to(*own.queue, 1);
    for (int i = 0; i < 5000; ++i) CUCTX_CHECK(cublasIsamax(cublasHandle_t{}, 4, data, 1, &place));
  });
  CHECK(verdict_of(r) == "candidates");
  REQUIRE(r.blame.launches.size() == 2);
  CHECK(has(r.blame.launches[1].kernel, "cublasIsamax"));
  CHECK(has(r.next_steps.at(0), "CUCTX_ASYNC(stream, call)"));
}

TEST_CASE_FIXTURE(program, "a plan that no check has given a stream is taken to use the default one") {
  gpu.renew(gpu.default_stream);
  library_stream = cudaStreamLegacy;
  cufftHandle plan = 0;
  CUCTX_CHECK(cufftPlan1d(&plan, 4, CUFFT_R2C, 1));
  const cuctx::mode_guard guard(cuctx::mode::sync);
  const cuctx::report r = report_of([&] { CUCTX_CHECK(cufftExecR2C(plan, data, nullptr)); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].line == r.noticed.line);
  CHECK(has(r.text(), "no unchecked call gave a library's handle another stream"));
}

TEST_CASE_FIXTURE(program, "a call whose fault is known before it returns is blamed") {
  gpu.renew(gpu.default_stream);
  library_stream = cudaStreamLegacy;
  cufftHandle plan = 0;
  CUCTX_CHECK(cufftPlan1d(&plan, 4, CUFFT_R2C, 1));
  const auto transform = [&] {
    const cufftResult status = cufftExecR2C(plan, data, nullptr);
    return gpu.synchronize(library_stream), status;
  };
  const cuctx::mode_guard guard(cuctx::mode::sync);
  const cuctx::report r = report_of([&] { CUCTX_CHECK(transform()); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].line == r.noticed.line);
}

TEST_CASE_FIXTURE(program, "a call that ends its context is blamed though it is the first that cuctx sees") {
  const cuctx::report r =
      report_of([&] { CUCTX_CHECK((enqueued<cufftResult>(), cufftExecC2R(0, nullptr, data))); });
  REQUIRE(r.blame.launches.size() == 1);
  CHECK(r.blame.launches[0].line == r.noticed.line);
}

TEST_CASE_FIXTURE(program, "a bystander isn't exact beside a call whose fault is known before it returns") {
  CUCTX_LAUNCH(bystander, {1, 1, 0, own.handle()}, 1);
  gpu.advance_to(*own.queue, 1);
  const auto transform = [&] {
    const cufftResult status = cufftExecR2C(0, data, nullptr);
    return gpu.synchronize(library_stream), status;
  };
  const cuctx::report r = fault_in([&] { CUCTX_CHECK(transform()); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.blame.launches.back().kernel, "transform"));
}

TEST_CASE_FIXTURE(program, "a bystander isn't exact beside a call that fails by its own fault") {
  CUCTX_LAUNCH(bystander, {1, 1, 0, own.handle()}, 1);
  gpu.advance_to(*own.queue, 1);
  const auto transform = [&] {
    cufftExecR2C(0, data, nullptr);
    return gpu.synchronize(library_stream), CUFFT_EXEC_FAILED;
  };
  const cuctx::report r = report_of([&] { CUCTX_CHECK(transform()); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.blame.launches.back().kernel, "transform"));
  CHECK(!has(hint_list(r.hints), "earlier-fault"));
}

TEST_CASE_FIXTURE(program, "a call that fails behind a kernel on the default stream leaves it exact") {
  gpu.renew(gpu.default_stream);
  cufftHandle plan = 0;
  CUCTX_CHECK(cufftPlan1d(&plan, 4, CUFFT_R2C, 1));
  CUCTX_LAUNCH(bystander, {1, 1}, library_kernel);
  library_stream = cudaStreamLegacy;
  const cuctx::report r = report_of([&] { CUCTX_CHECK(cufftExecC2R(plan, nullptr, data)); });
  REQUIRE(verdict_of(r) == "exact");
  CHECK(has(r.blame.launches[0].kernel, "bystander"));
  CHECK(has(hint_list(r.hints), "earlier-fault"));
}

TEST_CASE_FIXTURE(program, "a function around cuBLASLt isn't taken to use the default stream") {
  gpu.renew(gpu.default_stream);
  cublasLtHandle_t handle = nullptr;
  CUCTX_CHECK(cublasLtCreate(&handle));
  CUCTX_LAUNCH(bystander, {1, 1}, 1);
  gpu.advance_to(*gpu.default_stream.queue, 1);
  const auto multiply = [] { return enqueued<cublasStatus_t>(); };
  const cuctx::report r = fault_in([&] { CUCTX_CHECK(multiply()); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.blame.launches.back().kernel, "multiply"));
}

TEST_CASE_FIXTURE(program, "a function that launches after its library's call stays a candidate") {
  gpu.renew(gpu.default_stream);
  library_stream = cudaStreamLegacy;
  cufftHandle plan = 0;
  CUCTX_CHECK(cufftPlan1d(&plan, 4, CUFFT_R2C, 1));
  CUCTX_LAUNCH(bystander, {1, 1, 0, own.handle()}, 1);
  gpu.advance_to(*own.queue, 1);
  const auto transform = [&] {
    const cufftResult status = cufftExecR2C(plan, data, nullptr);
    CUCTX_LAUNCH(bystander, {2, 1}, 2);
    return status;
  };
  const cuctx::report r = fault_in([&] { CUCTX_CHECK(transform()); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.blame.launches.back().kernel, "transform"));
}

TEST_CASE_FIXTURE(program, "a function that fails halfway stays a candidate") {
  CUCTX_LAUNCH(bystander, {1, 1, 0, own.handle()}, 1);
  gpu.advance_to(*own.queue, 1);
  const auto transform = [&] { return cufftExecR2C(0, data, nullptr), CUFFT_INVALID_PLAN; };
  const cuctx::report r = fault_in([&] { CHECK(CUCTX_TRY(transform()) == CUFFT_INVALID_PLAN); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(has(r.blame.launches.back().kernel, "transform"));
}

TEST_CASE_FIXTURE(program, "in sync mode CUCTX_CHECK_LAUNCH tells of a fault that only the driver knows") {
  gpu.renew(gpu.default_stream);
  gpu.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  const cuctx::mode_guard guard(cuctx::mode::sync);
  CHECK(report_of([] { CUCTX_CHECK_LAUNCH(); }).status.code == cudaErrorIllegalAddress);
}

TEST_CASE_FIXTURE(program, "a refused gemm shows its arguments") {
  const cuctx::report r = report_of([&] {
    CUCTX_CHECK(cublasSgemm(cublasHandle_t{}, CUBLAS_OP_T, CUBLAS_OP_N, 4, 2, 3, &one, data, 3, data, 3, &one,
                            data, 2));
  });
  CHECK(has(hint_text(r.hints, "blas-argument"), "proven: In cublasSgemm, ldc = 2 is less than m = 4"));
  CHECK(has(r.text(), "transa=CUBLAS_OP_T, transb=CUBLAS_OP_N, m=4, n=2, k=3"));
}

TEST_CASE("a library's call is told from its set-up by its name") {
  using cuctx::detail::read_form;
  using form = cuctx::detail::text_form;
  for (const char* text : {"cublasSgetrfBatched(h, n)", "(::cufftExecC2C(p, a, at(b), 1))",
                           "cudnnSetTensor(h)", "cusparseSpMV(h)"})
    CHECK_MESSAGE(read_form(text) == form::library_work, text);
  for (const char* text :
       {"multiply(a, b)", "ncclAllGather(a, b)", "cublasLtMatrixTransform(h, s)", "cublasXtSgemm(h)",
        "cusparseLtMatmul(h)", "scaled(cufftExecC2C(p))", "cufftExecC2C(p), scale(x)", "cufft_forward(p)",
        "cufft_executePlan(p)", "fft::cufftExec(p)", "plan.cufftExec(x)"})
    CHECK_MESSAGE(read_form(text) == form::launches, text);
  for (const char* text :
       {"cublasSetMathMode(h, m)", "cudnnCreateTensorDescriptor(&d)", "cusparseSpMV_bufferSize(h)",
        "ncclCommInitAll(c, 2, d)", "cublasLtMatmulAlgoGetHeuristic(h)", "cufftDestroy(p)"})
    CHECK_MESSAGE(read_form(text) == form::library_setup, text);
  for (const char* text : {"cublasCreate(&h)", "cublasCreate_v2(&h)", "cufftPlanMany(&p)"})
    CHECK_MESSAGE(read_form(text) == form::library_handle, text);
  CHECK(read_form("::cufftSetStream(p, s)") == form::library_stream);
  CHECK(read_form("loaded::cublasSetStream(h, s)") == form::library_stream);
  CHECK(read_form("ncclGroupEnd()") == form::group_end);
  CHECK(read_form("ncclGroupStart()") == form::group_start);
  CHECK(read_form("status") == form::no_call);
}
