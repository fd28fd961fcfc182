// Loads python/agent.py, and gives it the reports that wait for an exception.
#pragma once

#include <cuctx/cuctx.hpp>

#include "calls.hpp"

namespace library {

/// Its `Agent`; null, with a Python error, if it can't be loaded. The caller holds the GIL.
py_object* agent();

/// The report is printed unless an exception shows it, or the program handles a refusal.
void offer_to_exceptions(const cuctx::detail::shared_report& r);
/// A refusal is on offer only until it is claimed or printed.
bool has_offer();

/// A few lines for the errors that follow from a fault.
std::string brief_of(const cuctx::report& r);

}  // namespace library
