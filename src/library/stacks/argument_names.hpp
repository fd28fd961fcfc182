// The names of a plain launch's arguments, from its source.
#pragma once

#include <cuctx/launch_info.hpp>
#include <string_view>

namespace library {

/// Renames `#1` and its kin, if exactly one `<<<>>>` stands at `line` of `source`, with as many arguments.
void name_arguments(std::string_view source, int line, cuctx::launch_info& launch);

}  // namespace library
