// Says where an address lies in terms of the pointer that it was computed from.
#pragma once

#include "../rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr std::int64_t distance_between(std::uint64_t from, std::uint64_t to) {
  return static_cast<std::int64_t>(to - from);
}

/// Rounds down, so that only the outermost index is negative.
constexpr std::int64_t floor_quotient(std::int64_t number, std::int64_t divisor) {
  return number / divisor - (number % divisor < 0 ? 1 : 0);
}

/// 0 if it isn't known.
inline std::int64_t element_bytes_of(const operand& o) {
  const std::uint64_t bytes = o.tensor != nullptr     ? o.tensor->element_bytes
                              : o.argument != nullptr ? o.argument->parameter.bytes
                                                      : 0;
  return bytes < 1U << 20U ? static_cast<std::int64_t>(bytes) : 0;
}

/// The bytes on each side of the pointer that are its own; nothing above if that isn't known.
inline tensor_reach extent_of(const operand& o) {
  if (o.tensor != nullptr && layout_known(*o.tensor)) return reach_of(*o.tensor);
  if (!is_allocation(*o.memory) || !holds(*o.memory, o.address)) return {};
  return {o.address - o.memory->base, o.memory->base + o.memory->bytes - o.address};
}

/// The dimension whose steps are the longest.
inline std::size_t outermost_of(const tensor_info& tensor) {
  std::size_t found = 0;
  for (std::size_t d = 1; d < tensor.strides.size(); ++d)
    found = tensor.strides[d] > tensor.strides[found] && tensor.shape[d] != 1 ? d : found;
  return found;
}

/// The indices of the element at `offset`, of which only the outermost is out of range. Empty if there are
/// none.
inline std::vector<std::int64_t> indices_at(const tensor_info& tensor, std::int64_t offset) {
  if (!layout_known(tensor) || tensor.shape.empty()) return {};
  std::vector<std::int64_t> indices(tensor.shape.size());
  const std::size_t outermost = outermost_of(tensor);
  for (std::size_t d = outermost; d < indices.size();) {
    const std::int64_t stride = tensor.strides[d];
    if (stride <= 0) return {};
    indices[d] = floor_quotient(offset, stride);
    offset = offset % stride + (offset % stride < 0 ? stride : 0);
    if (d != outermost && indices[d] >= tensor.shape[d]) return {};
    std::size_t next = indices.size();
    for (std::size_t other = 0; other < indices.size(); ++other) {
      const bool is_inner =
          tensor.shape[other] > 1 && tensor.strides[other] > 0 && tensor.strides[other] < stride;
      if (is_inner && (next == indices.size() || tensor.strides[other] > tensor.strides[next])) next = other;
    }
    d = next;
  }
  return offset == 0 ? indices : std::vector<std::int64_t>();
}

/// "image[7000000001, 0]", or "12 bytes after image" if it is at no element.
inline std::string position_phrase(const operand& o, std::uint64_t address) {
  const std::int64_t bytes = distance_between(o.address, address);
  const std::int64_t size = element_bytes_of(o);
  if (size != 0 && bytes % size == 0) {
    const std::vector<std::int64_t> indices =
        o.tensor != nullptr ? indices_at(*o.tensor, bytes / size) : std::vector<std::int64_t>{bytes / size};
    if (!indices.empty()) return words("{}[{}]", o.name(), joined(indices.data(), indices.size(), ", "));
  }
  return words("{} {} the start of {}", counted(magnitude(bytes), "byte", "bytes"),
               bytes < 0 ? "before" : "after", o.name());
}

/// "image has 500 rows"; empty if its size isn't known.
inline std::string size_phrase(const operand& o) {
  if (o.tensor == nullptr || !layout_known(*o.tensor)) {
    const std::uint64_t bytes = extent_of(o).above;
    return bytes == 0
               ? ""
               : words("{} has {} up to the end of {}", o.name(), counted(bytes, "byte", "bytes"),
                       o.memory->kind == memory_info::type::pinned ? "its pinned range" : "its allocation");
  }
  const tensor_info& tensor = *o.tensor;
  if (tensor.shape.size() <= 1)
    return words("{} has {}", o.name(), counted(element_count(tensor), "element", "elements"));
  if (tensor.shape.size() == 2 && outermost_of(tensor) == 0)
    return words("{} has {}", o.name(), counted(magnitude(tensor.shape[0]), "row", "rows"));
  return words("{} is {}", o.name(), shape_phrase(tensor));
}

/// "26.08 GiB past its end"; empty if the address lies inside, or if that isn't known.
inline std::string overrun_phrase(const operand& o, std::uint64_t address) {
  const std::int64_t bytes = distance_between(o.address, address);
  const tensor_reach extent = extent_of(o);
  if (extent.above == 0 || (bytes < 0 ? magnitude(bytes) <= extent.below : magnitude(bytes) < extent.above))
    return {};
  if (bytes < 0) return byte_size(magnitude(bytes) - extent.below) + " before its start";
  return magnitude(bytes) == extent.above ? "just past its end"
                                          : byte_size(magnitude(bytes) - extent.above) + " past its end";
}

CUCTX_DETAIL_COLD_END
