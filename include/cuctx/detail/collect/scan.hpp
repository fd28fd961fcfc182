// Checks on the GPU that tensors declared finite, or as indices, are.
#pragma once

#include "../model/declarations.hpp"
#include "device.hpp"
#include "scan_kernel.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The scan kernel, loaded in one context.
class scanner {
 public:
  static constexpr std::uint64_t none = ~std::uint64_t{0};
  static constexpr std::uint64_t failed = none - 1;

  explicit scanner(unsigned long long context) : context_(context) {
    CUmodule code = nullptr;
    std::size_t bytes = 0;
    CUresult status = driver().cuModuleLoadData(&code, scan_ptx);
    if (status == CUDA_SUCCESS) {
      status = driver().cuModuleGetGlobal(&result_, &bytes, code, "cuctx_first_bad");
    }
    if (status == CUDA_SUCCESS) status = driver().cuModuleGetFunction(&kernel_, code, "cuctx_scan");
    if (const std::optional<device_info> device = collect_device()) {
      most_blocks_ = 32 * magnitude(device->multiprocessors);
    }
    if (status != CUDA_SUCCESS) kernel_ = nullptr;
  }

  bool works() const { return kernel_ != nullptr; }

  static scanner* loaded_in(unsigned long long context) {
    scanner* known = newest_;
    while (known != nullptr && known->context_ != context) known = known->next_;
    return known;
  }

  /// Never destroyed, since static destructors may still launch. Loading it waits for every running kernel.
  static scanner& in_context(unsigned long long context) {
    if (scanner* known = loaded_in(context)) return *known;
    auto* added = new scanner(context);
    while (!newest_.compare_exchange_weak(added->next_, added)) {
    }
    return *added;
  }

  /// Scans take turns, because there is one result word. They would share the bandwidth anyway.
  platform::mutex turn;

  /// The lowest number of a bad element.
  std::uint64_t first_bad(scan_plan plan, CUstream stream) const {
    if (!works()) return failed;
    constexpr unsigned threads = 256;
    const std::uint64_t wanted = (plan.items + threads - 1) / threads;
    const auto blocks = static_cast<unsigned>(wanted < most_blocks_ ? wanted : most_blocks_);
    plan.result = result_;
    void* parameters[] = {&plan};
    std::uint64_t first = none;
    const bool ran = driver().cuMemsetD32Async(result_, ~0U, 2, stream) == CUDA_SUCCESS &&
                     driver().cuLaunchKernel(kernel_, blocks, 1, 1, threads, 1, 1, 0, stream, parameters,
                                             nullptr) == CUDA_SUCCESS &&
                     read(first, result_, sizeof first, stream);
    return ran ? first : failed;
  }

  static bool read(std::uint64_t& into, std::uint64_t address, std::size_t bytes, CUstream stream) {
    const auto destination = reinterpret_cast<CUdeviceptr>(&into);
    return driver().cuMemcpyAsync(destination, address, bytes, stream) == CUDA_SUCCESS &&
           driver().cuStreamSynchronize(stream) == CUDA_SUCCESS;
  }

 private:
  static inline std::atomic<scanner*> newest_{nullptr};
  unsigned long long context_;
  scanner* next_ = nullptr;
  CUfunction kernel_ = nullptr;
  CUdeviceptr result_ = 0;
  std::uint64_t most_blocks_ = 1024;
};

/// Up to this size, a copy to the host spares the program the loading of the scan kernel.
constexpr std::uint64_t most_scanned_on_host = 1U << 20U;

inline std::uint64_t first_bad_on_host(const tensor_info& tensor, value_test test, CUstream stream) {
  const tensor_reach reach = reach_of(tensor);
  const std::uint64_t lowest = tensor.address - reach.below;
  std::string bytes(reach.below + reach.above, '\0');
  if (driver().cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(bytes.data()), lowest, bytes.size(), stream) !=
          CUDA_SUCCESS ||
      driver().cuStreamSynchronize(stream) != CUDA_SUCCESS)
    return scanner::failed;
  const scan_plan plan = plan_scan(tensor, test, scan_order::logical);
  const std::size_t width = std::size_t{1} << plan.shift;
  for (std::uint64_t row = 0; row < plan.items / plan.pieces; ++row) {
    std::uint64_t start = plan.base - lowest;
    for (std::uint64_t d = 0, rest = row; d < plan.rank; rest /= plan.outer[d++].size)
      start += rest % plan.outer[d].size * plan.outer[d].step;
    const char* at = bytes.data() + start;
    for (std::uint64_t i = 0, bits = 0; i < plan.row_elements; ++i, at += width) {
      std::memcpy(&bits, at, width);
      if (test.fails(bits)) return row * plan.row_elements + i;
    }
  }
  return scanner::none;
}

inline std::uint64_t first_bad_element(const tensor_info& tensor, value_test test, CUstream stream) {
  unsigned long long context = 0;
  if (driver().cuCtxGetId(nullptr, &context) != CUDA_SUCCESS) return scanner::failed;
  const tensor_reach reach = reach_of(tensor);
  const scanner* loaded = scanner::loaded_in(context);
  if ((loaded == nullptr || !loaded->works()) && reach.below + reach.above <= most_scanned_on_host)
    return first_bad_on_host(tensor, test, stream);
  scanner& scan = scanner::in_context(context);
  const locked held(scan.turn);
  if (scan.first_bad(plan_scan(tensor, test, scan_order::memory), stream) == scanner::none)
    return scanner::none;
  return scan.first_bad(plan_scan(tensor, test, scan_order::logical), stream);
}

inline void scan_tensor(tensor_info& tensor, CUstream stream) {
  const std::optional<value_test> test = declared_test(tensor);
  tensor.scanned = !test;
  // With no stream, there is no telling what a scan would have to wait for.
  if (!test || stream == nullptr || scan_obstacle(tensor) != nullptr) return;
  const relaxed_capture relaxed;
  const std::uint64_t first = first_bad_element(tensor, *test, stream);
  tensor.scanned = first != scanner::failed;
  if (first >= scanner::failed) return;
  bad_element bad;
  std::uint64_t bits = 0;
  const std::uint64_t address = locate_element(tensor, first, bad.position);
  // Work on another stream may have changed the value since.
  if (!scanner::read(bits, address, size_of(part_of(tensor.type)), stream) || !test->fails(bits)) return;
  bad.value = bad_value(tensor, *test, bits);
  tensor.bad = std::move(bad);
}

/// Fills `tensor_info::scanned` and `bad`. The launch's memory must have been collected, and `stream` must
/// not be capturing.
inline void scan_declared(launch_info& launch, CUstream stream) {
  for (tensor_info& tensor : launch.tensors) scan_tensor(tensor, stream);
  for (scope_info& scope : launch.scopes) {
    for (tensor_info& tensor : scope.tensors) {
      if (declares_values(tensor) && receipt_of(launch, tensor).is_possible) scan_tensor(tensor, stream);
    }
  }
}

CUCTX_DETAIL_COLD_END
