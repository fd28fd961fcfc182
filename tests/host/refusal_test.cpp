// A framework's tensor that the kernel can't take is refused in every mode, and by the fallback too.
// What isn't refused is launched as it was given.
#include <cuctx/adapters/torch_launch.hpp>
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

TEST_CASE("a launch tells the null stream from none") {
  CHECK(!cuctx::launch_config(1, 1, 0).cooperative().has_stream());
  CHECK(cuctx::launch_config(1, 1).stream() == nullptr);
  CHECK(cuctx::launch_config(1, 1, 0, nullptr).has_stream());
  CHECK(cuctx::launch_config(1, 1).on(nullptr).has_stream());
}

#if !defined(CUCTX_FALLBACK)

namespace {

struct node {
  node* next;
};
void link_nodes(int, node&, const node&, const long&) {}

/// A framework whose current stream isn't the default one.
struct side_place {
  explicit side_place(int) {}
  cudaStream_t stream() const { return side.handle(); }
  static inline simulated_stream side;
};

}  // namespace

namespace cuctx::detail {
using ::side_place;
}
#define CUCTX_DETAIL_TORCH_PLACE side_place

TEST_CASE("a reference parameter gets the object's address, and the object isn't read") {
  simulated_driver& gpu = simulated_runtime::start();
  gpu.faulting_kernel = 1;
  auto* unreadable = reinterpret_cast<node*>(std::uintptr_t{0x1000});
  CUCTX_LAUNCH(link_nodes, {1, 1}, 1, unreadable[0], unreadable[1], 5);
  const cuctx::report r = report_of([] { cuctx::synchronize(cudaStreamLegacy); });
  const std::vector<cuctx::argument_info>& arguments = r.blame.launches.at(0).arguments;
  CHECK(arguments.at(1).value.bits == 0x1000);
  CHECK(arguments.at(2).value.bits == 0x1000 + sizeof(node));
  CHECK(arguments.at(3).value.kind == cuctx::named_value::type::pointer);
}

TEST_CASE("a framework's launch takes its current stream only if none is given") {
  simulated_driver& gpu = simulated_runtime::start();
  gpu.renew(side_place::side);
  const cuctx::mode_guard guard{cuctx::mode::record};
  CUCTX_TORCH_LAUNCH(scale, {1, 1, 0, nullptr}, 1, nullptr);
  CHECK(gpu.default_stream.queue->size() == 1);
  CHECK(side_place::side.queue->empty());
  CUCTX_TORCH_LAUNCH(scale, {1, 1}, 2, nullptr);
  CHECK(side_place::side.queue->size() == 1);
}

#endif
