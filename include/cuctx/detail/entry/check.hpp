// Defines what the checking macros do before and after their expression.
#pragma once

#include "../record/admit.hpp"
#include "../record/kernels.hpp"
#include "../report/deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// False if the launch is refused. Without `checks`, only a framework's tensor that the kernel can't take is
/// a reason.
inline bool passes_checks(call& current, const launch_plan& plan, stream_use use, std::uint32_t checks) {
  incident i = incident_in(current, {"cuctx", 0, {}, {}});
  i.why = occasion::before_launch;
  i.launch = &plan;
  i.capturing = use == stream_use::capturing;
  i.checks = checks;
  shared_report refusal;
  attempt([&] { refusal = investigate(i); });
  if (!refusal) return true;
  current.progress.reported = true;
  current.reported_status = cudaErrorInvalidValue;
  deliver(refusal, current.site.policy);
  return false;
}

CUCTX_DETAIL_DEFINE void call::fail(const status_view& status) {
  if (progress.reported) return;
  if (std::exchange(progress.open, false)) close_bracket(launch_, ending::enqueued);
  progress.reported = true;
  reported_status = status.library == "cuda" ? static_cast<cudaError_t>(status.code) : cudaErrorUnknown;
  clear_last_error(status);
  if (is_poll(status, site.policy)) return;
  incident i = incident_in(*this, status);
  launch_plan plan{request_made, nullptr, site.line, site.default_mode};
  attempt([&] {
    if (!progress.requested || (is_from_cuda(status.library) && is_sticky(status.code))) return;
    const platform::uncancelled whole;
    thread_state& thread = this_thread();
    const own_work mine(thread);
    plan.where = site_of(site.text);
    plan.launch_mode = mode_in_force(thread, site.default_mode);
    i.launch = &plan;
    context_entry* context = is_driver_loaded() ? current_context(thread).entry : nullptr;
    if (context == nullptr || request_made.kind != launch_kind::kernel || request_made.function == nullptr ||
        cudaPeekAtLastError() != cudaSuccess)
      return;
    plan.kernel = know_kernel(*context, request_made.function);
    i.function = function_of(request_made.function);
  });
  report_incident(i, site.policy);
}

CUCTX_DETAIL_DEFINE cudaError_t call::report_pending(cudaError_t pending) {
  cudaGetLastError();
  // An error that comes back is no leftover: the runtime can't start, and says so to every call.
  if (is_sticky(pending) || cudaPeekAtLastError() == pending) return failed(pending);
  incident i = incident_in(*this, {"cuda", pending, {}, {}});
  i.stale = true;
  report_incident(i, site.policy);
  if (site.policy == on_failure::warn) return cudaSuccess;
  progress.reported = true;
  return reported_status = pending;
}

/// Under CUCTX_DISABLE nothing is recorded, but a framework's tensors are still checked.
inline bool passes_unrecorded(call& current) {
  const launch_request& request = current.request_made;
  const context_entry* context = bound_context(this_thread()).entry;
  return context == nullptr || request.arguments.framework_device == context->device ||
         passes_checks(current, {request, site_of(current.site.text), current.site.line, mode::record},
                       use_of(request.stream), 0);
}

/// For chevrons that no stand-in saw: the launch is past, and its stream isn't known.
inline void record_unseen_launch(const call_site& where) {
  attempt([&] {
    open_launch opened;
    admit(way_in(),
          {request_for(launch_kind::kernel, nullptr), site_of(where.text), where.line, where.default_mode},
          opened);
    close_bracket(opened, ending::enqueued);
  });
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

struct macro_way : way_in {
  call& current;
  const launch_request& request;

  found_context context(thread_state& thread) const { return bound_context(thread); }

  const known_kernel* kernel(context_entry& context) const {
    const bool named = request.kind == launch_kind::kernel && request.function != nullptr;
    return named ? know_kernel(context, request.function) : nullptr;
  }

  bool accepts(const launch_plan& plan, context_entry& context, stream_use use) const {
    const argument_bytes& arguments = request.arguments;
    const bool all_checks = plan.launch_mode == mode::sync && arguments.written != nullptr &&
                            arguments.written->bytes > sizeof(section_head);
    const bool doubtful = arguments.framework_device != argument_bytes::none &&
                          arguments.framework_device != context.device.load(std::memory_order_relaxed);
    if (CUCTX_DETAIL_UNLIKELY(all_checks || doubtful) &&
        !passes_checks(current, plan, use, all_checks ? ~this_mailbox().skipped_checks : 0))
      return false;
    arm_assertions(context);
    return true;
  }

  const loaded_marker* marker(const launch_plan& plan, const context_entry& context, stream_use use) const {
    const bool capturing = use == stream_use::capturing;
    if (plan.synchronize && !capturing) return nullptr;
    return usable_marker(current.site.marker, context, capturing || request.kind == launch_kind::kernel);
  }
};

CUCTX_DETAIL_DEFINE cudaError_t call::open(const launch_request& request, open_launch& opened) {
  opened.thread = nullptr;
  opened.function = nullptr;
  request_made = request;
  progress.requested = true;
  const cudaError_t pending = site.enabled ? cudaPeekAtLastError() : cudaSuccess;
  if (CUCTX_DETAIL_UNLIKELY(pending != cudaSuccess) && report_pending(pending) != cudaSuccess) return pending;
  if (CUCTX_DETAIL_UNLIKELY(!fits_dim3(request.shape))) return failed(cudaErrorInvalidConfiguration);
  if (!site.enabled) {
    const bool passes =
        request.arguments.framework_device == argument_bytes::none || passes_unrecorded(*this);
    return passes ? cudaSuccess : reported_status;
  }
  // With no memory for its thread's state, the launch goes ahead with no record.
  thread_state* thread = nullptr;
  if (!attempt([&] { thread = &this_thread(); })) return cudaSuccess;
  const cudaError_t fault =
      admit(macro_way{{}, *this, request}, {request, site_of(site.text), site.line, site.default_mode},
            opened, *thread);
  if (CUCTX_DETAIL_UNLIKELY(fault != cudaSuccess)) return failed(fault);
  return progress.reported ? reported_status : cudaSuccess;
}

CUCTX_DETAIL_DEFINE cudaError_t call::begin(const launch_request& request) {
  // An expression may hold several launches.
  if (progress.open) finish_void();
  if (progress.reported) return reported_status;
  const cudaError_t status = open(request, launch_);
  progress.open = status == cudaSuccess;
  return status;
}

CUCTX_DETAIL_DEFINE cudaError_t call::around(const launch_request& request, cudaError_t (*enqueue)(void*),
                                             void* closure) {
  const bool had_outer = progress.requested;
  const launch_request outer = had_outer ? request_made : request;
  open_launch opened;
  cudaError_t status = open(request, opened);
  if (status == cudaSuccess) status = close_launch(opened, request.kind, enqueue(closure));
  if (status == cudaSuccess || progress.open) {
    progress.requested = had_outer;
    request_made = outer;
  }
  return status;
}

CUCTX_DETAIL_DEFINE cudaError_t call::finish_void() {
  if (progress.reported) return reported_status;
  cudaError_t status = cudaGetLastError();
  if (progress.open) {
    progress.open = false;
    status = close_launch(launch_, request_made.kind, status);
  } else if (site.enabled && !progress.requested && status == cudaSuccess &&
             std::strstr(site.text, "<<<") != nullptr) {
    record_unseen_launch(site);
  }
  if (CUCTX_DETAIL_UNLIKELY(status != cudaSuccess)) failed(status);
  return status;
}

CUCTX_DETAIL_DEFINE void call::abandon() noexcept { close_bracket(launch_, ending::abandoned); }

CUCTX_DETAIL_END
