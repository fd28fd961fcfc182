// The launches that are timed: three tensors inside two scopes.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cuctx/cuctx.hpp>

namespace bench {

struct job {
  float* data;
  int nanoseconds;
  int count;
  const cudaStream_t* streams;
  int stream_count = 1;
};

namespace {  // NOLINT(misc-anonymous-namespace-in-header): each binary needs its own kernel.

__global__ void spin(const float*, const float*, float*, int nanoseconds) {
  // One cycle is about half a nanosecond.
  for (const long long start = nanoseconds != 0 ? clock64() : 0;
       nanoseconds != 0 && clock64() - start < 19LL * nanoseconds / 10;) {
  }
}

[[maybe_unused]] void launch_bare(const job& j, bool wait_for_each) {
  for (int index = 0; index < j.count; ++index) {
    cudaStream_t stream = j.streams[index % j.stream_count];
    spin<<<132, 32, 0, stream>>>(j.data, j.data, j.data, j.nanoseconds);
    if ((wait_for_each ? cudaStreamSynchronize(stream) : cudaGetLastError()) != cudaSuccess) std::abort();
  }
}

void launch_wrapped(const job& j) {
  CUCTX_SCOPE("batch", j.count);
  for (int index = 0; index < j.count; ++index) {
    CUCTX_SCOPE("layer", index);
    CUCTX_LAUNCH(spin, {132, 32, 0, j.streams[index % j.stream_count]}, cuctx::tensor("q", j.data, {32, 256}),
                 cuctx::tensor("k", j.data, {32, 256}), cuctx::tensor("out", j.data, {32, 256}),
                 j.nanoseconds);
  }
}

cudaGraph_t captured(const job& j, bool is_wrapped) {
  cudaGraph_t graph = nullptr;
  CUCTX_CHECK(cudaStreamBeginCapture(j.streams[0], cudaStreamCaptureModeGlobal));
  is_wrapped ? launch_wrapped(j) : launch_bare(j, false);
  CUCTX_CHECK(cudaStreamEndCapture(j.streams[0], &graph));
  return graph;
}

[[maybe_unused]] cudaGraphExec_t instantiated(const job& j, bool is_wrapped) {
  cudaGraph_t graph = captured(j, is_wrapped);
  cudaGraphExec_t exec = nullptr;
  CUCTX_CHECK(is_wrapped ? cudaGraphInstantiate(&exec, graph) : ::cudaGraphInstantiate(&exec, graph));
  CUCTX_CHECK(cudaGraphDestroy(graph));
  return exec;
}

[[maybe_unused]] void replay(const job& j, cudaGraphExec_t exec, bool is_wrapped) {
  is_wrapped ? static_cast<void>(CUCTX_TRY(cudaGraphLaunch(exec, j.streams[0])))
             : static_cast<void>(cudaGraphLaunch(exec, j.streams[0]));
}

}  // namespace

[[gnu::visibility("default")]] void launch_in_library(const job& j, bool wrapped);
/// Bare launches, in a library that links cuctx::all_launches.
[[gnu::visibility("default")]] void launch_linked(const job& j);

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CUCTX_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline float* new_data() {
  float* data = nullptr;
  CUCTX_CHECK(cudaMalloc(&data, sizeof(float) * 32 * 256));
  return data;
}

}  // namespace bench
