// Gets the report out before the driver aborts, which it does after a dump that the user asked for.
#pragma once

#include "../../report/deliver.hpp"
#include "reading.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// No call returns the error yet, so the dump must name it. One that can't be read leaves it unspecified.
inline void report_dumped_fault() {
  const own_work mine;
  const history& h = this_history();
  CUcontext handle = nullptr;
  incident i = incident_at("", 0, "the driver, which now aborts", nullptr, cuda_error::launch_failure);
  bool is_found = false;
  for (int place = 0; place < h.context_count && !is_found; ++place) {
    const dumped_fault* fault = dumped_fault_on(h.contexts[place].device);
    is_found = fault != nullptr;
    if (is_found || handle == nullptr) handle = h.contexts[place].handle;
    if (is_found) i.status.code = fault->status, i.devices = device_bit(h.contexts[place].device);
  }
  // The user may have asked for the dump of a healthy kernel.
  if (!is_found && !variable_or_empty("CUDA_ENABLE_USER_TRIGGERED_COREDUMP").empty()) return;
  const context_visit visit(handle);
  report_incident(i, on_failure::warn);
}

/// The driver's own thread can't call CUDA, so another reports. It may need a lock that will never be free.
[[noreturn]] inline void abort_after_report() {
  static std::atomic<bool> is_out{false};
  dump_trap& trap = this_trap();
  if (trap.begun_at == 0) std::abort();
  const auto body = [](void*) -> void* {
    is_in_dump_work = true;
    attempt(report_dumped_fault);
    is_out = true;
    return nullptr;
  };
  platform::thread_handle reporter{};
  sigset_t unused;
  if (!trap.is_aborting.exchange(true) && !platform::start_thread(reporter, unused, body, nullptr))
    std::abort();
  const double deadline = platform::monotonic_seconds() + dump_trap::abort_seconds;
  while (!is_out && platform::monotonic_seconds() < deadline) platform::sleep_for(0.001);
  std::abort();
}

CUCTX_DETAIL_COLD_END
