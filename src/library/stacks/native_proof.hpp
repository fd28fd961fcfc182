// The words of a stack that decide its path, so that a later call can compare them and not unwind.
//
// A frame's return address and stack pointer fix where it ends, unless its size varies: then its frame
// pointer does, which an inner frame has saved. The words are therefore each return address, each such
// pointer, and the stored end of each realigned frame, innermost first. While all so far match, the next is
// one that the unwinder would read too. So it is mapped, and is no leftover of an earlier call.
#pragma once

#include <cstddef>
#include <cstdint>

namespace library {

#if defined(__x86_64__) && defined(__LP64__)
constexpr bool has_stack_proofs = true;
#else
constexpr bool has_stack_proofs = false;
#endif

struct stack_word {
  const std::uintptr_t* place;
  std::uintptr_t value;
};

inline bool all_match(const stack_word* words, std::size_t count) {
  for (const stack_word* word = words; word != words + count; ++word)
    if (*word->place != word->value) return false;
  return true;
}

/// Collects the words during a real unwind.
class stack_proof {
 public:
  static constexpr std::size_t most_words = 400;

  /// It begins at the caller of the function whose frame pointer is `frame`. With no `room`, it proves
  /// nothing.
  stack_proof(const void* frame, stack_word* room) noexcept;

  /// Takes each frame that the unwinder finds, innermost first.
  void add_frame(std::uintptr_t return_address, std::uintptr_t stack_pointer) noexcept;
  void give_up() { words_ = nullptr; }

  /// Zero if the stack can't be told by its words.
  std::size_t size() const { return words_ != nullptr ? count_ : 0; }

 private:
  void add_word(std::uintptr_t place, std::uintptr_t value);

  stack_word* words_;
  std::size_t count_ = 0;
  // Of the last frame:
  std::uintptr_t return_address_ = 0;
  std::uintptr_t stack_pointer_;
  std::uintptr_t frame_pointer_place_;  ///< Zero if unknown.
};

}  // namespace library
