// An offset or a count that doesn't fit its type or its allocation.
#pragma once

#include "size_rules.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline constexpr const char* wide_offset_advice =
    "Compute offsets in 64 bits, from the first factor on: `int64_t i = int64_t{blockIdx.x} * blockDim.x + "
    "threadIdx.x;`.";

inline bool has_wide_count(const launch_info& launch) {
  for (const argument_info& argument : launch.arguments) {
    if (is_integer(argument.value) && argument.parameter.bytes == 8) return true;
  }
  return false;
}

inline finding huge_tensor(const suspect_launch& s, const operand& o) {
  if (o.tensor == nullptr || s.checking() || !s.address_matters() || o.tensor->element_bytes == 0) return {};
  const std::uint64_t bytes = reach_of(*o.tensor).above;
  const std::uint64_t elements = bytes / o.tensor->element_bytes;
  constexpr std::uint64_t limit = std::uint64_t{1} << 31;
  if (bytes <= limit) return {};
  return found(
      s.weigh(elements > limit && !has_wide_count(s.launch) ? confidence::likely : confidence::possible, &o),
      "int32-overflow",
      words("{} spans {} {}, and an `int` offset ends at 2147483647.", operand_phrase(o),
            elements > limit ? elements : bytes, elements > limit ? "elements" : "bytes"),
      wide_offset_advice);
}

/// A raw pointer shows only its allocation, of which the kernel may use a small part.
inline finding huge_allocation(const suspect_launch& s) {
  constexpr std::uint64_t limit = std::uint64_t{1} << 31;
  for (const operand& o : s.operands) {
    const std::uint64_t room = room_of(o);
    if (room <= limit) continue;
    const named_count count =
        find_count(s.launch, [&](std::uint64_t value) { return value > limit && value <= room; });
    if (count.value == 0 && o.address != o.memory->base) continue;
    return found(
        count.value == room && !has_wide_count(s.launch) ? confidence::likely : confidence::possible,
        "int32-overflow",
        words("{} has room for {} elements{}, and an `int` offset ends at 2147483647.", operand_phrase(o),
              room, count.value != 0 ? words(", {} is {}", count.name, count.value) : ""),
        wide_offset_advice);
  }
  return {};
}

/// The pointer leads nowhere, but to an allocation once a mistake in its offset is undone.
inline finding stray_pointer(const suspect_launch& s, const operand& o) {
  const memory_info& memory = *o.memory;
  if (!s.address_matters() || o.empty() || memory.origin == 0 ||
      (memory.freed && memory.freed->address == o.address))
    return {};
  if (memory.unwrapped != 0) {
    const auto unit = static_cast<std::int64_t>((memory.unwrapped - o.address) >> 32U);
    const std::int64_t meant = static_cast<std::int64_t>(memory.unwrapped - memory.origin) / unit;
    // The host's memory lies among the device's.
    return found(
        s.weigh(memory.kind == memory_info::type::host ? confidence::possible : confidence::likely, &o),
        "int32-overflow",
        words("{} ({}) is at {} {} of an allocation of {}, which is what {} becomes in an `int`.",
              operand_phrase(o), hex(o.address), unit == 1 ? "byte" : "element",
              meant - (std::int64_t{1} << 32U), byte_size(memory.origin_bytes), meant),
        "Compute the offset that is added to the pointer in 64 bits, from the first factor on: `base + "
        "size_t(layer) * rows * width`.");
  }
  const operand* first = &o;
  int inside = 0;
  for (const operand& other : s.operands) {
    if (other.address - memory.origin >= memory.origin_bytes) continue;
    inside += other.address != memory.origin ? 1 : 0;
    if (other.address < first->address) first = &other;
  }
  // A buffer that unwrapped code has freed begins at a page, and may follow any other.
  const bool may_be_freed = o.address % (2U << 20U) == 0 && inside == 0;
  return found(s.weigh(may_be_freed || memory.freed ? confidence::possible : confidence::likely, &o),
               "out-of-allocation",
               words("{} is at offset {} of the allocation that {} points into, which has only {} bytes.",
                     operand_phrase(o), o.address - memory.origin, first->name(), memory.origin_bytes),
               "If both are parts of one workspace, it is too short: size it for this input, with all of its "
               "parts. Otherwise "
               "check how the address is computed.");
}

inline finding huge_grid(const suspect_launch& s) {
  const std::uint64_t threads = capped_product(magnitude(s.launch.grid[0]), magnitude(s.launch.block[0]));
  if (s.checking() || !s.address_matters() || threads <= std::uint64_t{1} << 31) return {};
  return possible(
      "int32-overflow",
      words("The launch has {} threads along x, and an `int` index ends at 2147483647.", threads),
      "Compute the index in 64 bits: `int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;`.");
}

CUCTX_DETAIL_COLD_END
