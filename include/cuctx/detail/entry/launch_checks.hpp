// Checks a launch before it is made.
#pragma once

#include "../record/bracket.hpp"
#include "../report/deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// False if the launch is refused. Without `checks`, only a framework's tensor that the kernel can't take is
/// a reason.
inline bool passes_checks(call& current, const launch_plan& plan, stream_use use, std::uint32_t checks) {
  incident i = incident_in(current, {"cuctx", 0, {}, {}});
  i.why = occasion::before_launch;
  i.launch = &plan;
  i.capturing = use == stream_use::capturing;
  i.checks = checks;
  shared_report refusal;
  attempt([&] { refusal = investigate(i); });
  if (!refusal) return true;
  current.progress.reported = true;
  current.reported_status = cudaErrorInvalidValue;
  deliver(refusal, current.site.policy);
  return false;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_INLINE bool may_launch(call& current, const launch_plan& plan, const context_entry& context,
                                    stream_use use) {
  const argument_bytes& arguments = plan.request.arguments;
  const bool all_checks = plan.launch_mode == mode::sync && plan.request.kind == launch_kind::kernel &&
                          arguments.written != nullptr && arguments.written->bytes > sizeof(section_head);
  const bool doubtful = arguments.framework_device != argument_bytes::none &&
                        arguments.framework_device != context.device.load(std::memory_order_relaxed);
  return !CUCTX_DETAIL_UNLIKELY(all_checks || doubtful) ||
         passes_checks(current, plan, use, all_checks ? ~this_mailbox().skipped_checks : 0);
}

CUCTX_DETAIL_END
