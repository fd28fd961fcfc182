// Overhears the line that the driver prints for a failed assertion. The output itself is left as it is.
#pragma once

#include <cuctx/cuctx.hpp>
#include <optional>

namespace library {

/// `driver` is the real driver's handle. No other thread may be in the driver yet.
void hear_assertions(void* driver);

/// The first that was printed.
std::optional<cuctx::assertion_info> printed_assertion();

}  // namespace library
