// Correct programs that look suspect. All run in sync mode, which would throw.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "support/work.cuh"

using namespace test;
using cuctx::tensor;

namespace {

struct pair {
  float a, b;
};
__device__ float a_global[16];

template <class T>
__global__ void touch(const T* data, int* launches) {
  if (data != nullptr) *launches += 1;
}
__global__ void range(const float* first, const float* last, const float* optional, unsigned mask,
                      int* launches) {
  if (first <= last && optional == nullptr && mask == ~0U) *launches += 1;
}
__global__ void allocate_on_device(float** out) { *out = static_cast<float*>(malloc(256)); }
__global__ void set_byte(signed char* to, signed char value) { *to = value; }
__global__ void add_to(pair& sum, const pair& part) { sum.b += part.a; }

#define DRIVER(name) reinterpret_cast<decltype(&name)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name))

/// Two mappings, side by side in a larger reservation.
float* map_virtual(std::size_t page) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUdeviceptr base = 0;
  CUCTX_CHECK(DRIVER(cuMemAddressReserve)(&base, 8 * page, 0, 0, 0));
  for (std::size_t i = 0; i < 2; ++i) {
    CUmemGenericAllocationHandle handle = 0;
    CUCTX_CHECK(DRIVER(cuMemCreate)(&handle, page, &properties, 0));
    CUCTX_CHECK(DRIVER(cuMemMap)(base + i * page, page, 0, handle, 0));
  }
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUCTX_CHECK(DRIVER(cuMemSetAccess)(base, 2 * page, &access, 1));
  return reinterpret_cast<float*>(base);
}

}  // namespace

TEST_CASE("no false alarm for any kind of allocation") {
  need_gpu();
  const cuctx::mode_guard guard{cuctx::mode::sync};
  int* launches = device_array<int>(1);
  const auto use = [&](float* data, int count) {
    CUCTX_CHECK(cudaMemset(data, 0, sizeof(float) * static_cast<std::size_t>(count)));
    CUCTX_LAUNCH(touch<float>, {1, 1}, tensor("data", data, {count}).finite().contiguous().aligned(4),
                 launches);
    CUCTX_LAUNCH(range, {1, 1}, data, data + count, nullptr, -1, launches);
  };
  float* data = nullptr;
  CUCTX_CHECK(cudaMallocManaged(&data, 4000));
  use(data, 1000);
  CUCTX_CHECK(cudaMallocHost(&data, 4000));
  use(data, 1000);
  for (int round = 0; round < 3; ++round) {
    CUCTX_CHECK(cudaMallocAsync(&data, 4096, nullptr));
    use(data, 1024);
    CUCTX_CHECK(cudaFreeAsync(data, nullptr));
  }
  std::vector<float> registered(1 << 16);
  CUCTX_CHECK(
      cudaHostRegister(registered.data(), registered.size() * sizeof(float), cudaHostRegisterDefault));
  use(registered.data(), 1 << 16);
  CUCTX_CHECK(cudaHostUnregister(registered.data()));
  CUCTX_CHECK(cudaGetSymbolAddress(reinterpret_cast<void**>(&data), a_global));
  use(data, 16);
  data = map_virtual(2 << 20);
  use(data, 1 << 20);
  CHECK(hint_list(report_of([&] {
                    CUCTX_LAUNCH(touch<float>, {1, 1}, tensor("data", data, {3 << 19}), launches);
                  }).hints) == "out-of-allocation:likely");
  // A caching allocator's blocks, and an address that was freed and handed out again unseen.
  CUCTX_CHECK(cudaMalloc(&data, 64 << 20));
  CUCTX_CHECK(cudaFree(data));
  data = device_array<float>(16 << 20);
  use(data + 4096, 512);
  use(data, 16 << 20);
  CHECK(read_back(launches) == 20);
}

TEST_CASE("no false alarm for casts, empty tensors, nulls and bystanders") {
  need_gpu();
  const cuctx::mode_guard guard{cuctx::mode::sync};
  int* launches = device_array<int>(1);
  float* data = device_array<float>(64);
  std::vector<float> host(8);
  const cuctx::scope batch{"batch", tensor("labels", host.data(), {8}).finite(), tensor("data", data, {64})};
  CUCTX_LAUNCH(touch<float4>, {1, 1}, tensor("data", data, {64}), launches);
  CUCTX_LAUNCH(touch<float2>, {1, 1}, tensor("data", data, {64}), launches);
  CUCTX_LAUNCH(touch<pair>, {1, 1}, tensor("data", data, {64}), launches);
  CUCTX_LAUNCH(touch<void>, {1, 1}, tensor("data", data, {8, 8}, {1, 8}), launches);
  CUCTX_LAUNCH(touch<float>, {1, 1}, tensor("empty", host.data(), {0, 8}), launches);
  CUCTX_LAUNCH(touch<float>, {1, 1}, tensor("reversed", data + 63, {64}, {-1}).finite(), launches);
  CUCTX_LAUNCH(touch<float>, {1, 1}, tensor("absent", static_cast<float*>(nullptr), {8}), launches);
  CUCTX_LAUNCH(range, {1, 1}, data, data, nullptr, std::int64_t{-1}, launches);
  CHECK(read_back(launches) == 7);
}

TEST_CASE("no false alarm for a workspace, a bit pattern, or a buffer that is registered in pieces") {
  need_gpu();
  const cuctx::mode_guard guard{cuctx::mode::sync};
  int* launches = device_array<int>(1);
  auto* bytes = device_array<signed char>(256);
  const cuctx::scope solver{"solver", tensor("workspace", bytes, {256})};
  CUCTX_LAUNCH(touch<unsigned>, {1, 1}, reinterpret_cast<unsigned*>(bytes), launches);
  CUCTX_LAUNCH(touch<double>, {1, 1}, tensor("workspace", bytes, {256}), launches);
  CUCTX_LAUNCH(set_byte, {1, 1}, bytes, 0xff);
  CHECK(read_back(bytes) == -1);

  constexpr int piece = 1 << 16;
  auto* pages = static_cast<char*>(std::aligned_alloc(piece, std::size_t{3} * piece));
  for (int i = 0; i < 3; ++i)
    CUCTX_CHECK(cudaHostRegister(pages + i * piece, piece, cudaHostRegisterDefault));
  CUCTX_LAUNCH(touch<char>, {1, 1}, tensor("forward", pages, {3 * piece}), launches);
  CUCTX_LAUNCH(touch<char>, {1, 1}, tensor("backward", pages + 3 * piece - 1, {3 * piece}, {-1}), launches);
  CHECK(read_back(launches) == 4);
}

TEST_CASE("a reference parameter is bound to device memory, as by chevrons") {
  need_gpu();
  const cuctx::mode_guard guard{cuctx::mode::sync};
  pair* pairs = device_array<pair>(2);
  put_value(pairs + 1, pair{3, 0});
  CUCTX_LAUNCH(add_to, {1, 1}, pairs[0], pairs[1]);
  CUCTX_CHECK(add_to<<<1, 1>>>(pairs[0], pairs[1]));
  CHECK(read_back(pairs).b == 6.0F);
}

TEST_CASE("a launch on another context's stream goes wherever chevrons go") {
  need_gpu();
  int* launches = device_array<int>(1);
  CUCTX_LAUNCH(touch<int>, {1, 1}, launches, launches);
  cuctx::synchronize();
  // This form of cuCtxCreate is in every driver, but not in every toolkit's header.
  const auto create = reinterpret_cast<CUresult (*)(CUcontext*, unsigned, CUdevice)>(
      dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuCtxCreate_v2"));
  CUcontext first = nullptr;
  CUcontext second = nullptr;
  CUCTX_CHECK(DRIVER(cuCtxGetCurrent)(&first));
  CUCTX_CHECK(create(&second, 0, 0));
  launches = device_array<int>(1);
  cudaStream_t stream = new_stream();
  CUCTX_CHECK(DRIVER(cuCtxSetCurrent)(first));
  touch<int><<<1, 1, 0, stream>>>(launches, launches);
  // Older runtimes refuse the stream, and then there is nothing to match.
  if (cudaGetLastError() != cudaSuccess) return;
  for (const cuctx::mode m : {cuctx::mode::record, cuctx::mode::trace}) {
    const cuctx::mode_guard guard{m};
    CUCTX_LAUNCH(touch<int>, {1, 1, 0, stream}, launches, launches);
  }
  CUCTX_CHECK(DRIVER(cuCtxSetCurrent)(second));
  CUCTX_CHECK(cudaStreamSynchronize(stream));
  CHECK(read_back(launches) == 3);
}

TEST_CASE("no false alarm for the device's own heap, or for a graph's allocations") {
  need_gpu();
  const cuctx::mode_guard guard{cuctx::mode::sync};
  int* launches = device_array<int>(1);
  float** slot = device_array<float*>(1);
  CUCTX_LAUNCH(allocate_on_device, {1, 1}, slot);
  CUCTX_LAUNCH(touch<float>, {1, 1}, tensor("heap", read_back(slot), {64}), launches);

  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  float* scratch = nullptr;
  CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int round = 0; round < 2; ++round) {
    CUCTX_CHECK(cudaMallocAsync(&scratch, 4096, stream));
    CUCTX_LAUNCH(touch<float>, {1, 1, 0, stream}, tensor("scratch", scratch, {1024}).finite(), launches);
    CUCTX_CHECK(cudaFreeAsync(scratch, stream));
  }
  CUCTX_CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(read_back(launches) == 1);
}

TEST_CASE("a char pointer to GPU memory in a scope isn't read as text") {
  need_gpu();
  char* workspace = device_array<char>(16);
  CUCTX_SCOPE("solver", workspace);
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaSetDevice(999)); });
  CHECK(r.noticed.scopes.at(0).values.at(0).kind == cuctx::named_value::type::pointer);
  CHECK(r.noticed.scopes.at(0).values.at(0).bits == reinterpret_cast<std::uintptr_t>(workspace));
  REQUIRE(cudaFree(workspace) == cudaSuccess);
  CUCTX_SCOPE("after its free", workspace);
  CHECK(report_of([] { CUCTX_CHECK(cudaSetDevice(999)); }).noticed.scopes.size() == 2);
}

TEST_CASE("a poll that finds the stream busy makes no report") {
  need_gpu();
  cudaStream_t stream = new_stream();
  std::atomic<bool> released{false};
  CUCTX_CHECK(cudaLaunchHostFunc(
      stream,
      [](void* flag) {
        const char* place = "host function";
        CUCTX_SCOPE("waiting", place);
        for (int tries = 0; tries < 5000 && !*static_cast<std::atomic<bool>*>(flag); ++tries) usleep(1000);
      },
      &released));
  CHECK(CUCTX_TRY(cudaStreamQuery(stream)) == cudaErrorNotReady);
  released = true;
  cuctx::synchronize(stream);
  CHECK(!cuctx::last_report());
}
