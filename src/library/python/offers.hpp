// The reports that wait for the exception of their error.
#pragma once

#include <cuctx/cuctx.hpp>

namespace library {

/// Never freed, as another thread may be reading it. A process makes a few hundred at most.
struct offer {
  bool is_fault;
  std::string text, brief, json;
};

/// The report is printed unless an exception shows it, or the program handles a refusal.
void offer_to_exceptions(const cuctx::detail::shared_report& r);

/// A refusal is on offer until it is claimed, for a few seconds at most.
bool has_offer();
bool has_fault_offer();

/// The fault's offer, or that of the refusal behind an exception of this thread's, or null. `places` has the
/// exception's stack, each frame as "FILE:LINE" between line ends.
const offer* claim_offer(std::string_view message, std::string_view places);

/// A few lines for the errors that follow from a fault.
std::string brief_of(const cuctx::report& r);

}  // namespace library
