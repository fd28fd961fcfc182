// The kernels of a random program. Each ends by itself.
#pragma once

#include <cassert>
#include <cuctx/cuctx.hpp>

#include "random_program_plan.hpp"

namespace random_program {

struct cell {
  word value;
  unsigned runs;
  unsigned arrivals;
};

/// In pinned memory.
struct flags {
  int gave_up;
  int is_full;
};

struct spin_limit {
  word nanoseconds;
  volatile flags* told;
};

struct job {
  cell* own;
  const volatile cell* previous;
  const volatile cell* awaited;
  volatile word* scratch;
  word constant;
  unsigned microseconds;
  chain_role role;

  unsigned* arrivals;
  unsigned party;
  spin_limit limit;

  planted_fault planted;
  volatile unsigned* bad_address;
};

/// Sensitive to the order of its calls.
__host__ __device__ inline word mix(word state, word input) {
  state = (state ^ input) * 0x9E3779B97F4A7C15ULL + 1;
  return state ^ (state >> 29U);
}

__device__ inline word clock_nanoseconds() {
  word now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

/// False if time ran out. A long gap counts little, because another process had the GPU then.
template <class Condition>
__device__ bool spin_until(word nanoseconds, Condition holds) {
  constexpr word longest_gap = 100'000;
  word spent = 0;
  for (word last = clock_nanoseconds(); !holds();) {
    if (spent >= nanoseconds) return false;
    const word now = clock_nanoseconds();
    spent += now - last < longest_gap ? now - last : longest_gap;
    last = now;
  }
  return true;
}

__device__ inline void linger(unsigned microseconds) {
  spin_until(microseconds * word{1000}, [] { return false; });
}

__device__ inline void meet(const job& j) {
  atomicAdd(j.arrivals, 1U);
  if (spin_until(j.limit.nanoseconds, [&] { return atomicAdd(j.arrivals, 0U) >= j.party; })) return;
  j.limit.told->gave_up = 1;
  // So that the others needn't run out of time one after another.
  atomicAdd(j.arrivals, j.party);
}

template <bool HasAssertions>
__device__ void commit_fault(const job& j) {
  const fault kind = j.planted.kind;
  linger(j.planted.microseconds);
  if (kind == fault::stray_store) *j.bad_address = 1;
  if (kind == fault::stray_load || kind == fault::misaligned) j.own->value = *j.bad_address;
  if (kind == fault::trap) __trap();
  if constexpr (HasAssertions) {
    assert(kind != fault::plain_assert);
    CUCTX_DEVICE_ASSERT(kind != fault::device_assert, j.planted.culprit);
  }
}

template <bool HasAssertions>
__global__ void work(job j) {
#if __CUDA_ARCH__ >= 900
  if (j.role == chain_role::primary) asm volatile("griddepcontrol.launch_dependents;");
#endif
  if (blockIdx.x != 0 || threadIdx.x != 0) return;
  if (j.party != 0) meet(j);
#if __CUDA_ARCH__ >= 900
  if (j.role == chain_role::dependent) asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (++j.own->runs == j.planted.run) commit_fault<HasAssertions>(j);
  word value = mix(mix(mix(j.own->value, j.previous->value), j.awaited->value), j.constant);
  if (j.scratch != nullptr) *j.scratch = value;
  linger(j.microseconds);
  if (j.scratch != nullptr) value = *j.scratch;
  j.own->value = value;
}

/// Each half is too large for the driver to write through a compute queue.
struct mail {
  static constexpr int words = 16384;

  word food[words];
  word stop[words];
};

constexpr int server_threads = 256;

/// Holds all of its threads until `stop` arrives.
__global__ void serve(cell* own, const volatile mail* inbox, spin_limit limit) {
  if (threadIdx.x == 0) {
    if (atomicAdd(&own->arrivals, 1U) + 1 == gridDim.x) {
      limit.told->is_full = 1;
      __threadfence_system();
    }
    if (!spin_until(limit.nanoseconds, [&] { return inbox->stop[0] != 0; })) limit.told->gave_up = 1;
    __threadfence_system();
    if (blockIdx.x == 0) own->value = inbox->food[mail::words - 1];
  }
  __syncthreads();
}

}  // namespace random_program
