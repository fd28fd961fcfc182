// Defines what the checking macros do before and after their expression.
#pragma once

#include "../record/admit.hpp"
#include "../report/deliver.hpp"
#include "launch_checks.hpp"
#include "stubs.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void find_refused_launch(incident& i, bool is_pending) {
  if (const linked_launches* linked = all_launches) linked->find_refused(i, is_pending);
}

CUCTX_DETAIL_DEFINE void call::fail(const status_view& status) {
  if (progress.reported) return;
  if (std::exchange(progress.open, false)) close_bracket(launch_, ending::enqueued);
  progress.reported = true;
  reported_status = status.library == "cuda" ? static_cast<cudaError_t>(status.code) : cudaErrorUnknown;
  clear_last_error(status);
  if (is_poll(status, site.policy)) return;
  if (site.enabled && progress.checks_launch && is_sticky(reported_status)) {
    attempt([&] {
      thread_state& thread = this_thread();
      if (mode_in_force(thread, site.default_mode) == mode::sync) wait_for_last_launch(thread, site);
    });
  }
  incident i = incident_in(*this, status);
  launch_plan plan{request_made, nullptr, site.line, site.default_mode};
  attempt([&] {
    if (!progress.requested && !progress.noted) find_refused_launch(i, false);
    if (!progress.requested || (is_from_cuda(status.library) && is_sticky(status.code))) return;
    const platform::uncancelled whole;
    thread_state& thread = this_thread();
    const own_work mine(thread);
    plan.where = site_of(site.text);
    plan.launch_mode = mode_in_force(thread, site.default_mode);
    i.launch = &plan;
    if (request_made.kind != launch_kind::kernel) return;
    if (is_by_driver(request_made)) {
      plan.kernel = kernel_behind(request_made.function);
      i.function = function_behind(request_made.function);
    } else if (request_made.function == nullptr) {
      plan.kernel = progress.stubs != 0 ? stub_kernel : nullptr;
      if (plan.kernel == nullptr && form_of(*plan.where) != text_form::one_launch)
        plan.kernel = kernel_named(std::string(source_part(site.text)).c_str());
    } else if (context_entry* context = is_driver_loaded() ? current_context(thread).entry : nullptr;
               context != nullptr && cudaPeekAtLastError() == cudaSuccess) {
      plan.kernel = know_kernel(*context, request_made.function);
      i.function = function_of(request_made.function);
    }
  });
  report_incident(i, site.policy);
}

CUCTX_DETAIL_DEFINE cudaError_t call::report_pending(cudaError_t pending) {
  cudaGetLastError();
  // An error that comes back is no leftover: the runtime can't start, and says so to every call.
  if (is_sticky(pending) || cudaPeekAtLastError() == pending) return failed(pending);
  incident i = incident_in(*this, {"cuda", pending, {}, {}});
  attempt([&] { find_refused_launch(i, true); });
  i.stale = i.launch == nullptr;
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

/// For work that no stand-in saw: it is past, and gets no marks.
inline void record_past_work(const call_site& where, launch_kind kind, cudaStream_t stream,
                             const known_kernel* kernel) {
  record_past_work(this_thread(),
                   {request_for(kind, stream), site_of(where.text), where.line, where.default_mode}, kernel);
}

inline void record_unseen_chevrons(const call& current) {
  attempt([&] {
    const bool alone =
        current.progress.stubs <= 1 && form_of(*site_of(current.site.text)) == text_form::one_launch;
    record_past_work(current.site, alone ? launch_kind::kernel : launch_kind::expression, nullptr,
                     alone && current.progress.stubs == 1 ? current.stub_kernel : nullptr);
  });
}

CUCTX_DETAIL_DEFINE void call::record_hidden_work() noexcept {
  if (!site.enabled || progress.reported) return;
  attempt([&] {
    const std::string_view source = source_part(site.text);
    history& h = this_history();
    if (!cuda_call_in(source, {"GraphExecMem", "GraphExecNode"}).empty()) h.copy_edited = h.tick();
    if (!cuda_call_in(source, {"GraphExecKernel", "GraphExecNode"}).empty()) h.kernel_edited = h.tick();
    const std::string_view name =
        cuda_call_in(source, {"Memcpy", "Memset", "LaunchKernel", "LaunchCoop", "GraphLaunch"});
    const bool is_copy = contains(name, "Mem");
    const bool blocks = is_copy && !contains(name, "Async");
    // Such a copy has ended, or needs no memory that can be unmapped without a wait.
    if (name.empty() || (blocks && (contains(name, "Symbol") || contains(name, "H"))) || !is_driver_loaded())
      return;
    const launch_kind kind = is_copy                   ? launch_kind::copy
                             : contains(name, "Graph") ? launch_kind::replay
                                                       : launch_kind::expression;
    record_past_work(site, kind,
                     progress.has_stream ? request_made.stream
                     : blocks            ? cudaStreamLegacy
                                         : nullptr,
                     nullptr);
  });
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

struct macro_way : way_in {
  call& current;
  const launch_request& request;

  /// Unlike the runtime, the driver gives a thread no context by itself.
  found_context context(thread_state& thread) const {
    return is_by_driver(request) ? current_context(thread) : bound_context(thread);
  }

  const known_kernel* kernel(context_entry& context) const {
    if (request.kind != launch_kind::kernel || request.function == nullptr) return nullptr;
    if (CUCTX_DETAIL_UNLIKELY(is_by_driver(request))) return kernel_behind(request.function);
    return know_kernel(context, request.function);
  }

  bool accepts(const launch_plan& plan, context_entry& context, stream_use use) const {
    if (!may_launch(current, plan, context, use)) return false;
    if (plan.kernel != nullptr && plan.kernel->file != nullptr) make_ready(context, *plan.kernel->file);
    return true;
  }
};

CUCTX_DETAIL_DEFINE cudaError_t call::open(const launch_request& request, open_launch& opened) {
  opened.thread = nullptr;
  opened.function = nullptr;
  request_made = request;
  progress.requested = true;
  progress.may_hide_work = false;
  // These tell their own errors apart from one that was pending.
  const bool has_own_status = request.kind == launch_kind::copy || is_by_driver(request);
  const cudaError_t pending = site.enabled && !has_own_status ? cudaPeekAtLastError() : cudaSuccess;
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
  listen_to_stubs();
  const cudaError_t fault =
      admit(macro_way{{}, *this, request}, {request, site_of(site.text), site.line, site.default_mode},
            opened, *thread);
  if (CUCTX_DETAIL_UNLIKELY(fault != cudaSuccess)) return has_own_status ? cudaSuccess : failed(fault);
  return progress.reported ? reported_status : cudaSuccess;
}

CUCTX_DETAIL_DEFINE cudaError_t call::begin(const launch_request& request) {
  // An expression may hold several launches.
  if (progress.open) finish_void();
  if (progress.reported) return reported_status;
  const cudaError_t status = open(request, launch_);
  progress.open = status == cudaSuccess;
  progress.stubs = 0;
  // Until the kernel's stub says more, the text is all there is.
  if (progress.open && request.kind == launch_kind::kernel && launch_.thread != nullptr &&
      form_of(*site_of(site.text)) != text_form::one_launch)
    rename_launch(launch_, launch_kind::expression, nullptr);
  return status;
}

CUCTX_DETAIL_DEFINE call& call::enqueueing(launch_kind kind, stream_type stream) {
  if (!site.enabled) return *this;
  detail::site* where = kind == launch_kind::expression ? site_of(site.text) : nullptr;
  // One call of CUDA's says more of itself than a wrapper could.
  progress.has_stream = where != nullptr && form_of(*where) == text_form::one_transfer;
  request_made = request_for(kind, stream);
  if (!progress.has_stream) static_cast<void>(begin(request_for(kind, stream)));
  return *this;
}

CUCTX_DETAIL_DEFINE cudaError_t call::around(const launch_request& request, cudaError_t (*enqueue)(void*),
                                             void* closure) {
  const bool had_outer = progress.requested;
  const launch_request outer = had_outer ? request_made : request;
  open_launch opened;
  cudaError_t status = open(request, opened);
  if (status == cudaSuccess) status = close_launch(opened, request.kind, enqueue(closure));
  // A copy that is refused is told by its call's arguments.
  if (status == cudaSuccess || progress.open || request.kind == launch_kind::copy) {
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
    // Only now is it sure that no stub will tell the arguments.
    if (CUCTX_DETAIL_UNLIKELY(launch_.thread != nullptr && launch_.synchronize) && status == cudaSuccess &&
        launch_.thread->enclosing.lacking_arguments == &launch_ &&
        mode_in_force(*launch_.thread, site.default_mode) == mode::sync)
      warn_of_work({request_made, site_of(site.text), site.line, mode::sync}, stream_use::running);
    status = close_launch(launch_, request_made.kind, status);
  } else if (site.enabled && !progress.requested && status == cudaSuccess &&
             std::strstr(site.text, "<<<") != nullptr) {
    record_unseen_chevrons(*this);
  } else if (progress.may_hide_work && status == cudaSuccess) {
    record_hidden_work();
  }
  if (CUCTX_DETAIL_UNLIKELY(status != cudaSuccess)) failed(status);
  return status;
}

CUCTX_DETAIL_DEFINE void call::abandon() noexcept { close_bracket(launch_, ending::abandoned); }

CUCTX_DETAIL_END
