// What a caller tells the pipeline. Making one allocates nothing.
#pragma once

#include "../base/platform.hpp"
#include "../base/source_text.hpp"
#include "../capture/call.hpp"
#include "../model/inquiry.hpp"
#include "../model/statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct launch_plan;

struct incident {
  status_view status{"cuda", 0, {}, {}};
  // The call that noticed.
  std::string_view file;
  int line = 0;
  std::string_view expression;
  const void* code = nullptr;  ///< An address in the binary that made it.
  const call* macro = nullptr;

  occasion why = occasion::failure;
  bool stale = false;                   ///< The error was pending before the call.
  const launch_plan* launch = nullptr;  ///< One that CUDA refused, or that cuctx checks.
  bool is_launch_assumed = false;       ///< Only its status ties it to the check.
  void* function = nullptr;             ///< The driver's handle of its kernel.
  bool capturing = false;
  std::uint32_t checks = 0;
  bool may_refuse = true;
  question asked;
  std::uint64_t devices = all_devices;
  double waited_seconds = 0;
  machine_info* machine = nullptr;  ///< For an audit: binaries and libraries in place of this process's.
};

inline incident incident_at(std::string_view file, int line, std::string_view expression, const void* code,
                            int runtime_status = 0) {
  incident made;
  made.status.code = runtime_status;
  made.file = file;
  made.line = line;
  made.expression = expression;
  made.code = code;
  return made;
}

inline incident incident_in(const call& macro, const status_view& status) {
  incident made =
      incident_at(file_part(macro.site.text), macro.site.line, source_part(macro.site.text), macro.site.text);
  made.status = status;
  made.macro = &macro;
  return made;
}

/// Copies the status and the place. The runtime's own words for a status come before cuctx's.
inline void state_incident(const incident& i, status_info& status, call_info& noticed) {
  status = name_status(i.status.library, i.status.code);
  if (i.status.library == "cuda" && i.status.code != 0) {
    const auto code = static_cast<error_type>(i.status.code);
    const char* message = CUCTX_DETAIL_RUNTIME(GetErrorString)(code);
    if (!starts_with(message, "unrecognized error")) status.message = message;
#if defined(CUCTX_DETAIL_HIP)
    status.name = hipGetErrorName(code);
#endif
  }
  if (!i.status.name.empty()) status.name = i.status.name;
  if (!i.status.message.empty()) status.message = i.status.message;
  if (i.why == occasion::hang)
    status.message = words("the GPU's work has not ended after {} s", decimal(i.waited_seconds));
  noticed.file = i.file;
  noticed.line = i.line;
  noticed.expression = i.expression;
  noticed.is_macro = i.macro != nullptr;
  noticed.thread = platform::thread_id();
  if (i.macro != nullptr && i.macro->progress.has_message && i.why == occasion::failure)
    attempt([&] { noticed.message = std::string_view(i.macro->message.make(i.macro->message.closure)); });
}

inline void make_hang(incident& i, double seconds, question asked) {
  i.why = occasion::hang;
  i.status = {"cuctx", timeout_code, "timeout", {}};
  i.waited_seconds = seconds;
  i.asked = asked;
}

/// The whole report; null if a launch that was checked may go ahead. The full library and the fallback each
/// define it, in entry/.
shared_report investigate(const incident& i);

CUCTX_DETAIL_COLD_END
