// Plain launches in a binary that links cuctx::all_launches.
#include <thrust/device_vector.h>
#include <thrust/for_each.h>

#include <algorithm>
#include <thread>

#include "support/work.cuh"

using namespace test;

namespace {

struct view {
  bool flag;
  int count;
  float* data;
};

__global__ void store_at(float* out, long long at, dim3 tiles, float value) { out[at * tiles.z] = value; }
__global__ void fill_view(view v) { v.data[threadIdx.x % v.count] = 1; }
__global__ void fill(float* out, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) out[i] = 1;
}
__global__ void copy_one(const float* from, float* to) { *to = *from; }

constexpr long long far = 1LL << 36;

// As the last statement of a function, a launch would be a tail call.
constexpr int store_line = __LINE__ + 2;
[[gnu::noinline]] void store(float* target, long long place, cudaStream_t stream = nullptr) {
  store_at<<<1, 1, 0, stream>>>(target, place, dim3(3, 2, 1), 0.5F);
}

template <class Body>
__global__ void for_each_thread(int count, Body body) {
  if (static_cast<int>(threadIdx.x) < count) body(threadIdx.x);
}

constexpr int closure_line = __LINE__ + 2;
[[gnu::noinline]] void clear(float* out, int count) {
  for_each_thread<<<1, 32>>>(count, [=] __device__(unsigned i) { out[i] = 0; });
}

struct scatter {
  float* out;
  __device__ void operator()(float index) const { out[static_cast<long long>(index)] = 1; }
};

const cuctx::launch_info& culprit(const cuctx::report& r) {
  REQUIRE(verdict_of(r) == "exact");
  return r.blame.launches.at(0);
}

}  // namespace

TEST_CASE("all_launches: a plain launch has its name, line, turn and typed arguments") {
  need_gpu();
  float* target = device_array<float>(64);
  const cuctx::report r = fault_of([&] {
    std::vector<long long> places(40);
    places[16] = far;
    for (const long long place : places) store(target, place);
  });
  const cuctx::launch_info& launch = culprit(r);
  CHECK(launch.kernel == "store_at");
  CHECK(has(launch.file, "all_launches.cu"));
  CHECK(launch.line == store_line);
  CHECK(launch.occurrence == 17);
  REQUIRE(launch.arguments.size() == 6);
  CHECK(launch.arguments[0].value.name == "target");
  CHECK(launch.arguments[0].parameter.element == cuctx::dtype::float32);
  CHECK(launch.arguments[1].value.integer() == far);
  CHECK(launch.arguments[3].value.integer() == 2);
  CHECK(launch.arguments[5].value.real == 0.5);
}

TEST_CASE("all_launches: a kernel that takes a lambda is blamed on its launch's line") {
  need_gpu();
  float* out = device_array<float>(32);
  const cuctx::report r = fault_of([&] { clear(out + far, 32); });
  CHECK(culprit(r).line == closure_line);
  CHECK(culprit(r).arguments.at(0).value.name == "count");
}

TEST_CASE("all_launches: a kernel of Thrust's is blamed on the program's line") {
  need_gpu();
  // They must outlive the fault: Thrust's destructors throw.
  static const auto& indices = *new thrust::device_vector<float>(256, static_cast<float>(far));
  float* out = device_array<float>(1);
  constexpr int line = __LINE__ + 1;
  CHECK_THROWS(thrust::for_each(indices.begin(), indices.end(), scatter{out}));
  const cuctx::report r = cuctx::find_fault().value_or(cuctx::report{});
  CHECK(has(culprit(r).kernel, "cub::"));
  CHECK(culprit(r).line == line);
}

TEST_CASE("all_launches: an error of Thrust's that nobody catches comes with the report") {
  need_gpu_unstarted();
  const child_result ended = in_child([] {
    const thrust::device_vector<float> indices(256, static_cast<float>(far));
    thrust::for_each(indices.begin(), indices.end(), scatter{device_array<float>(1)});
  });
  CHECK(ended.signal == SIGABRT);
  CHECK(ended.times_said("faulted  cub::") == 1);
}

TEST_CASE("all_launches: the runtime's other ways to launch, from another thread and stream") {
  need_gpu();
  float* target = device_array<float>(64);
  float* stray = target + far;
  int count = 1;
  int line = 0;
  const cuctx::report r = fault_of([&] {
    std::thread([&] {
      cudaStream_t stream = new_stream();
      void* good[] = {static_cast<void*>(&target), &count};
      cudaLaunchKernel(reinterpret_cast<const void*>(fill), 1, 1, good, 0, stream);
      cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(fill), 1, 1, good, 0, stream);
      const cudaLaunchConfig_t config{1, 1, 0, stream, nullptr, 0};
      line = __LINE__ + 1;
      cudaLaunchKernelEx(&config, fill, stray, count);
    }).join();
  });
  CHECK(culprit(r).line == line);
  CHECK(r.blame.streams.at(0).done == 2);
  CHECK(hint_list(r.hints) == "unmapped-pointer:likely");
}

TEST_CASE("all_launches: a refused launch is explained by the check after it, and its error stays") {
  need_gpu();
  float* target = device_array<float>(64);
  constexpr int line = __LINE__ + 1;
  fill<<<0, 32>>>(target, 0);
  store(target, 1);
  CHECK(cudaPeekAtLastError() != cudaSuccess);
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaGetLastError()); });
  CHECK(verdict_of(r) == "call");
  CHECK(r.blame.launches.at(0).line == line);
  CHECK(hint_list(r.hints) == "grid-empty:proven");

  fill<<<1, 2048>>>(target, 0);
  CHECK(cudaGetLastError() != cudaSuccess);
  CHECK(report_of([] {
          CUCTX_CHECK(cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
        }).blame.launches.empty());
}

TEST_CASE("all_launches: a refusal that the program has read is blamed for no later error") {
  need_gpu();
  float* target = device_array<float>(64);
  const auto query = [] { return cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0); };
  const auto refuse = [&] { return fill<<<1, 1, 1 << 30>>>(target, 0), cudaGetLastError(); };
  const cudaError_t refusal = refuse();
  CHECK(hint_list(report_of([&] { CUCTX_CHECK(refusal); }).hints) == "shared-memory-too-large:likely");
  CHECK(hint_list(report_of([&] { CUCTX_CHECK(refuse()); }).hints) == "shared-memory-too-large:likely");
  REQUIRE(refuse() == cudaErrorInvalidValue);
  CHECK(report_of([&] { CUCTX_CHECK(query()); }).blame.launches.empty());
  refuse();
  const cudaError_t later = query();
  CHECK(report_of([&] { CUCTX_CHECK(later); }).blame.launches.empty());
}

TEST_CASE("all_launches: a dependent launch keeps its overlap where no kernel's file includes cuctx") {
  need_gpu_unstarted();
  const std::string said = run("./plain_dependents").output;
  if (said == "needs sm_90\n") skip("needs sm_90 or later");
  CHECK(said == "overlaps\n");
}

TEST_CASE("all_launches: a macro's launch has one record") {
  need_gpu();
  float* target = device_array<float>(64);
  const cuctx::report r = fault_of([&] {
    CUCTX_LAUNCH(fill, {1, 1}, target, 1);
    CUCTX_CHECK(fill<<<1, 1>>>(target, 1));
    CUCTX_CHECK(fill<<<1, 1>>>(target + far, 1));
  });
  CHECK(r.blame.streams.at(0).done == 2);
  CHECK(culprit(r).arguments.at(0).value.name == "target + far");
}

TEST_CASE("all_launches: a launch in the arguments of a checked one has a record of its own") {
  need_gpu();
  float* target = device_array<float>(64);
  const cudaLaunchConfig_t config{2, 2, 0, nullptr, nullptr, 0};
  const auto prepared = [&] {
    return cudaLaunchKernelEx(&config, store_at, target, far, dim3(1), 1.0F), target;
  };
  CHECK(culprit(fault_of([&] { CUCTX_CHECK(fill<<<1, 1>>>(prepared(), 1)); })).kernel == "store_at");
}

TEST_CASE("all_launches: in sync mode the next check fails") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  store(device_array<float>(1), far);
  CHECK(culprit(report_of([] { CUCTX_CHECK(cudaGetLastError()); })).line == store_line);
}

TEST_CASE("all_launches: in sync mode a broken declaration is a warning, and the launch is made") {
  need_gpu();
  const cuctx::mode_guard guard(cuctx::mode::sync);
  std::vector<std::string> heard;
  cuctx::set_handler([&](const cuctx::report& r) { heard.push_back(hint_list(r.hints)); });
  float* values = device_array<float>(64);
  CUCTX_SCOPE("step", cuctx::tensor("values", values + 1, {8}).aligned(16));
  for (int i = 0; i < 3; ++i) fill<<<1, 8>>>(values + 1, 8);
  CHECK(read_back(values + 8) == 1);
  CHECK(heard == std::vector<std::string>{"misaligned-pointer:likely"});
}

TEST_CASE("all_launches: a captured launch keeps its line") {
  need_gpu();
  float* target = device_array<float>(64);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  cuctx::synchronize();
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  for (const long long place : {1LL, far, 2LL}) store(target, place, stream);
  REQUIRE(cudaStreamEndCapture(stream, &graph) == cudaSuccess);
  std::size_t nodes = 0;
  cudaGraphGetNodes(graph, nullptr, &nodes);
  CHECK(nodes == 3);
  CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
  const cuctx::report r = fault_of([&] { cudaGraphLaunch(exec, stream); });
  CHECK(culprit(r).line == store_line);
  CHECK(culprit(r).arguments.at(1).value.integer() == far);
}

TEST_CASE("all_launches: a struct holds an address that an unchecked call has freed") {
  need_gpu();
  const view stale{true, 32, device_array<float>(16 << 20)};
  fill_view<<<1, 32>>>(stale);
  const std::string line = std::to_string(__LINE__ + 1);
  cudaFree(stale.data);
  const cuctx::report r = fault_of([&] { fill_view<<<1, 32>>>(stale); });
  CHECK(hint_list(r.hints) == "freed-pointer:likely");
  CHECK(has(r.hints.at(0).evidence, "The struct stale holds, at byte 8,"));
  CHECK(has(r.hints.at(0).evidence, "freed at all_launches.cu:" + line));
}

TEST_CASE("all_launches: a part of a workspace lies past its end") {
  need_gpu();
  float* workspace = device_array<float>(16 << 20);
  const cuctx::report r = fault_of([&] { copy_one<<<1, 1>>>(workspace + 64, workspace + (200 << 20) + 64); });
  CHECK(hint_list(r.hints) == "out-of-allocation:likely");
  CHECK(has(r.hints.at(0).evidence, "which has only 67108864 bytes"));
}

TEST_CASE("all_launches: a workspace was sized for a smaller input") {
  need_gpu();
  const int count = 200 << 20;
  float* workspace = device_array<float>(count / 10 + 1);
  const cuctx::report r = fault_of([&] { fill<<<count / 256, 256>>>(workspace, count); });
  CHECK(hint_list(r.hints) == "out-of-allocation:likely");
  CHECK(has(r.hints.at(0).evidence, "workspace has room for 20971521 elements"));
}

TEST_CASE("all_launches: the example's bugs are blamed on their lines") {
  need_gpu_unstarted();
  CHECK(run("./ordinary").output == "16777215 of the first 16777215 values are positive\n");
  const std::string source = content_of(CUCTX_TEST_SOURCE_DIR "/../examples/ordinary.cu");
  const auto place_of = [&](const char* code) {
    const auto end = source.begin() + static_cast<std::ptrdiff_t>(source.find(code));
    return " at ordinary.cu:" + std::to_string(1 + std::count(source.begin(), end, '\n'));
  };
  const struct {
    const char *bug, *code, *lead, *cause;
  } cases[] = {
      {"offset", "quantize<<<", "faulted  quantize<<<", "[likely] int32-overflow: argument own_cache"},
      {"struct", "add_bias<<<", "faulted  add_bias<<<", "[likely] host-pointer: The struct settings"},
      {"bytes", "flag_positive<<<", "faulted  flag_positive<<<",
       "[likely] out-of-allocation: argument flags"},
      {"workspace", "ExclusiveSum(workspace,", "failed   cub::DeviceScan", "[likely] short-workspace"}};
  for (const char* prefix : {"", "CUCTX_MODE=sync ", "./cuctx run -- "}) {
    for (const auto& one : cases) {
      const std::string text = run(prefix + std::string("./ordinary ") + one.bug).output;
      const std::size_t lead = text.find(one.lead);
      REQUIRE(lead != std::string::npos);
      CHECK(has(text.substr(lead, text.find('\n', lead) - lead), place_of(one.code)));
      CHECK(has(text, one.cause));
    }
  }
}
