// Launches slowly enough for the GPU to keep up, so that `cuctx run` leaves end marks for the next call. Then
// it does what its argument names. It doesn't include cuctx.
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>

#include "overlap.cuh"

__global__ void store(int* place) { *place = 1; }

/// By then a mark that was enqueued just before it has run, also on a GPU that other processes use.
__global__ void store_later(int* place) {
  for (const long long start = clock64(); clock64() - start < 100'000'000;) {
  }
  *place = 1;
}

namespace {

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(200)); }

void pause_for_gpu() { std::this_thread::sleep_for(std::chrono::milliseconds(300)); }

void pace(int* good, int bad_step = -1) {
  for (int step = 0; step < 200; ++step) {
    store<<<1, 1>>>(step != bad_step ? good : nullptr);  // in the loop
    pause_briefly();
  }
}

int* prepare() {
  int* good = nullptr;
  cudaMalloc(&good, sizeof *good);
  cudaFuncAttributes code{};
  cudaFuncGetAttributes(&code, await_flag);
  cudaFuncGetAttributes(&code, set_flag);
  cudaFuncGetAttributes(&code, store_later);
  pace(good);
  return good;
}

void capture_and_count(cudaStream_t stream, int* good, bool launches_beside) {
  cudaGraph_t graph = nullptr;
  std::size_t nodes = 0;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  if (launches_beside) pace(good);
  store<<<1, 1, 0, stream>>>(good);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphGetNodes(graph, nullptr, &nodes);
  std::printf("%zu node\n", nodes);
}

void count_idle(int* good) {
  int idle = 0;
  for (int step = 0; step < 10; ++step) {
    store<<<1, 1>>>(good);
    pause_for_gpu();
    idle += cudaStreamQuery(nullptr) == cudaSuccess ? 1 : 0;
  }
  std::printf("idle %d times\n", idle);
}

}  // namespace

int main(int count, char** words) {
  const std::string what = count > 1 ? words[1] : "";
  cudaStream_t beside = nullptr, blocking = nullptr;
  cudaStreamCreateWithFlags(&beside, cudaStreamNonBlocking);
  cudaStreamCreate(&blocking);
  int* good = prepare();
  const auto fault_beside = [&] { store_later<<<1, 1, 0, beside>>>(nullptr); };  // beside
  if (what == "middle") pace(good, 150);
  if (what == "last") pace(good, 199);
  if (what == "after_copy") cudaMemsetAsync(good, 0, sizeof *good), pace(good, 0);
  if (what == "other_stream") fault_beside();
  if (what == "other_thread") std::thread(fault_beside).join();
  if (what == "other_stream_at_once") pause_for_gpu(), store<<<1, 1, 0, beside>>>(nullptr);  // at once
  if (what == "dependent") await_flag<<<1, 1>>>(), set_flag_as_dependent(nullptr);
  if (what == "beside") await_flag<<<1, 1>>>(), set_flag<<<1, 1, 0, beside>>>();
  if (what == "dependent" || what == "beside") cudaDeviceSynchronize(), show_overlap();
  if (what == "capture") std::thread(capture_and_count, blocking, good, false).join();
  if (what == "capture_beside") capture_and_count(beside, good, true);
  if (what == "query") count_idle(good);
  if (what == "reset") cudaDeviceReset(), prepare();
  // A fault has ended the context before the next call.
  pause_for_gpu();
  std::puts(cudaGetErrorName(cudaDeviceSynchronize()));
}
