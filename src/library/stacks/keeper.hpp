// Gives each record of the history its call stack.
#pragma once

namespace library {

/// From now on, while any watch is on.
void keep_stacks();

}  // namespace library
