// A rank's own thread among the program's threads and processes.
#pragma once

#include <functional>
#include <string>

namespace library {

/// It tells other processes which rank this is: /proc/PID/environ lacks what a program has set itself. A rank
/// may start the other ranks, as Lightning does, or a job of its own.
std::string rank_thread_name(const std::string& report_pattern);

/// A helper that a rank starts has the same variables, but its end is not the rank's.
bool is_helper_of_rank(const std::string& thread_name);

/// After `pthread_exit` in `main`, a process ends with its last thread.
bool is_last_thread();

/// Runs `work` with descriptors that the program doesn't share, and drops its exception. A program may close
/// all of its own, count on the lowest, or hold a lock on a source file, which any `close` of that would end.
void with_own_descriptors(std::function<void()> work);

}  // namespace library
