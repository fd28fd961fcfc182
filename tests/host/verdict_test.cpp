// Which marks a launch gets, and the evidence that vetoes a verdict, on the simulated driver.
#include <cuctx/detail/base/launch_text.hpp>
#include <cuctx/detail/diagnose/states.hpp>

#include "support/replay.hpp"
#include "support/reports.hpp"
#include "support/simulated_runtime.hpp"

using namespace test;
using cuctx::mode;
using shape = detail::launch_shape;

namespace {

struct streams {
  streams() { gpu.renew(a), gpu.renew(b), gpu.load_marker(); }

  /// The simulated driver knows no memory, so the copy's is gone.
  void copy(simulated_stream& stream, int number) {
    const detail::open_launch opened = open(stream, number, mode::trace, 0, cuctx::launch_kind::copy);
    gpu.enqueue(stream, number);
    detail::close_bracket(opened, detail::ending::enqueued);
  }

  void start(simulated_stream& stream, int number, std::uint64_t flags = 0) {
    launch(gpu, stream, number, mode::trace, flags);
    gpu.advance_to(*stream.queue, number);
  }

  simulated_driver& gpu = simulated_runtime::start();
  simulated_stream a;
  simulated_stream b;
};

template <class Change>
cuctx::report replayed(const std::string& fixture, Change change) {
  detail::inquiry q = load_evidence(CUCTX_TEST_SOURCE_DIR "/fixtures/" + fixture + ".json");
  detail::read_states(q.seen);
  for (detail::observed_stream& stream : q.seen.streams) {
    for (detail::observed_launch& launch : stream.launches) {
      if (launch.state == cuctx::launch_state::running) change(q, launch);
    }
  }
  return replay(q);
}

}  // namespace

#define REPLAYED(fixture, ...)                                                                             \
  replayed(fixture, []([[maybe_unused]] detail::inquiry& q, [[maybe_unused]] detail::observed_launch& l) { \
    __VA_ARGS__;                                                                                           \
  })

TEST_CASE_FIXTURE(streams, "a copy has no marks, and is a candidate only for an error that it can raise") {
  copy(a, 1);
  CHECK(a.queue->size() == 1);
  start(b, 2);
  CHECK(summary(as_if_faulted().blame) == "candidates 2 1");
  CHECK(summary(as_if_faulted(cudaErrorMisalignedAddress).blame) == "exact 2");
  CHECK(summary(as_if_faulted(cudaErrorAssert).blame) == "exact 2");
  copy(b, 3);
  launch(gpu, a, 4);
  gpu.advance_to(*a.queue, -2);
  CHECK(summary(as_if_faulted().blame) == "exact 2");
}

TEST_CASE_FIXTURE(streams, "copies that leave the history don't make the verdict unknown") {
  detail::this_process().chosen.history = 16;
  for (int number = 100; number < 200; ++number) copy(a, number);
  start(b, 2);
  CHECK(summary(as_if_faulted(cudaErrorAssert).blame) == "exact 2");
}

TEST_CASE_FIXTURE(streams, "checked work that no stand-in sees stays a candidate") {
  struct {
    static cudaError_t cudaMemcpy3DPeerAsync(int) { return cudaSuccess; }
    static cudaError_t cudaMemcpyToSymbol(int) { return cudaSuccess; }
  } api;
  start(b, 2);
  CUCTX_CHECK(api.cudaMemcpyToSymbol(0));
  CHECK(summary(as_if_faulted().blame) == "exact 2");
  CUCTX_CHECK(api.cudaMemcpy3DPeerAsync(0));
  CHECK(as_if_faulted().blame.launches.at(1).kernel == "api.cudaMemcpy3DPeerAsync(0)");
}

TEST_CASE_FIXTURE(streams, "a pointer of the program's own may have the name of a driver's function") {
  CUresult (*cuLaunchKernel)(int) = nullptr;
  const auto load = [](CUresult (**to)(int)) { return *to = [](int) { return CUDA_SUCCESS; }, CUDA_SUCCESS; };
  CUCTX_CHECK(load(&cuLaunchKernel));
  CUCTX_CHECK(cuLaunchKernel(1));
  CHECK(as_if_faulted().blame.launches.at(0).kernel == "cuLaunchKernel(1)");
}

TEST_CASE_FIXTURE(streams, "an expression gets marks only while no other stream may fill the GPU") {
  CUCTX_ASYNC(a.handle(), gpu.enqueue(a, 1));
  CHECK(a.queue->size() == 3);
  CUCTX_ASYNC(b.handle(), gpu.enqueue(b, 2));
  CHECK(b.queue->size() == 1);
  gpu.advance_to(*a.queue, -2);
  CHECK(as_if_faulted().blame.launches.at(0).kernel == "gpu.enqueue(b, 2)");
  CUCTX_ASYNC(b.handle(), gpu.enqueue(b, 3));
  CHECK(b.queue->size() == 4);
}

TEST_CASE_FIXTURE(streams, "a dependent launch is a candidate once the mark before it has let it start") {
  launch(gpu, a, 1);
  launch(gpu, a, 2, mode::trace, shape::dependent);
  launch(gpu, a, 3);
  gpu.advance_to(*a.queue, 1);
  CHECK(summary(as_if_faulted().blame) == "exact 1");
  simulated_driver::release_dependents(*a.queue);
  CHECK(summary(as_if_faulted().blame) == "candidates 1 2");
  gpu.advance_to(*a.queue, 2);
  CHECK(summary(as_if_faulted().blame) == "candidates 2");
  gpu.advance_to(*a.queue, 3);
  CHECK(summary(as_if_faulted().blame) == "exact 3");
  simulated_driver::release_dependents(*a.queue);
  CHECK(summary(as_if_faulted().blame) == "candidates 3");
}

TEST_CASE_FIXTURE(streams,
                  "a stream that inherits a busy one's handle has no end marks until the device is idle") {
  launch(gpu, a, 1);
  gpu.renew(a);
  launch(gpu, a, 2);
  CHECK(a.queue->size() == 2);
  detail::end_sync(detail::begin_sync(nullptr), cudaSuccess);
  launch(gpu, a, 3);
  CHECK(a.queue->size() == 5);
}

TEST_CASE("with no dependent marker, end marks stop where streams may share a hardware queue") {
  simulated_driver& gpu = simulated_runtime::start();
  simulated_stream all[9];
  std::string marks;
  for (simulated_stream& stream : all) {
    gpu.renew(stream);
    launch(gpu, stream, 1);
    marks += std::to_string(stream.queue->size() - 1);
  }
  CHECK(marks == "222222211");
}

TEST_CASE("an assertion vetoes a launch of another shape") {
  CHECK(verdict_of(REPLAYED("device-assert")) == "exact");
  const cuctx::report r = REPLAYED("device-assert", q.assertion->grid_size[0] = 7);
  CHECK(verdict_of(r) == "outside");
  CHECK(has(r.text(), "no wrapped launch that was running can have caused this"));
  CHECK(!r.blame.after);
  CHECK(verdict_of(REPLAYED("device-assert", l.released = true)) == "candidates");
  CHECK(verdict_of(REPLAYED("device-assert", q.assertion.reset(); l.cannot_assert = true)) == "outside");
}

TEST_CASE("no launch is blamed exactly for what may be another process's fault, or the hardware's") {
  CHECK(verdict_of(REPLAYED("null-pointer")) == "exact");
  const cuctx::report shared = REPLAYED("null-pointer", q.seen.shares_gpu = true);
  CHECK(verdict_of(shared) == "candidates");
  CHECK(has(shared.text(), "under MPS"));
  CHECK(verdict_of(REPLAYED("device-assert", q.seen.shares_gpu = true)) == "exact");
  CHECK(verdict_of(REPLAYED("null-pointer", q.status.code = cudaErrorECCUncorrectable)) == "candidates");
}

TEST_CASE("a launch that may only wait for room isn't the one that hangs") {
  CHECK(verdict_of(REPLAYED("hang")) == "exact");
  const cuctx::report r = REPLAYED("hang", l.blocks = q.seen.multiprocessors);
  CHECK(r.blame.launches.size() == 2);
  CHECK(hint_list(r.hints) == "hang:possible");
  CHECK(verdict_of(REPLAYED("hang", l.needs_room = true)) == "candidates");
}

TEST_CASE("the text of a check tells whether it names its kernel") {
  using form = detail::text_form;
  const std::pair<const char*, form> texts[] = {
      {"ns::k<a<b>, 4><<<f(n), 1>>>(g(x), y)", form::one_launch},
      {"(k<<<1, 1>>>())", form::one_launch},
      {"(a<<<1, 1>>>(0), b<<<2, 2>>>(f()))", form::launches},
      {"table[i]<<<1, 1>>>()", form::launches},
      {"helper(), k<<<1, 1>>>()", form::launches},
      {"LAUNCH(k)", form::launches},
      {"k<<<1, 1>>>(0), helper()", form::launch_and_call},
      {"::cudaMemcpyAsync(f(a), b, 4, kind, s)", form::one_transfer},
      {"cuMemsetD8Async (p, 0, 4, s)", form::one_transfer},
      {"prepare(s), cudaGraphLaunch(e, s)", form::with_transfer},
      {"copy(a, b, cudaMemcpyHostToDevice)", form::launches}};
  for (const auto& text : texts)
    CHECK_MESSAGE(detail::read_form(text.first) == text.second, std::string(text.first));
}
