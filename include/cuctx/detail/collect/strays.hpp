// Looks for the allocation from which a pointer that leads nowhere was computed.
#pragma once

#include "../model/operands.hpp"
#include "addresses.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// An `int` offset that overflows falls 2^32 elements short. With `unit` 0, their size isn't known.
inline bool find_unwrapped(memory_info& memory, std::uint64_t address, std::uint64_t unit) {
  for (const std::uint64_t bytes : {1U, 2U, 4U, 8U, 16U}) {
    if (unit != 0 && bytes != unit && bytes != 1) continue;
    const std::uint64_t meant = address + (bytes << 32U);
    const memory_info there = ask_address(meant);
    if (!is_allocation(there) || !holds(there, meant) || meant - there.base < bytes << 31U) continue;
    memory.origin = there.base;
    memory.origin_bytes = there.bytes;
    memory.unwrapped = meant;
    return true;
  }
  return false;
}

/// The allocation of another operand that ends last before the address, if that is no further than a few
/// times its size.
inline void find_overrun(memory_info& memory, std::uint64_t address, const std::vector<operand>& operands) {
  for (const operand& other : operands) {
    const memory_info& own = *other.memory;
    const std::uint64_t end = own.base + own.bytes;
    if (!is_allocation(own) || !holds(own, other.address) || end > address ||
        address - end > 16 * own.bytes || own.base < memory.origin)
      continue;
    memory.origin = own.base;
    memory.origin_bytes = own.bytes;
  }
}

/// Call it when the launch's memory is filled in.
inline void find_origins(launch_info& launch) {
  const std::vector<operand> operands = operands_of(launch);
  for (const operand& o : operands) {
    auto& memory = const_cast<memory_info&>(*o.memory);
    const bool is_unmapped = memory.kind == memory_info::type::unmapped;
    if (!is_unmapped && memory.kind != memory_info::type::host) continue;
    const std::uint64_t unit = o.argument != nullptr ? o.argument->parameter.bytes : 0;
    if (!find_unwrapped(memory, o.address, unit) && is_unmapped) find_overrun(memory, o.address, operands);
  }
}

CUCTX_DETAIL_COLD_END
