// The runtime refuses a kernel that has no code for the device before it asks the driver to launch it.
#pragma once

#include <cuctx/detail/entry/watch/made_call.hpp>

namespace library {

/// For a call that has loaded code, or failed. Reports the failure if it is such a refusal.
void follow_loading(cuctx::detail::thread_state& thread, const cuctx::detail::made_call& call, int status);

}  // namespace library
