// Records and marks the launches that nobody wrapped. It needs CUPTI's headers to compile, and finds its
// library at run time.
#pragma once

#include <cstdio>
#include <string>

#include "../cuctx.hpp"

CUCTX_BEGIN

/// While it lives, every launch, copy and memset in the process is recorded with the scopes of its thread. If
/// CUPTI is missing or taken, it says so in one line on stderr and does nothing.
class watch {
 public:
  /// With `report_errors`, the handler also gets the first fault and the first refused launch, whoever
  /// catches them.
  enum option : std::uint8_t { record_only, report_errors };

  CUCTX_DETAIL_LOCAL explicit watch(option chosen = record_only);
  CUCTX_DETAIL_LOCAL ~watch();
  watch(const watch&) = delete;
  watch& operator=(const watch&) = delete;

  bool active() const { return watcher_ != nullptr; }

 private:
  bool reports_;
  void* watcher_ = nullptr;
};

CUCTX_END

#if !defined(__CUDA_ARCH__) && !defined(CUCTX_FALLBACK)
#include "../detail/base/enter.hpp"

#include "../detail/entry/watch/watcher.hpp"

#include "../detail/base/leave.hpp"
#endif

CUCTX_BEGIN

#if defined(__CUDA_ARCH__) || defined(CUCTX_FALLBACK)
inline watch::watch(option chosen) : reports_(chosen == report_errors) {
  std::fputs("cuctx: kernels won't be watched: that needs CUDA 12 or later on Linux\n", stderr);
}
inline watch::~watch() = default;
#else
inline watch::watch(option chosen) : reports_(chosen == report_errors) {
  const std::string problem = detail::watcher::only().start(reports_);
  if (problem.empty()) watcher_ = &detail::watcher::only();
  if (!active()) detail::say("kernels won't be watched: " + problem);
}

inline watch::~watch() {
  auto* started = static_cast<detail::watcher*>(watcher_);
  if (started == nullptr) return;
  detail::attempt([&] { started->report_unseen_fault("the end of the watch"); });
  started->stop(reports_);
}
#endif

CUCTX_END
