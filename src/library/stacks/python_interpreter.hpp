// Finds the process's Python, and tells whether its memory can be read.
#pragma once

#include <cerrno>
#include <cstdint>

#include "python_layout.hpp"

namespace library {

struct python_interpreter {
  const void* code;    ///< An address in its binary.
  void* binary;        ///< For `dlsym`.
  char name[48];       ///< "Python 3.9.18"
  int (*holds_gil)();  ///< Null for PyPy.
  bool is_known;       ///< If not, what follows must not be used.
  python_layout layout;
  std::uintptr_t code_type, string_type, bytes_type, cell_type;
  // None of these needs the GIL.
  int (*is_initialized)();
  void* (*this_thread)();
  void* (*main_interpreter)();
  void* (*first_thread)(void* interpreter);
};

/// Null if the process has none. One that is loaded later is found within a tenth of a second, and stays
/// loaded.
const python_interpreter* find_python() noexcept;

/// A launch must leave `errno` as the program had it.
class kept_errno {
 public:
  kept_errno() = default;
  ~kept_errno() { errno = earlier_; }
  kept_errno(const kept_errno&) = delete;
  kept_errno& operator=(const kept_errno&) = delete;

 private:
  int earlier_ = errno;
};

}  // namespace library
