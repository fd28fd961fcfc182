// Guards, and steps whose failure must not become the program's.
#pragma once

#include <exception>

#include "config.hpp"

CUCTX_DETAIL_BEGIN

/// The base of a guard, which belongs to its block.
struct immovable {
  immovable() = default;
  immovable(const immovable&) = delete;
  immovable& operator=(const immovable&) = delete;
};

/// Runs `step`; false if it threw. The cancellation of a thread, which is no C++ exception, passes through.
template <class Step>
CUCTX_DETAIL_INLINE bool attempt(Step&& step) {
#if CUCTX_DETAIL_EXCEPTIONS
  try {
    step();
  } catch (...) {
    if (!std::current_exception()) throw;
    return false;
  }
#else
  step();
#endif
  return true;
}

CUCTX_DETAIL_END
