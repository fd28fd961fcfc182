#include "native_memo.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <iterator>

namespace library {
namespace {

static_assert(sizeof(stack_memo) <= 512 << 10);
constexpr int most_memos = 128;
std::atomic<int> memos{0};

/// It has no destructor, because a launch may come from any other destructor of the thread.
struct thread_memo {
  stack_memo* memo;
  bool ended;
};
thread_local thread_memo own;

void end_thread(void* memo) {
  own = {nullptr, true};
  munmap(memo, sizeof(stack_memo));
  --memos;
}

pthread_key_t key;
const bool has_key = pthread_key_create(&key, end_thread) == 0;

stack_memo* make_memo() {
  if (++memos <= most_memos) {
    void* pages =
        mmap(nullptr, sizeof(stack_memo), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED) {
      if (pthread_setspecific(key, pages) == 0) return static_cast<stack_memo*>(pages);
      munmap(pages, sizeof(stack_memo));
    }
  }
  --memos;
  return nullptr;
}

}  // namespace

stack_memo* stack_memo::of_this_thread(loader_counts now) noexcept {
  if (!has_stack_proofs) return nullptr;
  stack_memo* memo = own.memo;
  if (memo == nullptr && has_key && !own.ended) memo = own.memo = make_memo();
  if (memo != nullptr && (memo->counts_.loads != now.loads || memo->counts_.unloads != now.unloads)) {
    memo->forget();
    memo->counts_ = now;
  }
  return memo;
}

const stack_memo::answer* stack_memo::find(stack_question question, std::uint64_t hint) const noexcept {
  for (const std::uint16_t number : sets_[set_of(question, hint)]) {
    if (number == 0) break;
    const answer& known = answers_[number - 1];
    if (known.question.frame == question.frame && known.question.stop_in == question.stop_in &&
        all_match(words_ + known.first_word, known.word_count))
      return &known;
  }
  return nullptr;
}

stack_word* stack_memo::room() noexcept {
  if (answer_count_ == std::size(answers_) || word_count_ + stack_proof::most_words > std::size(words_))
    forget();
  return words_ + word_count_;
}

void stack_memo::keep(stack_question question, std::uint64_t hint, const native_path* path,
                      std::size_t word_count) noexcept {
  // Thousands of hints share a few stacks, so an answer is also listed under its path, and kept once.
  const auto path_hint = reinterpret_cast<std::uintptr_t>(path);
  const answer* known = find(question, path_hint);
  if (known == nullptr) {
    answers_[answer_count_] = {question, path, word_count_, static_cast<std::uint32_t>(word_count)};
    known = &answers_[answer_count_++];
    word_count_ += known->word_count;
    list(*known, path_hint);
  }
  list(*known, hint);
}

std::size_t stack_memo::set_of(stack_question question, std::uint64_t hint) {
  return native_digest(hint, reinterpret_cast<std::uintptr_t>(question.frame)) >> (64 - set_bits);
}

void stack_memo::list(const answer& known, std::uint64_t hint) {
  std::uint16_t* set = sets_[set_of(known.question, hint)];
  std::copy_backward(set, set + ways - 1, set + ways);
  set[0] = static_cast<std::uint16_t>(&known - answers_ + 1);
}

void stack_memo::forget() {
  if (answer_count_ != 0) std::memset(sets_, 0, sizeof sets_);
  answer_count_ = word_count_ = 0;
}

}  // namespace library
