#include "python_stack.hpp"

#include <atomic>
#include <optional>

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

/// Empty if the calling thread has no frames that can be read.
std::optional<python_frames<still_memory>> own_frames() {
  const python_interpreter* const python = find_python();
  if (python == nullptr || !python->is_known || !is_still_running(*python)) return {};
  const auto thread = reinterpret_cast<std::uintptr_t>(python->this_thread());
  if (thread == 0) return {};
  const auto& fields = python->layout.thread;
  const bool is_main =
      still_memory::read<void*>(thread + python_layout::thread_interpreter) == python->main_interpreter();
  const auto holder =
      fields.c_frame == 0 ? thread : still_memory::read<std::uintptr_t>(thread + fields.c_frame);
  if (holder == 0 || !is_still_running(*python)) return {};
  const auto innermost = still_memory::read<std::uintptr_t>(holder + fields.frame);
  if (!is_still_running(*python)) return {};
  return python_frames<still_memory>(*python, innermost, is_main);
}

enum class outlines : std::uint8_t { not_yet, given, no_longer };
std::atomic<outlines> of_process{outlines::not_yet};

}  // namespace

void read_python_stack(python_stack& into) noexcept {
  clear(into);
  const kept_errno kept;
  if (auto frames = own_frames()) frames->read_stack(into);
}

void begin_python_outlines() noexcept {
  outlines expected = outlines::not_yet;
  of_process.compare_exchange_strong(expected, outlines::given);
}

void end_python_outlines() noexcept { of_process = outlines::no_longer; }

bool read_python_outline(python_outline& into) noexcept {
  if (of_process.load(std::memory_order_relaxed) != outlines::given) return false;
  into.count = 0;
  auto frames = own_frames();
  return !frames || frames->read_outline(into);
}

python_modules modules_in(const python_outline& outline, const python_outline::choice& running) noexcept {
  python_modules modules{};
  python_frames<still_memory> frames(*find_python(), 0, true);
  for (std::size_t i = 0; i < outline.count; ++i) {
    if (running[i]) frames.add_module_of(outline.frames[i], modules);
  }
  return modules;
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
