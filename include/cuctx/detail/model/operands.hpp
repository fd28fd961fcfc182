// The pointers and tensors that a launch may have touched, and how sure it is that it received each.
#pragma once

#include "phrases.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Nothing is ever mapped below this, so such an address is an offset from null.
constexpr std::uint64_t null_bytes = 0x10000;

struct operand {
  enum class tie : std::uint8_t {
    argument,    ///< Passed to the kernel.
    by_address,  ///< A scope's tensor whose address was passed.
    in_scope,    ///< A scope's tensor that the kernel may never have seen.
  };

  tie link;
  std::uint64_t address;
  const memory_info* memory;
  const tensor_info* tensor;      ///< Null for a raw pointer.
  const argument_info* argument;  ///< Null for `in_scope`.

  const std::string& name() const { return tensor != nullptr ? tensor->name : argument->value.name; }
  /// Nothing is read through an empty tensor, so its pointer may be anything.
  bool empty() const { return tensor != nullptr && element_count(*tensor) == 0; }
  /// An optional tensor that isn't there has not even a dtype.
  bool absent() const { return empty() && address == 0 && tensor->type == dtype::opaque; }
};

inline const tensor_info* tensor_of(const launch_info& launch, const argument_info& argument) {
  const auto index = static_cast<std::size_t>(argument.tensor);
  return index < launch.tensors.size() ? &launch.tensors[index] : nullptr;
}

/// The address that an argument passes; 0 for a number.
inline std::uint64_t address_of(const launch_info& launch, const argument_info& argument) {
  if (const tensor_info* tensor = tensor_of(launch, argument)) return tensor->address;
  return argument.value.kind == named_value::type::pointer ? argument.value.bits : 0;
}

/// In an arena, one tensor's end is the `next` one's address. A pointer there is taken for the end of a range
/// only if the start is passed as the same type, and its own text or type doesn't speak for `next`.
inline bool ends_a_range(const launch_info& launch, const argument_info& end, const tensor_info& next) {
  const std::string name = lower_case(end.value.name);
  bool may_end = !may_be_read_as(next.type, end.parameter.element);
  for (const char* sign : {"+", "[", "#", "end", "last", "stop", "limit"})
    may_end = may_end || contains(name, sign);
  if (!may_end || end.tensor >= 0 || end.value.name == next.name) return false;
  for (const argument_info& argument : launch.arguments) {
    const std::uint64_t start = address_of(launch, argument);
    if (start == 0 || start >= next.address || argument.tensor >= 0 ||
        (argument.parameter.element != end.parameter.element && end.parameter.bytes != 0))
      continue;
    for (const scope_info& scope : launch.scopes) {
      for (const tensor_info& tensor : scope.tensors) {
        if (covers(tensor, start) && tensor.address + reach_of(tensor).above == next.address) return true;
      }
    }
  }
  return false;
}

/// The argument through which the kernel receives a scope's tensor, or null.
inline const argument_info* receiver_of(const launch_info& launch, const tensor_info& tensor) {
  if (tensor.address == 0) return nullptr;
  for (const argument_info& argument : launch.arguments) {
    if (address_of(launch, argument) != tensor.address) continue;
    if (const tensor_info* own = tensor_of(launch, argument); own != nullptr && element_count(*own) == 0)
      continue;
    if (!ends_a_range(launch, argument, tensor)) return &argument;
  }
  return nullptr;
}

/// Of `tensors` and those in `scopes`: one that starts at `address`, or else the smallest that covers it.
inline const tensor_info* tensor_at(std::uint64_t address, const std::vector<tensor_info>& tensors,
                                    const std::vector<scope_info>& scopes) {
  const tensor_info* found = nullptr;
  for (std::size_t i = 0; i <= scopes.size() && address != 0; ++i) {
    for (const tensor_info& tensor : i == 0 ? tensors : scopes[i - 1].tensors) {
      if (tensor.address == address && element_count(tensor) != 0) return &tensor;
      if (covers(tensor, address) && (found == nullptr || element_count(tensor) < element_count(*found)))
        found = &tensor;
    }
  }
  return found;
}

/// False if all the arguments are in plain sight, and none points into the tensor. For a launch that never
/// ran, any tensor may have sized the grid.
inline bool may_reach(const launch_info& launch, const tensor_info& tensor) {
  if (launch.arguments.empty() || launch.arguments_cut != 0 || launch.state == launch_state::not_started)
    return true;
  for (const argument_info& argument : launch.arguments) {
    if (argument.value.kind == named_value::type::none ||
        address_of(launch, argument) - tensor.address < reach_of(tensor).above)
      return true;
  }
  return false;
}

/// Tensor arguments, then the tensors in scope, then the raw pointers that none of those describes.
inline std::vector<operand> operands_of(const launch_info& launch) {
  std::vector<operand> all;
  all.reserve(launch.arguments.size() + 4);
  for (const argument_info& argument : launch.arguments) {
    if (const tensor_info* tensor = tensor_of(launch, argument)) {
      all.push_back({operand::tie::argument, tensor->address, &tensor->memory, tensor, &argument});
    }
  }
  for (const scope_info& scope : launch.scopes) {
    // A copy moves bytes, whatever their layout and their values.
    if (launch.kind == launch_kind::copy) break;
    for (const tensor_info& tensor : scope.tensors) {
      const argument_info* receiver = receiver_of(launch, tensor);
      if (receiver == nullptr && !may_reach(launch, tensor)) continue;
      const operand::tie link = receiver != nullptr ? operand::tie::by_address : operand::tie::in_scope;
      all.push_back({link, tensor.address, &tensor.memory, &tensor, receiver});
    }
  }
  for (const argument_info& argument : launch.arguments) {
    if (argument.tensor >= 0 || argument.value.kind != named_value::type::pointer) continue;
    bool described = false;
    for (const operand& other : all) described = described || other.argument == &argument;
    if (described) continue;
    all.push_back({operand::tie::argument, argument.value.bits, &argument.memory, nullptr, &argument});
  }
  return all;
}

/// "ids int64[32, 256]".
inline std::string tensor_phrase(const tensor_info& tensor) {
  return tensor.name + " " + shape_phrase(tensor);
}

inline std::string operand_phrase(const operand& o) {
  if (o.tensor == nullptr) return "argument " + o.name();
  return tensor_phrase(*o.tensor) + (o.link == operand::tie::in_scope ? " (in scope at the launch)" : "");
}

inline bool is_integer(const named_value& value) {
  return value.kind == named_value::type::integer || value.kind == named_value::type::unsigned_integer;
}

constexpr bool is_integer(dtype type) { return type >= dtype::int8 && type <= dtype::uint64; }
constexpr bool is_unsigned(dtype type) { return type >= dtype::uint8 && type <= dtype::uint64; }

/// The type of a complex number's parts; any other type is its own part.
constexpr dtype part_of(dtype type) {
  if (type == dtype::complex32) return dtype::float16;
  if (type == dtype::complex64) return dtype::float32;
  return type == dtype::complex128 ? dtype::float64 : type;
}

/// "dimension 1 of q bfloat16[1, 65536, 8, 128]", for a dimension of that size; else nothing.
inline std::string dimension_equal_to(const std::vector<operand>& operands, std::int64_t size) {
  for (const operand& o : operands) {
    for (std::size_t d = 0; o.tensor != nullptr && d < o.tensor->shape.size(); ++d) {
      if (o.tensor->shape[d] == size) return words("dimension {} of {}", d, tensor_phrase(*o.tensor));
    }
  }
  return {};
}

CUCTX_DETAIL_COLD_END
