// Waits for a stream or the device, and reports if that fails or takes too long. The fallback shares it.
#pragma once

#include "deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline error_type wait_until_idle(bool whole_device, stream_type stream, const double* seconds) {
  if (whole_device) return CUCTX_DETAIL_RUNTIME(DeviceSynchronize)();
  if (seconds == nullptr) return CUCTX_DETAIL_RUNTIME(StreamSynchronize)(stream);
  const double start = platform::monotonic_seconds();
  for (;;) {
    const error_type status = CUCTX_DETAIL_RUNTIME(StreamQuery)(stream);
    // HIP keeps "not ready" as the last error.
    clear_last_error({"cuda", cuda_error::not_ready, {}, {}});
    const double waited = platform::monotonic_seconds() - start;
    if (static_cast<int>(status) != cuda_error::not_ready || !(waited < *seconds)) return status;
    // A sixteenth of the time so far adds little to a short wait, and spares the CPU in a long one.
    if (waited > 1e-3) platform::sleep_for(waited < 0.08 ? waited / 16 : 0.005);
  }
}

inline incident failed_wait(error_type status, bool whole_device, const double* seconds, caller from) {
  const char* expression = whole_device ? "cuctx::synchronize()" : "cuctx::synchronize(stream)";
  incident i = incident_at(from.file, from.line, expression, from.file, static_cast<int>(status));
  clear_last_error(i.status);
  if (seconds != nullptr && i.status.code == cuda_error::not_ready) make_hang(i, *seconds, {false, 0, 0});
  return i;
}

CUCTX_DETAIL_COLD_END
