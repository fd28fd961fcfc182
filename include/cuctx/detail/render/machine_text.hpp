// The machine's facts as text.
#pragma once

#include "../model/fit.hpp"
#include "page.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::string driver_line(const driver_info& driver) {
  if (driver.path.empty()) return "none";
  std::string text = driver.release.empty() ? "" : driver.release + ", ";
  if (driver.cuda_version != 0) text += "for CUDA " + version_phrase(driver.cuda_version) + ", ";
  return text + driver.path + (driver.status != 0 ? ": " + driver.status_name : "");
}

inline std::string gpu_line(const gpu_info& gpu) {
  std::string text = words("{}, sm_{}, {}{}", gpu_phrase(gpu), gpu.arch, byte_size(gpu.total_bytes),
                           is_vgpu(gpu) ? ", a vGPU" : "");
  if (!gpu.trial) return text;
  if (gpu.trial->failed_step.empty()) return text + ": a trial launch passed";
  return words("{}: a trial failed at {}, with {}", text, gpu.trial->failed_step, gpu.trial->status_name);
}

inline void show_machine(page& out, const machine_info& m) {
  out.label("driver").line(driver_line(m.driver));
  if (m.system.host_l4t != 0) out.line(words("on a Jetson with L4T {}", host_l4t_phrase(m.system)));
  out.label("devices");
  if (m.gpus.empty()) out.line("none");
  for (const gpu_info& gpu : m.gpus) out.line(gpu_line(gpu));
  if (m.runtime_version != 0) out.label("runtime").line("CUDA " + runtime_phrase(m));
  for (const binary_info& binary : m.binaries) {
    out.label(binary.is_dependency ? "needs" : "file").line(binary.path);
    out.prose(!binary.error.empty() ? "can't be read: " + binary.error
              : binary.code.empty() ? "no GPU code"
                                    : code_phrase(binary));
    if (!binary.not_understood.empty()) out.prose(unread_phrase(binary));
  }
  out.label("library");
  for (const library_info& library : m.libraries) {
    out.line(library.path.empty() ? library.name + " is not found" : library.path);
  }
  out.label("toolkit");
  if (m.toolkits.empty()) out.line("no nvcc on PATH, and no CUDA_HOME");
  for (const toolkit_info& toolkit : m.toolkits) out.line(toolkit_phrase(toolkit));
  out.label("set");
  for (const variable_info& v : m.variables) out.line(v.name + "=" + shell_word(v.value));
  out.label("");
}

CUCTX_DETAIL_COLD_END
