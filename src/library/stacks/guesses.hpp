// Answers by a digest of their question, in fixed memory and with no lock. Any may be overwritten.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include <cuctx/detail/base/plain_list.hpp>

namespace library {

/// A lookup reads one cache line: a launch comes seldom enough that each line is a miss.
template <class Answer>
class guesses {
 public:
  bool find(std::uint64_t digest, Answer& into) const {
    for (const entry& e : lines_[line_of(digest)].entries) {
      std::uint64_t words[word_count];
      for (std::size_t i = 0; i < word_count; ++i) words[i] = e.words[i].load(std::memory_order_acquire);
      if (e.seal.load(std::memory_order_acquire) != seal_of(digest, words)) continue;
      std::memcpy(static_cast<void*>(&into), words, sizeof words);
      return true;
    }
    return false;
  }

  void keep(std::uint64_t digest, const Answer& answer) {
    std::uint64_t words[word_count];
    std::memcpy(words, static_cast<const void*>(&answer), sizeof words);
    entry* entries = lines_[line_of(digest)].entries;
    std::size_t way = 0;
    while (way < ways && entries[way].seal.load(std::memory_order_relaxed) != 0) ++way;
    // At random, or two questions that take turns could evict each other for ever.
    entry& e = entries[way < ways ? way : cuctx::detail::mixed(0, evictions_.fetch_add(1)) % ways];
    for (std::size_t i = 0; i < word_count; ++i) e.words[i].store(words[i], std::memory_order_release);
    e.seal.store(seal_of(digest, words), std::memory_order_release);
  }

 private:
  static constexpr std::size_t word_count = sizeof(Answer) / 8, ways = 8 / (word_count + 1),
                               line_count = 4096;
  static_assert(sizeof(Answer) % 8 == 0 && ways >= 2);

  struct entry {
    std::atomic<std::uint64_t> seal;
    std::atomic<std::uint64_t> words[word_count];
  };
  struct alignas(64) line {
    entry entries[ways];
  };

  /// It covers the answer too, so an entry that is half written fits no question. No seal is 0.
  static std::uint64_t seal_of(std::uint64_t digest, const std::uint64_t (&words)[word_count]) {
    for (const std::uint64_t word : words) digest = cuctx::detail::mixed(digest, word);
    return digest | 1U;
  }

  static std::size_t line_of(std::uint64_t digest) { return (digest >> 32U) % line_count; }

  line lines_[line_count] = {};
  std::atomic<std::uint64_t> evictions_{0};
};

}  // namespace library
