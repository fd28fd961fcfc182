// Puts a report in the words of a reader who wrote no kernel.
#pragma once

#include <cuctx/cuctx.hpp>

namespace library {

/// Adds the printed assertion, the module, and the cause with its bad value. Then it suits the advice.
void explain_for_pytorch(cuctx::report& r);

/// Replaces the fixes and steps that only a kernel's author could follow.
void suit_advice(cuctx::report& r);

}  // namespace library
