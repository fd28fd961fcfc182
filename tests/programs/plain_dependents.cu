// Says whether a dependent launch starts while the kernel before it runs. It doesn't include cuctx.
#include <cstdio>

__device__ int has_started;
__device__ int has_seen_it;

__global__ void first() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const long long start = clock64(); has_seen_it == 0 && clock64() - start < 1'000'000'000;)
    has_seen_it = atomicAdd(&has_started, 0);
}

__global__ void second() { atomicExch(&has_started, 1); }

void checked_copy();

int main() {
  cudaFuncAttributes code{};
  cudaFuncGetAttributes(&code, first);
  cudaFuncGetAttributes(&code, second);
  if (code.ptxVersion < 90) return std::puts("needs sm_90"), 0;
  checked_copy();
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  cudaLaunchAttribute dependent{};
  dependent.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  dependent.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{1, 1, 0, stream, &dependent, 1};
  first<<<1, 1, 0, stream>>>();
  cudaLaunchKernelEx(&config, second);
  int seen = 0;
  cudaMemcpyFromSymbol(&seen, has_seen_it, sizeof seen);
  std::puts(seen != 0 ? "overlaps" : "waits");
}
