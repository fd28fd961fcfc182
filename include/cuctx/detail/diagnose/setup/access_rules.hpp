// The driver works, but this process can't reach a device, or all of its features.
#pragma once

#include "../../model/machine.hpp"
#include "../rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// CUDA_VISIBLE_DEVICES as the driver reads it: up to the first entry that names no device.
struct device_list {
  enum class flaw : std::uint8_t { none, empty, negative, malformed, out_of_range, repeated };

  flaw problem = flaw::none;
  std::string entry;  ///< The one with the flaw.
  int accepted = 0;   ///< The entries before it.
};

/// `installed` is the number of GPUs, or 0 if it isn't known.
inline device_list read_device_list(std::string_view value, int installed) {
  using flaw = device_list::flaw;
  if (trimmed(value).empty()) return {flaw::empty, {}, 0};
  std::vector<std::string> seen;
  for (const std::string& entry : split(value, ',')) {
    const int accepted = static_cast<int>(seen.size());
    std::string_view rest = trimmed(entry);
    std::string device(rest);
    if (!starts_with(rest, "GPU-") && !starts_with(rest, "MIG-")) {
      const bool negative = starts_with(rest, "-");
      if (negative || starts_with(rest, "+")) rest.remove_prefix(1);
      // Like strtol, the driver ignores what follows the digits.
      const int index = take_number(rest);
      if (index < 0) return {flaw::malformed, entry, accepted};
      if (negative && index != 0) return {flaw::negative, entry, accepted};
      if (installed > 0 && index >= installed) return {flaw::out_of_range, entry, accepted};
      device = words("{}", index);
    }
    add_once(seen, device);
    if (static_cast<int>(seen.size()) == accepted) return {flaw::repeated, entry, accepted};
  }
  return {flaw::none, {}, static_cast<int>(seen.size())};
}

inline std::string flaw_phrase(const device_list& list, int installed) {
  switch (list.problem) {
    case device_list::flaw::empty: return "is empty";
    case device_list::flaw::negative: return words("has the negative index {}", list.entry);
    case device_list::flaw::malformed:
      return words("has `{}`, which is neither an index nor a GPU's UUID", list.entry);
    case device_list::flaw::repeated: return words("names device {} twice", list.entry);
    case device_list::flaw::out_of_range:
      return words("asks for device {}, but there {} here, counted from 0", list.entry,
                   installed == 1 ? "is 1 GPU" : words("are {} GPUs", installed));
    case device_list::flaw::none: break;
  }
  return "matches no GPU that this process may use";
}

inline finding no_visible_device(const evidence& e) {
  using flaw = device_list::flaw;
  const int code = setup_code(e);
  if (!e.machine ||
      (code != cuda_error::no_device && code != cuda_error::invalid_device && !(is_audit(e) && code == 0)))
    return {};
  const machine_info& m = *e.machine;
  const std::string* value = variable(m, "CUDA_VISIBLE_DEVICES");
  if (value == nullptr || m.driver.path.empty()) return {};
  const int installed = m.system.device_files;
  const device_list list = read_device_list(*value, installed);
  const std::string facts =
      words("CUDA_VISIBLE_DEVICES={} {}", shell_word(*value), flaw_phrase(list, installed));
  const std::string fix =
      "Run `unset CUDA_VISIBLE_DEVICES`, or list devices that `nvidia-smi -L` shows, each once: `export "
      "CUDA_VISIBLE_DEVICES=0`.";
  if (!m.gpus.empty()) {
    const bool cut = list.problem != flaw::none && list.accepted != 0 && !list.entry.empty();
    if (!is_audit(e) || !cut) return {};
    return possible("no-visible-device", facts + ". CUDA ignores the list from there on.", fix);
  }
  if (list.problem == flaw::repeated || (list.problem != flaw::none && list.accepted == 0)) {
    return proven("no-visible-device", facts + ", so CUDA sees no device.", fix);
  }
  if (code != cuda_error::no_device || installed == 0) return {};
  return likely("no-visible-device",
                words("CUDA_VISIBLE_DEVICES={} {}.", shell_word(*value), flaw_phrase({}, installed)), fix);
}

inline finding forked_process(const evidence& e) {
  if (setup_code(e) != cuda_error::not_initialized || e.machine->system.forked_from == 0) return {};
  const system_info& system = e.machine->system;
  // The driver gives the same code to a program that just never called cuInit.
  const bool tried_to_start = e.status.library != "driver" || contains(e.noticed.expression, "cuInit");
  if (!tried_to_start && !system.parent_uses_cuda) return {};
  return found(
      tried_to_start && system.parent_uses_cuda ? confidence::proven : confidence::likely, "forked-process",
      words("This process was forked from process {}{}. CUDA can't be used in a child that was forked after "
            "CUDA started.",
            system.forked_from, std::string(system.parent_uses_cuda ? ", which uses CUDA" : "")),
      "Fork before the first CUDA call (counting devices is one), or exec a new program in the child. In "
      "Python: `multiprocessing.set_start_method(\"spawn\")`.");
}

inline std::vector<std::string> lacking_features(const gpu_info& gpu) {
  std::vector<std::string> lacks;
  if (!gpu.has_managed_memory) lacks.push_back("managed memory (cudaMallocManaged)");
  if (!gpu.has_memory_pools) lacks.push_back("memory pools (cudaMallocAsync)");
  if (!gpu.has_virtual_memory) lacks.push_back("virtual memory management (cuMemCreate)");
  return lacks;
}

inline finding vgpu_limit(const evidence& e) {
  const bool refused = setup_code(e) == cuda_error::not_supported;
  if (!e.machine || (!refused && !is_audit(e))) return {};
  const gpu_info* gpu = current_gpu(*e.machine);
  if (gpu == nullptr || !is_vgpu(*gpu)) return {};
  const std::vector<std::string> lacks = lacking_features(*gpu);
  if (!refused && lacks.empty()) return {};
  const std::string facts = gpu_phrase(*gpu) + " is a vGPU, a virtual machine's share of a GPU. ";
  const std::string host =
      "Check the licence with `nvidia-smi -q | grep -i licen`, and that the guest's driver suits the host's.";
  if (lacks.empty()) {
    return possible(
        "vgpu-limit",
        facts +
            "It has every kind of allocation, but a vGPU may still refuse peer access, IPC and profiling.",
        host);
  }
  return found(
      refused ? confidence::likely : confidence::possible, "vgpu-limit",
      facts + "It lacks " + joined(lacks) + ".",
      "Allocate with plain cudaMalloc (in PyTorch, `export "
      "PYTORCH_CUDA_ALLOC_CONF=backend:native,expandable_segments:False`), or have the host's administrator "
      "set `enable_uvm=1` for this vGPU. " +
          host);
}

CUCTX_DETAIL_COLD_END
