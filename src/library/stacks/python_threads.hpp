// Reads the states of Python's other threads, which run, start and end meanwhile.
#pragma once

#include <cstdint>
#include <vector>

#include "python_interpreter.hpp"

namespace library {

using thread_list = std::vector<std::uintptr_t>;

/// Those of the main interpreter, the oldest last. Empty if it can't be read.
thread_list list_threads(const python_interpreter& python);

std::uintptr_t innermost_frame(const python_interpreter& python, std::uintptr_t thread);

}  // namespace library
