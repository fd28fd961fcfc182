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

inline std::string argument_phrase(const named_value& value) {
  constexpr const char* kinds[] = {"HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"};
  return value.name == "kind" && value.bits < 5 ? kinds[value.bits] : value_phrase(value);
}

inline void show_arguments(page& out, const std::vector<argument_info>& arguments, int cut, bool of_call) {
  constexpr std::size_t most = 24;
  std::vector<std::string> parts;
  for (const argument_info& argument : arguments) {
    if (argument.tensor >= 0) continue;
    if (parts.size() == most) {
      ++cut;
      continue;
    }
    const std::string shown = of_call ? argument_phrase(argument.value) : value_phrase(argument.value);
    const std::string& name = argument.value.name;
    parts.push_back(name == shown || name == "nullptr" ? name : shortened(name, 40) + "=" + shown);
  }
  if (cut != 0) parts.push_back(words("… {} more", cut));
  std::string row;
  for (const std::string& part : parts) {
    if (!row.empty() && row.size() + part.size() > 96) out.line("  " + std::exchange(row, {}) + ",");
    row += row.empty() ? part : ", " + part;
  }
  if (!row.empty()) out.line("  " + row);
}

inline void show_arguments(page& out, const launch_info& launch) {
  show_tensors(out, launch.tensors);
  show_arguments(out, launch.arguments, launch.arguments_cut, false);
}

inline void show_arguments(page& out, const call_info& call) { show_arguments(out, call.arguments, 0, true); }

CUCTX_DETAIL_COLD_END
