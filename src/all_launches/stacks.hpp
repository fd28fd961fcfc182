// The stacks of plain launches, where no watch takes them.
#pragma once

#include <cuctx/cuctx.hpp>
#include <cuctx/detail/record/process.hpp>

namespace library {

/// At its first call it makes the binary stay loaded, since records will point into it.
CUCTX_DETAIL_LOCAL const cuctx::detail::stack_keeper* linked_keeper() noexcept;

}  // namespace library
