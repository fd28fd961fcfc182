// One fault among many launches, in each mode and each way of launching.
#include <cuda.h>
#include <dlfcn.h>

#include <random>
#include <vector>

#include "support/work.cuh"

using namespace test;
using cuctx::mode;

/// The tests don't link to the driver, so that they start without one.
extern "C" CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                   unsigned by, unsigned bz, unsigned shared, CUstream stream,
                                   void** arguments, void** extra) {
  const auto real =
      reinterpret_cast<decltype(&cuLaunchKernel)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel"));
  return real(f, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra);
}

namespace {

int random_place() {
  const int place = static_cast<int>(std::random_device()() % 300);
  std::printf("the fault is in launch %d\n", place);
  return place;
}

void find_among_300(mode m, form how, fault planted) {
  need_gpu();
  const cuctx::mode_guard guard{m};
  const reduction work;
  const int bad = random_place();
  const cuctx::report r = fault_of([&] { work.run_many(300, bad, planted, new_stream(), how); });
  CHECK(r.sticky);
  if (m == mode::record) {
    CHECK(verdict_of(r) == "candidates");
    CHECK(is_candidate(r, bad));
    return;
  }
  CHECK(blamed(r) == bad);
  const cuctx::launch_info& launch = r.blame.launches[0];
  CHECK(launch.kernel == "kernels::reduce<float>");
  CHECK(launch.grid[0] == reduction::rows);
  CHECK(launch.tensors.size() == (how == form::chevrons ? 0 : 2));
  if (m == mode::sync) CHECK(scope_value(r.noticed.scopes, "index") == bad);
  const bool asserts = planted == fault::assertion || planted == fault::trap;
  CHECK(hint_list(r.hints) == (!asserts                 ? ""
                               : planted == fault::trap ? "device-assert:possible"
                                                        : "device-assert:proven"));
}

void find_with_marks(const char* marks, fault planted) {
  setenv("CUCTX_MARKS", marks, 1);
  find_among_300(mode::trace, form::launch_macro, planted);
}

void find_unwrapped(mode m) {
  need_gpu();
  const cuctx::mode_guard guard{m};
  const reduction work;
  int* stray = stray_address();
  save_next_evidence(std::string("outside-") + name_of(m));
  const cuctx::report r = fault_of([&] {
    for (int index = 0; index < 60; ++index) {
      if (index == 40) pause<<<1, 1>>>(100, stray);
      work.run(index);
    }
  });
  REQUIRE(verdict_of(r) == "outside");
  CHECK(r.blame.launches.empty());
  CHECK(scope_value(r.blame.after.value().scopes, "index") == 39);
  if (m == mode::trace) CHECK(scope_value(r.blame.before.value().scopes, "index") == 40);
  CHECK(has(r.text(), "cuctx run"));
}

__global__ void asserting(int value) { assert(value == 0); }
__global__ void asserting_with_values(int value) { CUCTX_DEVICE_ASSERT(value == 0, value); }

void launch_unwrapped(int* stray) { pause<3><<<3, 3>>>(0, stray); }

/// The fault of `body`, while a wrapped launch runs on another stream.
template <class Body>
cuctx::report fault_beside_bystander(Body body) {
  cudaFuncAttributes attributes{};
  for (void (*kernel)(int) : {asserting, asserting_with_values})
    CUCTX_CHECK(cudaFuncGetAttributes(&attributes, kernel));
  CUCTX_CHECK(cudaFuncGetAttributes(&attributes, pause<2>));
  cudaStream_t streams[] = {new_stream(), new_stream()};
  return fault_of([&] {
    CUCTX_CHECK(pause<1><<<1, 1, 0, streams[0]>>>(3000, nullptr));
    usleep(200'000);
    body(streams[1]);
  });
}

std::string kernels_of(const cuctx::report& r) {
  std::string names = verdict_of(r);
  for (const cuctx::launch_info& launch : r.blame.launches) names += " " + launch.kernel;
  return names;
}

}  // namespace

#define FAULT_CASE(m, how, planted)                              \
  TEST_CASE(#m " mode finds a " #planted " launched by " #how) { \
    find_among_300(mode::m, form::how, fault::planted);          \
  }
#define FAULT_CASES(m, how)      \
  FAULT_CASE(m, how, bad_store)  \
  FAULT_CASE(m, how, bad_load)   \
  FAULT_CASE(m, how, misaligned) \
  FAULT_CASE(m, how, assertion)  \
  FAULT_CASE(m, how, trap)
FAULT_CASES(record, launch_macro)
FAULT_CASES(record, chevrons)
FAULT_CASES(trace, launch_macro)
FAULT_CASES(trace, chevrons)
FAULT_CASES(sync, launch_macro)
FAULT_CASES(sync, chevrons)

TEST_CASE("marker kernels find a bad store") { find_with_marks("kernels", fault::bad_store); }
TEST_CASE("marker kernels find an assertion") { find_with_marks("kernels", fault::assertion); }
TEST_CASE("marker kernels find a trap") { find_with_marks("kernels", fault::trap); }
TEST_CASE("write-values find a bad store") { find_with_marks("values", fault::bad_store); }
TEST_CASE("memsets find a bad store") { find_with_marks("memsets", fault::bad_store); }

TEST_CASE("an unwrapped fault is outside in trace mode") { find_unwrapped(mode::trace); }
TEST_CASE("an unwrapped fault is outside in sync mode") { find_unwrapped(mode::sync); }

TEST_CASE("a healthy program gives the same results in every mode") {
  need_gpu();
  std::vector<float> input(reduction::rows * reduction::columns);
  for (std::size_t i = 0; i < input.size(); ++i) input[i] = static_cast<float>(i % 97) / 7;
  const auto result = [&](mode m, form how) {
    const cuctx::mode_guard guard{m};
    const reduction work;
    CUCTX_CHECK(cudaMemcpy(work.values, input.data(), input.size() * sizeof(float), cudaMemcpyHostToDevice));
    work.run_many(300, -1, fault::none, nullptr, how);
    std::vector<float> sums(reduction::rows);
    CUCTX_CHECK(cudaMemcpy(sums.data(), work.sums, sums.size() * sizeof(float), cudaMemcpyDeviceToHost));
    return sums;
  };
  const std::vector<float> expected = result(mode::record, form::unwrapped);
  CHECK(expected[1] > 1e6F);
  for (const mode m : {mode::record, mode::trace, mode::sync}) {
    CHECK(result(m, form::launch_macro) == expected);
    CHECK(result(m, form::chevrons) == expected);
  }
}

TEST_CASE("record mode forgets what a synchronization covered, and CUCTX_SYNC narrows the rest") {
  setenv("CUCTX_MODE", "record", 1);
  setenv("CUCTX_SYNC", "no_such_kernel, susp*ct", 1);
  need_gpu();
  const reduction work;
  work.run_many(50, -1, fault::none);
  CHECK(cuctx::current_state().blame.launches.size() == 50);
  read_back(work.sums);
  CHECK(cuctx::current_state().blame.launches.empty());
  work.run_many(50, -1, fault::none);
  const cuctx::report r = report_of([&] {
    const cuctx::scope named{"the suspect"};
    work.run(77, fault::bad_store);
  });
  CHECK(blamed(r) == 77);
}

TEST_CASE("chevrons that no stand-in sees are recorded without marks") {
  need_gpu();
  int* stray = stray_address();
  const cuctx::report r = fault_of([&] { CUCTX_CHECK_RAW(pause<<<1, 1>>>(0, stray)); });
  CHECK(verdict_of(r) == "candidates");
  CHECK(r.blame.launches.at(0).kernel == "test::pause<0>");
}

TEST_CASE("cudaLaunchKernelEx inside a check is recorded and marked") {
  need_gpu();
  int* stray = stray_address();
  const cudaLaunchConfig_t config{3, 32, 0, new_stream(), nullptr, 0};
  const cuctx::report r = fault_of([&] {
    for (int index = 0; index < 30; ++index) {
      CUCTX_SCOPE("step", index);
      CUCTX_CHECK(cudaLaunchKernelEx(&config, pause<>, 0, index == 22 ? stray : nullptr));
    }
  });
  CHECK(blamed(r) == 22);
  CHECK(r.blame.launches[0].grid[0] == 3);
}

TEST_CASE("a checked launch by the driver is recorded under its own name") {
  need_gpu();
  int* stray = stray_address();
  int milliseconds = 0;
  void* arguments[] = {&milliseconds, static_cast<void*>(&stray)};
  cudaFunction_t function = nullptr;
  CUCTX_CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(pause<2>)));
  const cuctx::report refusal = report_of(
      [&] { CUCTX_CHECK(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, nullptr, arguments, nullptr)); });
  CHECK(refusal.status.library == "driver");
  CHECK(hint_list(refusal.hints) == "grid-too-large:proven");
  const cuctx::report r = fault_beside_bystander([&](cudaStream_t stream) {
    CUCTX_CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
  });
  CHECK(kernels_of(r).size() == std::strlen("candidates test::pause<1> test::pause<2>"));
  CHECK(has(kernels_of(r), "test::pause<2>"));
}

TEST_CASE("a checked copy is a candidate only if its memory has gone") {
  need_gpu();
  constexpr std::size_t bytes = 64 << 20;
  const char* source = device_array<char>(bytes);
  char* kept = device_array<char>(bytes);
  char* freed = nullptr;
  cudaMemPool_t pool = nullptr;
  cudaStream_t other = new_stream();
  CUCTX_CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CUCTX_CHECK(cudaMallocAsync(&freed, bytes, other));
  cuctx::synchronize();
  cudaStream_t stream = new_stream();
  CUCTX_CHECK(cudaMemcpyAsync(kept, source, bytes, cudaMemcpyDefault, new_stream()));
  CUCTX_CHECK(cudaLaunchHostFunc(stream, [](void*) { usleep(1'500'000); }, nullptr));
  CUCTX_CHECK(cudaMemcpyAsync(freed, source, bytes, cudaMemcpyDefault, stream));
  CUCTX_CHECK(cudaFreeAsync(freed, other));
  cuctx::synchronize(other);
  CUCTX_CHECK(cudaMemPoolTrimTo(pool, 0));
  save_next_evidence("freed-copy");
  CHECK(kernels_of(fault_of([&] { CUCTX_CHECK(pause<1><<<1, 1, 0, other>>>(4000, nullptr)); })) ==
        "candidates test::pause<1> cudaMemcpyAsync(freed, source, bytes, cudaMemcpyDefault, stream)");
}

TEST_CASE("a kernel that has no assertion isn't blamed for one") {
  need_gpu();
  const cuctx::report r =
      fault_beside_bystander([](cudaStream_t stream) { asserting<<<1, 1, 0, stream>>>(1); });
  if (r.status.code == cudaErrorAssert) CHECK(kernels_of(r) == "outside");
  CHECK(!has(r.hints.at(0).evidence, "pause"));
}

TEST_CASE("a launch of another shape isn't blamed for an assertion") {
  need_gpu();
  save_next_evidence("other-shape");
  const cuctx::report r =
      fault_beside_bystander([](cudaStream_t stream) { asserting_with_values<<<7, 64, 0, stream>>>(1); });
  CHECK(kernels_of(r) == "outside");
  CHECK(r.assertion.value().grid_size[0] == 7);
}

TEST_CASE("chevrons through a pointer are named after their kernel") {
  need_gpu();
  int* stray = stray_address();
  const auto kernel = &pause<7>;
  CHECK(kernels_of(fault_of([&] { CUCTX_CHECK(kernel<<<1, 1>>>(0, stray)); })) == "exact test::pause<7>");
}

TEST_CASE("of two launches in one check, each has its own name") {
  need_gpu();
  int* stray = stray_address();
  CHECK(kernels_of(fault_of([&] {
          CUCTX_CHECK(pause<1><<<1, 1>>>(0, nullptr), pause<2><<<1, 1>>>(0, stray));
        })) == "exact test::pause<2>");
}

TEST_CASE("a launch with other work beside it in one check is named as the whole expression") {
  need_gpu();
  int* stray = stray_address();
  CHECK(kernels_of(fault_of([&] { CUCTX_CHECK(pause<1><<<1, 1>>>(0, nullptr), launch_unwrapped(stray)); })) ==
        "exact pause<1><<<1, 1>>>(0, nullptr), launch_unwrapped(stray)");
}

TEST_CASE("the innermost wrapper wins") {
  need_gpu();
  const reduction work;
  cudaStream_t stream = new_stream();
  CHECK(blamed(fault_of([&] { CUCTX_ASYNC(stream, work.run_many(20, 7, fault::bad_load, stream)); })) == 7);
}

TEST_CASE("CUCTX_ASYNC takes the blame for the unwrapped work inside it") {
  need_gpu();
  const reduction work;
  cudaStream_t stream = new_stream();
  const cuctx::report r = fault_of([&] {
    for (int index = 0; index < 9; ++index) {
      CUCTX_SCOPE("library call", index);
      CUCTX_ASYNC(stream, work.run_many(3, index == 4 ? 1 : -1, fault::bad_store, stream, form::unwrapped));
    }
  });
  CHECK(blamed(r) == 4);
  CHECK(has(r.text(), "CUCTX_ASYNC was given the stream"));
}

TEST_CASE("a stream where all is wrapped needs one mark a launch") {
  need_gpu();
  const reduction work;
  cudaStream_t stream = new_stream();
  cuctx::assume_all_wrapped(stream);
  const int bad = random_place();
  const cuctx::report r = fault_of([&] { work.run_many(300, bad, fault::bad_store, stream); });
  CHECK(blamed(r) == bad);
  CHECK(has(r.text(), "assume_all_wrapped"));
}

TEST_CASE("a culprit whose record was overwritten gives unknown") {
  setenv("CUCTX_HISTORY", "16", 1);
  need_gpu();
  const reduction work;
  int* stray = stray_address();
  work.run(0);
  save_next_evidence("history-lost");
  const cuctx::report r = fault_of([&] {
    CUCTX_LAUNCH(pause<>, {1, 1}, 300, stray);
    work.run_many(40, -1, fault::none);
  });
  CHECK(verdict_of(r) == "unknown");
  CHECK(r.blame.launches_lost > 0);
  CHECK(has(r.text(), "CUCTX_HISTORY"));
}

TEST_CASE("the demo names the batch and the grid dimension") {
  need_gpu_unstarted();
  const child_result demo = run("./demo");
  CHECK(demo.exit_code == 0);
  const std::string faulted = demo.output.substr(demo.output.find("faulted"));
  CHECK(has(faulted.substr(0, faulted.find("noticed")), "in batch {index=121, file=\"part-02\"}"));
  CHECK(has(faulted, "id = 30001, rows = 30000"));
  CHECK(has(faulted, "int64[32, 256]"));
  CHECK(has(faulted, "restart"));
  CHECK(has(demo.output, "grid.y is 65536, and its limit is 65535. It equals dimension 1 of q"));
}

TEST_CASE("the examples do what they say") {
  need_gpu_unstarted();
  CHECK(run("CUCTX_MODE=sync ./research").exit_code == 0);
  CHECK(has(run("CUCTX_MODE=sync ./research unstable").output, "[proven] non-finite"));
  const child_result uncaught = run("./migrate_after");
  CHECK(uncaught.exit_code != 0);
  CHECK(has(uncaught.output, "in bias {layer=2, biases[layer]=0x0}"));
}
