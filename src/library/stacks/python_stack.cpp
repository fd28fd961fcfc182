#include "python_stack.hpp"

#include <atomic>

#include "python_frames.hpp"
#include "python_memory.hpp"

namespace library {
namespace {

/// Py_Finalize frees the states of daemon threads while those run without the GIL, but first it clears this
/// flag. So what was read before the flag is seen still set is sound. It leaves their frames alone.
bool is_still_running(const python_interpreter& python) {
  std::atomic_thread_fence(std::memory_order_acquire);
  return python.is_initialized() != 0;
}

}  // namespace

void read_python_stack(python_stack& into) noexcept {
  clear(into);
  const python_interpreter* const python = find_python();
  if (python == nullptr || !python->is_known || !is_still_running(*python)) return;
  const kept_errno kept;
  const auto thread = reinterpret_cast<std::uintptr_t>(python->this_thread());
  if (thread == 0) return;
  const auto& fields = python->layout.thread;
  const bool is_main =
      still_memory::read<void*>(thread + python_layout::thread_interpreter) == python->main_interpreter();
  const auto holder =
      fields.c_frame == 0 ? thread : still_memory::read<std::uintptr_t>(thread + fields.c_frame);
  if (holder == 0 || !is_still_running(*python)) return;
  const auto innermost = still_memory::read<std::uintptr_t>(holder + fields.frame);
  if (is_still_running(*python)) python_frames<still_memory>(*python, innermost, is_main).read_stack(into);
}

const void* python_code() noexcept {
  const python_interpreter* const python = find_python();
  return python == nullptr ? nullptr : python->code;
}

bool may_hold_gil() noexcept {
  const python_interpreter* const python = find_python();
  return python != nullptr && python->holds_gil != nullptr && python->holds_gil() != 0;
}

std::string python_problem() {
  const python_interpreter* const python = find_python();
  if (python == nullptr || python->is_known) return {};
  return std::string("Python frames aren't shown: this is ") + python->name +
         ", and cuctx reads only the standard builds of CPython 3.10 to 3.14, with the GIL.";
}

}  // namespace library
