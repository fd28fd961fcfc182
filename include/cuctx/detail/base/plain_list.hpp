// Containers of plain values. Unlike the standard ones, they cost little to compile, and little to run
// without the optimizer.
#pragma once

#include "platform.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// `bytes` of memory in place of `old`, with all past its `kept` bytes zeroed.
inline void* regrown(void* old, std::size_t kept, std::size_t bytes) {
  void* grown = std::realloc(old, bytes);
  if (grown == nullptr) platform::no_memory();
  std::memset(static_cast<char*>(grown) + kept, 0, bytes - kept);
  return grown;
}

/// For a type that is valid as zeros, and that memcpy can move.
template <class T>
struct plain_list : immovable {
  plain_list() = default;
  ~plain_list() { std::free(static_cast<void*>(items)); }

  void reserve(std::size_t wanted) {
    if (wanted <= room) return;
    items = static_cast<T*>(regrown(static_cast<void*>(items), room * item_bytes, wanted * item_bytes));
    room = wanted;
  }
  T& add(const T& item) {
    if (count == room) reserve(2 * room + 2);
    return items[count++] = item;
  }
  /// It must be there. The rest keep their order.
  void remove(const T& item) {
    T* at = end() - 1;
    while (*at != item) --at;
    for (--count; at != end(); ++at) *at = at[1];
  }
  T* begin() const { return items; }
  T* end() const { return items + count; }

  static constexpr std::size_t item_bytes = sizeof(T[1]);
  T* items = nullptr;
  std::size_t count = 0;
  std::size_t room = 0;
};

/// Finds a pointer by a key, which is never 0.
class pointer_index : immovable {
 public:
  ~pointer_index() { std::free(entries_); }

  static std::uint64_t key_of(const void* handle) { return reinterpret_cast<std::uintptr_t>(handle); }
  bool empty() const { return count_ == 0; }
  void* find(std::uint64_t key) const { return count_ != 0 ? place_of(key).value : nullptr; }

  /// A null value takes the key out.
  void put(std::uint64_t key, void* value) {
    if (value != nullptr && 2 * count_ >= room_) grow();
    if (room_ == 0) return;
    entry& place = place_of(key);
    if (place.key == 0 && value == nullptr) return;
    count_ += place.key == 0 ? 1 : 0;
    place = {key, value};
  }

 private:
  struct entry {
    std::uint64_t key;
    void* value;
  };

  entry& place_of(std::uint64_t key) const {
    std::size_t at = key * 0x9e3779b97f4a7c15U >> 32U & (room_ - 1);
    while (entries_[at].key != key && entries_[at].key != 0) at = (at + 1) & (room_ - 1);
    return entries_[at];
  }

  /// Keys that were taken out lose their places here.
  void grow() {
    std::size_t live = 0;
    for (std::size_t i = 0; i < room_; ++i) live += entries_[i].value != nullptr ? 1 : 0;
    std::size_t room = 8;
    while (room < 4 * live) room *= 4;
    entry* old = std::exchange(entries_, static_cast<entry*>(regrown(nullptr, 0, room * sizeof(entry))));
    count_ = live;
    for (std::size_t i = std::exchange(room_, room); i-- > 0;) {
      if (old[i].value != nullptr) place_of(old[i].key) = old[i];
    }
    std::free(old);
  }

  entry* entries_ = nullptr;
  std::size_t count_ = 0;
  std::size_t room_ = 0;
};

constexpr std::uint64_t mixed(std::uint64_t digest, std::uint64_t word) {
  return ((digest << 5U | digest >> 59U) ^ word) * 0x9e3779b97f4a7c15U;
}

CUCTX_DETAIL_COLD_END
