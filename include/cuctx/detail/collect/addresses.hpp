// What the driver knows of an address. Every call here works in a dead context.
#pragma once

#include "../cuda/driver.hpp"
#include "../model/tensors.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The driver's view of one address: `unmapped` if it is none of CUDA's, `unknown` if there is no answer.
inline memory_info ask_address(std::uint64_t address) {
  unsigned type = 0;
  unsigned managed = 0;
  int device = -1;
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* answers[] = {&type, &managed, &device, &base, &bytes};
  memory_info memory;
  if (driver().cuPointerGetAttributes(5, asked, answers, address) != CUDA_SUCCESS) return memory;
  memory.kind = memory_info::type::unmapped;
  if (type == 0) return memory;
  memory.kind = managed != 0                 ? memory_info::type::managed
                : type == CU_MEMORYTYPE_HOST ? memory_info::type::pinned
                                             : memory_info::type::device;
  memory.device = device;
  // Registered host memory can have its range at another, device-side address.
  if (address >= base && address - base < bytes) {
    memory.base = base;
    memory.bytes = bytes;
  }
  return memory;
}

/// Memory from cuMemMap belongs to neither a context nor a pool.
inline bool is_virtual_memory(std::uint64_t address) {
  void* context = nullptr;
  void* pool = nullptr;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
  void* answers[] = {static_cast<void*>(&context), static_cast<void*>(&pool)};
  return driver().cuPointerGetAttributes(2, asked, answers, address) == CUDA_SUCCESS && context == nullptr &&
         pool == nullptr;
}

/// The driver gives virtual memory the range of its reservation, which may be mapped in part, or continue
/// in the next reservation. This narrows or widens it to the pages that are mapped within `reach`.
inline void follow_mapped_pages(memory_info& memory, std::uint64_t address, tensor_reach reach) {
  constexpr std::uint64_t page = std::uint64_t{2} << 20;
  if (memory.kind != memory_info::type::device || !holds(memory, address) || reach.above == 0) return;
  const std::uint64_t end = address + reach.above;
  std::uint64_t low = address / page * page;
  std::uint64_t high = low + page;
  if (end <= high && reach.below <= address - low) return;
  if (!is_virtual_memory(address)) return;
  while (high < end && is_allocation(ask_address(high))) high += page;
  while (address - low < reach.below && is_allocation(ask_address(low - page))) low -= page;
  if (address - low < reach.below || low < memory.base) memory.base = low;
  memory.bytes = high - memory.base;
  memory.virtual_range = true;
}

/// A buffer may be registered in pieces, which a kernel reads as one. This widens its range to those within
/// `reach`.
inline void follow_pinned_ranges(memory_info& memory, std::uint64_t address, tensor_reach reach) {
  if (memory.kind != memory_info::type::pinned || !holds(memory, address)) return;
  for (;;) {
    const std::uint64_t end = memory.base + memory.bytes;
    const bool up = end - address < reach.above;
    if (!up && address - memory.base >= reach.below) return;
    const memory_info next = ask_address(up ? end : memory.base - 1);
    if (next.kind != memory_info::type::pinned || next.bytes == 0) return;
    if (!up) memory.base = next.base;
    memory.bytes = (up ? next.base + next.bytes : end) - memory.base;
  }
}

CUCTX_DETAIL_COLD_END
