// Takes the dump that the driver's debugger writes, into memory.
//
// After a whole dump the driver aborts. If a write fails, it gives the usual error instead. So the sink keeps
// the last bytes, and says that it couldn't.
#pragma once

#include <atomic>

#include "../../collect/elf.hpp"

CUCTX_DETAIL_COLD_BEGIN

class dump_sink {
 public:
  enum class state : std::uint8_t { empty, cut, too_large, out_of_memory, whole };

  static constexpr std::uint64_t default_limit = std::uint64_t{1} << 30U;

  explicit dump_sink(std::uint64_t limit = default_limit) : limit_(limit) {}

  /// Each GPU's fault has a dump of its own, and a whole one stays. The stream has no buffer, since the
  /// driver doesn't check its last flush.
  FILE* open() {
    const auto write = [](void* sink, const char* bytes, std::size_t count) {
      if (static_cast<dump_sink*>(sink)->takes_more({bytes, count})) return static_cast<ssize_t>(count);
      errno = ENOSPC;
      return ssize_t{0};
    };
    const locked held(lock_);
    if (whole_count_ == most_dumps) return nullptr;
    size_ = 0;
    state_ = state::cut;
    FILE* stream = fopencookie(this, "w", {nullptr, write, nullptr, nullptr});
    if (stream != nullptr) std::setvbuf(stream, nullptr, _IONBF, 0);
    return stream;
  }

  /// Of the last dump.
  state progress() const { return state_; }
  /// From 0, the oldest. Empty past the last.
  std::string_view whole(std::size_t place) const { return place < whole_count_ ? wholes_[place] : ""; }

  /// For tests: the sink of a process lasts as long as that does.
  void release() {
    std::free(memory_);
    while (whole_count_ != 0) std::free(const_cast<char*>(wholes_[--whole_count_].data()));
  }

 private:
  static constexpr std::size_t most_dumps = 64;

  bool takes_more(std::string_view more) {
    const locked held(lock_);
    if (state_ != state::cut) return false;
    if (size_ + more.size() > limit_) state_ = state::too_large;
    if (state_ == state::cut && !has_room(size_ + more.size())) state_ = state::out_of_memory;
    if (state_ != state::cut) return false;
    size_ += more.copy(memory_ + size_, more.size());
    const std::uint64_t least = least_size();
    if (least > limit_) state_ = state::too_large;
    if (least > size_) return state_ == state::cut;
    wholes_[whole_count_] = {std::exchange(memory_, nullptr), size_};
    room_ = 0;
    ++whole_count_;
    state_ = state::whole;
    return false;
  }

  bool has_room(std::size_t size) {
    if (size <= room_) return true;
    void* larger = std::realloc(memory_, 2 * size < limit_ ? 2 * size : limit_);
    if (larger == nullptr) return false;
    memory_ = static_cast<char*>(larger);
    room_ = 2 * size < limit_ ? 2 * size : limit_;
    return true;
  }

  /// As far as the bytes so far tell. The table of sections comes last.
  std::uint64_t least_size() const {
    const byte_range so_far(std::string_view(memory_, size_));
    elf_header header{};
    elf_section first{};
    if (!so_far.read(0, header)) return sizeof header;
    if (header.sections_at > limit_) return header.sections_at;
    const std::uint64_t count = header.section_count != 0                ? header.section_count
                                : so_far.read(header.sections_at, first) ? first.size
                                                                         : 1;
    return count > limit_ ? count : header.sections_at + count * sizeof first;
  }

  std::uint64_t limit_;
  std::atomic<state> state_{state::empty};
  std::string_view wholes_[most_dumps];
  std::atomic<std::size_t> whole_count_{0};
  platform::mutex lock_;  // For the rest. Only the driver's threads take it.
  char* memory_ = nullptr;
  std::size_t size_ = 0;
  std::size_t room_ = 0;
};

CUCTX_DETAIL_COLD_END
