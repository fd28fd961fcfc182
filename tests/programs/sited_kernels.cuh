// Kernels that fault at a known place. A comment `// site: NAME` is on the line that the case NAME must get.
#pragma once

#include <cuda_pipeline.h>

#include <cassert>
#include <cstdint>
#include <cuctx/cuctx.hpp>

namespace sited {

constexpr int blocks = 48;
constexpr int threads = 64;
constexpr int bad_block = 41;
constexpr int bad_thread = 37;

__device__ inline int own_place() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

template <class T>
__global__ void load(const T* table, const std::int64_t* ids, T* out) {
  out[own_place()] = table[ids[own_place()]];  // site: load
}

template <class T>
__global__ void store(T* table, const std::int64_t* ids, T value) {
  table[ids[own_place()]] = value;  // site: store
}

__global__ void store_and_wait(float* table, const std::int64_t* ids) {
  table[ids[own_place()]] = 1;  // site: store_and_wait
  __threadfence();
}

__global__ void add(float* table, const std::int64_t* ids) {
  atomicAdd(&table[ids[own_place()]], 1);  // site: add
}

__global__ void take_ticket(int* table, const std::int64_t* ids, int* out) {
  out[own_place()] = atomicAdd(&table[ids[own_place()]], 1);  // site: take_ticket
}

__global__ void swap(unsigned long long* table, const std::int64_t* ids, unsigned long long* out) {
  out[own_place()] = atomicCAS(&table[ids[own_place()]], 0, 1);  // site: swap
}

__global__ void load_with_offset(const float* table, const std::int64_t* ids, float* out) {
  const float* row = table + ids[own_place()];
  out[own_place()] = row[5];  // site: load_with_offset
}

__global__ void load_if_odd(const float* table, const std::int64_t* ids, float* out) {
  const std::int64_t id = ids[own_place()];
  float value = 0;
  if (threadIdx.x % 2 == 1) value = table[id];  // site: load_if_odd
  out[own_place()] = value;
}

__global__ void load_in_loop(const float* table, const std::int64_t* ids, float* out, int passes) {
  float sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass)
    sum += table[pass == 7 ? ids[own_place()] : pass];  // site: load_in_loop
  out[own_place()] = sum;
}

__global__ void store_in_loop(float* table, const std::int64_t* ids, int passes) {
  const std::int64_t id = ids[own_place()];
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) table[id + pass] = 1;  // site: store_in_loop
}

__global__ void load_in_cube(const float* table, const std::int64_t* ids, float* out) {
  const unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  const unsigned place =
      block * threads + threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  out[place] = table[ids[place]];  // site: load_in_cube
}

__device__ __forceinline__ short pixel(const short* image, std::int64_t y, int x) {
  return image[y * 64 + x];  // site: inlined
}

__device__ __forceinline__ int bright(const short* image, std::int64_t y) {
  return 2 * pixel(image, y, 3);  // inlined: 1
}

__global__ void sample(const short* image, const std::int64_t* ids, int* out) {
  out[own_place()] = bright(image, ids[own_place()]);  // inlined: 2
}

__device__ __noinline__ float fetch(const float* table, std::int64_t id) {
  return 2 * table[id];  // site: called
}

__global__ void call(const float* table, const std::int64_t* ids, float* out) {
  out[own_place()] = fetch(table, ids[own_place()]) + 1;
}

/// The compiler can't tell which kind of memory these point to.
__global__ void follow(const float* const* rows, const std::int64_t* ids, float* out) {
  out[own_place()] = rows[0][ids[own_place()]];  // site: generic
}

__global__ void choose(const float* own, const float* const* rows, const std::int64_t* ids, float* out) {
  const float* table = own != nullptr ? own : rows[0];
  out[own_place()] = table[ids[own_place()]];  // site: chosen
}

__device__ __noinline__ float churn(float value, int passes) {
  for (int pass = 0; pass < passes; ++pass) value = value * value + 1;
  return value;
}

__global__ void store_and_call(float* table, const std::int64_t* ids, float* out, int passes) {
  table[ids[own_place()]] = 1;  // site: store_and_call
  out[own_place()] = churn(static_cast<float>(passes), passes);
}

__global__ void copy_async(const float* table, const std::int64_t* ids, float* out) {
  __shared__ float staged[threads];
  __pipeline_memcpy_async(&staged[threadIdx.x], &table[ids[own_place()]], sizeof(float));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[own_place()] = staged[threadIdx.x];
}

__global__ void shared_load(const std::int64_t* ids, float* out) {
  __shared__ float tile[threads];
  tile[threadIdx.x] = out[own_place()];
  __syncthreads();
  out[own_place()] = tile[static_cast<int>(ids[own_place()])];  // site: shared_load
}

__global__ void shared_in_loop(const std::int64_t* ids, float* out, int passes) {
  __shared__ float tile[threads];
  tile[threadIdx.x] = out[own_place()];
  __syncthreads();
  const auto id = static_cast<int>(ids[own_place()]);
  float sum = 0;
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) sum += tile[id + pass];  // site: shared_in_loop
  out[own_place()] = sum;
}

/// The driver knows nothing of the heap, so the other threads' addresses look bad to it too.
__global__ void load_from_heap(const std::int64_t* ids, float* out) {
  auto* own = static_cast<volatile float*>(malloc(sizeof(float)));
  out[own_place()] = own[ids[own_place()]];  // site: heap
}

/// The threads that skip the store have anything in its registers.
__global__ void store_in_branch(float* table, const std::int64_t* ids, float* out) {
  const std::int64_t id = ids[own_place()];
  if (id != 0) {
    for (int i = 0; i < id % 3; ++i) out[i] += 1;
    table[id] = 1;  // site: store_in_branch
  }
  out[own_place()] = 2;
  __threadfence();
}

__global__ void shared_store(const std::int64_t* ids, float* out) {
  __shared__ float tile[threads];
  tile[static_cast<int>(ids[own_place()])] = 1;  // site: shared_store
  __syncthreads();
  out[own_place()] = tile[0];
}

__global__ void shared_add(const std::int64_t* ids, int* out) {
  __shared__ int bins[threads];
  atomicAdd(&bins[static_cast<int>(ids[own_place()])], 2);  // site: shared_add
  __syncthreads();
  out[own_place()] = bins[0];
}

__global__ void reverse(float* rows, int width) {
  extern __shared__ float staged[];
  float* row = rows + blockIdx.x * static_cast<unsigned>(width);
  for (int i = static_cast<int>(threadIdx.x); i < width; i += threads) staged[i] = row[i];  // site: no_shared
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x); i < width; i += threads) row[i] = staged[width - 1 - i];
}

__global__ void load_vector(const float* table, const std::int64_t* ids, float4* out) {
  out[own_place()] = *reinterpret_cast<const float4*>(table + ids[own_place()]);  // site: misaligned_load
}

__global__ void store_vector(float* table, const std::int64_t* ids) {
  *reinterpret_cast<double*>(table + ids[own_place()]) = 1;  // site: misaligned_store
}

__global__ void pick_local(const std::int64_t* ids, float* out, int count) {
  float own[32];
  for (int i = 0; i < count; ++i) own[i] = out[i];
  out[own_place()] = own[static_cast<int>(ids[own_place()])];  // site: local
}

__global__ void row_start(const char* table, char* out, int row, int width) {
  const int offset = (own_place() == bad_block * threads + bad_thread ? row : 0) * width;
  out[own_place()] = table[offset];  // site: overflow
}

__global__ void sum_rows(const float* x, float* sums, int width) {
  float sum = 0;
  for (int i = 0; i < width; ++i) sum += x[std::int64_t{own_place()} * width + i];  // site: past_the_end
  sums[own_place()] = sum;
}

__device__ __noinline__ int descend(volatile int* above, int depth) {
  volatile int frame[16];
  frame[depth % 16] = above[0];
  return depth == 0 ? 0 : descend(frame, depth - 1) + frame[0];
}

__global__ void recurse(int* out, int depth) { out[0] = descend(out, depth); }

__global__ void trap(const std::int64_t* ids) {
  if (ids[own_place()] != 0) __trap();  // site: trap
}

__global__ void plain_assert(const std::int64_t* ids) { assert(ids[own_place()] == 0); }

__global__ void own_assert(const std::int64_t* ids) {
  const std::int64_t id = ids[own_place()];
  CUCTX_DEVICE_ASSERT(id == 0, id);
}

__global__ void scale(float* values) { values[own_place()] *= 2; }

__global__ void spin(float* values, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) values[own_place()] += 1;
}

}  // namespace sited
