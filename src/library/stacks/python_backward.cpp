// Finds the thread that waits in PyTorch's backward(), among threads that run, start and end meanwhile.
#include <new>
#include <optional>

#include "python_frames.hpp"
#include "python_memory.hpp"
#include "python_stack.hpp"
#include "python_threads.hpp"

namespace library {
namespace {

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
