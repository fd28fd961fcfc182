// The arguments and tensors of a launch or a call, as text.
#pragma once

#include "../base/source_text.hpp"
#include "../model/operands.hpp"
#include "page.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void show_tensors(page& out, const std::vector<tensor_info>& tensors) {
  std::size_t names = 0;
  std::size_t shapes = 0;
  for (const tensor_info& tensor : tensors) {
    if (tensor.name.size() > names && tensor.name.size() < 30) names = tensor.name.size();
    if (shape_phrase(tensor).size() > shapes) shapes = shape_phrase(tensor).size();
  }
  for (const tensor_info& tensor : tensors) {
    std::string where = tensor.device >= 0                      ? words("cuda:{}", tensor.device)
                        : tensor.device == tensor_info::on_host ? "cpu"
                                                                : "";
    if (where.empty() && tensor.memory.kind != memory_info::type::unknown)
      where = memory_phrase(tensor.memory);
    if (!is_contiguous(tensor))
      where += words("  strides [{}]", joined(tensor.strides.data(), tensor.strides.size(), ", "));
    const std::string row =
        words("{}  {}  {}", padded(tensor.name, names), padded(shape_phrase(tensor), shapes), where);
    out.line("  " + std::string(trimmed(row)));
  }
}

/// What describes the memory that the arguments point to.
struct known_tensors {
  const std::vector<tensor_info>& passed;
  const std::vector<scope_info>& scopes;
};

/// "x + 128" in elements of `x`, "0x7f00 (4.00 KiB allocation + 512 B)" or "0x5500 (host)".
inline std::string address_phrase(std::uint64_t address, const memory_info& memory, known_tensors known) {
  if (const tensor_info* tensor = tensor_at(address, known.passed, known.scopes)) {
    if (address == tensor->address) return tensor->name;
    const std::uint64_t bytes = magnitude(static_cast<std::int64_t>(address - tensor->address));
    const bool is_whole = bytes % tensor->element_bytes == 0;
    return words("{} {} {}{}", tensor->name, address > tensor->address ? "+" : "-",
                 is_whole ? bytes / tensor->element_bytes : bytes, is_whole ? "" : " B");
  }
  if (memory.kind == memory_info::type::unknown || memory.kind == memory_info::type::null)
    return hex(address);
  if (!is_allocation(memory) || memory.freed || memory.bytes == 0)
    return words("{} ({})", hex(address), memory_phrase(memory));
  const auto offset = static_cast<std::int64_t>(address - memory.base);
  return words("{} ({} {}{})", hex(address), byte_size(memory.bytes),
               memory.kind == memory_info::type::device ? "allocation" : memory_phrase(memory),
               offset != 0 ? (offset > 0 ? " + " : " - ") + byte_size(magnitude(offset)) : "");
}

/// "closure{x, 0x5500 (host)}". Memory that the kernel can't use is never left out.
inline std::string opaque_phrase(const argument_info& argument, known_tensors known) {
  std::string inside;
  std::size_t shown = 0;
  for (const inner_address& inner : argument.addresses) {
    if (shown >= (inner.memory.reachable ? 4 : 8)) continue;
    inside += (shown++ != 0 ? ", " : "") + address_phrase(inner.address, inner.memory, known);
  }
  if (argument.addresses_cut || shown < argument.addresses.size()) inside += shown != 0 ? ", …" : "…";
  if (inside.empty() && argument.parameter.bytes == 0) return "?";
  return words("{}{{}}", argument.is_closure ? "closure" : "",
               inside.empty() ? byte_size(argument.parameter.bytes) : inside);
}

inline std::string argument_phrase(const argument_info& argument, known_tensors known, bool of_call) {
  constexpr const char* kinds[] = {"HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"};
  const named_value& value = argument.value;
  if (is_labelled(value)) return value.text;
  // A call's handles, such as its stream, lie in host memory too.
  if (of_call && argument.memory.kind == memory_info::type::host && value.name != "dst" &&
      value.name != "src" && !contains(lower_case(value.name), "ptr"))
    return value_phrase(value);
  if (value.kind == named_value::type::pointer) return address_phrase(value.bits, argument.memory, known);
  if (value.kind == named_value::type::none) return opaque_phrase(argument, known);
  return of_call && value.name == "kind" && value.bits < 5 ? kinds[value.bits] : value_phrase(value);
}

/// Where not all fit, the lowest are shown: addresses, the kernel's own parameters, fields, and last zeros.
inline std::size_t rank_of(const argument_info& argument) {
  const named_value& value = argument.value;
  if ((value.kind == named_value::type::pointer && value.bits != 0) || !argument.addresses.empty()) return 0;
  if (!argument.is_field) return 1;
  return value.kind == named_value::type::none || value.bits != 0 || value.real != 0 ? 2 : 3;
}

inline bool has_own_part(const argument_info& argument) {
  return argument.tensor < 0 &&
         (!argument.addresses.empty() || !ends_with(argument.value.name, ".(unlisted)"));
}

inline void show_arguments(page& out, const std::vector<argument_info>& arguments, int cut,
                           known_tensors known, bool of_call) {
  std::size_t room[4] = {};
  for (const argument_info& argument : arguments) room[rank_of(argument)] += has_own_part(argument) ? 1 : 0;
  std::size_t left = room[0] > 12 ? 36 : 24;
  for (std::size_t& count : room) left -= count = count < left ? count : left;
  bool cuts_only_zeros = cut == 0;
  std::vector<std::string> parts;
  for (const argument_info& argument : arguments) {
    if (!has_own_part(argument)) continue;
    const std::size_t rank = rank_of(argument);
    if (room[rank] == 0) {
      ++cut;
      cuts_only_zeros = cuts_only_zeros && rank == 3;
      continue;
    }
    --room[rank];
    const std::string shown = argument_phrase(argument, known, of_call);
    const std::string& name = argument.value.name;
    parts.push_back(name == shown || name == "nullptr" ? name : shortened(name, 40) + "=" + shown);
  }
  if (cut != 0) parts.push_back(words("… {} more{}", cut, cuts_only_zeros ? ", all zero" : ""));
  std::string row;
  for (const std::string& part : parts) {
    if (!row.empty() && row.size() + part.size() > 96) out.line("  " + std::exchange(row, {}) + ",");
    row += row.empty() ? part : ", " + part;
  }
  if (!row.empty()) out.line("  " + row);
}

inline void show_arguments(page& out, const launch_info& launch) {
  show_tensors(out, launch.tensors);
  show_arguments(out, launch.arguments, launch.arguments_cut, {launch.tensors, launch.scopes}, false);
}

inline void show_arguments(page& out, const call_info& call) {
  show_arguments(out, call.arguments, 0, {{}, call.scopes}, true);
}

CUCTX_DETAIL_COLD_END
