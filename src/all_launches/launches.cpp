#include "launches.hpp"

#include <cuctx/detail/entry/plain_launch.hpp>
#include <cuctx/detail/record/frees.hpp>
#include <optional>

#include "stacks.hpp"

using namespace cuctx::detail;

namespace {

constexpr const char* launch_text =
    "\x1f"
    "a kernel";

/// A thread's last launch that CUDA refused. The program's check comes later, with the status alone.
struct refused_launch {
  cudaError_t status;
  bool is_read;  // By cudaGetLastError.
  // The text of the check, if any, around the launch and around that call.
  const char* made_in;
  const char* read_in;
  launch_request request;
  kept_stack stack;
  kernel_arguments arguments;
  void* function;
  std::optional<launch_plan> plan;
};

/// It has no destructor, since a launch may come from any other destructor of the thread.
thread_local refused_launch refused;

const char* current_check() { return innermost_call != nullptr ? innermost_call->site.text : nullptr; }

void keep_refusal(const launch_plan& plan, const launched_kernel* launched, void** values,
                  cudaError_t status) {
  refused.request = plan.request;
  refused.request.arguments.written =
      launched != nullptr ? refused.arguments.write(*launched, values, nullptr) : nullptr;
  launch_plan& kept = refused.plan.emplace(launch_plan{refused.request, plan.where, 0, plan.launch_mode});
  kept.kernel = launched != nullptr ? launched->kernel : nullptr;
  kept.stack = take_stack(nullptr, nullptr, refused.stack, plan.keeper);
  refused.function = kept.kernel != nullptr ? kept.kernel->resolved : nullptr;
  refused.status = status;
  refused.is_read = false;
  refused.made_in = current_check();
  refused.read_in = nullptr;
}

void find_refused(incident& i, bool is_pending) {
  if (refused.status == cudaSuccess || i.status.library != "cuda") return;
  // Another call may fail in the same way, after the program has dealt with the refusal.
  const char* check = i.macro->site.text;
  const bool reads_it = (is_pending || i.macro->progress.checks_launch) && refused.read_in == check;
  const bool is_own = reads_it || refused.made_in == check || !contains(i.expression, "(");
  if (!is_own || std::exchange(refused.status, cudaSuccess) != i.status.code || !refused.plan) return;
  i.launch = &*refused.plan;
  i.is_launch_assumed = !reads_it;
  const context_entry* context = current_context(this_thread()).entry;
  if (context != nullptr && refused.function != nullptr && i.launch->kernel->resolved_in == context->id)
    i.function = refused.function;
}

constexpr linked_launches linked{find_refused};
[[maybe_unused]] const bool is_linked =
    (all_launches = &linked, has_all_launches = true, all_stubs_matter = true);

/// Putting a stack into words is slow, so a first pass has only a digest of it, in place of the line.
void check_before(const launch_plan& plan, stream_use use) {
  kept_stack stack{};
  take_stack(nullptr, nullptr, stack, plan.keeper);
  launch_plan first = plan;
  first.keeper = nullptr;
  for (const void* part : {stack.parts[0], stack.parts[2]})
    first.line =
        static_cast<int>(mixed(static_cast<std::uint64_t>(first.line), pointer_index::key_of(part)) >> 33U);
  if (warning_for(first, use)) warn_of_work(plan, use);
}

/// As far as cuctx knows.
bool is_idle(const context_entry& context) {
  for (const lane* l = context.lanes; l != nullptr; l = l->next) {
    if (has_work_left(*l)) return false;
  }
  return true;
}

/// Any end mark but the dependent marker would part a dependent launch from the kernel before it, and a plain
/// launch can't say that one follows. Loading waits for running kernels, as that of the program's first one
/// does.
void keep_overlap(context_entry& context, launch_shape& shape) {
  static std::atomic<bool> has_dependents{false};
  if (context.tried_ptx_in != context.id && has_dependent_launches(context) && is_idle(context))
    load_ptx_marker(context);
  if ((shape.flags & launch_shape::dependent) != 0) has_dependents = true;
  if (has_dependents && marker_in(context, &loaded_marker::dependent) == nullptr)
    shape.flags |= launch_shape::primary;
}

struct plain_way : way_in {
  launch_request& request;
  bool is_handle;
  void** values;
  kernel_arguments& arguments;
  const launched_kernel*& launched;

  static found_context context(thread_state& thread) { return bound_context(thread); }

  const known_kernel* kernel(context_entry& context) const {
    // Anything else is a handle of the program's, or garbage that the runtime will refuse.
    const bool is_kernel = is_handle || host_kernels.find(request.function) != nullptr ||
                           platform::in_same_binary(request.function, request.function);
    launched = is_kernel ? launched_by(context, request.function, is_handle) : nullptr;
    if (launched == nullptr)
      return is_kernel && !is_handle ? know_kernel(context, request.function) : nullptr;
    if (values != nullptr) request.arguments.written = arguments.write(*launched, values, nullptr);
    return launched->kernel;
  }

  bool accepts(const launch_plan& plan, context_entry& context, stream_use use) const {
    const bool has_no_parameters = launched != nullptr && launched->is_typed && launched->parameters.empty();
    if (plan.launch_mode == cuctx::mode::sync && !has_no_parameters) check_before(plan, use);
    if (plan.kernel != nullptr && plan.kernel->file != nullptr) make_ready(context, *plan.kernel->file);
    if (plan.launch_mode == cuctx::mode::trace && marker_in(context, &loaded_marker::dependent) == nullptr)
      keep_overlap(context, request.shape);
    return true;
  }
};

}  // namespace

cudaError_t library::record_launch(launch_request request, bool is_handle, void** values,
                                   const real_call& enqueue) {
  thread_state* thread = nullptr;
  if (!attempt([&] { thread = &this_thread(); }) || thread->own_work != 0) return enqueue();
  if (refused.is_read) refused.status = cudaSuccess;
  if (is_macros_launch(*thread, request.shape)) {
    const bool is_kernel = is_handle || thread->enclosing.lacking_arguments == nullptr ||
                           platform::in_same_binary(request.function, request.function);
    return complete_launch(*thread, request, is_handle, is_kernel ? values : nullptr) ? enqueue()
                                                                                      : cudaErrorInvalidValue;
  }

  kernel_arguments arguments;
  const launched_kernel* launched = nullptr;
  launch_plan plan{request, site_of(launch_text), 0, heard_stub != nullptr ? heard_mode : CUCTX_DETAIL_MODE};
  plan.keeper = linked_keeper();
  open_launch opened{};
  attempt(
      [&] { admit(plain_way{{}, request, is_handle, values, arguments, launched}, plan, opened, *thread); });
  heard_stub = nullptr;
  const cudaError_t status = enqueue();
  attempt([&] {
    if (status == cudaSuccess && launched == nullptr && !is_handle &&
        !platform::in_same_binary(request.function, request.function))
      rename_launch(opened, cuctx::launch_kind::kernel, kernel_behind(request.function));
    if (status != cudaSuccess && !is_sticky(status)) keep_refusal(plan, launched, values, status);
  });
  const cudaError_t waited = close_launch(opened, cuctx::launch_kind::kernel, status);
  // Only the driver has seen the fault so far, and the program's check will ask the runtime.
  return status == cudaSuccess && is_sticky(waited) ? cudaStreamSynchronize(request.stream) : status;
}

cudaError_t library::note_last_error(cudaError_t status) {
  if (refused.status == cudaSuccess) return status;
  if (std::exchange(refused.is_read, true) || status != refused.status) refused.status = cudaSuccess;
  refused.read_in = current_check();
  return status;
}

cudaError_t library::record_free(void* address, bool stream_ordered, const real_call& release) {
  if (address == nullptr) return release();
  const std::uint64_t bytes = allocation_bytes(address);
  const cudaError_t status = release();
  if (status != cudaSuccess) return status;
  attempt([&] {
    kept_stack stack{{}, linked_keeper(), {}, 0};
    const bool has_stack = stack.keeper->take(nullptr, nullptr, stack);
    keep_free({site_of("an unchecked call\x1f"), 0, stream_ordered, reinterpret_cast<std::uintptr_t>(address),
               bytes != 0 ? bytes : 1, this_history().tick(), has_stack ? stack.keeper : nullptr,
               stack.parts[0]});
  });
  return status;
}
