// Reads from a function's unwind information how its frame is laid out. The unwinder tells where a frame
// ended this time, but not whether it always ends there.
#pragma once

#include <cstdint>

namespace library {

/// For x86-64, at one call. A frame's end is what DWARF calls its CFA, and the return address lies below it.
struct frame_rule {
  /// GCC stores the end of a frame that it realigns, as in cuBLAS, at an offset from the frame pointer.
  enum class ending { unknown, outermost, from_stack_pointer, from_frame_pointer, stored };
  enum class keeping { unknown, untouched, saved, saved_at_frame_pointer };

  ending end = ending::unknown;
  std::int64_t end_offset = 0;
  keeping frame_pointer = keeping::untouched;  ///< The caller's.
  std::int64_t saved_offset = 0;               ///< From the frame's end, or its frame pointer.
};

frame_rule rule_at(std::uintptr_t return_address) noexcept;

}  // namespace library
