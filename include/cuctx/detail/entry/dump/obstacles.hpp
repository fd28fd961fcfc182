// What in the environment keeps cuctx from arming the dump.
#pragma once

#include "../../base/platform.hpp"
#include "../../base/source_text.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The first of the user's variables that steers the dump, or nothing.
inline std::string users_dump_setting() {
  for (char** entry = platform::environment(); entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view name = std::string_view(*entry).substr(0, std::string_view(*entry).find('='));
    const bool steers = starts_with(name, "CUDA_") &&
                        (contains(name, "COREDUMP") || name == "CUDA_DEVICE_WAITS_ON_EXCEPTION");
    if (steers && name != "CUDA_COREDUMP_SHOW_PROGRESS" && !text_after(*entry, "=").empty())
      return std::string(name);
  }
  return {};
}

inline bool runs_under_tool() {
  for (const char* name : {"NV_SANITIZER_INJECTION_PORT_BASE", "NV_NSIGHT_INJECTION_PORT_BASE",
                           "NV_COMPUTE_PROFILER_PERFWORKS_DIR"}) {
    if (!variable_or_empty(name).empty()) return true;
  }
  const std::string injected = base_name(variable_or_empty("CUDA_INJECTION64_PATH"));
  return !injected.empty() && injected != "libcuctx.so";
}

CUCTX_DETAIL_COLD_END
