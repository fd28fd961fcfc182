#include "missing_code.hpp"

#include <cuctx/detail/entry/watch/watcher.hpp>

#include "stacks/native_stack.hpp"
#include "stacks/owners.hpp"
#include "stacks/python_stack.hpp"

using namespace cuctx::detail;

namespace {

/// Libraries also ask for kernels only to learn which of them the device can run.
bool is_launching() {
  const library::native_path* path = library::this_native_path(library::python_code(), 0);
  if (path == nullptr) return false;
  for (const library::native_frame& frame : library::native_frames(*path, library::is_own_binary)) {
    for (const char* launcher : {"cudaLaunch", "__cudaLaunch", "__cudaGetKernel"}) {
      if (starts_with(frame.function, launcher)) return true;
    }
  }
  return false;
}

}  // namespace

void library::follow_loading(thread_state& thread, const made_call& call, int status) {
  static thread_local struct {
    std::uintptr_t library;
    const void* image;
  } last{};
  if (status == 0) {
    last = {*call.at<const std::uintptr_t*>(0), call.at<const void*>(1)};
    return;
  }
  using namespace cuda_error;
  if (is_work(call.role()) ||
      !is_one_of(status, {invalid_image, loader_too_old, no_kernel_image, no_jit_compiler, unsupported_ptx,
                          jit_disabled}) ||
      !is_launching())
    return;
  // The functions that look into a library take it second.
  const void* image = call.role() == call_role::load_code ? call.at<const void*>(1)
                      : call.arguments[1] == last.library ? last.image
                                                          : nullptr;
  watcher::only().report_refusal(
      thread, status, describe_export("cudaLaunchKernel"), request_for(cuctx::launch_kind::kernel, nullptr),
      call.role() == call_role::find_kernel ? kernel_named(call.at<const char*>(2)) : nullptr, image);
}
