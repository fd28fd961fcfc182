// Allocations for the simulated driver, and the warnings of `sync` mode.
#pragma once

#include <cstring>

#include "reports.hpp"
#include "simulated_runtime.hpp"

namespace test {

/// The driver takes some host memory for the GPU's. It can load no module, so only small tensors are scanned.
struct simulated_memory {
  simulated_memory() {
    detail::driver_table.cuPointerGetAttributes.address = reinterpret_cast<void*>(describe);
    detail::driver_table.cuMemcpyAsync.address = reinterpret_cast<void*>(copy);
    cuctx::set_handler([](const cuctx::report& r) { warnings.push_back(r); });
  }

  /// Zeros that last until the process ends.
  template <class T>
  static T* allocate(std::size_t count) {
    const std::size_t bytes = count * sizeof(T);
    void* data = std::memset(std::aligned_alloc(256, bytes / 256 * 256 + 512), 0, bytes);
    ranges[reinterpret_cast<std::uintptr_t>(data)] = bytes;
    return static_cast<T*>(data);
  }

  /// An allocation with nothing behind it.
  template <class T>
  static T* pretend(std::uintptr_t address, std::size_t count) {
    ranges[address] = count * sizeof(T);
    return reinterpret_cast<T*>(address);
  }

  /// The ids and evidence of the warnings since the last call.
  static std::string warned() {
    std::string all;
    for (const cuctx::report& r : std::exchange(warnings, {})) {
      std::printf("%s\n", r.text().c_str());
      for (const cuctx::hint& h : r.hints) all += (all.empty() ? "" : "\n") + h.id + ": " + h.evidence;
    }
    return all;
  }

  simulated_driver& gpu = simulated_runtime::start();
  static inline std::vector<cuctx::report> warnings;

 private:
  static CUresult describe(unsigned count, CUpointer_attribute* asked, void** answers, CUdeviceptr address) {
    auto range = ranges.upper_bound(address);
    if (range == ranges.begin()) return CUDA_SUCCESS;
    --range;
    for (unsigned i = 0; i < count && address - range->first < range->second; ++i) {
      const auto answer = [&](CUpointer_attribute which, auto value) {
        if (asked[i] == which) std::memcpy(answers[i], &value, sizeof value);
      };
      answer(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE);
      answer(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 0);
      answer(CU_POINTER_ATTRIBUTE_CONTEXT, std::uintptr_t{1});
      answer(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, range->first);
      answer(CU_POINTER_ATTRIBUTE_RANGE_SIZE, range->second);
    }
    return CUDA_SUCCESS;
  }

  static CUresult copy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream) {
    std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes);
    return CUDA_SUCCESS;
  }

  static inline std::map<std::uintptr_t, std::size_t> ranges;
};

}  // namespace test
