// Gives every launch, copy and memset a record and marks. It is told of the driver's calls by CUPTI, or by
// the stand-in for the driver that `cuctx run` puts first.
#pragma once

#include "../../record/kernel_arguments.hpp"
#include "../../record/unmarked.hpp"
#include "../../report/find_fault.hpp"
#include "graph_calls.hpp"
#include "launched_kernels.hpp"

CUCTX_DETAIL_BEGIN

/// A call between `enter` and `leave`. The caller sets `call` and `symbol`.
struct pending_call {
  made_call call;
  const char* symbol;  ///< That of a launch's kernel, or null.
  bool is_open;
  launch_request request;
  const launched_kernel* kernel;
  open_launch opened;
  sync_ticket ticket;
  marked_call* marked;
};

/// Delivers the reports of a program whose errors become exceptions.
struct postponer {
  bool (*is_possible)();
  void (*report)(const incident& i);
  /// Another call has returned the fault that was reported.
  void (*repeat)();
};

/// Reads what a kernel is about to use.
struct look_ahead {
  /// No kernel is running, so it may load code.
  void (*prepare)(context_entry& context);
  void (*scan)(const pending_call& launch);
};

/// One for each library, and never destroyed: a call may be running on another thread when a watch ends.
/// Its callers raise `own_work`.
class watcher {
 public:
  static watcher& only() {
    static watcher instance;
    return instance;
  }

  std::atomic<int> reporters{0};
  /// Whether it began before the first context did.
  std::atomic<bool> sees_first_launches{false};
  /// Called once, around a fault's report. No thread gets the error until both have returned.
  std::atomic<void (*)()> before_fault_report{nullptr};
  std::atomic<void (*)()> after_fault_report{nullptr};

  std::atomic<const postponer*> later{nullptr};
  std::atomic<const look_ahead*> ahead{nullptr};

  static void begin() {
    this_history().tick();
    all_stubs_matter = true;
    ++this_process().watches;
  }

  void enter(thread_state& thread, pending_call& pending) {
    const made_call& call = pending.call;
    const call_role role = call.role();
    pending.is_open = false;
    pending.ticket = {};
    pending.marked = nullptr;
    // Before a context's first launch, loading waits for nothing.
    const found_context found =
        is_work(role) || instantiates(role) ? current_context(thread) : found_context{};
    if (sees_first_launches && found.entry != nullptr && found.entry->tried_ptx_in != found.entry->id) {
      load_ptx_marker(*found.entry);
      prepare_scans(*found.entry);
    }
    if (is_work(role)) return open(thread, pending, found);
    // Any other call may make a stream wait, so the next launch needs a first mark. Libraries look up a
    // function before each launch.
    if (role != call_role::find_function) this_history().tick();
    if (role == call_role::stream_wait) {
      pending.ticket = ticket_for(call.stream());
    } else if (call.waits_for_device()) {
      pending.ticket = ticket_for(nullptr);
    } else if (role == call_role::stream_destroy) {
      before_stream_destroy(call.stream());
    } else if (role >= call_role::instantiate) {
      pending.marked = marked_call::enter(call);
    }
  }

  void leave(thread_state& thread, pending_call& pending, int status) {
    const made_call& call = pending.call;
    const call_role role = call.role();
    const bool was_open = std::exchange(pending.is_open, false);
    if (was_open) {
      // A blocking copy may have run, and failed, before it returned.
      const bool refused = status != 0 && !(role == call_role::copy && is_sticky(status));
      const cudaError_t waited = close_bracket(pending.opened, refused ? ending::refused : ending::enqueued);
      if (status == 0) status = waited;
    } else if (role == call_role::stream_wait || role == call_role::device_wait) {
      const bool idle = redeem(pending.ticket, static_cast<cudaError_t>(status)) == cudaSuccess &&
                        call.waits_for_device() && covers_all_work(pending.ticket);
      context_entry* context = idle ? current_context(thread).entry : nullptr;
      if (context != nullptr && !has_best_marker(*context)) load_ptx_marker(*context);
      if (context != nullptr) prepare_scans(*context);
    } else if (marked_call* marked = std::exchange(pending.marked, nullptr)) {
      marked->leave(status);
      delete marked;
    } else if (role == call_role::unknown && (status == 0 || is_sticky(status))) {
      record_past_work(thread, {request_for(launch_kind::expression, nullptr), call.function->where, 0,
                                mode::trace, true});
    } else if (status == 0) {
      role >= call_role::instantiate ? follow_exec(call) : follow_names(call);
    }
    if (status == 0 || reporters == 0) return;
    if (is_sticky(status)) return report_fault(status, call.function->name());
    if (was_open && pending.request.kind == launch_kind::kernel) {
      const launched_kernel* kernel = pending.kernel;
      kernel_arguments arguments;
      if (kernel != nullptr)
        pending.request.arguments.written =
            arguments.write(*kernel, call.kernel_arguments(), call.kernel_extra());
      report_refusal(thread, status, *call.function, pending.request,
                     kernel != nullptr ? kernel->kernel : nullptr, nullptr);
    } else if (breaks_capture(status) && may_report(broken_captures_)) {
      announce(incident_at("", 0, call.function->name(), nullptr, status));
    }
  }

  /// A launch that ran out of memory is retried by its framework, and one at exit matters to nobody. `code`
  /// is an address in the kernel's binary.
  void report_refusal(thread_state& thread, int status, const driver_call& function,
                      const launch_request& request, const known_kernel* kernel, const void* code) {
    if (status == cudaErrorMemoryAllocation || status == cudaErrorCudartUnloading || is_wrapped(thread) ||
        !may_report(refusals_))
      return;
    const relaxed_capture relaxed;
    const launch_plan plan{request, function.where, 0, mode_in_force(thread, mode::trace), true, kernel};
    incident i = incident_at("", 0, function.name(), code, status);
    i.launch = &plan;
    i.function = function_behind(request.function);
    announce(i);
  }

  void report_fault(int status, std::string_view function) {
    if (has_fault_report_.exchange(true)) {
      // A thread that gets the error may end the process, as NCCL's watchdog does, so it waits for the
      // report.
      for (int tries = 0; tries < 10000 && !fault_is_out_; ++tries) platform::sleep_for(0.001);
      if (const postponer* p = postponing()) p->repeat();
    } else {
      if (const auto prepare = before_fault_report.load()) prepare();
      announce(incident_at("", 0, function, nullptr, status));
      if (const auto finish = after_fault_report.load()) finish();
    }
    fault_is_out_ = true;
  }

  /// For a fault that only ignored calls have returned.
  void report_unseen_fault(const char* noticer) {
    const own_work mine;
    if (reporters == 0 || has_fault_report_) return;
    if (const int fault = probe_contexts(this_history()).fault) report_fault(fault, noticer);
  }

 private:
  struct way : way_in {
    found_context found;
    const known_kernel* known;
    found_context context(thread_state&) const { return found; }
    const known_kernel* kernel(context_entry&) const { return known; }
  };

  const postponer* postponing() const {
    const postponer* p = later;
    return p != nullptr && p->is_possible() ? p : nullptr;
  }

  void announce(const incident& i) const {
    if (const postponer* p = postponing()) return p->report(i);
    report_incident(i, on_failure::warn);
  }

  /// A program with exceptions may handle some errors, and die of a later one.
  bool may_report(std::atomic<std::uint64_t>& count) const {
    return count++ < (postponing() != nullptr ? 100 : 1);
  }

  void prepare_scans(context_entry& context) const {
    if (const look_ahead* s = ahead) s->prepare(context);
  }

  /// A macro's own launch has a richer record already. A replay's wrapper may not know its exec.
  static bool is_wrapped(const thread_state& thread) {
    const enclosing_launch& outer = thread.enclosing;
    return outer.order != 0 && outer.kind != launch_kind::expression &&
           (outer.kind != launch_kind::replay || outer.knows_exec);
  }

  void open(thread_state& thread, pending_call& pending, found_context found) {
    const made_call& call = pending.call;
    const bool wrapped = is_wrapped(thread);
    if (wrapped && thread.enclosing.lacking_arguments == nullptr) return;
    copy_arguments memory;
    kernel_arguments arguments;
    launch_request request = pending.request = call.request();
    const launched_kernel* kernel = pending.kernel =
        request.kind == launch_kind::kernel ? kernels_.find(request.function, pending.symbol) : nullptr;
    const section_head*& written = request.arguments.written;
    if (kernel != nullptr) written = arguments.write(*kernel, call.kernel_arguments(), call.kernel_extra());
    if (wrapped) {
      if (written != nullptr && add_arguments(*thread.enclosing.lacking_arguments, *kernel->kernel, *written))
        thread.enclosing.lacking_arguments = nullptr;
      return;
    }
    if (request.kind == launch_kind::copy) written = memory.write(call.memory());
    admit(way{{}, found, kernel != nullptr ? kernel->kernel : nullptr},
          {request, call.function->where, 0, mode::trace, true}, pending.opened, thread);
    pending.is_open = pending.opened.thread != nullptr;
    const look_ahead* s = ahead.load(std::memory_order_relaxed);
    if (s != nullptr && kernel != nullptr && pending.is_open) s->scan(pending);
  }

  /// Drivers before CUDA 12.3 name no handle.
  void follow_names(const made_call& call) {
    const call_role role = call.role();
    if (driver().cuFuncGetName.address != nullptr) return;
    if (role == call_role::find_kernel) kernels_.named(*call.at<void**>(0), call.at<const char*>(2), true);
    const launched_kernel* kernel =
        role == call_role::find_function ? kernels_.newest(call.at<void*>(1)) : nullptr;
    if (kernel != nullptr) kernels_.named(*call.at<void**>(0), kernel->kernel->symbol.c_str(), true);
  }

  launched_kernels kernels_;
  std::atomic<bool> has_fault_report_{false};
  std::atomic<bool> fault_is_out_{false};
  std::atomic<std::uint64_t> refusals_{0};
  std::atomic<std::uint64_t> broken_captures_{0};
};

CUCTX_DETAIL_END
