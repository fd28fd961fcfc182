// How much cuctx does around a launch, and the default that the build flags choose.
#pragma once
#include "detail/base/enter.hpp"

#include <type_traits>

#include "config.hpp"
#include "detail/base/kinds.hpp"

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

// A macro, so that each call site keeps the default of the file that it was compiled in.
#if defined(CUCTX_MODE)
static_assert(::cuctx::detail::mode_named(CUCTX_DETAIL_QUOTE(CUCTX_MODE)) != ::cuctx::detail::no_mode,
              "-DCUCTX_MODE=" CUCTX_DETAIL_QUOTE(CUCTX_MODE) " is not a mode: use record, trace or sync");
#define CUCTX_DETAIL_MODE     \
  static_cast<::cuctx::mode>( \
      std::integral_constant<int, ::cuctx::detail::mode_named(CUCTX_DETAIL_QUOTE(CUCTX_MODE))>::value)
#elif defined(CUCTX_DEBUG)
#define CUCTX_DETAIL_MODE ::cuctx::mode::sync
#else
#define CUCTX_DETAIL_MODE ::cuctx::mode::trace
#endif

#include "detail/entry/definitions.hpp"
