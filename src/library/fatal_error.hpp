// The report of an error that the program might have handled, but that has ended it.
#pragma once

#include <cuctx/cuctx.hpp>
#include <string_view>

namespace library {

/// The driver has just refused `bytes` of memory; 0 if their number isn't known.
void note_shortage(std::uint64_t bytes);

/// From an exception's message and place. Null unless the message names a status whose cause cuctx finds.
cuctx::detail::shared_report report_fatal_error(std::string_view message, std::string_view file, int line,
                                                std::string_view source);

}  // namespace library
