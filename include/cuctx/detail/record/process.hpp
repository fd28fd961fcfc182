// The state that all libraries of a process share, and each thread's part of it. It lasts as long as the
// process.
#pragma once

#include "history.hpp"
#include "settings.hpp"

CUCTX_BEGIN
struct launch_info;
struct report;
CUCTX_END

CUCTX_DETAIL_BEGIN

struct stack_keeper;

/// The section of a call stack. Its parts are the keeper's, and last as long as the process.
struct kept_stack {
  section_head head;
  const stack_keeper* keeper;
  const void* parts[11];
  std::uint64_t occurrence;
};

/// Reads call stacks, for a watch or for cuctx::all_launches. It lies in a binary that is never unloaded.
struct stack_keeper {
  /// It counts the launch as one more of `kernel` at `where`, unless that is null.
  bool (*take)(const site* where, const known_kernel* kernel, kept_stack& into) noexcept;
  void (*describe)(const kept_stack& kept, launch_info& into);
  /// Adds what only that library knows, such as PyTorch's causes.
  void (*finish)(report& r);
};

struct inquiry;

/// Reads the driver's dump. It lies in the library that asked for one, which is never unloaded.
struct dump_keeper {
  bool (*is_armed)();
  // These two are false if they failed. `records` holds those of the inquiry's launches.
  bool (*observe)(inquiry& q, const std::string& records);
  bool (*explain)(const inquiry& q, report& r);
  /// Why the dump won't be armed, or null.
  const char* (*obstacle)();
};

/// In `sync` mode, a thread's last launch that no macro saw.
struct unchecked_launch {
  struct context_event {
    context_event* next;
    std::uint64_t context_id;
    CUevent ended;
  };

  bool is_new;
  moment order;
  const lane* streams_lane;
  std::uint64_t stream_id;
  context_event* events;  // One for each context that the thread has launched in.
  const context_event* end;
  launch_request request;
  const known_kernel* kernel;
  section_head arguments;
  char items[max_argument_bytes];
};

/// Handed to a new thread when its own is gone.
struct thread_state : scope_stack, platform::release_flag {
  thread_state* next = nullptr;
  std::uint64_t id = 0;
  std::uint64_t serial = 0;  // Unlike the id, never reused.
  int mode = no_mode;
  bool ruling = false;
  int open_groups = 0;  // Of NCCL's, as far as checks tell.
  context_entry* context = nullptr;
  enclosing_launch enclosing{};
  unchecked_launch* unchecked = nullptr;
  int own_work = 0;                 // While positive, CUDA calls are cuctx's own.
  std::string borrowed;             // The sections of scopes that were lent to it,
  std::uint64_t borrowed_from = 0;  // and the loan that they are a copy of.
};

/// The scopes of a thread that waits while others work for it.
struct scope_loan {
  std::string borrowers;  // How the names of those threads begin.
  std::string sections;
  scope_loan* next;
};

struct process {
  /// What checks have seen of a library's handles.
  enum library_setup : std::uint8_t { made_handle = 1, set_stream = 2 };

  settings chosen;
  history recorded;
  platform::thread_slot thread_key;
  std::atomic<thread_state*> threads{nullptr};
  std::atomic<std::uint64_t> threads_seen{0};
  std::atomic<site*> sites{nullptr};
  std::atomic<bool> watchdog_started{false};
  std::atomic<bool> terminate_hooked{false};
  std::atomic<bool> warned_of_scope{false};
  std::atomic<int> watches{0};           // Subscribed now.
  std::atomic<bool> interposed{false};   // By `cuctx run`, whose watch never ends.
  std::atomic<bool> is_bypassed{false};  // Some work may have reached the driver behind that watch.
  std::atomic<const stack_keeper*> stacks{nullptr};         // That of a watch.
  std::atomic<const stack_keeper*> linked_stacks{nullptr};  // That of some binary's cuctx::all_launches.
  std::atomic<std::uint8_t> library_setups[working_libraries] = {};
  std::atomic<const dump_keeper*> dump{nullptr};
  std::atomic<bool> has_watchdog{false};
  /// Under `cuctx run`, puts a report on a Python exception. It takes the object, with the GIL.
  std::atomic<void (*)(void*)> attach{nullptr};
  /// Under `cuctx run`, the last kernel's end mark may be waiting for the program's next call.
  std::atomic<void (*)() noexcept> enqueue_late_mark{nullptr};
  int id = platform::process_id();

  platform::mutex loans_lock;
  scope_loan* lent = nullptr;
  std::atomic<std::uint64_t> loan{0};  // Changes with `lent`.
};

/// It bypasses operator new, which the program may have replaced with code that opens a scope.
template <class T>
T* lasting() {
  void* memory = std::aligned_alloc(128, (sizeof(T) + 127) / 128 * 128);
  if (memory == nullptr) platform::no_memory();
  return new (memory) T();
}

inline std::atomic<process*> cached_process{nullptr};

// Defined in entry/. The first two throw if there is no memory.
process& join_process();
thread_state& join_thread();
void start_watchdog_from_setting();
/// Returns the process's keeper, which is the first that was offered. It reads no setting.
const dump_keeper* keep_dumps(const dump_keeper* offered);

inline process& this_process() {
  process* known = cached_process.load(std::memory_order_acquire);
  return CUCTX_DETAIL_UNLIKELY(known == nullptr) ? join_process() : *known;
}

inline history& this_history() { return this_process().recorded; }

inline void enqueue_late_mark() {
  const auto enqueue = this_process().enqueue_late_mark.load(std::memory_order_relaxed);
  if (CUCTX_DETAIL_UNLIKELY(enqueue != nullptr)) enqueue();
}

inline bool is_dumping_faults() {
  const dump_keeper* keeper = this_process().dump.load(std::memory_order_relaxed);
  return CUCTX_DETAIL_UNLIKELY(keeper != nullptr) && keeper->is_armed();
}

inline thread_state& this_thread() {
  scope_stack* known = cached_scope_stack;
  return CUCTX_DETAIL_UNLIKELY(known == nullptr) ? join_thread() : static_cast<thread_state&>(*known);
}

/// Tells a watch that the CUDA calls in this block aren't the program's.
class own_work : immovable {
 public:
  explicit own_work(thread_state& thread = this_thread()) : thread_(thread) { ++thread_.own_work; }
  ~own_work() { --thread_.own_work; }

 private:
  thread_state& thread_;
};

CUCTX_DETAIL_END
