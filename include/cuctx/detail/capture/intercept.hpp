// Stand-ins for CUDA's functions, visible only inside a checking macro. Each forwards its arguments, keeps
// them if the call fails, and tells the history what a success means.
#pragma once

#include "call.hpp"
#include "fields.hpp"

#if !defined(CUCTX_FALLBACK)
#include "stand_in/driver.hpp"
#include "stand_in/graphs.hpp"
#include "stand_in/libraries.hpp"
#include "stand_in/memory.hpp"
#include "stand_in/streams.hpp"
#endif

#if defined(CUCTX_DISABLE) || defined(CUCTX_FALLBACK)
#define CUCTX_DETAIL_INTERCEPT
#else
#define CUCTX_DETAIL_INTERCEPT                                                                        \
  CUCTX_DETAIL_USE_MEMORY CUCTX_DETAIL_USE_STREAMS CUCTX_DETAIL_USE_GRAPHS CUCTX_DETAIL_USE_OVERLOADS \
      CUCTX_DETAIL_USE_LIBRARIES
#endif
