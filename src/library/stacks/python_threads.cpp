#include "python_threads.hpp"

#include <sched.h>

#include <algorithm>
#include <new>
#include <utility>

#include "python_frames.hpp"
#include "python_memory.hpp"

namespace library {
namespace {

/// False if the list changed under the walk, which shows in links that don't lead back.
bool try_to_list(const python_interpreter& python, void* interpreter, thread_list& into) {
  constexpr std::size_t most_threads = 4096;
  into.clear();
  // Since 3.11 the main interpreter is static. Before, only Py_Finalize frees it, long after it clears this
  // flag.
  if (python.is_initialized() == 0) return false;
  auto thread = reinterpret_cast<std::uintptr_t>(python.first_thread(interpreter));
  for (std::uintptr_t previous = 0; thread != 0;) {
    moving_memory memory;
    if (memory.read<std::uintptr_t>(thread + python_layout::thread_previous) != previous ||
        memory.read<void*>(thread + python_layout::thread_interpreter) != interpreter ||
        into.size() == most_threads) {
      return false;
    }
    into.push_back(thread);
    previous = thread;
    thread = memory.read<std::uintptr_t>(thread + python_layout::thread_next);
  }
  return true;
}

/// A thread that runs can give a stack that never was, but hardly the same one twice.
bool read_twice(const python_interpreter& python, std::uintptr_t thread, python_stack& into) {
  python_stack again{};
  python_frames<moving_memory>(python, innermost_frame(python, thread), true).read_stack(into);
  python_frames<moving_memory>(python, innermost_frame(python, thread), true).read_stack(again);
  return into.count != 0 &&
         std::equal(into.places, into.places + into.count, again.places, again.places + again.count);
}

}  // namespace

// A thread that is just starting can hide the rest of the list, so two walks must end at the same thread.
thread_list list_threads(const python_interpreter& python) {
  void* const interpreter = python.main_interpreter();
  thread_list threads;
  std::uintptr_t oldest = 0;
  for (int attempt = 0; interpreter != nullptr && attempt < 64; ++attempt) {
    if (!try_to_list(python, interpreter, threads) || threads.empty()) {
      sched_yield();
    } else if (std::exchange(oldest, threads.back()) == threads.back()) {
      return threads;
    }
  }
  return {};
}

std::uintptr_t innermost_frame(const python_interpreter& python, std::uintptr_t thread) {
  const auto& fields = python.layout.thread;
  moving_memory memory;
  const auto holder = fields.c_frame == 0 ? thread : memory.read<std::uintptr_t>(thread + fields.c_frame);
  return memory.read<std::uintptr_t>(holder + fields.frame);
}

void read_main_thread(python_stack& into) noexcept {
  clear(into);
  const python_interpreter* const python = find_python();
  if (python == nullptr || !python->is_known) return;
  try {
    const thread_list threads = list_threads(*python);
    for (int attempt = 0; attempt < 8 && !threads.empty(); ++attempt) {
      if (read_twice(*python, threads.back(), into)) return;
    }
    clear(into);
  } catch (const std::bad_alloc&) {
    clear(into);
  }
}

}  // namespace library
