// The macros, the exceptions, the handler, users' rules and the report file. These cases also run against
// the fallback.
#include <cuda.h>

#include <cuctx/cuctx.hpp>
#include <iostream>
#include <thread>

#include "support/child.hpp"
#include "support/reports.hpp"

#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

using namespace test;

namespace {

struct own_status {
  int code;
};

struct nameless_status {};
struct codeless_status {};

template <class Status>
std::string thrown_by(Status status) {
  try {
    CUCTX_CHECK(status);
  } catch (const cuctx::fatal_error& e) {
    return e.sticky() ? "fatal_error" : "fatal_error that isn't sticky";
  } catch (const cuctx::out_of_memory&) {
    return "out_of_memory";
  } catch (const cuctx::error& e) {
    return e.sticky() ? "error that is sticky" : "error";
  }
  return "nothing";
}

template <int A, int B>
cudaError_t with_commas(int& calls) {
  ++calls;
  return static_cast<cudaError_t>(A + B);
}

}  // namespace

template <>
struct cuctx::status_traits<own_status> {
  static constexpr const char* library = "mine";
  static bool ok(const own_status& s) { return s.code == 200; }
  static int code(const own_status& s) { return s.code; }
  static std::string name(const own_status&) { return "GONE"; }
  static std::string message(const own_status&) { return "it is gone"; }
};

template <>
struct cuctx::status_traits<nameless_status> {
  static constexpr const char* library = "mine";
  static bool ok(nameless_status) { return false; }
  static int code(nameless_status) { return 410; }
  static std::string name(nameless_status) { throw std::logic_error("no name"); }
  static std::string message(nameless_status) { throw 1; }
};

template <>
struct cuctx::status_traits<codeless_status> {
  static constexpr const char* library = "mine";
  static bool ok(codeless_status) { return false; }
  static int code(codeless_status) { throw std::logic_error("no code"); }
  static std::string name(codeless_status) { return "GONE"; }
  static std::string message(codeless_status) { return "it is gone"; }
};

TEST_CASE("a check evaluates once, takes template commas, and hides no local") {
  int status = 0;
  CUCTX_CHECK(with_commas<0, 0>(status));
  CUCTX_CHECK_RAW(with_commas<0, 0>(status));
  CHECK(status == 2);
  const cuctx::report r = report_of([&] { CUCTX_CHECK(with_commas<6, 7>(status)); });
  CHECK(status == 3);
  CHECK(r.noticed.expression == "with_commas<6, 7>(status)");
  CHECK(r.text().rfind("CUDA error: invalid device symbol (cudaErrorInvalidSymbol, 13)", 0) == 0);
  CHECK(verdict_of(r) == "call");
  CHECK(r.hints.empty());
}

TEST_CASE("the exception's type follows the error") {
  CHECK(thrown_by(cudaErrorMemoryAllocation) == "out_of_memory");
  CHECK(thrown_by(CUDA_ERROR_OUT_OF_MEMORY) == "out_of_memory");
  CHECK(thrown_by(own_status{2}) == "error");
  CHECK(thrown_by(own_status{700}) == "error");
  for (const int code : {1, 9, 701, 720, 900})
    CHECK_MESSAGE(thrown_by(static_cast<cudaError_t>(code)) == "error", code);
  CHECK_THROWS_AS(CUCTX_CHECK(cudaErrorInvalidValue), std::runtime_error);
}

TEST_CASE("the sticky codes of the runtime and of the driver are fatal") {
  for (const int code : {214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}) {
    // After one fault, every error is a repetition of it.
    CHECK_MESSAGE(
        in_child([&] { std::cout << thrown_by(static_cast<cudaError_t>(code)); }).output == "fatal_error",
        code);
    CHECK_MESSAGE(
        in_child([&] { std::cout << thrown_by(static_cast<CUresult>(code)); }).output == "fatal_error", code);
  }
}

TEST_CASE("the first fault can be found later, and says to restart") {
  CHECK(!cuctx::find_fault());
  const cuctx::report first = report_of([] { CUCTX_CHECK(cudaErrorIllegalAddress); });
  report_of([] { CUCTX_CHECK(cudaErrorLaunchFailure); });
  CHECK(has(first.text(), "restart"));
  CHECK(cuctx::find_fault().value().noticed.line == first.noticed.line);
}

TEST_CASE("a driver's status has its library and its name") {
  const cuctx::status_info status = report_of([] { CUCTX_CHECK(CUDA_ERROR_INVALID_HANDLE); }).status;
  CHECK(status.library == "driver");
  CHECK(status.name == "CUDA_ERROR_INVALID_HANDLE");
  CHECK(status.code == 400);
}

TEST_CASE("not ready is no failure to TRY, and still one to CHECK") {
  const scratch_folder folder;
  setenv("CUCTX_REPORT", (folder.path + "/report.json").c_str(), 1);
  const cudaError_t of_runtime = CUCTX_TRY(cudaErrorNotReady);
  const CUresult of_driver = CUCTX_TRY(CUDA_ERROR_NOT_READY);
  CHECK(of_runtime == cudaErrorNotReady);
  CHECK(of_driver == CUDA_ERROR_NOT_READY);
  CHECK(!cuctx::last_report());
  CHECK(std::filesystem::is_empty(folder.path));

  CUCTX_TRY(own_status{cudaErrorNotReady});
  CHECK(cuctx::last_report().has_value());
  CHECK(!std::filesystem::is_empty(folder.path));
  CHECK(thrown_by(cudaErrorNotReady) == "error");
  CHECK(thrown_by(CUDA_ERROR_NOT_READY) == "error");
}

#if defined(NCCL_VERSION_CODE) && NCCL_VERSION_CODE >= 21400
TEST_CASE("ncclInProgress passes a check, and its number doesn't in another library") {
  CHECK(thrown_by(ncclInProgress) == "nothing");
  CHECK(thrown_by(ncclInvalidUsage) == "error");
  CHECK(thrown_by(static_cast<cudaError_t>(ncclInProgress)) == "error");
}
#endif

TEST_CASE("WARN reports a status whose traits can't name it") {
  const child_result child = in_child([] { CUCTX_WARN(nameless_status{}); });
  CHECK(child.exit_code == 0);
  CHECK(has(child.output, "410"));
  CHECK(has(child.output, "nameless_status{}"));
}

TEST_CASE("WARN reports a status whose traits can't number it") {
  const child_result child = in_child([] { CUCTX_WARN(codeless_status{}); });
  CHECK(child.exit_code == 0);
  CHECK(has(child.output, "it is gone"));
}

TEST_CASE("a status type of one's own") {
  CUCTX_CHECK(own_status{200});
  CHECK(json_at(report_of([] { CUCTX_CHECK(own_status{410}); }).json(), "/status") ==
        R"({"code":410,"library":"mine","message":"it is gone","name":"GONE"})");
}

TEST_CASE("WARN goes to the handler, TRY yields, and both leave the last report") {
  CHECK(!cuctx::last_report());
  std::vector<int> handled;
  cuctx::set_handler([&](const cuctx::report& r) { handled.push_back(r.status.code); });
  CUCTX_WARN(cudaErrorInvalidSymbol);
  const cudaError_t tried = CUCTX_TRY(cudaErrorInvalidTexture);
  CHECK(tried == cudaErrorInvalidTexture);
  CHECK(handled == std::vector<int>{13});
  CHECK(cuctx::last_report().value().status.code == cudaErrorInvalidTexture);
  std::thread([] { CHECK(!cuctx::last_report()); }).join();
}

TEST_CASE("a handler that throws, or that fails a call, loses nothing") {
  const child_result child = in_child([] {
    cuctx::set_handler([](const cuctx::report&) {
      CUCTX_WARN(cudaErrorInvalidTexture);
      throw 1;
    });
    CUCTX_WARN(cudaErrorInvalidSymbol);
  });
  CHECK(child.exit_code == 0);
  CHECK(has(child.output, "cudaErrorInvalidTexture"));
  CHECK(has(child.output, "cudaErrorInvalidSymbol"));
}

TEST_CASE("CUCTX_REPORT fills its placeholders, and leaves one whole file") {
  const scratch_folder folder;
  setenv("CUCTX_REPORT", (folder.path + "/{rank}.{pid}.{host}").c_str(), 1);
  setenv("RANK", "../7", 1);
  report_of([] { CUCTX_CHECK(cudaErrorInvalidValue); });
  const cuctx::report last = report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  CHECK(content_of(folder.path + "/.._7." + std::to_string(getpid()) + "." + host) == last.json() + "\n");
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path), {}) == 1);
}

TEST_CASE("a report has its rank, host and time") {
  setenv("RANK", "3", 1);
  setenv("WORLD_SIZE", "8", 1);
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  CHECK(json_at(r.json(), "/environment/rank") == "3");
  CHECK(json_at(r.json(), "/environment/time").size() == std::strlen("'2026-12-25T11:57:04.428184Z'"));
  CHECK(has(r.text(), std::string("\nrank     3 of 8 on ") + host + ", at 2"));
}

TEST_CASE("an unwritable report path earns a warning, and the exception is whole") {
  setenv("CUCTX_REPORT", "/no/such/folder/report.json", 1);
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
  CHECK(r.status.code == cudaErrorInvalidSymbol);
  CHECK(has(r.text(), "/no/such/folder/report.json can't be written"));
}

TEST_CASE("skip_check takes the id of a check, and answers a typo with the list") {
  CHECK_NOTHROW(cuctx::skip_check("non-finite"));
  CHECK_THROWS_WITH_AS(cuctx::skip_check("non-finit"), doctest::Contains("dtype-mismatch"),
                       std::invalid_argument);
}

TEST_CASE("the JSON has the keys of schema 1") {
  const std::string json = report_of([] { CUCTX_CHECK(cudaErrorMemoryAllocation); }).json();
  CHECK(json_at(json, "/schema") == "1");
  for (const char* key :
       {"/sticky", "/status/library", "/status/code", "/status/name", "/status/message", "/noticed/file",
        "/noticed/line", "/noticed/expression", "/noticed/scopes", "/blame/verdict", "/blame/assumptions",
        "/blame/launches", "/hints", "/driver_log", "/environment"}) {
    CHECK_MESSAGE(!json_at(json, key).empty(), key);
  }
#if !defined(CUCTX_FALLBACK)
  for (const char* key : {"/hints/0/id", "/hints/0/confidence", "/hints/0/evidence", "/hints/0/fix"})
    CHECK_MESSAGE(!json_at(json, key).empty(), key);
#endif
}

// The fallback has no history, rules or scopes.
#if !defined(CUCTX_FALLBACK)

TEST_CASE("a fault with no launch on record is unknown, and later errors point back to it") {
  const cuctx::report first = report_of([] { CUCTX_CHECK(cudaErrorIllegalAddress); });
  CHECK(verdict_of(first) == "unknown");
  CHECK(has(first.text(), "no launch has been recorded"));
  std::thread([&] {
    const cuctx::report later = report_of([] { CUCTX_CHECK(own_status{410}); });
    CHECK(later.fault.value().code == cudaErrorIllegalAddress);
    CHECK(later.first_noticed.value().line == first.noticed.line);
  }).join();
  CHECK(cuctx::find_fault().value().noticed.line == first.noticed.line);
}

TEST_CASE("users' rules are sorted in, and a broken one costs only a note") {
  const auto giving = [](const char* id, cuctx::confidence level) {
    return [=](const cuctx::evidence& e) {
      return e.status.code == 13 ? std::optional(cuctx::hint{id, level, "", ""}) : std::nullopt;
    };
  };
  cuctx::add_rule(giving("guess", cuctx::confidence::possible));
  cuctx::add_rule([](const cuctx::evidence&) -> std::optional<cuctx::hint> {
    CUCTX_CHECK(cudaErrorInvalidValue);
    return {};
  });
  cuctx::add_rule(giving("sure", cuctx::confidence::proven));
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
  CHECK(hint_list(r.hints) == "sure:proven guess:possible");
  CHECK(has(r.text(), "threw an exception"));
}

TEST_CASE("an uncaught exception prints the report") {
  const child_result child = in_child([] {
    CUCTX_SCOPE("loading");
    CUCTX_CHECK(cudaErrorInvalidSymbol);
  });
  CHECK(child.signal == SIGABRT);
  CHECK(has(child.output, "in loading"));
}

#endif

namespace {

struct own_buffer {
  operator CUdeviceptr() const { return 0; }
};

}  // namespace

static CUresult cuMemsetD32Async(const own_buffer&, unsigned, std::size_t, CUstream) {
  return CUDA_ERROR_NOT_READY;
}
static CUresult cuMemsetD32Async(float*, unsigned, std::size_t, CUstream) { return CUDA_ERROR_NOT_READY; }

TEST_CASE("a check calls the program's own overloads and pointers, though they have CUDA's names") {
  own_buffer buffer;  // NOLINT(misc-const-correctness): a template could match this one better.
  float value = 0;
  CHECK(CUCTX_TRY(cuMemsetD32Async(buffer, 0U, sizeof value, CUstream{})) == CUDA_ERROR_NOT_READY);
  CHECK(CUCTX_TRY(cuMemsetD32Async(&value, 0, 1, nullptr)) == CUDA_ERROR_NOT_READY);
  void* found =
      reinterpret_cast<void*>(+[](const cudaMemcpy3DParms*, cudaStream_t) { return cudaErrorNotReady; });
  CHECK(CUCTX_TRY(reinterpret_cast<decltype(&cudaMemcpy3DAsync)>(found)(nullptr, nullptr)) ==
        cudaErrorNotReady);
}
