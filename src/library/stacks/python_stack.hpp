// The Python frames behind a call, read from CPython's memory: with no GIL, no hook and no link to libpython.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

namespace library {

/// Interned, never freed: equal places have one address, also across distinct code objects.
struct python_place {
  std::string_view file;      ///< UTF-8.
  std::string_view function;  ///< UTF-8: co_qualname where there is one, else co_name.
  int line;                   ///< 0 if unknown.
  int column;                 ///< From 1, in bytes of UTF-8; 0 if unknown.
  std::time_t first_seen;     ///< When this file name was first met.
  bool may_run_module;        ///< Its first argument may be a `torch.nn.Module`.
};

/// The objects whose `forward` is running, innermost first: the three innermost and the three outermost. They
/// may be freed at any time, so each is an address with a digest of its type in the top bits. The rest is 0.
struct python_modules {
  static constexpr std::size_t most = 6;
  std::uint64_t marked[most];

  static std::uint64_t mark(std::uintptr_t object, std::uintptr_t type) {
    return object | (type * 0x9e3779b97f4a7c15U & ~address_bits);
  }
  static constexpr std::uint64_t address_bits = (std::uint64_t{1} << 48U) - 1;
};

struct python_stack {
  static constexpr std::size_t most = 256;
  const python_place* places[most];  ///< Innermost first.
  std::size_t count;
  std::size_t cut;  ///< Outer frames past `most`. Counting stops at a bound.
  bool is_full;     ///< The cap on memory refused a place: `count` is 0.
  python_modules modules;
};

/// The calling thread's frames. `count` is 0 if there is no Python, or the thread has no frames.
void read_python_stack(python_stack& into) noexcept;

/// The calling thread's frames, with none of their names read.
struct python_outline {
  static constexpr std::size_t most = 128;
  using choice = std::bitset<most>;

  std::uint64_t digest;  ///< Equal only for stacks with equal places.
  std::size_t count;
  std::uintptr_t frames[most];
};

/// Code objects have versions from Python 3.12, which begin anew when a program restarts Python. So outlines
/// are given only between these two calls, and never again.
void begin_python_outlines() noexcept;
void end_python_outlines() noexcept;

/// False if only `read_python_stack` can tell this stack.
bool read_python_outline(python_outline& into) noexcept;

/// `running` has the frames whose places `may_run_module`.
python_modules modules_in(const python_outline& outline, const python_outline::choice& running) noexcept;

/// The frames of the one other thread that waits in PyTorch's `backward()`. False with none, or several.
bool read_backward_caller(python_stack& into) noexcept;

/// The frames of Python's main thread, for another thread. `count` is 0 if they don't stand still.
void read_main_thread(python_stack& into) noexcept;

/// An address inside the interpreter's own binary; null if the process has no Python.
const void* python_code() noexcept;

/// Whether other threads may be waiting for this one to release the GIL.
bool may_hold_gil() noexcept;

/// Empty, or one sentence when the process has an interpreter that isn't known.
std::string python_problem();

}  // namespace library
