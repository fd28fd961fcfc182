// `sited_faults CASE` makes one fault and prints its report. In most, a single thread has a bad index.
#include <cstdio>
#include <fstream>
#include <functional>
#include <map>
#include <string>

#include "sited_kernels.cuh"

namespace {

using namespace sited;

constexpr int count = blocks * threads;
constexpr int rows = 500;
/// As an index of any type, it leads far from every allocation.
constexpr std::int64_t far = 7'000'000'000;

template <class T>
T* zeros(std::size_t size = count) {
  T* data = nullptr;
  CUCTX_CHECK(cudaMalloc(&data, size * sizeof(T)));
  CUCTX_CHECK(cudaMemset(data, 0, size * sizeof(T)));
  CUCTX_CHECK(cudaDeviceSynchronize());
  return data;
}

template <class T>
void put(T* place, T value) {
  CUCTX_CHECK(cudaMemcpy(place, &value, sizeof value, cudaMemcpyHostToDevice));
  CUCTX_CHECK(cudaDeviceSynchronize());
}

const std::int64_t* ids_with(std::int64_t bad) {
  auto* ids = zeros<std::int64_t>();
  put(ids + bad_block * threads + bad_thread, bad);
  return ids;
}

/// Tests compare addresses between runs as offsets from this one.
template <class T>
T* announced(T* table) {
  std::printf("table at %p\n", static_cast<void*>(table));
  std::fflush(stdout);
  return table;
}

template <class T>
cuctx::tensor table_of() {
  return cuctx::tensor("table", announced(zeros<T>(rows)), {rows});
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  CUCTX_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

template <class T>
void bad_load() {
  CUCTX_LAUNCH(load<T>, {blocks, threads}, table_of<T>(), ids_with(far), zeros<T>());
}

template <class T>
void bad_store() {
  CUCTX_LAUNCH(store<T>, {blocks, threads}, table_of<T>(), ids_with(far), T{});
}

/// Twelve steps of a load or a store and another kernel. Step 7 has the bad index.
struct steps {
  float* table = announced(zeros<float>(rows));
  float* out = zeros<float>();
  const std::int64_t* good = ids_with(0);
  const std::int64_t* bad = ids_with(far);
  cudaStream_t stream = new_stream();
  bool stores;
  bool scales = true;

  explicit steps(bool of_stores) : stores(of_stores) {}

  void run() const {
    for (int index = 0; index < 12; ++index) {
      CUCTX_SCOPE("step", index);
      const cuctx::tensor described("table", table, {rows});
      const std::int64_t* ids = index == 7 ? bad : good;
      if (stores) {
        CUCTX_LAUNCH(store<float>, {blocks, threads, 0, stream}, described, ids, 1.0F);
      } else {
        CUCTX_LAUNCH(load<float>, {blocks, threads, 0, stream}, described, ids, out);
      }
      if (scales) CUCTX_LAUNCH(scale, {blocks, threads, 0, stream}, out);
    }
  }

  void replay() const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    run();
    CUCTX_CHECK(cudaStreamEndCapture(stream, &graph));
    CUCTX_CHECK(cudaGraphInstantiate(&exec, graph));
    CUCTX_CHECK(cudaGraphLaunch(exec, stream));
  }
};

void beside_busy_stream() {
  const steps work(false);
  auto* other = zeros<float>();
  CUCTX_LAUNCH(load<float>, {blocks, threads, 0, work.stream}, work.table, work.good, work.out);
  CUCTX_LAUNCH(spin, {blocks, threads, 0, new_stream()}, other, 200'000'000);
  work.run();
}

void freed() {
  auto* table = announced(zeros<float>(64 << 20));
  const std::int64_t* ids = ids_with(0);
  auto* out = zeros<float>();
  // Loading the kernel later could map something else there.
  CUCTX_LAUNCH(load<float>, {1, 1}, table, ids, out);
  CUCTX_CHECK(cudaFree(table));
  CUCTX_LAUNCH(load<float>, {1, 1}, table, ids, out);
}

/// The driver forgets the table when its free is enqueued.
void pooled() {
  const steps work(false);
  float* table = nullptr;
  CUCTX_CHECK(cudaMallocAsync(&table, rows * sizeof(float), work.stream));
  CUCTX_LAUNCH(spin, {1, 1, 0, work.stream}, work.out, 1000);
  CUCTX_LAUNCH(load<float>, {1, 1, 0, work.stream}, table, work.good, work.out);
  CUCTX_LAUNCH(spin, {1, 1, 0, work.stream}, work.out, 20'000'000);
  CUCTX_LAUNCH(load<float>, {blocks, threads, 0, work.stream}, announced(table), work.bad, work.out);
  cudaFreeAsync(table, work.stream);
}

void chosen() {
  auto** pointers = zeros<float*>(1);
  put(pointers, announced(zeros<float>(rows)));
  CUCTX_LAUNCH(choose, {blocks, threads}, static_cast<float*>(nullptr), pointers, ids_with(far),
               zeros<float>());
}

void generic() {
  auto** pointers = zeros<float*>(1);
  put(pointers, announced(zeros<float>(rows)));
  CUCTX_LAUNCH(follow, {blocks, threads}, pointers, ids_with(far), zeros<float>());
}

void overflow() {
  constexpr int width = 1 << 16;
  constexpr int height = 40000;
  auto* out = zeros<char>();
  const char* table = announced(zeros<char>(std::size_t{width} * height));
  CUCTX_LAUNCH(row_start, {blocks, threads}, cuctx::tensor("table", table, {height, width}), out, height - 1,
               width);
}

void past_the_end() {
  constexpr int height = 1025;
  constexpr int width = 16384;
  auto* sums = zeros<float>(height);
  const float* x = announced(zeros<float>(std::size_t{width} * height));
  CUCTX_LAUNCH(sum_rows, {9, 128}, cuctx::tensor("x", x, {height, width}), sums, width);
}

void unwrapped() {
  const steps work(false);
  CUCTX_LAUNCH(scale, {blocks, threads}, work.out);
  load<<<blocks, threads>>>(work.table, work.bad, work.out);
  CUCTX_LAUNCH(scale, {blocks, threads}, work.out);
}

void chevrons() {
  const steps work(false);
  CUCTX_CHECK(scale<<<blocks, threads>>>(work.out));
  CUCTX_CHECK(load<<<blocks, threads>>>(work.table, work.bad, work.out));
  CUCTX_CHECK(scale<<<blocks, threads>>>(work.out));
}

/// The wait is one that no macro sees.
template <class Wait>
void store_then(Wait wait) {
  const steps work(true);
  store<<<blocks, threads>>>(work.table, work.bad, 1.0F);
  std::printf("the wait gave %d\n", static_cast<int>(wait(work)));
}

cudaError_t copy_back(const steps& work) {
  float first = 0;
  return cudaMemcpy(&first, work.out, sizeof first, cudaMemcpyDeviceToHost);
}

cudaError_t poll_event(const steps&) {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaError_t status = cudaEventRecord(event);
  if (status != cudaSuccess) return status;
  do {
    status = cudaEventQuery(event);
  } while (status == cudaErrorNotReady);
  return status;
}

/// For tools/save_dumps.
void save_dump() {
#if defined(CUCTX_DUMP) && !defined(__CUDA_ARCH__)
  if (const char* path = std::getenv("CUCTX_TEST_SAVE_DUMP"))
    std::ofstream(path, std::ios::binary) << cuctx::detail::this_trap().sink.whole(0);
#endif
}

void stores_in_a_row() {
  steps work(true);
  work.scales = false;
  work.replay();
}

// clang-format off
#define CASE(name, ...) {name, [] { __VA_ARGS__; }}
#define LAUNCH(kernel, ...) CUCTX_LAUNCH(kernel, {blocks, threads}, __VA_ARGS__)
// clang-format on

std::map<std::string, std::function<void()>> all_cases() {
  return {
      {"load", bad_load<float>},
      {"load.byte", bad_load<signed char>},
      {"load.double", bad_load<double>},
      {"load.vector", bad_load<float4>},
      CASE("load.null", LAUNCH(load<float>, static_cast<float*>(nullptr), ids_with(0), zeros<float>())),
      {"load.freed", freed},
      CASE("load.steps", steps(false).run()),
      CASE("load.graph", steps(false).replay()),
      {"load.pool", pooled},
      {"chosen", chosen},
      CASE("store.free", store_then([](const steps& work) { return cudaFree(work.out); })),
      CASE("store_and_call",
           LAUNCH(store_and_call, table_of<float>(), ids_with(far), zeros<float>(), 100'000)),
      {"load.busy", beside_busy_stream},
      {"load.unwrapped", unwrapped},
      {"load.chevrons", chevrons},
      CASE("store.sync", store_then([](const steps&) { return cudaDeviceSynchronize(); })),
      CASE("store.copy", store_then(copy_back)),
      CASE("store.poll", store_then(poll_event)),
      CASE("store_in_branch", LAUNCH(store_in_branch, table_of<float>(), ids_with(far), zeros<float>())),
      CASE("heap", LAUNCH(load_from_heap, ids_with(far * 1024), zeros<float>())),
      CASE("shared_in_loop", LAUNCH(shared_in_loop, ids_with(100'000), zeros<float>(), 50)),
      {"store", bad_store<float>},
      {"store.short", bad_store<short>},
      {"store.vector", bad_store<float4>},
      CASE("store.steps", steps(true).run()),
      CASE("store.graph", steps(true).replay()),
      {"store.row", stores_in_a_row},
      CASE("store_and_wait", LAUNCH(store_and_wait, table_of<float>(), ids_with(far))),
      CASE("add", LAUNCH(add, table_of<float>(), ids_with(far))),
      CASE("take_ticket", LAUNCH(take_ticket, table_of<int>(), ids_with(far), zeros<int>())),
      CASE("swap", LAUNCH(swap, table_of<unsigned long long>(), ids_with(far), zeros<unsigned long long>())),
      CASE("load_with_offset", LAUNCH(load_with_offset, table_of<float>(), ids_with(-far), zeros<float>())),
      CASE("load_if_odd", LAUNCH(load_if_odd, table_of<float>(), ids_with(far), zeros<float>())),
      CASE("load_in_loop", LAUNCH(load_in_loop, table_of<float>(), ids_with(far), zeros<float>(), 100)),
      CASE("store_in_loop", LAUNCH(store_in_loop, table_of<float>(), ids_with(far), 400)),
      CASE("load_in_cube", CUCTX_LAUNCH(load_in_cube, {{4, 4, 3}, {4, 4, 4}}, table_of<float>(),
                                        ids_with(far), zeros<float>())),
      CASE("inlined", LAUNCH(sample, cuctx::tensor("image", announced(zeros<short>(rows * 64)), {rows, 64}),
                             ids_with(far), zeros<int>())),
      CASE("called", LAUNCH(call, table_of<float>(), ids_with(far), zeros<float>())),
      {"generic", generic},
      CASE("copy_async", LAUNCH(copy_async, table_of<float>(), ids_with(far), zeros<float>())),
      CASE("shared_load", LAUNCH(shared_load, ids_with(100'000), zeros<float>())),
      CASE("shared_store", LAUNCH(shared_store, ids_with(100'000), zeros<float>())),
      CASE("shared_add", LAUNCH(shared_add, ids_with(100'000), zeros<int>())),
      CASE("no_shared", LAUNCH(reverse, zeros<float>(blocks * 4096), 4096)),
      CASE("misaligned_load", LAUNCH(load_vector, table_of<float>(), ids_with(3), zeros<float4>())),
      CASE("misaligned_store", LAUNCH(store_vector, table_of<float>(), ids_with(3))),
      CASE("local", LAUNCH(pick_local, ids_with(1'000'000), zeros<float>(), 32)),
      {"overflow", overflow},
      {"past_the_end", past_the_end},
      CASE("recursion", CUCTX_LAUNCH(recurse, {1, 1}, zeros<int>(), 10'000)),
      CASE("trap", LAUNCH(trap, ids_with(1))),
      CASE("plain_assert", LAUNCH(plain_assert, ids_with(1))),
      CASE("own_assert", LAUNCH(own_assert, ids_with(1))),
      CASE("healthy", LAUNCH(load<float>, table_of<float>(), ids_with(1), zeros<float>())),
  };
}

}  // namespace

int main(int argc, char** argv) try {
  const auto cases = all_cases();
  if (argc < 2) {
    for (const auto& one : cases) std::puts(one.first.c_str());
    return 0;
  }
  cases.at(argv[1])();
  CUCTX_CHECK(cudaDeviceSynchronize());
  std::puts("no error");
} catch (const std::exception& e) {
  std::puts(e.what());
  save_dump();
  return 1;
}
