// What the operating system and the environment say about CUDA. No other program is run.
#pragma once

#include "libraries.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline int number_after(std::string_view text, std::string_view marker) {
  std::string_view rest = text_after(text, marker);
  const int number = take_number(rest);
  return number < 0 ? 0 : number;
}

inline void count_pci_devices(system_info& system, const std::string& folder) {
  for (const std::string& device : platform::names_in(folder)) {
    if (system.pci_gpus < 0) system.pci_gpus = 0;
    if (!starts_with(platform::read_file(folder + device + "/vendor"), "0x10de")) continue;
    const std::string kind = platform::read_file(folder + device + "/class");
    system.pci_gpus += starts_with(kind, "0x03") ? 1 : 0;
    system.nvswitches += starts_with(kind, "0x0680") ? 1 : 0;
  }
}

/// A container shares the host's kernel, and each JetPack has a kernel series of its own.
inline void read_jetson(system_info& system, const std::string& root, const std::string& kernel) {
  const int in_files = number_after(platform::read_file(root + "/etc/nv_tegra_release"), "# R");
  if (!contains(kernel, "tegra") && in_files == 0) return;
  const int by_kernel = starts_with(kernel, "4.9.")    ? 32
                        : starts_with(kernel, "5.10.") ? 35
                        : starts_with(kernel, "5.15.") ? 36
                        : starts_with(kernel, "6.8.")  ? 38
                                                       : 0;
  const bool trusts_files = in_files != 0 && (!system.in_container || by_kernel == 0 ||
                                              jetpack_of(in_files) == jetpack_of(by_kernel));
  system.host_l4t = trusts_files ? in_files : by_kernel;
  system.may_be_next_l4t = !trusts_files && by_kernel == 38;
  const int in_image = number_after(variable_or_empty("L4T_VERSION"), "");
  if (system.in_container) system.container_l4t = in_image != 0 ? in_image : in_files;
}

inline void read_parentage(system_info& system) {
  const std::vector<std::string> fields = platform::own_stat_fields();
  constexpr unsigned long forked_without_exec = 0x40;
  if (platform::process_id() != platform::process_id_at_load) {
    system.forked_from = platform::process_id_at_load;
  } else if (fields.size() > 7 && (std::strtoul(fields[7].c_str(), nullptr, 10) & forked_without_exec) != 0) {
    system.forked_from = platform::parent_process_id();
  }
  if (system.forked_from == 0) return;
  system.parent_uses_cuda =
      contains(platform::read_file(words("/proc/{}/maps", system.forked_from)), "/dev/nvidia");
}

/// `root` is put before each path.
inline system_info collect_system(const std::string& root = "") {
  system_info system;
  const std::string kernel = platform::read_file(root + "/proc/sys/kernel/osrelease");
  const std::string groups = platform::read_file(root + "/proc/1/cgroup");
  system.in_container = platform::exists(root + "/.dockerenv") ||
                        platform::exists(root + "/run/.containerenv") ||
                        platform::exists(root + "/.singularity.d") || contains(groups, "docker") ||
                        contains(groups, "kubepods");
  system.in_wsl = contains(kernel, "icrosoft");
  system.has_nouveau = platform::exists(root + "/sys/module/nouveau");
  count_pci_devices(system, root + "/sys/bus/pci/devices/");
  for (const std::string& name : platform::names_in(root + "/dev")) {
    system.device_files +=
        starts_with(name, "nvidia") && name.size() > 6 && name[6] >= '0' && name[6] <= '9' ? 1 : 0;
  }
  read_jetson(system, root, kernel);
  return system;
}

/// From the files beside nvcc.
inline int toolkit_version(const std::string& root) {
  for (const char* folder : {"/include", "/targets/x86_64-linux/include", "/targets/sbsa-linux/include"}) {
    const platform::input_file header(root + folder + "/cuda_runtime_api.h");
    const std::string text = byte_range(header).text(0, 1 << 16);
    const int version = number_after(trimmed(text_after(text, "#define CUDART_VERSION")), "");
    if (version != 0) return version;
  }
  return leading_version(text_after(platform::read_file(root + "/version.txt"), "Version "));
}

inline toolkit_info toolkit_at(const char* source, const std::string& path, const std::string& root) {
  toolkit_info toolkit{source, path, root, toolkit_version(root), false};
  toolkit.lacks_nvtools_ext = toolkit.cuda_version >= 12000 &&
                              !platform::exists(root + "/lib64/libnvToolsExt.so") &&
                              !platform::exists(root + "/lib/libnvToolsExt.so");
  return toolkit;
}

inline std::vector<toolkit_info> collect_toolkits() {
  std::vector<toolkit_info> toolkits;
  for (const std::string& folder : folders_in(variable_or_empty("PATH"))) {
    if (!platform::exists(folder + "/nvcc")) continue;
    toolkits.push_back(
        toolkit_at("PATH", folder + "/nvcc", folder_of(folder_of(platform::real_path(folder + "/nvcc")))));
    break;
  }
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    const std::string root = variable_or_empty(name);
    if (!root.empty()) toolkits.push_back(toolkit_at(name, root, root));
  }
  for (const std::string& folder : folders_in(variable_or_empty("LD_LIBRARY_PATH"))) {
    for (const std::string& name : platform::names_in(folder)) {
      if (!starts_with(name, "libcudart.so.")) continue;
      toolkits.push_back({"LD_LIBRARY_PATH", folder, "", cuda_major_of_library(name) * 1000, false});
      break;
    }
  }
  return toolkits;
}

/// Of LD_LIBRARY_PATH, only the folders that hold a CUDA library.
inline std::vector<variable_info> collect_variables() {
  std::vector<variable_info> variables;
  for (const char* name :
       {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH", "CUDA_LAUNCH_BLOCKING",
        "CUDA_MODULE_LOADING", "CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT", "NVIDIA_VISIBLE_DEVICES",
        "NVIDIA_DRIVER_CAPABILITIES", "TORCH_CUDA_ARCH_LIST", "PYTORCH_CUDA_ALLOC_CONF"}) {
    if (const char* value = std::getenv(name)) variables.push_back({name, value});
  }
  std::vector<std::string> folders;
  for (const std::string& folder : folders_in(variable_or_empty("LD_LIBRARY_PATH"))) {
    for (const std::string& name : platform::names_in(folder)) {
      if (is_cuda_library(name)) add_once(folders, folder);
    }
  }
  if (!folders.empty()) variables.push_back({"LD_LIBRARY_PATH", joined(folders, ":")});
  return variables;
}

CUCTX_DETAIL_COLD_END
