// An ordinary program: plain launches, cuBLAS, CUB and a check macro of its own. Its only changes for cuctx
// are that macro, and `cuctx::all_launches` in CMakeLists.txt. An argument turns on one of its bugs.
#include <cublas_v2.h>

#include <cstdio>
#include <cub/device/device_scan.cuh>
#include <cuctx/cuctx.hpp>
#include <string>
#include <vector>

#define CHECK(call) CUCTX_CHECK(call)

struct layer_settings {
  int width;
  float scale;
  const float* bias;
};

__global__ void add_bias(float* rows, int count, layer_settings settings) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) rows[i] = rows[i] * settings.scale + settings.bias[i % settings.width];
}

__global__ void quantize(const float* rows, signed char* cache, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) cache[i] = static_cast<signed char>(fminf(fmaxf(rows[i], -127), 127));
}

__global__ void flag_positive(const float* rows, int* flags, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) flags[i] = rows[i] > 0 ? 1 : 0;
}

int main(int argc, char** argv) try {
  const std::string bug = argc > 1 ? argv[1] : "none";
  if (bug != "none" && bug != "offset" && bug != "struct" && bug != "workspace" && bug != "bytes") {
    std::fputs("usage: ordinary [offset | struct | workspace | bytes]\n", stderr);
    return 2;
  }
  const int batch = 65536, width = 256, layers = 160;
  const int count = batch * width, blocks = count / 256;
  const std::vector<float> host_bias(width, 1);

  float *input, *weights, *rows, *bias;
  int *flags, *places;
  signed char* cache;
  void* workspace;
  size_t workspace_bytes = 0;
  cublasHandle_t blas;
  CHECK(cublasCreate(&blas));
  CHECK(cudaMalloc(&flags, bug == "bytes" ? count : count * sizeof(int)));
  CHECK(cudaMalloc(&places, count * sizeof(int)));
  CHECK(cudaMalloc(&input, count * sizeof(float)));
  CHECK(cudaMalloc(&rows, count * sizeof(float)));
  CHECK(cudaMalloc(&weights, sizeof(float) * width * width));
  CHECK(cudaMalloc(&bias, sizeof(float) * width));
  CHECK(cub::DeviceScan::ExclusiveSum(nullptr, workspace_bytes, flags, places,
                                      bug == "workspace" ? batch : count));
  CHECK(cudaMalloc(&workspace, workspace_bytes));
  CHECK(cudaMalloc(&cache, size_t{layers} * count));
  CHECK(cudaMemset(input, 0, count * sizeof(float)));
  CHECK(cudaMemset(weights, 0, sizeof(float) * width * width));
  CHECK(cudaMemcpy(bias, host_bias.data(), sizeof(float) * width, cudaMemcpyHostToDevice));

  const float one = 1, zero = 0;
  for (int layer = 0; layer < layers; ++layer) {
    CHECK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, width, batch, width, &one, weights, width, input, width,
                      &zero, rows, width));
    const layer_settings settings{width, 0.5F, bug == "struct" && layer == 7 ? host_bias.data() : bias};
    add_bias<<<blocks, 256>>>(rows, count, settings);
    const std::int64_t start = std::int64_t{layer} * count;
    signed char* own_cache = cache + (bug == "offset" ? static_cast<int>(start) : start);
    quantize<<<blocks, 256>>>(rows, own_cache, count);
    flag_positive<<<blocks, 256>>>(rows, flags, count);
    CHECK(cudaGetLastError());
    CHECK(cub::DeviceScan::ExclusiveSum(workspace, workspace_bytes, flags, places, count));
  }
  int last = 0;
  CHECK(cudaMemcpy(&last, places + count - 1, sizeof last, cudaMemcpyDeviceToHost));
  std::printf("%d of the first %d values are positive\n", last, count - 1);
} catch (const std::exception& e) {
  std::fprintf(stderr, "%s\n", e.what());
  return 1;
}
