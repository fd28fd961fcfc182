// Asks whether a context has died, without waiting for the GPU.
#pragma once

#include "../record/contexts.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct context_health {
  int fault = 0;              ///< The sticky error, or 0.
  std::uint64_t devices = 0;  ///< Those with a dead context.
  context_entry* dead = nullptr;
  bool current_is_alive = false;
};

/// The driver learns of a fault only when something makes it look, such as a query of an idle stream.
inline int sticky_error_of(CUcontext handle, const context_entry* entry, bool& alive) {
  unsigned long long id = 0;
  CUresult status = driver().cuCtxGetId(handle, &id);
  if (status == CUDA_SUCCESS && entry != nullptr && entry->id == id && entry->own_stream != nullptr) {
    status = driver().cuStreamQuery(entry->own_stream);
  } else if (status == CUDA_SUCCESS && handle == current_handle()) {
    // With no stream of its own there, cuctx can still ask what the driver has learned. This breaks no
    // capture.
    CUstreamCaptureStatus capture{};
    const CUresult known = driver().cuStreamIsCapturing(CU_STREAM_LEGACY, &capture);
    if (is_sticky(static_cast<int>(known))) status = known;
  }
  alive = status == CUDA_SUCCESS || status == CUDA_ERROR_NOT_READY;
  return is_sticky(static_cast<int>(status)) ? static_cast<int>(status) : 0;
}

inline context_health probe_contexts(history& h) {
  context_health health;
  if (!is_driver_loaded() && h.context_count == 0) return health;
  const relaxed_capture relaxed;
  CUcontext current = current_handle();
  if (current != nullptr) {
    health.dead = find_context(h, current);
    health.fault = sticky_error_of(current, health.dead, health.current_is_alive);
    CUdevice device = 0;
    driver().cuCtxGetDevice(&device);
    if (health.fault != 0) health.devices = device_bit(device);
  }
  if (health.fault == 0) health.dead = nullptr;
  // A fault on one device can end the contexts of its peers, so every dead one is looked into.
  for (int i = 0; i < h.context_count; ++i) {
    context_entry& other = h.contexts[i];
    bool alive = false;
    const int fault =
        other.primary && other.handle != current ? sticky_error_of(other.handle, &other, alive) : 0;
    if (fault == 0) continue;
    health.devices |= device_bit(other.device);
    if (health.fault == 0) health = {fault, health.devices, &other, health.current_is_alive};
  }
  return health;
}

CUCTX_DETAIL_COLD_END
