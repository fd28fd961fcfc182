// The CUPTI callbacks that give every launch, copy and memset a record and marks.
#pragma once

#include "../../record/admit.hpp"
#include "../../record/sites.hpp"
#include "../../report/find_fault.hpp"
#include "cupti_library.hpp"
#include "graph_calls.hpp"

CUCTX_DETAIL_BEGIN

/// One for each library, and never destroyed: a callback may be running on another thread when a watch ends.
class watcher {
 public:
  static watcher& only() {
    // A static's guard would be a lock around the loader's search for CUPTI.
    static std::atomic<watcher*> instance{nullptr};
    watcher* known = instance;
    if (known != nullptr) return *known;
    platform::pin_library(reinterpret_cast<const void*>(&callback));
    auto* made = new watcher;
    if (instance.compare_exchange_strong(known, made)) return *made;
    delete made;
    return *known;
  }

  /// Returns why it can't watch, or nothing. Watches nest.
  std::string start(bool reports) {
    const locked held(lock_);
    if (users_ == 0) {
      const own_work mine;
      if (std::string problem = subscribe(); !problem.empty()) return problem;
      ++this_process().watches;
    }
    ++users_;
    reporters_ += reports ? 1 : 0;
    return {};
  }

  void stop(bool reports) {
    const locked held(lock_);
    reporters_ -= reports ? 1 : 0;
    if (--users_ != 0) return;
    --this_process().watches;
    cupti_.unsubscribe(subscriber_);
  }

  /// Set it before the start, from inside the driver's own.
  bool injected = false;

  /// For a fault that only ignored calls have returned.
  void report_unseen_fault(const char* noticer) {
    if (reporters_ == 0 || has_fault_report_ || !probe_once()) return;
    if (const shared_report r = fault_noticed_by(incident_at("", 0, noticer, nullptr))) call_handler(*r);
    fault_is_out_ = true;
  }

 private:
  static constexpr CUpti_CallbackId most_calls = 2048;

  /// A call between its two callbacks.
  struct pending_call {
    bool is_open;
    launch_request request;
    const known_kernel* kernel;
    open_launch opened;
    sync_ticket ticket;
    instantiation* marked;
  };
  static inline thread_local pending_call pending{};

  bool probe_once() {
    const own_work mine;
    return probe_contexts(this_history()).fault != 0 && !has_fault_report_.exchange(true);
  }

  std::string subscribe() {
    if (!cupti_.usable()) return "CUPTI was not found; put the folder of libcupti.so on LD_LIBRARY_PATH";
    const CUptiResult result = cupti_.subscribe(&subscriber_, callback, this);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      return "a profiler or another watch has CUPTI";
    if (result != CUPTI_SUCCESS) {
      const char* name = "an unknown error";
      cupti_.name_of_result(result, &name);
      return words("CUPTI answered {}", name);
    }
    this_history().tick();
    int devices = 0;
    sees_first_launches_ = injected || driver().cuDeviceGetCount(&devices) != CUDA_SUCCESS;
    all_stubs_matter = true;
    for (CUpti_CallbackId id = 1; id < most_calls; ++id) {
      const char* name = nullptr;
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr) {
        calls_[id] = classify_call(name);
        sites_[id] = site_with_text(
            words("\x1f{}", std::string_view(name).substr(0, std::string_view(name).find('_'))));
        if (calls_[id].role != call_role::ignored)
          cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
      }
      // The runtime refuses some launches, such as those with no code for the device, before the driver sees
      // them.
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_RUNTIME_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr && starts_with(name, "cudaLaunchKernel_")) {
        cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_RUNTIME_API, id);
      }
    }
    return {};
  }

  static void CUPTIAPI callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const void* data) {
    thread_state& thread = this_thread();
    if (thread.own_work != 0 || id >= most_calls) return;
    const own_work mine(thread);
    watcher& w = *static_cast<watcher*>(self);
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    attempt([&] {
      if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) return w.runtime_launch(thread, call);
      call.callbackSite == CUPTI_API_ENTER ? w.enter(thread, id, call) : w.leave(thread, id, call);
    });
  }

  /// A macro's own launch has a richer record already. A replay's wrapper may not know its exec.
  static bool is_wrapped(const thread_state& thread) {
    const enclosing_launch& outer = thread.enclosing;
    return outer.order != 0 && outer.kind != launch_kind::expression &&
           (outer.kind != launch_kind::replay || outer.knows_exec);
  }

  struct way : way_in {
    const known_kernel* kernel(context_entry&) const { return pending.kernel; }
  };

  void enter(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    const driver_call& call = calls_[id];
    const bool is_work = call.role >= call_role::launch && call.role <= call_role::copy;
    const bool instantiates =
        call.role == call_role::instantiate || call.role == call_role::instantiate_with_params;
    // Before a context's first launch, loading waits for nothing.
    if (sees_first_launches_ && (is_work || instantiates)) {
      context_entry* context = current_context(thread).entry;
      if (context != nullptr && context->tried_ptx_in != context->id) load_ptx_marker(*context);
    }
    if (is_work) {
      if (!is_wrapped(thread)) open(thread, id, data);
      return;
    }
    // Any other call may make a stream wait, so the next launch needs a first mark.
    this_history().tick();
    if (call.role == call_role::stream_wait) {
      pending.ticket = ticket_for(stream_of(call, data.functionParams));
    } else if (waits_for_device(call.role, data.functionParams)) {
      pending.ticket = ticket_for(nullptr);
    } else if (call.role == call_role::stream_destroy) {
      before_stream_destroy(stream_of(call, data.functionParams));
    } else if (call.role >= call_role::instantiate) {
      pending.marked = enter_graph_call(call.role, data.functionParams);
    }
  }

  void open(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    copy_arguments memory;
    launch_request request = pending.request = request_of(calls_[id], data.functionParams);
    if (request.kind == launch_kind::copy)
      request.arguments.written = memory.write(memory_of(calls_[id], data.functionParams));
    pending.kernel = request.kind == launch_kind::kernel ? kernel_named(data.symbolName) : nullptr;
    admit(way(), {request, sites_[id], 0, mode::trace, true}, pending.opened, thread);
    pending.is_open = pending.opened.thread != nullptr;
  }

  void leave(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    const call_role role = calls_[id].role;
    int status = data.functionReturnValue != nullptr
                     ? static_cast<int>(*static_cast<const CUresult*>(data.functionReturnValue))
                     : 0;
    const bool was_open =
        role >= call_role::launch && role <= call_role::copy && std::exchange(pending.is_open, false);
    if (was_open) {
      // A blocking copy may have run, and failed, before it returned.
      const bool refused = status != 0 && !(role == call_role::copy && is_sticky(status));
      const cudaError_t waited = close_bracket(pending.opened, refused ? ending::refused : ending::enqueued);
      if (status == 0) status = waited;
    } else if (role >= call_role::stream_wait && role <= call_role::named_device_wait) {
      const sync_ticket ticket = std::exchange(pending.ticket, {});
      const bool idle = redeem(ticket, static_cast<cudaError_t>(status)) == cudaSuccess &&
                        waits_for_device(role, data.functionParams) && covers_all_work(ticket);
      context_entry* context = idle ? current_context(thread).entry : nullptr;
      if (context != nullptr && !has_best_marker(*context)) load_ptx_marker(*context);
    } else if (role >= call_role::instantiate) {
      leave_graph_call(role, data.functionParams, std::exchange(pending.marked, nullptr), status);
    }
    if (status == 0 || reporters_ == 0) return;
    if (is_sticky(status)) return report_fault(status, data.functionName);
    if (was_open && pending.request.kind == launch_kind::kernel)
      report_refusal(thread, status, data.functionName, sites_[id], nullptr);
  }

  void runtime_launch(thread_state& thread, const CUpti_CallbackData& data) {
    if (data.callbackSite == CUPTI_API_ENTER || reporters_ == 0) return;
    const int status = *static_cast<const cudaError_t*>(data.functionReturnValue);
    if (is_sticky(status)) return report_fault(status, data.functionName);
    if (status == 0 || has_refusal_report_ || is_wrapped(thread)) return;
    const auto& p = *static_cast<const cudaLaunchKernel_v7000_params*>(data.functionParams);
    pending.request = request_for(launch_kind::kernel, p.stream != nullptr ? p.stream : cudaStreamLegacy,
                                  nullptr, shape_of(p.gridDim, p.blockDim, p.sharedMem));
    pending.kernel = kernel_named(data.symbolName);
    report_refusal(thread, status, data.functionName,
                   site_with_text("\x1f"
                                  "a kernel"),
                   p.func);
  }

  static incident noticed_by(std::string_view function, int status, const void* code) {
    return incident_at("", 0, function.substr(0, function.find('_')), code, status);
  }

  void report_fault(int status, const char* function) {
    if (has_fault_report_.exchange(true)) {
      // A thread that gets the error may end the process, as NCCL's watchdog does, so it waits for the
      // report.
      for (int tries = 0; tries < 5000 && !fault_is_out_; ++tries) platform::sleep_for(0.001);
    } else {
      report_incident(noticed_by(function, status, nullptr), on_failure::warn);
    }
    fault_is_out_ = true;
  }

  /// A launch that ran out of memory is retried by its framework, and one at exit matters to nobody.
  void report_refusal(thread_state& thread, int status, const char* function, site* where, const void* code) {
    if (status == cudaErrorMemoryAllocation || status == cudaErrorCudartUnloading ||
        has_refusal_report_.exchange(true))
      return;
    const relaxed_capture relaxed;
    const launch_plan plan{pending.request, where, 0, mode_in_force(thread, mode::trace), true,
                           pending.kernel};
    incident i = noticed_by(function, status, code);
    i.launch = &plan;
    i.function = function_behind(pending.request.function);
    report_incident(i, on_failure::warn);
  }

  cupti_library cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  platform::mutex lock_;
  int users_ = 0;
  std::atomic<int> reporters_{0};
  std::atomic<bool> sees_first_launches_{false};
  std::atomic<bool> has_fault_report_{false};
  std::atomic<bool> fault_is_out_{false};
  std::atomic<bool> has_refusal_report_{false};
  driver_call calls_[most_calls];
  site* sites_[most_calls] = {};
};

CUCTX_DETAIL_END
