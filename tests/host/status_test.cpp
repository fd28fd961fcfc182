// The statuses of CUDA and its libraries, against those libraries' own headers where they are installed.
#include <cuda.h>

#include <cuctx/cuctx.hpp>
#include <cuctx/detail/model/statuses.hpp>
#include <regex>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;
using namespace cuctx::detail;

#define NAMED(library_name, failure)                                 \
  TEST_CASE(#failure " is known by name") {                          \
    const cuctx::report r = report_of([] { CUCTX_CHECK(failure); }); \
    CHECK(r.status.library == library_name);                         \
    CHECK(r.status.name == #failure);                                \
    CHECK(r.status.code == static_cast<int>(failure));               \
    CUCTX_CHECK(decltype(failure){});                                \
  }

NAMED("driver", CUDA_ERROR_INVALID_HANDLE)
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
NAMED("cublas", CUBLAS_STATUS_INVALID_VALUE)
#endif
#if __has_include(<cudnn.h>)
#include <cudnn.h>
NAMED("cudnn", CUDNN_STATUS_BAD_PARAM)
#endif
#if __has_include(<cufft.h>)
#include <cufft.h>
NAMED("cufft", CUFFT_INVALID_PLAN)
#endif
#if __has_include(<curand.h>)
#include <curand.h>
NAMED("curand", CURAND_STATUS_OUT_OF_RANGE)
#endif
#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>
NAMED("cusolver", CUSOLVER_STATUS_ZERO_PIVOT)
#endif
#if __has_include(<cusparse.h>)
#include <cusparse.h>
NAMED("cusparse", CUSPARSE_STATUS_NOT_SUPPORTED)
#endif
#if __has_include(<nvrtc.h>)
#include <nvrtc.h>
NAMED("nvrtc", NVRTC_ERROR_COMPILATION)
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
NAMED("nccl", ncclInvalidUsage)
#endif

TEST_CASE("every runtime error has its name, its meaning and its class") {
  const std::string header = content_of(CUCTX_TEST_CUDA_INCLUDE_DIR "/driver_types.h");
  const std::regex enumerator(R"(^\s*(cudaError\w+)\s*=\s*(\d+))");
  std::string comment;
  int count = 0;
  for (const std::string& line : split(header, '\n')) {
    std::smatch match;
    if (contains(line, "/**")) comment.clear();
    for (const std::string& part : split(line, ' ')) comment += part.empty() || part == "*" ? "" : part + " ";
    if (!contains(line, "cudaError") || !std::regex_search(line, match, enumerator)) continue;
    const int code = std::stoi(match[2]);
    INFO(line);
    CHECK(name_status("cuda", code).name == match[1]);
    CHECK(!contains(name_status("cuda", code).message, "unrecognized"));
    CHECK(is_sticky(code) == (contains(comment, "must be terminated") || code == 214 || code == 220));
    ++count;
  }
  CHECK(count > 100);
  CHECK(name_status("cublas", 12345).message == "unrecognized cuBLAS status");
}
