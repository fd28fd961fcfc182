// The libraries that a binary needs.
#pragma once

#include <cuctx/detail/collect/libraries.hpp>

namespace command {

/// Adds a file, and all that it needs. NVIDIA's libraries choose among their own modules, so they are listed
/// and not judged.
void add_with_dependencies(cuctx::machine_info& m, cuctx::detail::binary_file root);

}  // namespace command
