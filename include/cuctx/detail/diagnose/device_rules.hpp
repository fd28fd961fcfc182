// What happened on the device.
#pragma once

#include "../base/source_text.hpp"
#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline const launch_info* exact_launch(const evidence& e) {
  return e.blame.verdict == verdict::exact && !e.blame.launches.empty() ? e.blame.launches.data() : nullptr;
}

inline finding device_assert(const evidence& e) {
  const int code = cuda_code(e);
  if (e.assertion) {
    const assertion_info& a = *e.assertion;
    return proven(
        "device-assert",
        words("`{}` is false{}{}.", a.condition, a.values.empty() ? "" : " for ", values_phrase(a.values)),
        "Fix the input, or the earlier work that wrote it: the kernel that asserts may only have noticed.");
  }
  // With no launch recorded, the kernel is probably a library's.
  const char* better =
      e.blame.verdict == verdict::unknown && e.blame.launches_lost == 0
          ? ""
          : " `CUCTX_DEVICE_ASSERT(condition, values...)` puts the condition and its values in this report.";
  // The code proves the assertion, but not its kernel: the blame rests on assumptions.
  if (code == cuda_error::assertion) {
    return proven("device-assert",
                  "An assertion on the device failed. CUDA prints its kernel, line and condition to stderr.",
                  std::string("Fix the input that breaks it.") + better);
  }
  if (code != cuda_error::launch_failure || (e.site && e.site->exception != "trap")) return {};
  if (e.site) {
    return likely("device-assert", "The kernel stopped itself with a trap.",
                  std::string("Fix the input that leads to it.") + better);
  }
  return possible(
      "device-assert", "`__trap()` gives this error, but so can a failed `assert` or a bad pointer.",
      std::string(
          "Look for an assertion on stderr, and for a trap in the kernel and the libraries that it uses.") +
          better);
}

inline std::uint64_t stack_limit_of(const evidence& e) {
  return e.device && e.device->stack_limit != 0 ? e.device->stack_limit : 1024;
}

inline std::string stack_advice(const evidence& e) {
  return words(
      "Before the launch, call `cudaDeviceSetLimit(cudaLimitStackSize, {});`, or turn the recursion into a "
      "loop.",
      stack_limit_of(e) * 16);
}

// CUDA sizes the stack for any kernel whose depth the compiler knows, however large its frames are.
inline finding stack_overflow(const evidence& e) {
  const int code = cuda_code(e);
  if (code != cuda_error::illegal_address && code != cuda_error::stack_error) return {};
  const std::uint64_t limit = stack_limit_of(e);
  const std::string fix = stack_advice(e);
  const bool has_code =
      e.machine && !e.machine->binaries.empty() && !e.machine->binaries[0].recursive_kernels.empty();
  for (std::size_t i = 0; has_code && i < e.blame.launches.size(); ++i) {
    const launch_info& launch = e.blame.launches[i];
    for (const std::string& kernel : e.machine->binaries[0].recursive_kernels) {
      if (launch.attributes ? kernel != launch.kernel : bare_name(kernel) != bare_name(launch.kernel))
        continue;
      return found(e.blame.launches.size() == 1 && limit <= 1024 ? confidence::likely : confidence::possible,
                   "stack-overflow",
                   words("{} recurses, so the compiler couldn't size its stack. The limit was last seen at "
                         "{} bytes a thread.",
                         launch.kernel, limit),
                   fix);
    }
  }
  if (code != cuda_error::stack_error) return {};
  return likely("stack-overflow",
                words("The device found an error in its call stack; each thread had {} bytes.", limit), fix);
}

// Slow work looks the same as stuck work.
inline finding hang(const evidence& e) {
  if (e.occasion != occasion::hang) return {};
  std::string fix =
      "Look for a loop that can't end, a barrier that some threads skip, or a wait for work that is queued "
      "behind it. `cuda-gdb -p PID` shows where it is. If it is only slow, allow more time.";
  if (const launch_info* launch = exact_launch(e)) {
    return likely("hang",
                  words("{} began, and had not ended at the deadline of {} s.", launch_phrase(*launch),
                        decimal(e.waited_seconds)),
                  fix);
  }
  if (!e.blame.launches.empty()) {
    return possible(
        "hang",
        words("The work had not ended at the deadline of {} s. Of the launches shown, some may only "
              "wait for the others.",
              decimal(e.waited_seconds)),
        fix +
            " If it ends with CUCTX_MODE=record, one of cuctx's marks was in the way: keep that "
            "mode, or choose others with CUCTX_MARKS.");
  }
  return possible("hang",
                  words("The work had not ended at the deadline of {} s, and no marked launch was running.",
                        decimal(e.waited_seconds)),
                  fix);
}

inline finding watchdog_timeout(const evidence& e) {
  if (cuda_code(e) != cuda_error::launch_timeout) return {};
  const bool limited = e.device && e.device->has_watchdog;
  return found(limited ? confidence::likely : confidence::possible, "watchdog-timeout",
               limited
                   ? words("cuda:{} limits how long a kernel may run, as a GPU that drives a display does, "
                           "and the driver ended one.",
                           e.device->index)
                   : "The driver ended a kernel that ran too long, though the device states no time limit.",
               "Split the work into shorter launches, or use a GPU with no display. Under X11, `Option "
               "\"Interactive\" \"0\"` lifts the limit.");
}

inline finding hardware_fault(const evidence& e) {
  const int code = cuda_code(e);
  if (!is_one_of(code,
                 {cuda_error::ecc_uncorrectable, cuda_error::nvlink_uncorrectable, cuda_error::contained}))
    return {};
  const char* what = code == cuda_error::ecc_uncorrectable
                         ? "The GPU's memory had an uncorrectable ECC error. That is not the program's fault"
                     : code == cuda_error::nvlink_uncorrectable
                         ? "An NVLink had an uncorrectable error. That is not the program's fault"
                         : "The GPU contained an error, which comes from its hardware or from a "
                           "bad access to a peer's memory";
  return found(code == cuda_error::contained ? confidence::possible : confidence::likely, "hardware-fault",
               words("{}; the launch shown was merely running.", what),
               words("Move the job to another GPU, and give the administrator the output of `sudo dmesg | "
                     "grep -i xid` and `{}`.",
                     code == cuda_error::nvlink_uncorrectable ? "nvidia-smi nvlink -e"
                                                              : "nvidia-smi -q -d ECC,ROW_REMAPPER"));
}

CUCTX_DETAIL_COLD_END
