// What the history keeps for each CUDA context, and how it follows a reset.
#pragma once

#include "process.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void* reserve(pinned_pages& pages, std::size_t bytes) {
  constexpr std::size_t page = 65536;  // The largest page size among the platforms.
  pages.bytes = bytes > page ? (bytes + page - 1) / page * page : bytes;
  return pages.host = platform::reserve_pages(pages.bytes);
}

/// The pages are cuctx's own, so a reset drops only their mapping. The context must be current.
inline void map_pages(pinned_pages& pages, std::uint64_t context_id) {
  if (pages.mapped_for.load() == context_id) return;
  const relaxed_capture relaxed;
  CUdeviceptr address = 0;
  if (pages.host != nullptr) {
    const CUresult status = driver().cuMemHostRegister(
        pages.host, pages.bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (status == CUDA_SUCCESS || status == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) {
      driver().cuMemHostGetDevicePointer(&address, pages.host, 0);
    }
  }
  pages.device = address;
  pages.mapped_for = context_id;
}

inline bool is_primary(CUcontext context, CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  CUcontext primary = nullptr;
  // Retaining an inactive one would create it.
  driver().cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (active == 0 || driver().cuDevicePrimaryCtxRetain(&primary, device) != CUDA_SUCCESS) return false;
  driver().cuDevicePrimaryCtxRelease(device);
  return primary == context;
}

inline void read_stack_limit(context_entry& context) {
  std::size_t bytes = 0;
  if (driver().cuCtxGetLimit(&bytes, CU_LIMIT_STACK_SIZE) == CUDA_SUCCESS) context.stack_limit = bytes;
}

inline context_entry* find_context(history& h, std::uint64_t id) {
  for (int i = 0; i < h.context_count.load(); ++i) {
    if (h.contexts[i].id.load() == id) return &h.contexts[i];
  }
  return nullptr;
}

/// Works in a dead context, whose id can't be read.
inline context_entry* find_context(history& h, CUcontext handle) {
  for (int i = 0; handle != nullptr && i < h.context_count.load(); ++i) {
    if (h.contexts[i].handle.load() == handle) return &h.contexts[i];
  }
  return nullptr;
}

/// The entry of the current context, whose id is `id`; null when all entries are in use.
CUCTX_DETAIL_RARE inline context_entry* enter_context(history& h, std::uint64_t id) {
  if (context_entry* known = find_context(h, id)) return known;
  // A watch must not report on these calls while the lock is held.
  const own_work mine;
  const locked held(h.lock);
  if (context_entry* known = find_context(h, id)) return known;
  const relaxed_capture relaxed;
  CUcontext handle = current_handle();
  context_entry* context = find_context(h, handle);
  if (context == nullptr) {
    if (h.context_count == max_contexts) return nullptr;
    context = &h.contexts[h.context_count];
    context->index = h.context_count;
    context->handle = handle;
    reserve(context->assertion, sizeof(assertion_channel));
  }
  CUdevice device = 0;
  driver().cuCtxGetDevice(&device);
  context->device = device;
  context->primary = is_primary(handle, device);
  // Whatever an earlier context with this handle had queued is gone.
  context->synchronized = h.tick();
  CUstream own = nullptr;
  driver().cuStreamCreate(&own, CU_STREAM_NON_BLOCKING);
  context->own_stream = own;
  read_stack_limit(*context);
  if (context->assertion.host != nullptr) std::memset(context->assertion.host, 0, sizeof(assertion_channel));
  context->free_graph_words.count = context->resting_graph_words.count = 0;
  h.has_dead_execs = h.has_dead_execs || context->id != 0;
  context->unread_word = {};
  int least = 0;
  int greatest = 0;
  driver().cuCtxGetStreamPriorityRange(&least, &greatest);
  context->top_priority = greatest;
  context->id = id;
  if (context->index == h.context_count) ++h.context_count;
  return context;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

struct found_context {
  context_entry* entry;
  CUresult status;
};

inline found_context current_context(thread_state& thread) {
  unsigned long long id = 0;
  const CUresult status = driver().cuCtxGetId(nullptr, &id);
  if (CUCTX_DETAIL_UNLIKELY(status != CUDA_SUCCESS)) return {nullptr, status};
  if (CUCTX_DETAIL_UNLIKELY(thread.context == nullptr || thread.context->id.load() != id)) {
    thread.context = enter_context(this_history(), id);
  }
  return {thread.context, status};
}

/// The work may have ended its context already. Then the status is the sticky error.
inline found_context context_of_past_work(thread_state& thread) {
  found_context found = current_context(thread);
  CUcontext dead = is_sticky(static_cast<int>(found.status)) ? current_handle() : nullptr;
  if (dead == nullptr) return found;
  found.entry = find_context(this_history(), dead);
  // Its id can't be read any more. No real one is as large as an address.
  if (found.entry == nullptr)
    found.entry = enter_context(this_history(), reinterpret_cast<std::uintptr_t>(dead));
  return found;
}

/// As far as the driver knows.
CUCTX_DETAIL_RARE inline bool is_context_dead(thread_state& thread) {
  const own_work mine(thread);
  return is_driver_loaded() && is_sticky(static_cast<int>(current_context(thread).status));
}

/// Like the runtime itself, binds the device's primary context to a thread that has none.
inline found_context bound_context(thread_state& thread) {
  const found_context found = current_context(thread);
  if (found.status == CUDA_SUCCESS || is_sticky(static_cast<int>(found.status))) return found;
  const own_work mine(thread);
  const relaxed_capture relaxed;
  int device = 0;
  const bool clean = cudaPeekAtLastError() == cudaSuccess;
  if (clean && (cudaGetDevice(&device) != cudaSuccess || cudaSetDevice(device) != cudaSuccess))
    cudaGetLastError();
  return current_context(thread);
}

CUCTX_DETAIL_END
