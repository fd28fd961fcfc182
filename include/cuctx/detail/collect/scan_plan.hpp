// Turns a tensor and its declaration into the parameter of the scan kernel. No CUDA call is made here.
#pragma once

#include <limits>

#include "../capture/wire.hpp"
#include "../model/operands.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// An element is bad when `((bits - low) & mask) >= bound`, unsigned, unless it is ignored. That finds a full
/// exponent, which is infinity or NaN, and an index outside its range.
struct value_test {
  std::uint64_t mask = 0;
  std::uint64_t bound = 0;
  std::uint64_t low = 0;
  std::uint64_t ignored_count = 0;
  std::uint64_t ignored[max_ignored] = {};

  CUCTX_DETAIL_INLINE bool fails(std::uint64_t bits) const {
    if (((bits - low) & mask) < bound) return false;
    for (std::uint64_t i = 0; i < ignored_count; ++i) {
      if (bits == ignored[i]) return false;
    }
    return true;
  }
};

inline std::optional<value_test> index_test(const tensor_info& tensor) {
  value_test test{~std::uint64_t{0} >> (64 - 8 * size_of(tensor.type))};
  const auto half = static_cast<std::int64_t>(test.mask / 2);
  const std::int64_t least = is_unsigned(tensor.type) ? 0 : -half - 1;
  const std::int64_t most = is_unsigned(tensor.type) && half != INT64_MAX ? 2 * half + 1 : half;
  const std::int64_t low = tensor.indices_from > least ? tensor.indices_from : least;
  const std::int64_t high = *tensor.indices_below > most ? most + 1 : *tensor.indices_below;
  if (low < high) {
    test.low = static_cast<std::uint64_t>(low);
    test.bound = static_cast<std::uint64_t>(high) - test.low;
  }
  if (test.bound > test.mask) return {};
  // As in C++, -1 is also an unsigned type's highest value.
  for (const std::int64_t value : tensor.ignored) {
    if (value >= -half - 1 && value <= most && test.ignored_count < max_ignored)
      test.ignored[test.ignored_count++] = static_cast<std::uint64_t>(value) & test.mask;
  }
  return test;
}

/// Nothing if the tensor declares nothing that one of its elements could break.
inline std::optional<value_test> declared_test(const tensor_info& tensor) {
  if (tensor.indices_below && is_integer(tensor.type)) return index_test(tensor);
  if (!tensor.must_be_finite) return {};
  switch (part_of(tensor.type)) {
    case dtype::float8_e4m3: return value_test{0x7f, 0x7f};
    case dtype::float8_e5m2: return value_test{0x7c, 0x7c};
    case dtype::float16: return value_test{0x7c00, 0x7c00};
    case dtype::bfloat16: return value_test{0x7f80, 0x7f80};
    case dtype::float32: return value_test{0x7f800000, 0x7f800000};
    case dtype::float64: return value_test{0x7ff0000000000000, 0x7ff0000000000000};
    default: return {};
  }
}

/// The tensor as rows of adjacent elements. The kernel reads these fields by offset.
struct scan_plan {
  static constexpr std::size_t most_dimensions = 32;
  struct dimension {
    std::uint64_t size;
    std::uint64_t step;  ///< In bytes, modulo 2^64.
  };

  std::uint64_t base = 0;
  std::uint64_t items = 0;   ///< Rows times `pieces`.
  std::uint64_t pieces = 0;  ///< Aligned 16-byte chunks that a row can touch.
  std::uint64_t row_elements = 1;
  std::uint64_t shift = 0;  ///< log2 of the element size.
  /// For each element of a word: the mask, a bound below which all is well, and the top bit.
  std::uint64_t masks = 0;
  std::uint64_t bounds = 0;
  std::uint64_t tops = 0;
  std::uint64_t result = 0;  ///< Where the kernel leaves the lowest number of a bad element.
  std::uint64_t rank = 0;
  dimension outer[most_dimensions] = {};  ///< Innermost first.
  value_test test;
};

/// `memory` reads fastest. `logical` numbers the elements as the shape does, to find the first bad one.
enum class scan_order : std::uint8_t { memory, logical };

/// A broadcast dimension repeats its first element, so only that one is read.
inline std::uint64_t distinct_size(const tensor_info& tensor, std::size_t d) {
  return tensor.strides[d] == 0 ? 1 : magnitude(tensor.shape[d]);
}

/// Needs a known layout with fewer than `most_dimensions`. A complex number counts as two elements.
inline scan_plan plan_scan(const tensor_info& tensor, value_test test, scan_order order) {
  const std::uint64_t width = size_of(part_of(tensor.type));
  scan_plan plan;
  plan.base = tensor.address;
  scan_plan::dimension all[scan_plan::most_dimensions] = {{tensor.element_bytes / width, width}};
  std::size_t count = all[0].size > 1 ? 1 : 0;
  for (std::size_t d = tensor.shape.size(); d-- > 0;) {
    scan_plan::dimension next{distinct_size(tensor, d),
                              static_cast<std::uint64_t>(tensor.strides[d]) * tensor.element_bytes};
    if (next.size == 1) continue;
    if (order == scan_order::memory && tensor.strides[d] < 0) {
      plan.base += (next.size - 1) * next.step;
      next.step = 0 - next.step;
    }
    std::size_t at = count++;
    for (; order == scan_order::memory && at > 0 && all[at - 1].step > next.step; --at) all[at] = all[at - 1];
    all[at] = next;
  }

  std::uint64_t rows = 1;
  std::uint64_t row_starts = plan.base;
  for (std::size_t d = 0; d < count; ++d) {
    if (plan.rank == 0 && all[d].step == plan.row_elements * width) {
      plan.row_elements *= all[d].size;
      continue;
    }
    rows = capped_product(rows, all[d].size);
    row_starts |= all[d].step;
    scan_plan::dimension* last = plan.rank == 0 ? nullptr : &plan.outer[plan.rank - 1];
    if (last != nullptr && all[d].step == last->size * last->step) {
      last->size *= all[d].size;
    } else {
      plan.outer[plan.rank++] = all[d];
    }
  }
  const std::uint64_t lead = row_starts % 16 == 0 ? 0 : 16 - width;
  plan.pieces = (lead + plan.row_elements * width + 15) / 16;
  plan.items = capped_product(rows, plan.pieces);

  while ((std::uint64_t{1} << plan.shift) < width) ++plan.shift;
  plan.test = test;
  const bool allows_zero = 0 - test.low < test.bound;
  for (std::uint64_t bit = 0; bit < 64; bit += 8 * width) {
    plan.masks |= test.mask << bit;
    plan.bounds |= (allows_zero ? test.low + test.bound : 0) << bit;
    plan.tops |= std::uint64_t{1} << (bit + 8 * width - 1);
  }
  return plan;
}

/// The position of element `number` of a logical scan, and its address.
inline std::uint64_t locate_element(const tensor_info& tensor, std::uint64_t number,
                                    std::vector<std::int64_t>& position) {
  const std::uint64_t width = size_of(part_of(tensor.type));
  const std::uint64_t parts = tensor.element_bytes / width;
  std::uint64_t address = tensor.address + number % parts * width;
  number /= parts;
  position.assign(tensor.shape.size(), 0);
  for (std::size_t d = tensor.shape.size(); d-- > 0;) {
    const std::uint64_t index = number % distinct_size(tensor, d);
    number /= distinct_size(tensor, d);
    position[d] = static_cast<std::int64_t>(index);
    address += index * static_cast<std::uint64_t>(tensor.strides[d]) * tensor.element_bytes;
  }
  return address;
}

/// The value of an element that failed `test`, from its bits.
inline named_value bad_value(const tensor_info& tensor, value_test test, std::uint64_t bits) {
  const std::uint64_t sign = std::uint64_t{1} << (8 * size_of(part_of(tensor.type)) - 1);
  named_value value;
  value.name = tensor.name;
  if (is_integer(tensor.type)) {
    value.kind = is_unsigned(tensor.type) ? named_value::type::unsigned_integer : named_value::type::integer;
    value.bits = is_unsigned(tensor.type) ? bits : (bits ^ sign) - sign;
    return value;
  }
  // float8_e4m3 has no infinity.
  const bool infinite = (bits & ~sign) == test.mask && tensor.type != dtype::float8_e4m3;
  value.kind = named_value::type::real;
  value.real = infinite ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  if (infinite && (bits & sign) != 0) value.real = -value.real;
  return value;
}

CUCTX_DETAIL_COLD_END
