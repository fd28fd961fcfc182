// The symbols and lines of one file, loaded or not, as GCC's libbacktrace reads them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "native_file.hpp"
#include "native_stack.hpp"

struct backtrace_state;

namespace library {

/// For one thread at a time. libbacktrace never frees what it has read.
class debug_info {
 public:
  /// Frames with a mangled function, a file and a line, innermost first, and at least one. `file` must be the
  /// same binary each time.
  std::vector<native_frame> frames_at(const binary_file& file, std::uint64_t offset);

 private:
  struct reading {
    backtrace_state* state = nullptr;
    file_stamp stamp{};
    std::string path;  ///< The state points to it.
    int attempts = 0;
  };
  reading read_;
};

}  // namespace library
