// Failures that are reported while operator new fails. It is replaced, so these cases are a program apart.
#include <cuctx/cuctx.hpp>
#include <new>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;

namespace {

constexpr long unlimited = -1;
long allocations_left = unlimited;
bool ran_out = false;
bool has_aligned_memory = true;

/// An exception that leaves the body ends the child with a signal.
child_result warn_with(long allocations) {
  return in_child(
      [&] {
        allocations_left = allocations;
        CUCTX_WARN(cudaErrorInvalidSymbol);
        if (ran_out) std::puts("ran out");
      },
      20);
}

void check_every_shortage() {
  long allocations = 0;
  for (;; allocations += 1 + allocations / 64) {
    const child_result child = warn_with(allocations);
    INFO("after ", allocations, " allocations");
    REQUIRE(child.exit_code == 0);
    REQUIRE(child.times_said("CUDA error: ") == 1);
    REQUIRE((has(child.output, "cuda status 13") || has(child.output, "cudaErrorInvalidSymbol")));
    if (!has(child.output, "ran out")) break;
  }
  CHECK(allocations > 0);
}

}  // namespace

// Scopes take their frames from here.
extern "C" void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  void* memory = nullptr;
  return has_aligned_memory && posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

void* operator new(std::size_t bytes) {
  ran_out = ran_out || allocations_left == 0;
  void* memory = allocations_left != 0 ? std::malloc(bytes != 0 ? bytes : 1) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  if (allocations_left != unlimited) --allocations_left;
  return memory;
}
// Inlined, these look to GCC like a `free` of what `new` returned.
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

TEST_CASE("as the first use of cuctx, WARN says something wherever memory runs out") {
  const scratch_folder folder;
  setenv("CUCTX_REPORT", (folder.path + "/report.json").c_str(), 1);
  check_every_shortage();
}

TEST_CASE("after an earlier report, WARN says something wherever memory runs out") {
  CUCTX_SCOPE("a scope whose name needs memory of its own");
  CUCTX_TRY(cudaErrorInvalidValue);
  check_every_shortage();
}

TEST_CASE("with no memory, the handler still gets the status, and TRY leaves no stale report") {
  int handled = 0;
  cuctx::set_handler([&](const cuctx::report& r) { handled = r.status.code; });
  CUCTX_TRY(cudaErrorInvalidValue);
  allocations_left = 0;
  const cudaError_t tried = CUCTX_TRY(cudaErrorInvalidTexture);
  const bool has_report = cuctx::last_report().has_value();
  CUCTX_WARN(cudaErrorInvalidSymbol);
  allocations_left = unlimited;
  CHECK(tried == cudaErrorInvalidTexture);
  CHECK(!has_report);
  CHECK(handled == cudaErrorInvalidSymbol);
}

TEST_CASE("a scope that gets no memory is left out, and the others stay") {
  CUCTX_SCOPE("outer");
  const cuctx::saved_scopes saved = cuctx::saved_scopes::here();
  has_aligned_memory = false;
  CUCTX_SCOPE("left out", 1);
  {
    const cuctx::resumed_scopes also_left_out{saved};
  }
  has_aligned_memory = true;
  CUCTX_SCOPE("inner");
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
  REQUIRE(r.noticed.scopes.size() == 2);
  CHECK(r.noticed.scopes[0].name == "inner");
  CHECK(r.noticed.scopes[1].name == "outer");
}
