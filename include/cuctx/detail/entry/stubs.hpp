// What happens when nvcc's stub of a kernel is about to launch it: see capture/device_file.hpp.
#pragma once

#include "trailing_check.hpp"

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_DEFINE void call::meet_stub(const known_kernel* kernel, dim3 grid, dim3 block) {
  stub_kernel = kernel;
  if (progress.stubs < 2) ++progress.stubs;
  if (!progress.open || request_made.kind != launch_kind::kernel) return;
  const launch_shape given = shape_of(grid, block, request_made.shape.shared_bytes);
  const bool own = progress.stubs == 1 && kernel != nullptr && !kernel->name.empty() &&
                   std::memcmp(&given, &request_made.shape, sizeof given) == 0 &&
                   form_of(*site_of(site.text)) != text_form::launch_and_call;
  if (!own) stub_kernel = nullptr;
  rename_launch(launch_, own ? launch_kind::kernel : launch_kind::expression, stub_kernel);
}

inline void hear_stub(device_file& file, const char* stub, dim3 grid, dim3 block) {
  call* current = innermost_call != nullptr && innermost_call->site.enabled ? innermost_call : nullptr;
  heard_mode = file.default_mode;
  if (current == nullptr && !all_stubs_matter.load(std::memory_order_relaxed)) return;
  heard_stub = stub;
  attempt([&] {
    if (context_entry* context = current_context(this_thread()).entry) make_ready(*context, file);
    if (current != nullptr) current->meet_stub(kernel_of_stub(stub), grid, block);
  });
}

inline cudaError_t hear_launch(const stub_launch& launch) {
  thread_state* thread = nullptr;
  if (!attempt([&] { thread = &this_thread(); })) return launch();
  const launch_request request =
      request_for(launch_kind::kernel, launch.stream != nullptr ? launch.stream : launch.default_stream,
                  launch.function, shape_of(launch.grid, launch.block, launch.shared_bytes));
  if (is_macros_launch(*thread, request.shape)) {
    return complete_launch(*thread, request, CUDART_VERSION >= 13000, launch.arguments)
               ? launch()
               : cudaErrorInvalidValue;
  }
  if (!CUCTX_DETAIL_UNLIKELY(mode_in_force(*thread, heard_mode) == mode::sync) ||
      thread->enclosing.order != 0)
    return launch();
  bool was_dead = false;
  attempt([&] { was_dead = is_context_dead(*thread); });
  const cudaError_t status = launch();
  // With CUDA_LAUNCH_BLOCKING, a launch returns its own fault.
  if (!was_dead && (status == cudaSuccess || is_sticky(status)))
    attempt([&] { keep_for_check(*thread, request, launch.arguments); });
  return status;
}

/// Files with and without exceptions each have a listener, which knows only their own calls.
inline void listen_to_stubs() noexcept {
  if (stub_listener.load(std::memory_order_relaxed) == hear_stub) return;
  stub_listener = hear_stub;
  launch_listener = hear_launch;
}
inline const bool is_listening = (listen_to_stubs(), true);

CUCTX_DETAIL_END
