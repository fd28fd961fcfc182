// Gives each record of the history its call stack.
#pragma once

namespace library {

/// From now on, while any watch is on.
void keep_stacks();

/// Whether this thread is one of those that run PyTorch's `backward()` for others.
bool is_autograd_thread();

/// While it is set, this thread's reports on a Python program have no native frames, operators or counts.
bool& describes_only_python();

}  // namespace library
