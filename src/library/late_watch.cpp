// The C interface to the watch that uses CUPTI.
#pragma GCC visibility push(default)
#include <cuctx/cuctx.h>
#pragma GCC visibility pop

#include <cuctx/cuctx.hpp>

#include "stacks/keeper.hpp"

#if CUCTX_HAS_CUPTI
#include <cuctx/detail/entry/watch/cupti_watch.hpp>

const char* cuctx_watch_start() {
  static thread_local std::string problem;
  const bool tried = cuctx::detail::attempt([] {
    library::keep_stacks();
    problem = cuctx::detail::cupti_watch::start(false);
  });
  return !tried ? "there is no memory" : problem.empty() ? nullptr : problem.c_str();
}

void cuctx_watch_stop() { cuctx::detail::cupti_watch::stop(false); }
#else
const char* cuctx_watch_start() { return "this cuctx was built without CUPTI's headers"; }
void cuctx_watch_stop() {}
#endif
