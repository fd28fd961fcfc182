// Asks CUDA for the limits of the current device and of a kernel.
#pragma once

#include "../cuda/attributes.hpp"
#include "../model/data.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline device_info ask_device(CUdevice device, int count) {
  device_info info;
  info.index = device;
  info.count = count;
  char name[256] = {};
  driver().cuDeviceGetName(name, sizeof name - 1, device);
  info.name = name;
  std::size_t total = 0;
  driver().cuDeviceTotalMem(&total, device);
  info.total_bytes = total;
  info.major = device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  info.minor = device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  info.multiprocessors = device_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  info.max_grid[0] = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X);
  info.max_grid[1] = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y);
  info.max_grid[2] = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z);
  info.max_block[0] = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X);
  info.max_block[1] = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y);
  info.max_block[2] = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z);
  info.max_threads = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  info.registers_per_block = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK);
  info.max_shared = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK);
  info.max_shared_opt_in = device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  info.reads_pageable_memory = device_attribute(device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0;
  info.has_watchdog = device_attribute(device, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0;
  return info;
}

/// The current device, or device 0 in a thread that has no context. It never starts the driver, and works
/// in a dead context. `free_bytes` is left to `collect_memory`, because asking for it is slow.
inline std::optional<device_info> collect_device() {
  int count = 0;
  if (driver().cuDeviceGetCount(&count) != CUDA_SUCCESS || count == 0) return {};
  CUdevice device = 0;
  if (driver().cuCtxGetDevice(&device) != CUDA_SUCCESS) device = 0;

  // The limits never change, and some take the driver a system call.
  constexpr int most_devices = 64;
  static std::atomic<const device_info*> known[most_devices];
  if (device < 0 || device >= most_devices) return ask_device(device, count);
  const device_info* cached = known[device].load(std::memory_order_acquire);
  if (cached != nullptr) return *cached;
  const device_info* fresh = new device_info(ask_device(device, count));
  if (known[device].compare_exchange_strong(cached, fresh, std::memory_order_acq_rel)) return *fresh;
  delete fresh;
  return *cached;
}

inline void set_attributes(launch_info& launch, const kernel_attributes& given) {
  if (!given.known) return;
  const int* values = given.values;
  kernel_info& info = launch.attributes.emplace();
  info.registers = values[CU_FUNC_ATTRIBUTE_NUM_REGS];
  info.max_threads = values[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK];
  info.static_shared = values[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES];
  info.max_dynamic_shared = values[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES];
  info.local_bytes = values[CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES];
  info.ptx_version = values[CU_FUNC_ATTRIBUTE_PTX_VERSION];
  info.binary_version = values[CU_FUNC_ATTRIBUTE_BINARY_VERSION];
  std::memcpy(info.required_cluster, values + CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
              sizeof info.required_cluster);
  info.allows_large_clusters = values[CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED] != 0;
}

/// Adds how many blocks of a refused launch would fit on the device at once.
inline void add_occupancy(launch_info& launch, CUfunction function) {
  const std::optional<device_info> device = collect_device();
  if (!launch.attributes || !device || launch.shared_bytes < 0) return;
  std::int64_t threads = 1;
  for (const std::int64_t size : launch.block) {
    if (size < 1 || size > device->max_threads) return;
    threads *= size;
  }
  if (threads > device->max_threads) return;
  const relaxed_capture relaxed;
  int blocks = 0;
  if (driver().cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, static_cast<int>(threads),
                                                           static_cast<std::size_t>(launch.shared_bytes)) ==
      CUDA_SUCCESS)
    launch.attributes->resident_blocks = blocks * device->multiprocessors;
}

CUCTX_DETAIL_COLD_END
