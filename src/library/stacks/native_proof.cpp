#include "native_proof.hpp"

#include "native_frame_rule.hpp"

namespace library {
namespace {

constexpr std::uintptr_t word_size = sizeof(std::uintptr_t);

}  // namespace

stack_proof::stack_proof(const void* frame, stack_word* room) noexcept
    : words_(room),
      stack_pointer_(reinterpret_cast<std::uintptr_t>(frame) + 2 * word_size),
      frame_pointer_place_(reinterpret_cast<std::uintptr_t>(frame)) {}

void stack_proof::add_frame(std::uintptr_t return_address, std::uintptr_t stack_pointer) noexcept {
  using ending = frame_rule::ending;
  using keeping = frame_rule::keeping;
  if (words_ == nullptr) return;
  if (count_ == 0) {
    // The frames that do the unwinding won't be there next time.
    if (stack_pointer != stack_pointer_) return;
  } else {
    const frame_rule rule = rule_at(return_address_);
    const std::uintptr_t base = stack_pointer - static_cast<std::uintptr_t>(rule.end_offset);
    if (rule.end == ending::outermost && return_address == 0) return;
    if (rule.end == ending::stored && frame_pointer_place_ != 0) {
      const auto frame_pointer = *reinterpret_cast<const std::uintptr_t*>(frame_pointer_place_);
      add_word(frame_pointer_place_, frame_pointer);
      add_word(frame_pointer + static_cast<std::uintptr_t>(rule.end_offset), stack_pointer);
      if (rule.frame_pointer == keeping::saved_at_frame_pointer)
        frame_pointer_place_ = frame_pointer + static_cast<std::uintptr_t>(rule.saved_offset);
    } else if (rule.end == ending::from_frame_pointer) {
      add_word(frame_pointer_place_, base);
    } else if (rule.end != ending::from_stack_pointer || base != stack_pointer_) {
      return give_up();
    }

    if (rule.frame_pointer == keeping::saved)
      frame_pointer_place_ = stack_pointer + static_cast<std::uintptr_t>(rule.saved_offset);
    if (rule.frame_pointer == keeping::unknown) frame_pointer_place_ = 0;
  }
  add_word(stack_pointer - word_size, return_address);
  return_address_ = return_address;
  stack_pointer_ = stack_pointer;
}

void stack_proof::add_word(std::uintptr_t place, std::uintptr_t value) {
  const stack_word word{reinterpret_cast<const std::uintptr_t*>(place), value};
  if (words_ == nullptr || count_ == most_words || place == 0 || !all_match(&word, 1)) return give_up();
  words_[count_++] = word;
}

}  // namespace library
