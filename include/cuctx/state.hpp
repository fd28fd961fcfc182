// Reports on demand.
#pragma once
#include "detail/base/enter.hpp"

#include <chrono>

#include "detail/capture/site.hpp"
#include "report.hpp"

CUCTX_DETAIL_BEGIN
void* start_watchdog(double seconds);
void stop_watchdog(void* started) noexcept;
CUCTX_DETAIL_END

CUCTX_DETAIL_API_BEGIN

/// The report of this thread's last failure. Those of the 64 threads that failed last are kept.
CUCTX_DETAIL_LOCAL std::optional<report> last_report();

/// The report of the sticky fault, if there is one, also when other code noticed it first. It doesn't wait
/// for the GPU, and is safe during a capture.
CUCTX_DETAIL_LOCAL std::optional<report> find_fault(detail::caller from = detail::caller::here());

/// What is done, running and not started on each stream, right now. It is as safe as `find_fault`.
CUCTX_DETAIL_LOCAL report current_state(detail::caller from = detail::caller::here());

/// Makes std::terminate print the report of a sticky fault, and then run the handler that it had before.
CUCTX_DETAIL_LOCAL void report_on_terminate();

CUCTX_DETAIL_API_END

CUCTX_BEGIN

/// While it lives, a thread gives the handler one report for each marked launch that runs past the limit.
/// The thread takes no signals except in the handler, and ends at `exit`, before older statics do.
class watchdog {
 public:
  template <class Count, class Period>
  CUCTX_DETAIL_INLINE explicit watchdog(std::chrono::duration<Count, Period> limit)
      : thread_(detail::start_watchdog(std::chrono::duration<double>(limit).count())) {}
  CUCTX_DETAIL_INLINE ~watchdog() { detail::stop_watchdog(thread_); }
  watchdog(const watchdog&) = delete;
  watchdog& operator=(const watchdog&) = delete;

 private:
  void* thread_;
};

CUCTX_END

#include "detail/entry/definitions.hpp"
