// A text for a process that calls `abort`, as a failed check in C does.
#pragma once

#include <string>

namespace library {

/// Replaces the text. While there is one, SIGABRT prints it and then goes to the program's own handler. Calls
/// must not overlap.
void print_at_abort(const std::string& text);

}  // namespace library
