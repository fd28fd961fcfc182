// Loads, stores and atomics of every width, in every space, with offsets of both signs. It is only compiled.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

template <class T>
__global__ void plain(T* global, T* const* generic, const int* ids, long long fixed) {
  __shared__ T shared[256];
  T local[16] = {};
  const int id = ids[threadIdx.x];
  for (int i = 0; i < id; ++i) local[i] = global[i];
  shared[id + 3] = global[id + 70000];
  shared[fixed] = global[fixed + 1];
  __syncthreads();
  (global + id)[-5] = shared[threadIdx.x + 9];
  (generic[0] + id)[-70000] = local[id + 1];
  global[fixed + threadIdx.x] = (generic[1] + id)[7];
  global[fixed + 2] = shared[fixed + 2];
}
template __global__ void plain(char*, char* const*, const int*, long long);
template __global__ void plain(short*, short* const*, const int*, long long);
template __global__ void plain(float*, float* const*, const int*, long long);
template __global__ void plain(double*, double* const*, const int*, long long);
template __global__ void plain(float4*, float4* const*, const int*, long long);

template <class T>
// NOLINTNEXTLINE(performance-unnecessary-value-param): a kernel takes no references.
__global__ void sums(T* global, T* const* generic, const int* ids, T value) {
  extern __shared__ double memory[];
  T* shared = reinterpret_cast<T*>(memory);
  const int id = ids[threadIdx.x];
  atomicAdd(global + id + 9, value);
  atomicAdd(global + 11, value);
  atomicAdd(generic[0] + id - 3, value);
  global[0] = atomicAdd(global + id - 70000, value);
  global[1] = atomicAdd(generic[1] + id + 5, value);
  global[2] = atomicAdd(shared + id + 7, value);
}
template __global__ void sums(int*, int* const*, const int*, int);
template __global__ void sums(unsigned long long*, unsigned long long* const*, const int*,
                              unsigned long long);
template __global__ void sums(float*, float* const*, const int*, float);
template __global__ void sums(double*, double* const*, const int*, double);
template __global__ void sums(__half*, __half* const*, const int*, __half);
template __global__ void sums(__half2*, __half2* const*, const int*, __half2);
template __global__ void sums(__nv_bfloat162*, __nv_bfloat162* const*, const int*, __nv_bfloat162);

template <class T>
__global__ void swaps(T* global, T* const* generic, const int* ids, T value) {
  __shared__ T shared[256];
  const int id = ids[threadIdx.x];
  global[0] = atomicCAS(global + id - 9, value, T{1});
  global[1] = atomicCAS(generic[0] + id + 9, value, T{1});
  global[2] = atomicCAS(shared + id + 9, value, T{1});
  global[3] = atomicExch(global + id + 3, value) + atomicMax(shared + id + 1, value);
}
template __global__ void swaps(int*, int* const*, const int*, int);
template __global__ void swaps(unsigned long long*, unsigned long long* const*, const int*,
                               unsigned long long);

__global__ void vector_sums([[maybe_unused]] float4* wide, [[maybe_unused]] float2* narrow) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(wide + threadIdx.x + 1, wide[0]);
  narrow[1] = atomicAdd(narrow + threadIdx.x - 1, narrow[0]);
#endif
}

__global__ void widest([[maybe_unused]] double4_32a* global, [[maybe_unused]] const int* ids) {
  global[threadIdx.x + 3] = global[ids[threadIdx.x] - 2];
}

__global__ void copies(const float4* global, const int* ids, float4* out) {
  __shared__ float4 shared[256];
  const float4* row = global + ids[threadIdx.x];
  __pipeline_memcpy_async(shared + threadIdx.x + 2, row + 5, 16);
  __pipeline_memcpy_async(shared + threadIdx.x + 70, row - 5, 8);
  if (ids[0] != 0) __pipeline_memcpy_async(shared + threadIdx.x + 140, row + 70000, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  out[threadIdx.x] = shared[ids[1]];
  (out + ids[2])[4] = __ldg(row + 1);
}
