// Defines the reports on demand that state.hpp declares.
#pragma once

#include "../../state.hpp"
#include "../report/find_fault.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::terminate_handler earlier_terminate_handler = nullptr;

[[noreturn]] inline void report_and_terminate() {
  attempt([] {
#if CUCTX_DETAIL_EXCEPTIONS
    // The next handler prints an uncaught cuctx::error by itself.
    try {
      if (const std::exception_ptr uncaught = std::current_exception()) std::rethrow_exception(uncaught);
    } catch (const fatal_error&) {
      return;
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
#endif
    if (const shared_report r = fault_noticed_by(incident_at("", 0, "std::terminate", ""))) print_report(*r);
  });
  if (earlier_terminate_handler != nullptr) earlier_terminate_handler();
  std::abort();
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_API_BEGIN

CUCTX_DETAIL_DEFINE std::optional<report> find_fault(detail::caller from) {
  const auto r =
      detail::fault_noticed_by(detail::incident_at(from.file, from.line, "cuctx::find_fault()", from.file));
  if (!r) return {};
  return std::as_const(*r);
}

CUCTX_DETAIL_DEFINE report current_state(detail::caller from) {
  detail::incident i = detail::incident_at(from.file, from.line, "cuctx::current_state()", from.file);
  i.why = occasion::state;
  i.asked.is_fault = false;
  return std::as_const(*detail::investigate(i));
}

CUCTX_DETAIL_DEFINE void report_on_terminate() {
  if (detail::this_process().terminate_hooked.exchange(true)) return;
  detail::platform::pin_library(reinterpret_cast<const void*>(&detail::report_and_terminate));
  detail::earlier_terminate_handler = std::set_terminate(detail::report_and_terminate);
}

CUCTX_DETAIL_API_END
