// The driver's dump, for `cuctx run --dump` and for Python.
#pragma once

namespace library {

/// Returns why it can't be armed, or null.
const char* arm_dump(void* real_driver);

/// Whether the caller of cuGetExportTable is a profiler that would make a fault hang.
bool refuses_table(const void* id, const void* caller);

bool has_refused_profiler();

/// What CUDA would have returned in place of an unspecified launch failure, had the dump not been armed.
int usual_failure();

}  // namespace library
