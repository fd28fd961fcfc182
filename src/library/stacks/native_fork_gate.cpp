#include "native_fork_gate.hpp"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>

namespace library {
namespace {

std::atomic<int> delays{0};
std::atomic<int> forks{0};

/// It gives up after a second, because the other side may need a lock that this thread holds.
bool wait_for_none(const std::atomic<int>& count) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (count.load() > 0) {
    if (std::chrono::steady_clock::now() > limit) return false;
    sched_yield();
  }
  return true;
}

void before_fork() {
  ++forks;
  wait_for_none(delays);
}

void in_parent() { --forks; }

void in_child() {
  forks = 0;
  delays = 0;
}

[[maybe_unused]] const int follows_forks = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

fork_delay::fork_delay() noexcept {
  ++delays;
  for (bool patient = true; patient && forks.load() > 0; ++delays) {
    --delays;
    patient = wait_for_none(forks);
  }
}

fork_delay::~fork_delay() { --delays; }

}  // namespace library
