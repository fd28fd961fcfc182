// Defines the API where cuctx keeps no history: a report has the status and the call that failed. Statuses,
// delivery and rendering are the full library's.
#pragma once

#include "../../audit.hpp"
#include "../../mode.hpp"
#include "../../state.hpp"
#include "../../synchronize.hpp"
#include "../capture/items.hpp"
#include "../capture/scope_stack.hpp"
#include "../report/wait.hpp"

// Files with and without exceptions share these.
CUCTX_BEGIN
namespace CUCTX_DETAIL_LOCAL detail {
inline std::atomic<void*> fallback_mailbox{nullptr};
inline std::atomic<std::uint64_t> fallback_threads{0};
inline thread_local std::uint64_t fallback_serial = 0;
}  // namespace CUCTX_DETAIL_LOCAL detail
CUCTX_END

CUCTX_DETAIL_COLD_BEGIN

inline mailbox& this_mailbox() {
  void* known = fallback_mailbox;
  if (known != nullptr) return *static_cast<mailbox*>(known);
  const platform::uncancelled whole;
  auto* made = new mailbox;
  attempt([&] { made->file_pattern = trimmed(variable_or_empty("CUCTX_REPORT")); });
  if (!fallback_mailbox.compare_exchange_strong(known, made)) {
    delete made;
    return *static_cast<mailbox*>(known);
  }
  attempt([&] { check_report_file(*made); });
  platform::call_in_forked_child([] { new (&this_mailbox().failed) failures; });
  return *made;
}

inline std::uint64_t thread_serial() {
  return fallback_serial != 0 ? fallback_serial : fallback_serial = ++fallback_threads;
}

inline bool& is_ruling() {
  static bool never = false;
  return never;
}

inline shared_report investigate(const incident& i) {
  const shared_report r = bare_report(i);
  if (i.status.code == 0) r->notes.push_back("cuctx needs CUDA 12 or later on Linux for this.");
  attempt([&] { add_process(r->environment, wall_microseconds()); });
  failures& failed = this_mailbox().failed;
  const locked held(failed.lock);
  if (r->sticky && failed.faults.count == 0) failed.faults.keep(all_devices, r);
  return r;
}

inline report note_only(occasion why) {
  incident i;
  i.why = why;
  return *investigate(i);
}

inline void call::fail(const status_view& status) {
  if (std::exchange(progress.reported, true)) return;
  clear_last_error(status);
  incident i = incident_in(*this, status);
  if (status.library == "cuctx") i.why = occasion::before_launch;
  if (!is_poll(status, site.policy)) report_incident(i, site.policy);
}

inline error_type call::finish_void() {
  const error_type status = CUCTX_DETAIL_RUNTIME(GetLastError)();
  return status != no_error ? failed(status) : status;
}

inline error_type call::begin(const launch_request&) { return progress.open = true, no_error; }
inline call& call::enqueueing(launch_kind, stream_type) { return progress.open = site.enabled, *this; }
inline void call::abandon() noexcept {}
inline void call::record_hidden_work() noexcept {}

inline error_type launch_plainly(const launch_request& request, void** arguments) {
  const launch_shape& shape = request.shape;
  const dim3 grid = as_dim3(shape.grid);
  const dim3 block = as_dim3(shape.block);
  const auto shared = static_cast<unsigned>(shape.shared_bytes);
  if (!fits_dim3(shape)) return CUCTX_DETAIL_RUNTIME(ErrorInvalidConfiguration);
  // A dependent launch is still correct when it simply waits. A cluster can't be left out.
  if ((shape.flags & launch_shape::clustered) != 0) return CUCTX_DETAIL_RUNTIME(ErrorNotSupported);
  if ((shape.flags & launch_shape::cooperative) != 0)
    return CUCTX_DETAIL_RUNTIME(LaunchCooperativeKernel)(request.function, grid, block, arguments, shared,
                                                         request.stream);
  return CUCTX_DETAIL_RUNTIME(LaunchKernel)(request.function, grid, block, arguments, shared, request.stream);
}

inline void call::launch(const launch_request& request, void** arguments) {
  if (request.arguments.has_wrong_dtype)
    return fail({"cuctx", refused_code, "launch_refused", "cuctx refused the launch: dtype-mismatch"});
  if (request.arguments.has_host_tensor)
    return fail({"cuctx", refused_code, "launch_refused", "cuctx refused the launch: host-pointer"});
  static_cast<void>(finish(outcome<error_type>{launch_plainly(request, arguments)}));
}

inline void wait_for(bool whole_device, stream_type stream, const double* seconds, caller from,
                     on_failure policy) {
  const error_type status = wait_until_idle(whole_device, stream, seconds);
  if (status != no_error) report_incident(failed_wait(status, whole_device, seconds, from), policy);
}

inline void* start_watchdog(double seconds) {
  if (!(seconds > 0)) reject("watchdog", "the limit must be longer than zero");
  return nullptr;
}

inline void stop_watchdog(void*) noexcept {}
inline void set_all_wrapped(stream_type, bool) noexcept {}
inline int exchange_thread_mode(int) noexcept { return no_mode; }
inline std::size_t copy_c_string(char (&)[max_text_bytes + 1], const char*) noexcept { return no_text; }
inline void save_scopes(std::string&) {}
inline scope_frame* resume_scopes(std::string_view) noexcept { return nullptr; }
inline void end_resumed_scopes(scope_frame*) noexcept {}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_API_BEGIN

inline std::optional<report> find_fault(detail::caller) {
  detail::failures& failed = detail::this_mailbox().failed;
  const detail::locked held(failed.lock);
  if (failed.faults.count == 0) return {};
  return *failed.faults.entries[0].facts;
}

inline report current_state(detail::caller) { return detail::note_only(occasion::state); }
inline report audit() { return detail::note_only(occasion::audit); }
inline void report_on_terminate() {}

CUCTX_DETAIL_API_END
