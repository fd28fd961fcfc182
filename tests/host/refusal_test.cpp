// A framework's tensor that the kernel can't take is refused in every mode, and by the fallback too.
#include <cuctx/cuctx.hpp>

#include "support/reports.hpp"

#if !defined(CUCTX_FALLBACK)
#include "support/simulated_runtime.hpp"
#endif

using namespace test;

namespace {

void scale(int, const float*) {}

cuctx::report refusal_of(cuctx::dtype type, int device) {
#if !defined(CUCTX_FALLBACK)
  simulated_runtime::start();
#endif
  static const float data[4] = {};
  cuctx::tensor given("x", data, type, {2});
  cuctx::report r = report_of([&] { CUCTX_LAUNCH(scale, {1, 1}, 1, given.owned_by_framework(device)); });
  CHECK(r.occasion == cuctx::occasion::before_launch);
  CHECK(r.status.library == "cuctx");
  CHECK(r.status.name == "launch_refused");
  CHECK(verdict_of(r) == "call");
  CHECK(!r.sticky);
  return r;
}

}  // namespace

TEST_CASE("a framework's tensor of another dtype is refused, and no setting skips that") {
  cuctx::skip_check("dtype-mismatch");
  CHECK(refusal_of(cuctx::dtype::float64, 0).status.message == "cuctx refused the launch: dtype-mismatch");
}

TEST_CASE("a framework's tensor on the CPU is refused") {
  CHECK(refusal_of(cuctx::dtype::float32, cuctx::tensor::host).status.message ==
        "cuctx refused the launch: host-pointer");
}
