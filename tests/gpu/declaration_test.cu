// The scan kernel's ranges and ignored values, and declarations on real allocations.
#include <cmath>
#include <random>
#include <vector>

#include "support/work.cuh"

using namespace test;
using cuctx::tensor;

namespace {

struct restricted {
  float* __restrict__ out;
};
CUCTX_DESCRIBE(restricted, out);

struct undescribed {
  const float* data;
};

template <class... Parameters>
__global__ void take(Parameters...) {}

struct in_sync_mode {
  in_sync_mode() {
    need_gpu();
    cuctx::set_handler([](const cuctx::report& r) { warnings.push_back(r); });
  }

  /// The evidence with which a launch of `given` is refused; nothing if it goes ahead.
  static std::string refusal_of(const tensor& given) {
    try {
      CUCTX_LAUNCH(take<const void*>, {1, 1}, given);
    } catch (const cuctx::error& e) {
      return e.report().hints.at(0).evidence;
    }
    return "";
  }

  /// Plants one value at a time among valid and ignored ones, in rows that start anywhere in a chunk.
  template <class T>
  static void check_scans(std::int64_t low, std::int64_t high) {
    constexpr int rows = 9;
    constexpr int width = 70;
    constexpr int pitch = 73;
    std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
    const T ignored[] = {static_cast<T>(-100), static_cast<T>(-1), 120, 121};
    std::vector<T> host(rows * pitch, static_cast<T>(high));
    for (std::size_t i = 0; i < host.size(); ++i) {
      const auto valid = static_cast<T>(high - 1 - static_cast<std::int64_t>(random() % 5));
      if (i % pitch < width) host[i] = random() % 20 == 0 ? ignored[random() % 4] : valid;
    }
    T* data = device_array<T>(host.size());
    CUCTX_CHECK(cudaMemcpy(data, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
    const tensor ids = tensor("ids", data, {rows, width}, {pitch, 1})
                           .ignoring(-100)
                           .indices_in(low, high)
                           .ignoring(-1)
                           .ignoring(120)
                           .ignoring(121);
    for (const std::int64_t value : {low - 1, low, high - 1, high, std::int64_t{0}, std::int64_t{-99}}) {
      const std::size_t row = random() % rows;
      const std::size_t column = random() % width;
      put_value(data + row * pitch + column, static_cast<T>(value));
      const std::string place = "ids[" + std::to_string(row) + ", " + std::to_string(column) + "] is ";
      const bool is_valid = (value >= low && value < high) || value == -1;
      const std::string said = refusal_of(ids);
      CHECK_MESSAGE(
          (is_valid ? said.empty() : has(said, place + std::to_string(static_cast<T>(value)) + ",")), value,
          " gave: ", said);
      put_value(data + row * pitch + column, host[row * pitch + column]);
    }
  }

  cuctx::mode_guard guard{cuctx::mode::sync};
  static inline std::vector<cuctx::report> warnings;
};

}  // namespace

TEST_CASE_FIXTURE(in_sync_mode, "the scan kernel keeps to a range and its ignored values") {
  // A tensor of this size loads the kernel, which then scans all.
  constexpr int count = 1 << 22;
  auto* labels = device_array<std::int64_t>(count);
  const tensor declared = tensor("labels", labels, {count}).indices_below(10).ignoring(-100);
  put_value<std::int64_t>(labels + 5, -100);
  CHECK(refusal_of(declared).empty());
  put_value<std::int64_t>(labels + count - 1, -101);
  CHECK(has(refusal_of(declared), "labels[4194303] is -101"));
  for (const std::int64_t low : {-20, 0, 3}) {
    check_scans<std::int8_t>(low, 50);
    check_scans<std::int16_t>(low, 50);
    check_scans<std::int32_t>(low, 50);
    check_scans<std::int64_t>(low, 50);
  }
  check_scans<std::int32_t>(-20, -10);
  check_scans<std::uint8_t>(3, 50);
  check_scans<std::uint32_t>(0, 50);
  check_scans<std::uint64_t>(3, 50);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "pinned and managed tensors are scanned, small or large") {
  for (const std::size_t count : {std::size_t{100}, std::size_t{1} << 20}) {
    float* pinned = nullptr;
    float* managed = nullptr;
    CUCTX_CHECK(cudaMallocHost(&pinned, count * sizeof(float)));
    CUCTX_CHECK(cudaMallocManaged(&managed, count * sizeof(float)));
    for (float* data : {pinned, managed}) {
      std::fill_n(data, count, 1.0F);
      data[77] = NAN;
      CHECK(has(refusal_of(tensor("x", data, {count}).finite()), "x[77] is nan"));
    }
  }
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "a tensor in an undescribed struct, or in a capture, gets a warning") {
  float* data = device_array<float>(64);
  put_value(data + 3, NAN);
  CUCTX_SCOPE("layer", tensor("x", data, {64}).finite());
  CUCTX_LAUNCH(take<undescribed>, {1, 1}, undescribed{data});
  CHECK(has(hint_text(warnings.at(0).hints, "non-finite"), "x[3] is nan"));

  cudaStream_t stream = new_stream();
  cudaGraph_t graph = nullptr;
  std::size_t nodes = 0;
  CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 2; ++i) CUCTX_LAUNCH(take<float*>, {1, 1, 0, stream}, data);
  CUCTX_ASYNC(stream, take<float*><<<1, 1, 0, stream>>>(nullptr));
  CUCTX_CHECK(cudaStreamEndCapture(stream, &graph));
  CUCTX_CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(nodes == 3);
  CHECK(has(hint_text(warnings.at(1).hints, "unchecked-declaration"), "while a graph is captured"));
}

TEST_CASE_FIXTURE(in_sync_mode,
                  "int32-overflow: sync mode warns of a large tensor, and of a large allocation") {
  char* data = nullptr;
  CUCTX_CHECK(cudaMalloc(&data, std::size_t{3} << 30));
  CUCTX_LAUNCH(take<char*, std::int64_t>, {1, 1}, data, 1);
  CUCTX_LAUNCH(take<short*, int>, {1, 1}, reinterpret_cast<short*>(data), 1);
  CHECK(warnings.empty());
  for (int i = 0; i < 2; ++i) CUCTX_LAUNCH(take<char*, int>, {1, 1}, tensor("x", data, {3072, 1 << 20}), 1);
  CUCTX_LAUNCH(take<char*, int>, {1, 1}, data, 1);
  REQUIRE(warnings.size() == 2);
  CHECK(has(hint_text(warnings[0].hints, "int32-overflow"), "spans 3221225472 elements"));
  CHECK(has(warnings[1].text(), "(3.00 GiB allocation)"));
}

TEST_CASE_FIXTURE(in_sync_mode, "a __restrict__ field is checked") {
  float* gone = device_array<float>(1 << 24);
  CUCTX_CHECK(cudaFree(gone));
  const cuctx::report r = report_of([&] { CUCTX_LAUNCH(take<restricted>, {1, 1}, restricted{gone}); });
  CHECK(hint_list(r.hints) == "freed-pointer:likely");
}
