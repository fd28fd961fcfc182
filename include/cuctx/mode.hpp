// How much cuctx does around a launch, and the default that the build flags choose.
#pragma once
#include "detail/base/enter.hpp"

#include "config.hpp"
#include "detail/base/default_mode.hpp"

CUCTX_DETAIL_BEGIN
/// Holds a `mode` or `no_mode`; returns the one that it replaces.
int exchange_thread_mode(int replacement) noexcept;
CUCTX_DETAIL_END

CUCTX_BEGIN

/// Sets the mode of this thread until the end of the block, whatever the flags and the environment say.
class mode_guard {
 public:
  CUCTX_DETAIL_INLINE explicit mode_guard(mode m) noexcept
      : previous_(detail::exchange_thread_mode(static_cast<int>(m))) {}
  CUCTX_DETAIL_INLINE ~mode_guard() { detail::exchange_thread_mode(previous_); }
  mode_guard(const mode_guard&) = delete;
  mode_guard& operator=(const mode_guard&) = delete;

 private:
  int previous_;
};

CUCTX_END

#include "detail/entry/definitions.hpp"
