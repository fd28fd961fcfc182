// Audits a file that has nothing to do with Python.
#pragma once

#include "findings.hpp"

namespace command {

/// Adds a file, all that it needs, and what keeps it from loading. NVIDIA's libraries choose among their own
/// modules, so they are listed and not judged. Returns whether any of them uses CUDA.
bool audit_binary(const cuctx::binary_info& binary, findings& found);

/// Such a build reports no GPUs on any machine, which people take for a fault of the driver.
cuctx::hint built_without_cuda(const std::vector<std::string>& paths, cuctx::confidence level);

}  // namespace command
