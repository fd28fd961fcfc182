// Threads, locks and this process on Linux.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "../strings.hpp"
#include "libc.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

inline int process_id() { return getpid(); }
inline const int process_id_at_load = process_id();
inline std::uint64_t thread_id() { return static_cast<std::uint64_t>(syscall(SYS_gettid)); }
inline const char* program_name() { return program_invocation_name; }
inline char** environment() { return environ; }

inline std::string thread_name() {
  char name[32] = {};
  pthread_getname_np(pthread_self(), name, sizeof name);
  return name;
}

inline std::string host_name() {
  char name[256] = {};
  libc::gethostname(name, sizeof name - 1);
  return name;
}

inline void sleep_for(double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  const timespec span{whole, static_cast<long>((seconds - static_cast<double>(whole)) * 1e9)};
  nanosleep(&span, nullptr);
}

inline double monotonic_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

inline int parent_process_id() { return getppid(); }
inline bool is_thread_gone(std::uint64_t id) {
  return syscall(SYS_tgkill, getpid(), id, 0) != 0 && errno == ESRCH;
}

class mutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
};

/// cuctx's own reads and writes add no point at which the program's thread can be cancelled.
struct uncancelled : immovable {
  uncancelled() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &earlier); }
  ~uncancelled() { pthread_setcancelstate(earlier, &earlier); }
  int earlier = 0;
};

/// A flag that a callback raises. The callback is a function of the C library, because CUDA or a dying
/// thread may call it after the library that registered it was unloaded.
class release_flag {
 public:
  release_flag() { sem_init(&semaphore_, 0, 0); }
  using callback_type = void (*)(void*);
  /// Takes the address of the flag.
  static callback_type callback() {
    return reinterpret_cast<callback_type>(reinterpret_cast<void (*)()>(&sem_post));
  }
  void raise() { sem_post(&semaphore_); }
  /// Lowers the flag; true if it was raised.
  bool take() { return sem_trywait(&semaphore_) == 0; }

 private:
  sem_t semaphore_{};
};

/// One flag for each thread, the same in every library. It is raised while its thread ends.
class thread_slot {
 public:
  thread_slot() { pthread_key_create(&key_, release_flag::callback()); }
  void give_up() const { pthread_key_delete(key_); }
  release_flag* get() const { return static_cast<release_flag*>(pthread_getspecific(key_)); }
  void set(release_flag* flag) const { pthread_setspecific(key_, flag); }

 private:
  pthread_key_t key_{};
};

/// Sets the signals that this thread blocks, until the end of the block.
struct signal_mask : immovable {
  explicit signal_mask(const sigset_t& blocked) { pthread_sigmask(SIG_SETMASK, &blocked, &earlier); }
  ~signal_mask() { pthread_sigmask(SIG_SETMASK, &earlier, nullptr); }
  sigset_t earlier;
};

using thread_handle = pthread_t;
/// The thread takes no signals, which are for the program's own. `inherited` gets the caller's mask.
inline bool start_thread(thread_handle& handle, sigset_t& inherited, void* (*body)(void*), void* argument) {
  sigfillset(&inherited);
  const signal_mask all(inherited);
  inherited = all.earlier;
  return pthread_create(&handle, nullptr, body, argument) == 0;
}
inline void join_thread(thread_handle handle) { pthread_join(handle, nullptr); }
inline void detach_thread(thread_handle handle) { pthread_detach(handle); }
inline void yield_thread() { sched_yield(); }

/// The C library forgets the callback when the library that holds it is unloaded.
inline void call_in_forked_child(void (*callback)()) { pthread_atfork(nullptr, nullptr, callback); }

}  // namespace platform
CUCTX_DETAIL_COLD_END
