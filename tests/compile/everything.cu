// Every macro and the awkward ways to call it, for each compiler and flag. With a host compiler, the kernels
// are left out.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>
#include <cuctx/cuctx.hpp>
#include <memory>
#include <utility>
#include <vector>

struct parameters {
  const float* in;
  long count;
  int table[4];
};
CUCTX_DESCRIBE(parameters, in, count, table);

template <class Element, int Rank>
struct tile : parameters {
  Element* __restrict__ out;
  const Element* rows[Rank];
  volatile int flag;
  dim3 size;
};
CUCTX_DESCRIBE_TEMPLATE((class Element, int Rank), (tile<Element, Rank>), out, rows, flag, size);
using two = std::pair<int, float*>;
CUCTX_DESCRIBE((std::pair<int, float*>), first);

struct padded {
  char letter;
  float* data;
};
struct empty {};

void host_launches(float* data, const int* ids) {
  const std::vector<long> shape{2, 3};
  CUCTX_SCOPE("host", shape, dim3(2), cuctx::tensor("ids", ids, shape).ignoring(-100).indices_in(1, 9U));
  padded partly;
  partly.letter = 'a';
  partly.data = data;
  void (*volatile kernel)(tile<float, 2>, two, padded, empty, uint3) = nullptr;
  CUCTX_LAUNCH(kernel, {1, 1}, tile<float, 2>{}, two{1, data}, partly, empty{}, uint3{1, 2, 3});
}

#if defined(__CUDACC__)
template <class T, int Unroll>
__global__ void scale(T* data, parameters p, __half factor) {
  CUCTX_DEVICE_ASSERT(p.count > 0, p.count, factor, data);
  CUCTX_DEVICE_ASSERT(data != nullptr);
}
__global__ void restricted(float* __restrict__ data) {
  CUCTX_DEVICE_ASSERT((std::is_same_v<int, int> && data != nullptr), data, sizeof(std::pair<int, long>));
}
template <class T>
__global__ void deduced(T*, int = 0) {}
__global__ void by_reference(float&, const parameters&, const int (&)[4], const long&) {}

void launches(float* data, cudaStream_t stream, std::size_t count, __half factor) {
  const parameters p{data, 4, {}};
  const auto [blocks, threads] = std::pair{4U, 32U};
  auto kernel = scale<float, 4>;
  CUCTX_LAUNCH(scale<float, 4>, {count, 256}, cuctx::tensor("data", data, {count, 2}), p, factor);
  CUCTX_LAUNCH(kernel, cuctx::launch_config(dim3(2, 2), 64L, count, stream).cluster(2), data, p, factor);
  CUCTX_LAUNCH(by_reference, {1, 1}, *data, p, p.table, 1);
  CUCTX_CHECK(deduced<<<blocks, threads, 0, stream>>>(data));
  const cudaLaunchConfig_t config{};
  CUCTX_CHECK(cudaLaunchKernelEx(&config, kernel, data, p, factor));
  CUCTX_CHECK_RAW(deduced<<<1, 1>>>(data));
  CUCTX_ASYNC(stream, deduced<<<1, 1, 0, stream>>>(data));
}

__device__ int counter;
__constant__ float weights[4];
__device__ const int fixed = 1;

void symbols(void* host, const void* untyped, cudaStream_t stream) {
  CUCTX_CHECK(cudaMemcpyToSymbolAsync(weights, host, 16, 0, cudaMemcpyHostToDevice, stream));
  CUCTX_CHECK(cudaMemcpyToSymbolAsync<int>(counter, host, 4));
  CUCTX_CHECK(cudaMemcpyToSymbolAsync<float[4]>(weights, host, 16, 0, cudaMemcpyHostToDevice, stream));
  CUCTX_CHECK(cudaMemcpyToSymbolAsync(untyped, host, 4, 0, cudaMemcpyHostToDevice));
  CUCTX_CHECK(
      cudaMemcpyToSymbolAsync(static_cast<const void*>(&counter), host, 4, 0, cudaMemcpyHostToDevice));
  CUCTX_CHECK(cudaMemcpyFromSymbolAsync<int>(host, counter, 4, 0, cudaMemcpyDeviceToHost, stream));
  CUCTX_CHECK(cudaMemcpyFromSymbolAsync<int>(host, fixed, 4));
  CUCTX_CHECK(cudaMemcpyFromSymbolAsync(host, fixed, 4, 0, cudaMemcpyDeviceToHost, stream));
}
#endif

cudaError_t through(cudaError_t (*copy)(const cudaMemcpy3DParms*, cudaStream_t)) {
  return copy(nullptr, nullptr);
}

void calls(cudaStream_t stream) {
  float* data = nullptr;
  const std::vector<int> shape{2, 3};
  const __nv_bfloat16* halves = nullptr;
  CUCTX_SCOPE("calls", shape.size(), cuctx::tensor("halves", halves, shape), parameters{}.count);
  CUCTX_CHECK(cudaMalloc(&data, 64));
  CUCTX_CHECK_RAW(cudaMalloc<float>(&data, 64));
  CUCTX_CHECK(cudaMemcpyAsync(data, data, 4, cudaMemcpyDefault));
  CUCTX_ASYNC(stream, cudaMemsetAsync(data, 0, 4, stream));
  CUCTX_CHECK(through(cudaMemcpy3DAsync));
  CUCTX_CHECK(through(&cudaMemcpy3DAsync));
  CUCTX_CHECK_LAUNCH();
  CUCTX_WARN(cudaFree(data));
  cuctx::synchronize(stream, std::chrono::seconds{30});
}

int main() {
  cuctx::set_handler([](const cuctx::report& r) { std::fprintf(stderr, "handled: %s\n", r.text().c_str()); });
  const cuctx::scope outer{"main", cuctx::value("half", __half(__half_raw{0x3e00}))};
  std::fprintf(stderr, "mode %s\n", name_of(CUCTX_DETAIL_MODE));
  if (CUCTX_TRY(cudaErrorInvalidValue) == cudaSuccess) calls(nullptr);
  CUCTX_CHECK(cudaErrorInvalidSymbol);
}

template <int Size>
struct sized {
  int count;
};
CUCTX_DESCRIBE(sized<1 << 2>, count);

struct described {
  int count;
};
CUCTX_DESCRIBE(described, count);

struct packed_point {
  unsigned x : 16, y : 16;
  int depth;
};
__global__ void plot(packed_point) {}
void plot_origin() { CUCTX_LAUNCH(plot, {1, 1}, packed_point{}); }
