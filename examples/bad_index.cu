// One batch holds an index far past the table:
//   nvcc -std=c++17 -arch=native -lineinfo -DCUCTX_DUMP -I include examples/bad_index.cu && ./a.out
#include <cstdio>
#include <cuctx/cuctx.hpp>

__global__ void look_up(const float* table, const long* ids, float* out) {
  out[threadIdx.x] = table[ids[threadIdx.x]];
}

int main() try {
  float *table = nullptr, *out = nullptr;
  long* ids = nullptr;
  CUCTX_CHECK(cudaMalloc(&table, 500 * sizeof(float)));
  CUCTX_CHECK(cudaMalloc(&out, 64 * sizeof(float)));
  CUCTX_CHECK(cudaMallocHost(&ids, sizeof(long[200][64])));
  for (long i = 0; i < 200L * 64; ++i) ids[i] = i != 133 * 64 + 37 ? i % 500 : 7'000'000'000;
  for (long index = 0; index < 200; ++index) {
    CUCTX_SCOPE("batch", index);
    CUCTX_LAUNCH(look_up, {1, 64}, cuctx::tensor("table", table, {500}), ids + index * 64, out);
  }
  CUCTX_CHECK(cudaDeviceSynchronize());
} catch (const cuctx::error& error) {
  std::puts(error.what());
  return 1;
}
