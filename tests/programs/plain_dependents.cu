// Says whether a dependent launch starts while the kernel before it runs. It doesn't include cuctx.
#include <cstdio>

#include "overlap.cuh"

void checked_copy();

int main() {
  cudaFuncAttributes code{};
  cudaFuncGetAttributes(&code, await_flag);
  cudaFuncGetAttributes(&code, set_flag);
  if (code.ptxVersion < 90) return std::puts("needs sm_90"), 0;
  checked_copy();
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  await_flag<<<1, 1, 0, stream>>>();
  set_flag_as_dependent(stream);
  show_overlap();
}
