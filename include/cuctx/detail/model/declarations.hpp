// Which declared tensors a launch receives, and what keeps a declaration from being checked.
#pragma once

#include "operands.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Integers are finite by nature.
inline bool declares_finite(const tensor_info& tensor) {
  return tensor.must_be_finite && !is_integer(tensor.type) && tensor.type != dtype::boolean;
}

inline bool declares_values(const tensor_info& tensor) {
  return tensor.indices_below || declares_finite(tensor);
}

/// An empty tensor, or an absent one, breaks no declaration of its layout or its values.
inline bool has_declarations(const tensor_info& tensor) {
  return (declares_values(tensor) || tensor.must_be_contiguous || tensor.must_align_to != 0) &&
         tensor.address != 0 && element_count(tensor) != 0;
}

struct receipt {
  bool is_possible;
  const char* doubt;  ///< Null if it is sure.
};

/// Whether the launch receives a tensor that is in scope.
inline receipt receipt_of(const launch_info& launch, const tensor_info& tensor) {
  if (receiver_of(launch, tensor) != nullptr) return {true, nullptr};
  const char* doubt = nullptr;
  const char* hidden = launch.arguments.empty() ? "cuctx can't see the arguments" : nullptr;
  bool is_cut = launch.arguments_cut != 0;
  for (const argument_info& argument : launch.arguments) {
    const std::uint64_t address = address_of(launch, argument);
    const tensor_info* own = tensor_of(launch, argument);
    if (own != nullptr && element_count(*own) == 0) continue;
    if (address != 0 && address == tensor.address) {
      doubt = "its address may be passed as the end of the tensor before it";
    } else if (covers(tensor, address)) {
      // A scope may outlive its tensor, whose memory then holds others.
      const dtype read = own != nullptr ? own->type : argument.parameter.element;
      if (may_be_read_as(tensor.type, read) || (own == nullptr && size_of(read) == 1)) return {true, nullptr};
      doubt = "a part of it is passed as another type";
    } else if (const tensor_info* whole =
                   own != nullptr ? own : tensor_at(address, launch.tensors, launch.scopes);
               whole != nullptr && covers(*whole, tensor.address)) {
      doubt = "only a tensor that holds it is passed";
    }
    for (const inner_address& inner : argument.addresses) {
      if (inner.address == tensor.address || covers(tensor, inner.address))
        doubt = "its address is only in a struct or closure that isn't described";
    }
    if (is_integer(argument.value) && covers(tensor, argument.value.bits))
      doubt = "its address is passed as an integer";
    is_cut = is_cut || argument.addresses_cut;
    const parameter_info& parameter = argument.parameter;
    if (address != 0 && parameter.kind == parameter_info::type::pointer &&
        parameter.element == dtype::opaque &&
        (parameter.alignment == sizeof(void*) || (parameter.bytes == 0 && own == nullptr)))
      hidden = "an argument points to what may be more pointers";
  }
  if (is_cut) hidden = "some arguments were cut";
  if (doubt == nullptr && is_allocation(tensor.memory) && tensor.memory.reachable) doubt = hidden;
  return {doubt != nullptr, doubt};
}

inline constexpr const char* too_many_dimensions = "it has more than 8 dimensions";

/// Why a scan of a tensor of numbers could fault, or miss elements; null if it can't.
inline const char* scan_obstacle(const tensor_info& tensor) {
  if (!layout_known(tensor)) return too_many_dimensions;
  if (tensor.element_bytes != size_of(tensor.type)) return "its elements don't have the size of its dtype";
  if (element_count(tensor) == 0 || !tensor.memory.reachable || !lies_within_memory(tensor))
    return "it isn't wholly in memory that CUDA knows and this GPU can read";
  return tensor.address % size_of(part_of(tensor.type)) != 0 ? "it isn't aligned for its dtype" : nullptr;
}

CUCTX_DETAIL_COLD_END
