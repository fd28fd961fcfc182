// What the random programs of a process share: memory, events and loaded kernels.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cuctx/cuctx.hpp>
#include <set>
#include <string>

#include "random_program_kernels.cuh"

namespace random_program {

/// For a call that cuctx must not see.
template <class Status>
void must(Status status) {
  CUCTX_CHECK_RAW(status);
}

// The same call with or without cuctx. These are macros because cuctx intercepts calls by their names.
#define CHECK_IF(wrapped, ...)  \
  do {                          \
    if (wrapped) {              \
      CUCTX_CHECK(__VA_ARGS__); \
    } else {                    \
      must(__VA_ARGS__);        \
    }                           \
  } while (false)
#define TRY_IF(wrapped, ...) ((wrapped) ? CUCTX_TRY(__VA_ARGS__) : (__VA_ARGS__))
#define ENQUEUE_AS(wrap, stream, ...)                     \
  do {                                                    \
    if ((wrap) == wrapping::async) {                      \
      CUCTX_ASYNC(stream, __VA_ARGS__);                   \
    } else {                                              \
      CHECK_IF((wrap) == wrapping::checked, __VA_ARGS__); \
    }                                                     \
  } while (false)

struct kernel {
  void (*pointer)(job);
  CUfunction function;

  void* symbol() const { return reinterpret_cast<void*>(pointer); }
};

struct host_job {
  cell* own;
  const cell* previous;
  word constant;
};

struct workspace {
  workspace() {
    CUCTX_CHECK(cudaMalloc(&device_cells, plan::most_steps * sizeof(cell)));
    CUCTX_CHECK(cudaMallocHost(&host_cells, plan::most_steps * sizeof(cell)));
    CUCTX_CHECK(cudaMalloc(&inbox, sizeof *inbox));
    CUCTX_CHECK(cudaMallocHost(&outbox, sizeof *outbox));
    flags* pinned = nullptr;
    CUCTX_CHECK(cudaMallocHost(&pinned, sizeof *pinned));
    limit.told = pinned;
    std::fill_n(outbox->food, mail::words, 0xF00D);
    std::fill_n(outbox->stop, mail::words, 1);
    for (cudaEvent_t* event : {&fork, &handover})
      must(cudaEventCreateWithFlags(event, cudaEventDisableTiming));
    measure_gpu();
    preload();
  }

  /// The device must be idle.
  void clear() const {
    std::fill_n(host_cells, plan::most_steps, cell{});
    limit.told->gave_up = 0;
    CUCTX_CHECK(cudaMemset(device_cells, 0, plan::most_steps * sizeof(cell)));
    CUCTX_CHECK(cudaDeviceSynchronize());
  }

  cell* device_cells = nullptr;
  cell* host_cells = nullptr;
  mail* inbox = nullptr;
  mail* outbox = nullptr;
  host_job host_jobs[plan::most_steps] = {};
  cudaEvent_t fork = nullptr;
  cudaEvent_t handover = nullptr;
  kernel plain{work<false>, nullptr};
  kernel asserting{work<true>, nullptr};
  int blocks_to_fill = 0;
  bool has_dependent_launch = false;

  spin_limit limit{2'000'000'000, nullptr};
  std::set<std::string> not_waiting;  // In phases of these kinds, no kernel waits.

 private:
  void measure_gpu() {
    int multiprocessors = 0;
    must(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    must(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_to_fill, serve, server_threads, 0));
    blocks_to_fill *= multiprocessors;
    cudaFuncAttributes attributes{};
    must(cudaFuncGetAttributes(&attributes, plain.pointer));
    has_dependent_launch = attributes.ptxVersion >= 90;
  }

  /// A kernel's first launch may wait for all running kernels, to load it or to make room for its stack.
  void preload() {
    clear();
    job idle{};
    idle.previous = idle.awaited = idle.own = device_cells;
    for (kernel* k : {&plain, &asserting}) {
      must(cudaGetFuncBySymbol(&k->function, k->symbol()));
      k->pointer<<<1, 1>>>(idle);
    }
    must(cudaMemcpyAsync(inbox, outbox, sizeof *inbox, cudaMemcpyHostToDevice));
    serve<<<1, 1>>>(device_cells, inbox, limit);
    must(cudaGetLastError());
    CUCTX_CHECK(cudaDeviceSynchronize());
  }
};

}  // namespace random_program
