// Reads from a function's unwind information how its frame is laid out. The unwinder tells where a frame
// ended this time, but not whether it always ends there.
#pragma once

#include <cstdint>

namespace library {

/// For x86-64, at one call. A frame's end is what DWARF calls its CFA, and the return address lies below it.
struct frame_rule {
  enum class ending { unknown, outermost, from_stack_pointer, from_frame_pointer };
  enum class keeping { unknown, untouched, saved };

  ending end = ending::unknown;
  std::int64_t end_offset = 0;
  keeping frame_pointer = keeping::untouched;  ///< The caller's.
  std::int64_t saved_offset = 0;               ///< From the frame's end.
};

frame_rule rule_at(std::uintptr_t return_address) noexcept;

}  // namespace library
