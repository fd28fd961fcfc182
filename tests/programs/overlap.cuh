// Two kernels that show whether they ran side by side. It doesn't include cuctx.
#pragma once

#include <cstdio>

__device__ int flag;
__device__ int has_seen_flag;

__global__ void await_flag() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const long long start = clock64(); has_seen_flag == 0 && clock64() - start < 1'000'000'000;)
    has_seen_flag = atomicAdd(&flag, 0);
}

__global__ void set_flag() { atomicExch(&flag, 1); }

inline void set_flag_as_dependent(cudaStream_t stream) {
  cudaLaunchAttribute dependent{};
  dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  dependent.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, stream, &dependent, 1};
  cudaLaunchKernelEx(&config, set_flag);
}

/// It waits only for the streams that the default one does.
inline void show_overlap() {
  int seen = 0;
  cudaMemcpyFromSymbol(&seen, has_seen_flag, sizeof seen);
  std::puts(seen != 0 ? "overlaps" : "waits");
}
