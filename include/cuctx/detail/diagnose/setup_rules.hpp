// The rules about the machine and the build. They read `evidence::machine`, in audits and in failures.
#pragma once

#include "setup/access_rules.hpp"
#include "setup/code_rules.hpp"
#include "setup/driver_rules.hpp"
#include "setup/library_rules.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline constexpr rule setup_rules[] = {
    no_driver,       stub_driver,        driver_mismatch, driver_too_old,  fabric_manager,
    forked_process,  no_visible_device,  arch_mismatch,   ptx_too_new,     arch_specific_target,
    missing_library, built_without_cuda, vgpu_limit,      mixed_libraries,
};

/// An audit's verdict.
inline bool can_run(const machine_info& m, const std::vector<hint>& hints) {
  const gpu_info* gpu = current_gpu(m);
  bool works = gpu != nullptr && gpu->trial && !gpu->trial->failed();
  for (const binary_info& binary : m.binaries)
    works = works && (binary.error.empty() || m.runtime_version != 0);
  return works && (hints.empty() || hints[0].confidence == confidence::possible);
}

CUCTX_DETAIL_COLD_END
