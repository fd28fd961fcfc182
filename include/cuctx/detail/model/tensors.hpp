// Which bytes a tensor covers. A shape can be garbage, so the arithmetic saturates and never overflows.
#pragma once

#include "data.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr std::uint64_t saturated = std::uint64_t{1} << 62;

constexpr std::uint64_t capped_product(std::uint64_t a, std::uint64_t b) {
  return b != 0 && a > saturated / b ? saturated : a * b;
}

constexpr std::uint64_t magnitude(std::int64_t number) {
  return number < 0 ? 0 - static_cast<std::uint64_t>(number) : static_cast<std::uint64_t>(number);
}

/// False when the shape was cut, or a stride is missing.
inline bool strides_known(const tensor_info& tensor) {
  return tensor.rank <= static_cast<int>(tensor.shape.size()) && tensor.strides.size() == tensor.shape.size();
}

inline bool layout_known(const tensor_info& tensor) {
  return strides_known(tensor) && tensor.element_bytes != 0;
}

inline std::uint64_t element_count(const tensor_info& tensor) {
  std::uint64_t count = 1;
  for (const std::int64_t size : tensor.shape) count = capped_product(count, size < 0 ? 0 : magnitude(size));
  return count;
}

/// Bytes on each side of a tensor's address. Negative strides reach below it.
struct tensor_reach {
  std::uint64_t below = 0;
  std::uint64_t above = 0;
};

/// Nothing, for an empty tensor or one whose layout is not known.
inline tensor_reach reach_of(const tensor_info& tensor) {
  if (!layout_known(tensor) || element_count(tensor) == 0) return {};
  tensor_reach reach{0, tensor.element_bytes};
  for (std::size_t d = 0; d < tensor.shape.size(); ++d) {
    std::uint64_t& side = tensor.strides[d] < 0 ? reach.below : reach.above;
    side += capped_product(capped_product(magnitude(tensor.shape[d] - 1), magnitude(tensor.strides[d])),
                           tensor.element_bytes);
    if (side > saturated) side = saturated;
  }
  return reach;
}

/// Row-major with no gaps. As in PyTorch, the stride of a dimension of size 1 doesn't matter.
inline bool is_contiguous(const tensor_info& tensor) {
  if (!strides_known(tensor) || element_count(tensor) == 0) return true;
  std::uint64_t expected = 1;
  for (std::size_t d = tensor.shape.size(); d-- > 0;) {
    if (tensor.shape[d] != 1 && static_cast<std::uint64_t>(tensor.strides[d]) != expected) return false;
    expected = capped_product(expected, magnitude(tensor.shape[d]));
  }
  return true;
}

/// The dimension with the smallest stride above `stride`, of those that move through memory; -1 if none.
inline int dimension_above(const tensor_info& tensor, std::uint64_t stride) {
  int found = -1;
  std::uint64_t least = ~std::uint64_t{0};
  for (std::size_t d = 0; d < tensor.strides.size(); ++d) {
    const std::uint64_t own = magnitude(tensor.strides[d]);
    if (tensor.shape[d] > 1 && own > stride && own < least) found = static_cast<int>(d), least = own;
  }
  return found;
}

/// Whether `address` is in one of the elements, and not in a gap between them.
inline bool covers(const tensor_info& tensor, std::uint64_t address) {
  const tensor_reach reach = reach_of(tensor);
  std::uint64_t rest = address - (tensor.address - reach.below);
  if (tensor.address == 0 || rest >= reach.below + reach.above) return false;
  rest /= tensor.element_bytes;
  // From the largest stride down. Equal strides act as one longer dimension.
  for (std::uint64_t above = ~std::uint64_t{0};;) {
    std::uint64_t stride = 0;
    std::uint64_t steps = 0;
    for (std::size_t d = 0; d < tensor.shape.size(); ++d) {
      const std::uint64_t own = magnitude(tensor.strides[d]);
      if (own >= above || own < stride) continue;
      steps = (own == stride ? steps : 0) + magnitude(tensor.shape[d] - 1);
      stride = own;
    }
    if (stride == 0) return rest == 0;
    rest -= stride * (rest / stride < steps ? rest / stride : steps);
    above = stride;
  }
}

/// A dimension whose stride takes rows off `alignment`; -1 if none. Rows that follow each other with no gap
/// may be read as one, so they count only if `dense_too`.
inline int misaligned_dimension(const tensor_info& tensor, std::uint64_t alignment, bool dense_too) {
  std::uint64_t stride = 0;
  std::uint64_t run = 0;
  for (int d = 0; layout_known(tensor) && (d = dimension_above(tensor, stride)) >= 0;) {
    stride = magnitude(tensor.strides[static_cast<std::size_t>(d)]);
    const bool is_dense = run == 0 || (stride <= run && !dense_too);
    if (!is_dense && stride * tensor.element_bytes % alignment != 0) return d;
    // Rows may overlap.
    run = (run != 0 ? run : stride) +
          capped_product(stride, magnitude(tensor.shape[static_cast<std::size_t>(d)] - 1));
  }
  return -1;
}

/// Whether CUDA knows the memory. The address itself may lie just outside it: see `holds`.
inline bool is_allocation(const memory_info& memory) {
  return memory.kind == memory_info::type::device || memory.kind == memory_info::type::managed ||
         memory.kind == memory_info::type::pinned;
}

inline bool holds(const memory_info& memory, std::uint64_t address) {
  return address >= memory.base && address - memory.base < memory.bytes;
}

/// An end pointer, or a freed buffer's address that looks like one because its neighbour is alive.
inline bool borders(const memory_info& memory, std::uint64_t address) {
  return is_allocation(memory) && memory.bytes != 0 && !holds(memory, address);
}

inline bool lies_within_memory(const tensor_info& tensor) {
  const tensor_reach reach = reach_of(tensor);
  const std::uint64_t offset = tensor.address - tensor.memory.base;
  return holds(tensor.memory, tensor.address) && reach.below <= offset &&
         reach.above <= tensor.memory.bytes - offset;
}

CUCTX_DETAIL_COLD_END
