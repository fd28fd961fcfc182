// The mode that the build flags choose.
#pragma once

#include <type_traits>

#include "kinds.hpp"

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
