// Loads python/agent.py, and gives it the reports that wait for an exception.
#pragma once

#include "calls.hpp"

namespace library {

/// Its `Agent`; null, with a Python error, if it can't be loaded. The caller holds the GIL.
py_object* agent();

}  // namespace library
