// The stacks that one thread has unwound, each with the words that prove it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "native_loader.hpp"
#include "native_proof.hpp"

namespace library {

/// What a path depends on, besides the words on the stack and the loaded binaries.
struct stack_question {
  const void* frame;
  const void* stop_in;
};

class stack_memo {
 public:
  struct answer {
    stack_question question;
    const native_path* path;
    std::uint32_t first_word;
    std::uint32_t word_count;
  };

  /// Null if the thread is ending, too many have one, or the architecture has no proofs. It forgets
  /// everything when `now` changes.
  static stack_memo* of_this_thread(loader_counts now) noexcept;

  /// Null unless one is proved to be the stack of this moment.
  const answer* find(stack_question question, std::uint64_t hint) const noexcept;

  /// Where the next proof goes. It may forget everything to make the room.
  stack_word* room() noexcept;
  void keep(stack_question question, std::uint64_t hint, const native_path* path,
            std::size_t word_count) noexcept;

 private:
  static constexpr int set_bits = 13;
  static constexpr std::size_t ways = 4;

  static std::size_t set_of(stack_question question, std::uint64_t hint);
  void list(const answer& known, std::uint64_t hint);
  void forget();

  // It begins as fresh pages of zeros, and only those that get used cost memory.
  loader_counts counts_;
  std::uint32_t answer_count_;
  std::uint32_t word_count_;
  std::uint16_t sets_[1 << set_bits][ways];  ///< Numbers of answers, from 1, the newest first.
  answer answers_[1 << 10];
  stack_word words_[26'000];
};

}  // namespace library
