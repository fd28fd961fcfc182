// Where each version of CPython keeps what a stack is read from, on 64-bit little-endian Linux.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace library {

/// Offsets and sizes in bytes.
struct python_layout {
  int minor;
  struct {
    std::size_t c_frame;  ///< 0 if there is none. Else `frame` is an offset in it.
    std::size_t frame;
    std::size_t tracer;  ///< The C function of `sys.settrace`, up to 3.11.
  } thread;
  struct {
    std::size_t previous;
    std::size_t code;
    std::size_t instruction;  ///< An index in 3.10; a pointer since.
    std::size_t owner;        ///< Since 3.11.
    std::size_t locals;
  } frame;
  struct {
    std::size_t file;
    std::size_t function;
    std::size_t line_table;
    std::size_t first_line;
    std::size_t first_traceable;  ///< Since 3.11.
    std::size_t version;          ///< 0 if there is none.
    std::size_t size;             ///< The instructions begin here, since 3.11.
    std::size_t argument_count;
  } code;
  struct {
    std::size_t ascii_size;
    std::size_t compact_size;
  } string;

  // These are the same in every version.
  static constexpr std::size_t object_type = 8, object_length = 16;
  static constexpr std::size_t type_size = 32, type_flags = 168;
  static constexpr std::size_t bytes_data = 32, string_state = 32;
  static constexpr std::size_t thread_previous = 0, thread_next = 8, thread_interpreter = 16;
};

/// `version` is as PY_VERSION_HEX, and `runtime` is `_PyRuntime`. Empty if the version isn't known, or if
/// what it publishes about itself disagrees.
std::optional<python_layout> python_layout_of(std::uint32_t version, const void* runtime);

}  // namespace library
