// Correct programs that need their overlap. Each kernel that waits gives up after two seconds.
#include <vector>

#include "support/work.cuh"

using namespace test;

namespace {

/// `words[0]` must reach `count`; `words[1]` counts the blocks that gave up.
__global__ void __launch_bounds__(1024, 2) await(int* words, int arrival, int count) {
  if (threadIdx.x == 0) {
    atomicAdd(words, arrival);
    const std::uint64_t start = nanoseconds();
    while (atomicAdd(words, 0) < count && nanoseconds() - start < 2'000'000'000) {
    }
    if (atomicAdd(words, 0) < count) atomicAdd(words + 1, 1);
  }
  __syncthreads();
}

__device__ int symbol;

__global__ void unused_so_far(int* words) { atomicAdd(words, 1); }

template <class... Kernels>
void load(Kernels... kernels) {
  cudaFuncAttributes attributes{};
  for (const cudaError_t status : {cudaFuncGetAttributes(&attributes, kernels)...})
    REQUIRE(status == cudaSuccess);
}

unsigned blocks_that_fill() {
  int multiprocessors = 0;
  int each = 0;
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, await, 1024, 0);
  return static_cast<unsigned>(multiprocessors * each);
}

bool nobody_gave_up(const int* words) {
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  return read_back(words + 1) == 0;
}

void arrive_unwrapped(int* words, int count, cudaStream_t stream) {
  await<<<1, 1, 0, stream>>>(words, 1, count);
}

/// Each way is cuctx's first use in its process.
template <class Launch>
void meet_on_32_streams(const char* connections, Launch launch) {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", connections, 1);
  need_sm90();
  load(await);
  int* words = device_array<int>(2);
  std::vector<cudaStream_t> streams(32);
  for (cudaStream_t& stream : streams) stream = new_stream();
  for (cudaStream_t stream : streams) launch(words, stream);
  CHECK(nobody_gave_up(words));
}

struct copies {
  copies() {
    REQUIRE(cudaMallocHost(&one, sizeof(int)) == cudaSuccess);
    *one = 1;
  }
  void stop_unwrapped() const { cudaMemcpyAsync(words, one, sizeof(int), cudaMemcpyHostToDevice, stream); }
  void stop() const {
    CUCTX_ASYNC(stream, cudaMemcpyAsync(words, one, sizeof(int), cudaMemcpyHostToDevice, stream));
  }

  int* words = device_array<int>(2);
  int* one = nullptr;
  cudaStream_t stream = new_stream();
};

}  // namespace

TEST_CASE("chevrons meet on 32 streams") {
  meet_on_32_streams("8",
                     [](int* words, cudaStream_t s) { CUCTX_CHECK(await<<<1, 1, 0, s>>>(words, 1, 32)); });
}
TEST_CASE("launches meet on 32 streams with one connection") {
  meet_on_32_streams("1",
                     [](int* words, cudaStream_t s) { CUCTX_LAUNCH(await, {1, 1, 0, s}, words, 1, 32); });
}
TEST_CASE("expressions meet on 32 streams") {
  meet_on_32_streams("8", [](int* words, cudaStream_t s) { CUCTX_ASYNC(s, arrive_unwrapped(words, 32, s)); });
}

TEST_CASE("graphs meet on 32 streams") {
  std::vector<std::pair<cudaGraphExec_t, cudaStream_t>> replays;
  meet_on_32_streams("1", [&](int* words, cudaStream_t s) {
    cudaGraph_t graph = nullptr;
    CUCTX_CHECK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    CUCTX_LAUNCH(await, {1, 1, 0, s}, words, 1, 32);
    CUCTX_CHECK(cudaStreamEndCapture(s, &graph));
    CUCTX_CHECK(cudaGraphInstantiate(&replays.emplace_back(nullptr, s).first, graph));
    CUCTX_CHECK(cudaGraphUpload(replays.back().first, s));
    if (replays.size() < 32) return;
    cuctx::synchronize();
    for (const auto& replay : replays) CUCTX_CHECK(cudaGraphLaunch(replay.first, replay.second));
  });
}

TEST_CASE("a new stream doesn't wait for the destroyed one whose handle it has") {
  need_gpu();
  load(await, unused_so_far);
  const copies feed;
  int* count = device_array<int>(1);
  for (const bool checked : {true, false}) {
    put_value(feed.words, 0);
    cudaStream_t stream = new_stream();
    CUCTX_LAUNCH(await, {1, 1, 0, stream}, feed.words, 0, 1);
    CUCTX_CHECK(checked ? cudaStreamDestroy(stream) : ::cudaStreamDestroy(stream));
    stream = new_stream();
    CUCTX_LAUNCH(unused_so_far, {1, 1, 0, stream}, count);
    cuctx::synchronize(stream);
    feed.stop();
    CHECK(nobody_gave_up(feed.words));
  }
}

TEST_CASE("copies pass a kernel that fills the GPU") {
  need_gpu();
  load(await);
  const copies feed;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  cuctx::synchronize();
  CUCTX_CHECK(cudaStreamBeginCapture(feed.stream, cudaStreamCaptureModeGlobal));
  feed.stop();
  CUCTX_CHECK(cudaStreamEndCapture(feed.stream, &graph));
  CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
  CUCTX_CHECK(cudaGraphLaunch(exec, feed.stream));
  for (int way = 0; way < 3; ++way) {
    CAPTURE(way);
    cuctx::synchronize();
    put_value(feed.words, 0);
    CUCTX_LAUNCH(await, {blocks_that_fill(), 1024, 0, new_stream()}, feed.words, 0, 1);
    usleep(50'000);
    if (way == 0) feed.stop();
    if (way == 1) CUCTX_CHECK(cudaGraphLaunch(exec, feed.stream));
    if (way == 2) CUCTX_ASYNC(feed.stream, feed.stop_unwrapped());
    CHECK(nobody_gave_up(feed.words));
  }
}

TEST_CASE("an urgent graph passes a large grid that is waiting") {
  need_gpu();
  load(await, unused_so_far, pause<>);
  int* words = device_array<int>(2);
  int* count = device_array<int>(1);
  cudaStream_t urgent = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  CUCTX_CHECK(cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, -100));
  CUCTX_CHECK(cudaStreamBeginCapture(urgent, cudaStreamCaptureModeGlobal));
  for (int* word : {count, words}) CUCTX_LAUNCH(unused_so_far, {1, 1, 0, urgent}, word);
  CUCTX_CHECK(cudaStreamEndCapture(urgent, &graph));
  CUCTX_CHECK(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagUseNodePriority));
  CUCTX_CHECK(cudaGraphUpload(exec, urgent));
  cuctx::synchronize();
  // The first grid makes room now and then, and the second would take all of it for good.
  cudaStream_t streams[] = {new_stream(), new_stream()};
  pause<<<100 * blocks_that_fill(), 1024, 0, streams[0]>>>(5, nullptr);
  usleep(50'000);
  await<<<blocks_that_fill(), 1024, 0, streams[1]>>>(words, 0, 1);
  CUCTX_CHECK(cudaGraphLaunch(exec, urgent));
  CHECK(nobody_gave_up(words));
}

TEST_CASE("cuctx's first use doesn't wait for a kernel that spins") {
  need_gpu();
  load(await, unused_so_far);
  int* words = device_array<int>(2);
  void* more = nullptr;
  cudaStream_t stream = new_stream();
  await<<<1, 1, 0, new_stream()>>>(words, 0, 3);
  usleep(50'000);
  CUCTX_CHECK(cudaMalloc(&more, 16));
  CUCTX_CHECK(unused_so_far<<<1, 1, 0, stream>>>(words));
  CUCTX_LAUNCH(unused_so_far, {1, 1, 0, stream}, words);
  const cuctx::mode_guard guard{cuctx::mode::sync};
  CUCTX_LAUNCH(unused_so_far, {1, 1, 0, stream}, cuctx::tensor("words", words, {1}).indices_below(3));
  CHECK(nobody_gave_up(words));
}

TEST_CASE("a checked copy finds its symbol, however that is given") {
  need_gpu();
  const int values[] = {1, 2, 3};
  const void* untyped = &symbol;
  int read[3] = {};
  cudaStream_t stream = new_stream();
  CUCTX_CHECK(cudaMemcpyToSymbolAsync(symbol, &values[0], sizeof(int), 0, cudaMemcpyHostToDevice, stream));
  CUCTX_CHECK(
      cudaMemcpyFromSymbolAsync<int>(&read[0], symbol, sizeof(int), 0, cudaMemcpyDeviceToHost, stream));
  CUCTX_CHECK(
      cudaMemcpyToSymbolAsync<int>(symbol, &values[1], sizeof(int), 0, cudaMemcpyHostToDevice, stream));
  CUCTX_CHECK(cudaMemcpyFromSymbolAsync(&read[1], untyped, sizeof(int), 0, cudaMemcpyDeviceToHost, stream));
  CUCTX_CHECK(cudaMemcpyToSymbolAsync(untyped, &values[2], sizeof(int), 0, cudaMemcpyHostToDevice, stream));
  CUCTX_CHECK(cudaMemcpyFromSymbolAsync(&read[2], symbol, sizeof(int), 0, cudaMemcpyDeviceToHost, stream));
  cuctx::synchronize(stream);
  CHECK(std::vector(read, read + 3) == std::vector{1, 2, 3});
}

TEST_CASE("a checked copy leaves a pending error where it is") {
  need_gpu();
  int* words = device_array<int>(1);
  await<<<1, 2048>>>(words, 0, 0);
  const cudaError_t pending = cudaPeekAtLastError();
  CUCTX_CHECK(cudaMemset(words, 0, sizeof(int)));
  CHECK(pending != cudaSuccess);
  CHECK(cudaGetLastError() == pending);
}
