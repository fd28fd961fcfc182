// The report of a rank's state. Making it calls neither CUDA nor Python, and reads no variable, so it is safe
// on any thread: during a capture, beside a `setenv`, or while the program holds the GIL.
#pragma once

#include <cuctx/detail/model/data.hpp>

#include "../stacks/python_stack.hpp"

namespace library {

/// `process` is what `add_process` gave when the rank began its work.
cuctx::report state_report(const std::vector<cuctx::named_value>& process, const char* left_for);

/// Says where the program stood.
void add_standing(const python_stack& stack, cuctx::report& r);

}  // namespace library
