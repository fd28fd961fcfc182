// The state of the one library in a process that has armed the dump.
#pragma once

#include "../../model/dumped_fault.hpp"
#include "../../record/process.hpp"
#include "sink.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Never destroyed, since the driver may dump while the program exits.
struct dump_trap {
  enum class stage : std::uint8_t {
    waiting,  ///< For the driver to start.
    armed,
    users_own,  ///< The driver follows the user's settings.
    off,
  };

  /// How long an abort waits for the report.
  static constexpr double abort_seconds = 10;

  std::atomic<stage> now{stage::waiting};
  std::string obstacle;  ///< Why it isn't armed. It is written before `now`.
  const std::int64_t asked_at = std::time(nullptr);
  dump_sink sink;
  /// When the driver began its last dump; 0 if it has made none.
  std::atomic<double> begun_at{0};
  std::atomic<bool> is_aborting{false};
  /// When a wait last succeeded with no check for a late fault.
  std::atomic<double> unchecked_at{0};
  std::atomic<bool> sees_waits{false};
  std::atomic<bool> has_refused_profiler{false};

  // These are never freed.
  std::atomic<const std::string*> users_file{nullptr};
  std::atomic<const dumped_fault*> faults[64] = {};  ///< By device.
};

inline dump_trap& this_trap() {
  static auto* const trap = lasting<dump_trap>();
  return *trap;
}

/// This thread's waits are cuctx's own, and need no check.
inline thread_local bool is_in_dump_work = false;

inline bool is_dump_armed() { return this_trap().now == dump_trap::stage::armed; }

/// It is, or nothing has kept it from being armed when the driver starts.
inline bool may_be_armed() {
  const dump_trap::stage now = this_trap().now;
  return now == dump_trap::stage::waiting || now == dump_trap::stage::armed;
}

CUCTX_DETAIL_COLD_END
