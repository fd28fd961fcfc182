// Gathers the facts about the machine that the set-up rules read.
#pragma once

#include "gpus.hpp"
#include "trial.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// All but the binaries and their libraries.
inline void survey_machine(machine_info& m, bool may_start_driver) {
  m.system = collect_system();
  read_parentage(m.system);
  m.driver = collect_driver(may_start_driver);
  m.gpus = collect_gpus();
  m.toolkits = collect_toolkits();
  m.variables = collect_variables();
  if (const std::optional<device_info> device = collect_device()) m.current_device = device->index;
}

inline std::string file_holding(const void* code) {
  platform::mappings all;
  const auto address = reinterpret_cast<std::uintptr_t>(code);
  for (platform::mapping mapping; all.next(mapping);) {
    if (address >= mapping.begin && address < mapping.end && starts_with(mapping.path, "/"))
      return mapping.path;
  }
  return {};
}

/// Set in libcuctx.so, which was built apart from the program, and maybe with another CUDA.
inline void (*find_loaded_runtime)(machine_info&) = nullptr;

inline void add_runtime(machine_info& m) {
  m.is_of_process = true;
  if (find_loaded_runtime != nullptr) return find_loaded_runtime(m);
  m.runtime_version = CUDART_VERSION;
}

/// The binary that holds `code` comes first. With `others`, every loaded library that has GPU code follows.
inline void add_loaded_files(machine_info& m, const void* code, bool others) {
  const reading_plan plan{platform::monotonic_seconds() + 2, 0};
  // An audit that libcuctx.so makes is about the program, and not about that library.
  const std::string own =
      others && find_loaded_runtime != nullptr ? platform::real_path("/proc/self/exe") : file_holding(code);
  std::vector<std::string> paths;
  if (!own.empty()) add_once(paths, own);
  platform::mappings all;
  for (platform::mapping mapping; all.next(mapping);) {
    if (starts_with(mapping.path, "/") && contains(mapping.path, ".so")) add_once(paths, mapping.path);
  }
  for (const std::string& path : paths) {
    const std::string name = base_name(path);
    if (path != own && is_cuda_library(name)) {
      m.libraries.push_back({name, path, own, false, {}});
    } else if (path == own || others) {
      binary_info binary = read_binary(path, plan).info;
      binary.is_dependency = path != own;
      if (path == own || !binary.code.empty()) m.binaries.push_back(std::move(binary));
    }
  }
}

inline void add_missing_compiler(machine_info& m) {
  const std::string name = "libnvidia-ptxjitcompiler.so.1";
  m.libraries.push_back({name, "", m.driver.path, false, relatives_of(name, {folder_of(m.driver.path)})});
}

inline bool may_come_from_setup(const evidence& e) {
  using namespace cuda_error;
  return library_did_not_start(e) ||
         is_one_of(cuda_code(e), {not_initialized, stub_library, insufficient_driver, needs_newer_driver,
                                  no_device, cuda_error::invalid_device, no_kernel_image, no_jit_compiler,
                                  unsupported_ptx, symbol_not_found, library_init_failed, not_supported,
                                  system_not_ready, cuda_error::driver_mismatch, compat_not_supported,
                                  invalid_image, loader_too_old, fabric_not_ready, unknown});
}

inline void try_current_device(machine_info& m) {
  for (gpu_info& gpu : m.gpus) {
    if (gpu.index == m.current_device &&
        gpu.trial.emplace(try_device(gpu.index)).status == cuda_error::no_jit_compiler)
      add_missing_compiler(m);
  }
}

/// Only for the errors that its rules can explain. `code` is an address in the binary that holds the kernel.
inline void collect_machine(evidence& e, const void* code) {
  const int status = cuda_code(e);
  if (may_come_from_setup(e)) {
    machine_info& m = e.machine.emplace();
    survey_machine(m, e.status.library != "driver");
    add_runtime(m);
    add_loaded_files(m, code, false);
    if (status == cuda_error::no_jit_compiler) add_missing_compiler(m);
  } else if (e.device && (status == cuda_error::illegal_address || status == cuda_error::stack_error ||
                          stopped_itself(status))) {
    // A fault's report has little time, and needs only the code.
    const std::string path = file_holding(code);
    const int arch = e.device->major * 10 + e.device->minor;
    machine_info& m = e.machine.emplace();
    m.current_device = e.device->index;
    m.gpus.push_back({e.device->index, e.device->name, arch, e.device->total_bytes, true, true, true, {}});
    if (!path.empty())
      m.binaries.push_back(read_binary(path, {platform::monotonic_seconds() + 0.01, arch}).info);
  }
}

CUCTX_DETAIL_COLD_END
