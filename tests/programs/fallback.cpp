// The cases that the full library and the fallback must both pass, built with CUCTX_FALLBACK.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "host/check_test.cpp"
#include "host/refusal_test.cpp"
// NOLINTEND(bugprone-suspicious-include)

TEST_CASE("the fallback says what it can't do") {
  CHECK(has(cuctx::current_state().text(), "needs CUDA 12 or later on Linux"));
}
