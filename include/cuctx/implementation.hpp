// The definitions behind the public headers. Header-only, every file compiles them; with CUCTX_SEPARATE, only
// the one that defines CUCTX_IMPLEMENTATION does.
#pragma once
#include "detail/base/enter.hpp"

#include "config.hpp"
#include "detail/entry/format.hpp"
#include "detail/entry/handler.hpp"
#include "detail/entry/report.hpp"
#include "detail/entry/tensor.hpp"

#if defined(CUCTX_FALLBACK)
#include "detail/entry/fallback.hpp"
#else
#include "detail/entry/audit.hpp"
#include "detail/entry/check.hpp"
#include "detail/entry/graphs.hpp"
#include "detail/entry/intercept.hpp"
#include "detail/entry/launch.hpp"
#include "detail/entry/libraries.hpp"
#include "detail/entry/process.hpp"
#include "detail/entry/scope.hpp"
#include "detail/entry/state.hpp"
#include "detail/entry/synchronize.hpp"
#include "detail/entry/watchdog.hpp"
#if defined(CUCTX_DUMP) && !defined(CUCTX_DISABLE)
#include "detail/entry/dump/at_start.hpp"
#endif
#endif

#include "detail/base/leave.hpp"
