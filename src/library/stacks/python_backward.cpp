// Finds the thread that waits in PyTorch's backward(), among threads that run, start and end meanwhile.
#include <sched.h>

#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "python_frames.hpp"
#include "python_memory.hpp"
#include "python_stack.hpp"

namespace library {
namespace {

using thread_list = std::vector<std::uintptr_t>;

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

/// Empty if it can't be read. A thread that is just starting can hide the rest of the list, so two walks must
/// end at the same thread.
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

/// Whether `path` is `tail`, or ends with a slash and `tail`.
bool ends_with_path(const python_string& path, std::string_view tail) {
  if (path.length() < tail.size()) return false;
  std::size_t index = path.length() - tail.size();
  if (index > 0 && path[index - 1] != '/') return false;
  for (const char character : tail) {
    if (path[index++] != static_cast<char32_t>(character)) return false;
  }
  return true;
}

/// Since PyTorch 2.3 the older functions call the newer one, so a thread that is in them isn't waiting yet.
enum class backward_entry { none, older, newer };

backward_entry entry_at(const python_interpreter& python, std::uintptr_t frame) {
  python_frames<moving_memory> frames(python, frame, true);
  python_source source;
  if (!frames.advance() || !frames.read_source(source)) return backward_entry::none;
  const auto is = [&](std::string_view function, std::string_view file) {
    return source.function == python_string{function, 1} && ends_with_path(source.file, file);
  };
  if (is("_engine_run_backward", "torch/autograd/graph.py")) return backward_entry::newer;
  constexpr std::string_view package = "torch/autograd/__init__.py";
  return is("backward", package) || is("grad", package) ? backward_entry::older : backward_entry::none;
}

struct backward_caller {
  std::uintptr_t thread = 0;
  std::uintptr_t frame = 0;
  backward_entry entry = backward_entry::none;
};

std::optional<backward_caller> find_caller(const python_interpreter& python) {
  const auto own = reinterpret_cast<std::uintptr_t>(python.this_thread());
  backward_caller best;
  bool is_alone = false;
  for (const std::uintptr_t thread : list_threads(python)) {
    if (thread == own || thread == best.thread) continue;
    const std::uintptr_t frame = innermost_frame(python, thread);
    const backward_entry entry = entry_at(python, frame);
    if (entry < best.entry) continue;
    is_alone = entry > best.entry;
    best = {thread, frame, entry};
  }
  if (!is_alone) return {};
  return best;
}

bool read_caller(const python_interpreter& python, python_stack& into) {
  const std::optional<backward_caller> caller = find_caller(python);
  if (!caller) return false;
  python_frames<moving_memory>(python, caller->frame, true).read_stack(into);
  // The frames were only sound if the thread went on waiting.
  if (innermost_frame(python, caller->thread) != caller->frame ||
      entry_at(python, caller->frame) != caller->entry) {
    clear(into);
  }
  return into.count != 0;
}

}  // namespace

bool read_backward_caller(python_stack& into) noexcept {
  clear(into);
  const python_interpreter* const python = find_python();
  if (python == nullptr || !python->is_known || python->is_initialized() == 0) return false;
  const kept_errno kept;
  try {
    return read_caller(*python, into);
  } catch (const std::bad_alloc&) {
    clear(into);
    return false;
  }
}

}  // namespace library
