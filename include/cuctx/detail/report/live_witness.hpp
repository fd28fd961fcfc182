// Answers the pipeline's questions from the history, the driver and the system.
#pragma once

#include "../collect/assertion.hpp"
#include "../collect/declarations.hpp"
#include "../collect/decode.hpp"
#include "../collect/driver_log.hpp"
#include "../collect/health.hpp"
#include "../collect/machine.hpp"
#include "../collect/memory.hpp"
#include "../collect/scan.hpp"
#include "../collect/snapshot.hpp"
#include "../record/records.hpp"
#include "pipeline.hpp"

CUCTX_DETAIL_COLD_BEGIN

class live_witness final : public witness {
 public:
  explicit live_witness(const incident& i) : incident_(i), code_(i.code), devices_(i.devices) {}

  shared_report observe(inquiry& q) override {
    q.occasion = incident_.why;
    q.asked = incident_.asked;
    q.checks = incident_.checks;
    q.may_refuse = incident_.may_refuse;
    q.waited_seconds = incident_.waited_seconds;
    q.program = platform::program_name();
    state_incident(incident_, q.status, q.noticed);
    if (q.occasion != occasion::before_launch && q.occasion != occasion::audit) observe_call(q.noticed);
    if (q.occasion == occasion::failure) {
      if (shared_report earlier = observe_failure(q)) return earlier;
    }
    if (q.consults_history()) {
      // What is left of a history that couldn't be copied would give a wrong verdict.
      q.whole = attempt([&] { observe_history(history_, devices_, q.seen, records_, q.asked.is_fault); });
      if (!q.whole) q.seen = {};
      q.whole &= attempt([&] { observe_contrary_evidence(q); });
      if (q.sticky) observe_dump(q);
    } else if (q.occasion != occasion::audit && !q.stale) {
      q.blame.verdict = verdict::call;
      if (incident_.launch != nullptr) observe_launch(q.blame);
      if (incident_.is_launch_assumed)
        add_once(q.blame.assumptions, "the status is the one that this launch left");
    }
    return {};
  }

  void describe(const observed_launch& launch, launch_info& into) override {
    decoder_.decode(head_of(launch, records_), payload_of(launch, records_), into);
  }

  void probe(inquiry& q) override {
    if (q.occasion == occasion::audit) return probe_machine(q.machine.emplace());
    if (q.sticky) probe_fault(q);
    if (has_driver_) q.device = collect_device();
    if (q.device) {
      if (const context_entry* context = find_context(history_, current_handle()))
        q.device->stack_limit = context->stack_limit;
      collect_memory(q, history_);
    }
    if (q.occasion == occasion::failure) collect_machine(q, code_);
    if (!incident_.capturing && (q.checks & (check_bit("non-finite") | check_bit("index-out-of-range"))) != 0)
      scan_declared(q.blame.launches[0], incident_.launch->request.stream);
  }

  void weigh_site(inquiry& q, report& r) override {
    if (dump_ != nullptr && q.sticky) q.whole &= dump_->explain(q, r);
  }

  shared_report conclude(const shared_report& r) override {
    attempt([&] { add_environment(*r); });
    const process& p = this_process();
    if (const stack_keeper* keeper = p.stacks != nullptr ? p.stacks : p.linked_stacks)
      attempt([&] { keeper->finish(*r); });
    if (r->occasion != occasion::failure) return {};
    if (has_driver_) failed_.log_position = driver_log_position();
    const locked held(failed_.lock);
    if (r->sticky) {
      if (shared_report earlier = earlier_fault_report(true)) return earlier;
      failed_.faults.keep(devices_, r);
      return {};
    }
    if (failed_.faults.count != 0) {
      const report& fault = *failed_.faults.entries[0].facts;
      r->notes.push_back(words("Earlier, cuda:{} had a fault: {}. cuctx::find_fault() has its report.",
                               fault.device, fault.status.message));
    }
    if (is_from_cuda(r->status.library) && breaks_capture(r->status.code) && !incident_.stale)
      failed_.broke_capture = r;
    if (r->noticed.function == "cudaStreamEndCapture") failed_.broke_capture = {};
    return {};
  }

 private:
  /// The scopes that are open now, and the arguments that a stand-in kept.
  void observe_call(call_info& noticed) {
    std::string payload;
    launch_info open;
    kept_stack stack;
    // Only a watch knows no place.
    append_payload(payload, nullptr, noticed.file.empty() ? take_stack(nullptr, nullptr, stack) : nullptr,
                   this_thread());
    decoder_.sections(payload, nullptr, open);
    if (noticed.file.empty()) noticed.file = open.file, noticed.line = open.line;
    noticed.stack.swap(open.stack);
    noticed.scopes.swap(open.scopes);
    noticed.scopes_cut = open.scopes_cut;
    const call* macro = incident_.macro;
    if (macro == nullptr || !macro->progress.noted) return;
    const std::vector<std::string> names = split(macro->noted_signature, ' ');
    noticed.function = names[0];
    drop_suffix(noticed.function, "_v2");
    for (std::size_t i = 1; i < names.size() && i <= call::max_noted; ++i) {
      if (names[i] != "-")
        noticed.arguments.emplace_back().value = value_of(names[i], macro->noted_values[i - 1]);
    }
    label_operations(noticed.arguments);
  }

  /// Finds out whether a context has died, and if so enters it.
  shared_report observe_failure(inquiry& q) {
    q.lacks_context = has_driver_ && current_handle() == nullptr;
    const char* message = nullptr;
    if (q.status.library == "driver")
      driver().cuGetErrorString(static_cast<CUresult>(q.status.code), &message);
    if (message != nullptr) q.status.message = message;
    if (has_driver_) q.driver_log = read_driver_log(failed_.log_position);
    if (has_driver_) health_ = probe_contexts(history_);
    q.sticky = is_sticky(cuda_code(q));
    // A live context's own errors have nothing to do with a fault on another device.
    if (!q.sticky && health_.fault != 0 && !health_.current_is_alive) {
      q.sticky = true;
      call_info unused;
      state_incident(incident_at({}, 0, {}, nullptr, health_.fault), q.fault.emplace(), unused);
    }
    q.stale = incident_.stale && !q.sticky;
    if (cuda_code(q) == cuda_error::update_failure) {
      const locked held(history_.lock);
      for (const exec_graph* exec : history_.execs)
        q.has_marked_execs = q.has_marked_execs || exec->stride != 0;
    }
    if (health_.devices != 0) devices_ = health_.devices;
    if (q.sticky && health_.dead != nullptr) visit_.enter(health_.dead->handle);
    const locked held(failed_.lock);
    if (failed_.broke_capture) q.broke_capture.emplace(std::as_const(failed_.broke_capture->noticed));
    return q.sticky || !health_.current_is_alive ? earlier_fault_report(q.sticky) : shared_report();
  }

  /// The caller holds the lock. After a reset there is no context to ask, but CUDA stays broken.
  shared_report earlier_fault_report(bool sticky) const {
    for (std::size_t i = 0; i < failed_.faults.count; ++i) {
      const kept_reports::entry& kept = failed_.faults.entries[i];
      if (health_.dead != nullptr ? (kept.key & device_bit(health_.dead->device)) != 0
                                  : sticky || !health_.current_is_alive)
        return kept.facts;
    }
    return {};
  }

  /// What tells that a launch can't be the one, or that it needn't be.
  void observe_contrary_evidence(inquiry& q) {
    const std::optional<device_info> device = has_driver_ ? collect_device() : std::nullopt;
    if (device) q.seen.multiprocessors = magnitude(device->multiprocessors);
    q.seen.is_bypassed = this_process().is_bypassed;
    if (!q.sticky) return;
    constexpr int mps_enabled = 133;  // From CUDA 12.3.
    q.seen.shares_gpu =
        device && device_attribute(device->index, static_cast<CUdevice_attribute>(mps_enabled)) != 0;
    for (int i = 0; i < history_.context_count && !q.assertion; ++i) {
      if ((devices_ & device_bit(history_.contexts[i].device)) != 0)
        read_assertion(history_.contexts[i], q.assertion);
    }
    int searches = device && cuda_code(q) == cuda_error::assertion && !q.assertion ? 8 : 0;
    read_states(q.seen);
    for (observed_stream& stream : q.seen.streams) {
      for (observed_launch& launch : stream.launches) {
        if (launch.state == launch_state::done || launch.state == launch_state::not_started) continue;
        if (launch.kind == launch_kind::copy) launch.intact = is_intact(launch);
        const record_head head = head_of(launch, records_);
        if (launch.state != launch_state::running || head.kernel == nullptr || head.where->key == nullptr ||
            launch.edited != 0 || searches-- <= 0)
          continue;
        launch.cannot_assert = search_kernel(file_holding(head.where->key), head.kernel->symbol,
                                             device->major * 10 + device->minor)
                                   .is_free_of_assertions();
      }
    }
  }

  void observe_dump(inquiry& q) {
    if (dump_ != nullptr) {
      q.dump_offer = dump_offer::is_asked_for;
      q.whole &= dump_->observe(q, records_);
    } else if (dump_setting() == 0) {
      q.dump_offer = dump_offer::is_off;
    } else if (this_process().watches != 0) {
      // A watch that uses CUPTI can't have the dump beside it.
      q.dump_offer = dump_offer::by_command;
    } else if (starts_with(base_name(platform::real_path("/proc/self/exe")), "python")) {
      q.dump_offer = dump_offer::by_python;
    }
  }

  /// CUDA checks a copy's memory when it is enqueued, so it faults only if that has gone since.
  bool is_intact(const observed_launch& copy) {
    launch_info described;
    describe(copy, described);
    if (described.arguments.empty()) return false;
    const std::uint64_t bytes = described.arguments.back().value.bits;
    for (const argument_info& end : described.arguments) {
      if (end.value.kind == named_value::type::pointer && bytes != 0 &&
          !(is_allocation(ask_address(end.value.bits)) &&
            is_allocation(ask_address(end.value.bits + bytes - 1))))
        return false;
    }
    return true;
  }

  /// A launch that was never made, with what CUDA says of its kernel now.
  void observe_launch(blame_info& blame) {
    std::vector<launch_info>(1).swap(blame.launches);
    launch_info& launch = blame.launches[0];
    thread_state& thread = this_thread();
    // The runtime launches in the context of the stream.
    CUcontext owner = nullptr;
    CUstream stream = incident_.launch->request.stream;
    if (incident_.why == occasion::before_launch && !incident_.capturing && stream != nullptr)
      driver().cuStreamGetCtx(stream, &owner);
    visit_.enter(owner);
    const context_entry* context = has_driver_ ? current_context(thread).entry : nullptr;
    record_head head{};
    std::string payload;
    fill_head(head, *incident_.launch, thread, context != nullptr ? context->device.load() : -1,
              this_history().tick());
    kept_stack stack;
    const section_head* frames = incident_.launch->stack;
    const stack_keeper* keeper = incident_.launch->keeper;
    if (frames == nullptr && (incident_.why == occasion::failure || keeper != nullptr))
      frames = take_stack(nullptr, nullptr, stack, keeper);
    append_payload(payload, incident_.launch->request.arguments.written, frames, thread);
    head.payload_bytes = static_cast<std::uint32_t>(payload.size());
    decoder_.decode(head, payload, launch);
    launch.state = launch_state::not_started;
    launch.declarations_cut = incident_.launch->request.arguments.has_cut_declaration ||
                              (declarations_in_scope(thread, launch.scopes.size()) & some_cut) != 0;
    launch.graph = incident_.capturing ? 1 : 0;
    if (incident_.function == nullptr) return;
    set_attributes(launch, attributes_of(static_cast<CUfunction>(incident_.function)));
    add_occupancy(launch, static_cast<CUfunction>(incident_.function));
  }

  /// Turns to the binary that made the first suspect launch.
  void probe_fault(inquiry& q) {
    for (const observed_stream& stream : q.seen.streams) {
      for (const observed_launch& launch : stream.launches) {
        if (q.blame.launches.empty() || launch.order != q.blame.launches[0].order) continue;
        const record_head head = head_of(launch, records_);
        code_ = launch.watched ? nullptr : head.where->key;
        std::optional<kernel_info>& kernel = q.blame.launches[0].attributes;
        const std::optional<device_info> device = has_driver_ ? collect_device() : std::nullopt;
        if (device && kernel && kernel->static_shared == 0 && head.kernel != nullptr &&
            !stopped_itself(cuda_code(q)))
          kernel->uses_dynamic_shared =
              search_kernel(file_holding(code_), head.kernel->symbol, device->major * 10 + device->minor)
                  .uses_shared;
      }
    }
  }

  void probe_machine(machine_info& m) {
    survey_machine(m, true);
    if (incident_.machine != nullptr) {
      m.binaries.swap(incident_.machine->binaries);
      m.libraries.swap(incident_.machine->libraries);
    } else {
      add_runtime(m);
      add_loaded_files(m, code_, true);
    }
    try_current_device(m);
  }

  void add_environment(report& r) const {
    const auto add = [&](const char* name, std::string_view text) {
      r.environment.push_back({name, named_value::type::text, 0, 0, std::string(text)});
    };
    const settings& chosen = this_process().chosen;
    add("cuctx", CUCTX_VERSION);
    machine_info own;
    if (incident_.machine == nullptr) add_runtime(own);
    add("runtime", own.runtime_version != 0 ? runtime_phrase(own) : "unknown");
    if (is_driver_loaded() && driver_version() != 0) add("driver", version_phrase(driver_version()));
    add_process(r.environment, time_);
    add_number(r.environment, "history", chosen.history);
    for (const char* name : {"CUCTX_MODE", "CUCTX_SYNC", "CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING"}) {
      if (const char* value = std::getenv(name)) add(name, value);
    }
    for (const std::string& complaint : chosen.complaints) add_once(r.notes, complaint);
    const context_entry* context = this_thread().context;
    if (context != nullptr && context->refuses_write_value)
      r.notes.push_back("This driver has no stream write-value operations, so the marks are slower memsets.");
  }

  const incident& incident_;
  const std::int64_t time_ = wall_microseconds();
  const void* code_;
  std::uint64_t devices_;
  const own_work mine_;
  history& history_ = this_history();
  failures& failed_ = this_mailbox().failed;
  const dump_keeper* dump_ = this_process().dump;
  const bool has_driver_ = is_driver_loaded();
  context_health health_;
  context_visit visit_;
  decoder decoder_;
  std::string records_;
};

CUCTX_DETAIL_COLD_END
