// A launch whose arguments cuctx gets as the runtime does: from nvcc's stub, or from cuctx::all_launches.
#pragma once

#include "../record/kernel_arguments.hpp"
#include "../record/unmarked.hpp"
#include "launch_checks.hpp"

CUCTX_DETAIL_BEGIN

/// What cuctx::all_launches adds to a binary.
struct linked_launches {
  /// Gives the incident the plain launch that left its error, if there is one.
  void (*find_refused)(incident& i, bool is_pending);
};
inline std::atomic<const linked_launches*> all_launches{nullptr};

/// Null if it has no record.
inline const record_head* head_of(const open_launch& opened) {
  return opened.in_capture != nullptr ? &opened.in_capture->head
         : opened.in_slot != nullptr  ? &opened.in_slot->head
                                      : nullptr;
}

/// Whether it is the launch that a macro has open. The arguments of that one may launch kernels before it,
/// and then the marks enclose an expression.
inline bool is_macros_launch(thread_state& thread, const launch_shape& shape) {
  enclosing_launch& outer = thread.enclosing;
  if (outer.order == 0 || outer.kind != launch_kind::kernel) return false;
  const open_launch* opened =
      outer.lacking_arguments != nullptr ? outer.lacking_arguments : outer.given_arguments;
  const record_head* head = opened != nullptr ? head_of(*opened) : nullptr;
  if (head == nullptr) return true;
  const bool is_own = std::memcmp(&head->shape, &shape, sizeof shape) == 0;
  if (!is_own && outer.lacking_arguments != nullptr)
    outer.given_arguments = std::exchange(outer.lacking_arguments, nullptr);
  if (outer.given_arguments != nullptr) rename_launch(*opened, launch_kind::expression, nullptr);
  return is_own;
}

/// Gives the open launch of a macro its arguments. False if `sync` mode refuses them.
inline bool complete_launch(thread_state& thread, launch_request request, bool is_handle, void** values) {
  enclosing_launch& outer = thread.enclosing;
  if (outer.lacking_arguments == nullptr || values == nullptr) return true;
  open_launch& opened = *outer.lacking_arguments;
  const auto give = [&] { outer.given_arguments = std::exchange(outer.lacking_arguments, nullptr); };
  kernel_arguments arguments;
  const known_kernel* kernel = nullptr;
  attempt([&] {
    const launched_kernel* launched = launched_by(*opened.context, request.function, is_handle);
    const section_head* written = launched != nullptr ? arguments.write(*launched, values, nullptr) : nullptr;
    if (launched == nullptr || head_of(opened) == nullptr || head_of(opened)->kind != launch_kind::kernel)
      return;
    if (launched->is_typed && launched->parameters.empty()) give();
    if (written == nullptr) return;
    rename_launch(opened, launch_kind::kernel, kernel = launched->kernel);
    if (add_arguments(opened, *kernel, *written)) give();
    request.arguments.written = written;
  });
  call* current = innermost_call;
  if (kernel == nullptr || current == nullptr ||
      mode_in_force(thread, current->site.default_mode) != mode::sync)
    return true;
  return passes_checks(*current,
                       {request, site_of(current->site.text), current->site.line, mode::sync, false, kernel},
                       use_of(request.stream), checks_of_untyped_work(request));
}

CUCTX_DETAIL_END
