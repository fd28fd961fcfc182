// Has a rank leave its state when a peer fails, when it stalls, or when it ends badly. A launcher's signals
// are the program's own, so the state must be in its file before they come. See docs/jobs.md.
#pragma once

#include <atomic>
#include <string>

namespace library {

/// At the first work, which a launcher and most data loaders never give the GPU.
void follow_rank() noexcept;

inline std::atomic<bool> has_new_work{false};

/// At every launch. It rarely writes, so that threads go on sharing the cache line.
inline void note_work() {
  if (!has_new_work.load(std::memory_order_relaxed)) has_new_work.store(true, std::memory_order_relaxed);
}

/// Before the fault's report is made, which gives the peers that much more time.
void tell_peers_of_fault() noexcept;

/// After the report is saved. A rank may abort at once, and its launcher then ends the others.
void give_peers_time() noexcept;

struct uncaught_exception {
  std::string message;
  std::string file;
  int line = 0;
  std::string source;
  bool has_report = false;
};

void leave_state_for(uncaught_exception error) noexcept;

}  // namespace library
