// An assertion for device code whose values end up in the report.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/assertion.hpp"
#include "dtype.hpp"

#if defined(__CUDACC__)
#define CUCTX_DETAIL_THIS_FILE ::cuctx::detail::this_file
#else
#define CUCTX_DETAIL_THIS_FILE void
#endif

#if defined(CUCTX_DISABLE)
#define CUCTX_DETAIL_FAILS(condition) (false && !(condition))
#else
#define CUCTX_DETAIL_FAILS(condition) CUCTX_DETAIL_UNLIKELY(!(condition))
#endif

// clang-format off
#if defined(CUCTX_DISABLE) || defined(CUCTX_FALLBACK)
#define CUCTX_DETAIL_ON_FAILURE(condition, names) ::cuctx::detail::plain_assertion{condition, __FILE__, __LINE__}
#else
#define CUCTX_DETAIL_ON_FAILURE(condition, names) \
  ::cuctx::detail::failed_assertion<CUCTX_DETAIL_THIS_FILE>{{condition, names, __FILE__, __func__, __LINE__}}
#endif
// clang-format on

/// `CUCTX_DEVICE_ASSERT(id < rows, id, rows)`. Up to 16 values, evaluated only on failure. For that the
/// preprocessor must find the condition's end, so one that holds a template's comma needs parentheses.
#define CUCTX_DEVICE_ASSERT(condition, ...)                                                       \
  (CUCTX_DETAIL_FAILS(condition) ? CUCTX_DETAIL_ON_FAILURE(#condition, #__VA_ARGS__)(__VA_ARGS__) \
                                 : static_cast<void>(0))

#include "detail/base/leave.hpp"
