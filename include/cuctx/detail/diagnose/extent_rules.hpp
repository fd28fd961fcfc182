// An offset or a count that doesn't fit its type or its allocation.
#pragma once

#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline constexpr const char* wide_offset_advice =
    "Compute offsets in 64 bits, from the first factor on: `int64_t i = int64_t{blockIdx.x} * blockDim.x + "
    "threadIdx.x;`.";

inline finding huge_tensor(const suspect_launch& s, const operand& o) {
  if (o.tensor == nullptr || s.checking() || !s.address_matters() || o.tensor->element_bytes == 0) return {};
  const std::uint64_t bytes = reach_of(*o.tensor).above;
  const std::uint64_t elements = bytes / o.tensor->element_bytes;
  constexpr std::uint64_t limit = std::uint64_t{1} << 31;
  if (bytes <= limit) return {};
  bool has_wide_count = false;
  for (const argument_info& argument : s.launch.arguments) {
    has_wide_count = has_wide_count || (is_integer(argument.value) && argument.parameter.bytes == 8);
  }
  return found(s.weigh(elements > limit && !has_wide_count ? confidence::likely : confidence::possible, &o),
               "int32-overflow",
               words("{} spans {} {}, and an `int` offset ends at 2147483647.", operand_phrase(o),
                     elements > limit ? elements : bytes, elements > limit ? "elements" : "bytes"),
               wide_offset_advice);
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
