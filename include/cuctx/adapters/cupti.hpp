// Records and marks the launches that nobody wrapped. It needs CUPTI's headers to compile, and finds its
// library at run time.
#pragma once

#include <cstdio>
#include <string>

#include "../cuctx.hpp"

CUCTX_BEGIN

/// While it lives, every launch, copy and memset in the process is recorded with its arguments and the scopes
/// of its thread, and with its call stack if libcuctx.so can be loaded. If CUPTI is missing or taken, it says
/// so in one line on stderr and does nothing. Under `cuctx run` it needs no CUPTI.
class watch {
 public:
  /// With `report_errors`, the handler also gets the first fault and the first refused launch, whoever
  /// catches them.
  enum option : std::uint8_t { record_only, report_errors };

  CUCTX_DETAIL_LOCAL explicit watch(option chosen = record_only);
  CUCTX_DETAIL_LOCAL ~watch();
  watch(const watch&) = delete;
  watch& operator=(const watch&) = delete;

  bool active() const { return active_; }

 private:
  bool reports_;
  bool active_ = false;
};

CUCTX_END

#if !defined(__CUDA_ARCH__) && !defined(CUCTX_FALLBACK)
#include "../detail/base/enter.hpp"

#include "../detail/entry/watch/cupti_watch.hpp"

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
  const std::string problem = detail::cupti_watch::start(reports_);
  active_ = problem.empty();
  if (!active_) detail::say("kernels won't be watched: " + problem);
}

inline watch::~watch() {
  if (active_) detail::cupti_watch::stop(reports_);
}
#endif

CUCTX_END
