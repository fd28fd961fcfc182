// Checks a launch before it is made.
#pragma once

#include "../base/checks.hpp"
#include "../collect/declarations.hpp"
#include "../model/phrases.hpp"
#include "../record/bracket.hpp"
#include "../report/deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// False if the launch is refused. Without `checks`, only a framework's tensor that the kernel can't take is
/// a reason. A warning only goes to the handler.
inline bool passes_checks(call& current, const launch_plan& plan, stream_use use, std::uint32_t checks) {
  incident i = incident_in(current, {"cuctx", 0, {}, {}});
  i.why = occasion::before_launch;
  i.launch = &plan;
  i.capturing = use == stream_use::capturing;
  i.checks = checks;
  shared_report refusal;
  attempt([&] { refusal = investigate(i); });
  if (!refusal) return true;
  if (is_warning(*refusal)) return call_handler(*refusal), true;
  current.progress.reported = true;
  current.reported_status = cudaErrorInvalidValue;
  deliver(refusal, current.site.policy);
  return false;
}

/// The checks that `sync` mode makes of work whose arguments it can't see, and which may use any tensor in
/// scope.
inline std::uint32_t checks_of_unseen_work() {
  return declarations_in_scope(this_thread()) != 0 ? declaration_checks() | check_bit("unchecked-declaration")
                                                   : 0;
}

/// For work that CUCTX_LAUNCH didn't describe: only what the program has declared, and the warnings.
inline std::uint32_t checks_of_untyped_work(const launch_request& request) {
  const std::uint32_t overflow = request.kind == launch_kind::kernel && request.arguments.written != nullptr
                                     ? check_bit("int32-overflow")
                                     : 0;
  return (checks_of_unseen_work() | overflow) & ~this_mailbox().skipped_checks;
}

/// For a plain launch or a library's call, neither of which is ever refused.
inline shared_report warning_for(const launch_plan& plan, stream_use use) {
  incident i =
      incident_at(file_part(plan.where->text()), plan.line, source_part(plan.where->text()), plan.where->key);
  i.status = {"cuctx", 0, {}, {}};
  i.why = occasion::before_launch;
  i.launch = &plan;
  i.capturing = use == stream_use::capturing;
  i.checks = checks_of_untyped_work(plan.request);
  i.may_refuse = false;
  return i.checks != 0 ? investigate(i) : shared_report();
}

inline void warn_of_work(const launch_plan& plan, stream_use use) {
  attempt([&] {
    if (const shared_report warning = warning_for(plan, use)) call_handler(*warning);
  });
}

inline std::uint32_t checks_in_sync_mode(const launch_request& request) {
  const section_head* written = request.arguments.written;
  const bool is_kernel = request.kind == launch_kind::kernel;
  if (is_kernel && written != nullptr) return written->bytes > sizeof(section_head) ? ~0U : 0;
  // `<<<>>>` has not yet named its kernel and its arguments.
  return request.kind == launch_kind::copy || (is_kernel && request.function == nullptr)
             ? 0
             : checks_of_unseen_work();
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_INLINE bool may_launch(call& current, const launch_plan& plan, const context_entry& context,
                                    stream_use use) {
  const argument_bytes& arguments = plan.request.arguments;
  const std::uint32_t checks = CUCTX_DETAIL_UNLIKELY(plan.launch_mode == mode::sync)
                                   ? checks_in_sync_mode(plan.request) & ~this_mailbox().skipped_checks
                                   : 0;
  const bool doubtful = arguments.framework_device != argument_bytes::none &&
                        arguments.framework_device != context.device.load(std::memory_order_relaxed);
  return !CUCTX_DETAIL_UNLIKELY(checks != 0 || doubtful) || passes_checks(current, plan, use, checks);
}

CUCTX_DETAIL_END
