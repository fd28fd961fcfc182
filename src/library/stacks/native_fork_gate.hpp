// Keeps a fork apart from the taking of stacks. glibc doesn't release the lock of dl_iterate_phdr in a child,
// whose next dlopen would hang if another thread had held it.
#pragma once

namespace library {

/// A fork waits until there is none of these, and a new one waits for the fork.
class fork_delay {
 public:
  fork_delay() noexcept;
  ~fork_delay();
  fork_delay(const fork_delay&) = delete;
  fork_delay& operator=(const fork_delay&) = delete;
};

}  // namespace library
