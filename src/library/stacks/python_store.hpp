// Memory that is never freed, up to a cap, and sets that live in it. They take no lock, so a fork leaves none
// held.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

namespace library {

/// The tables that point into the store take less than 1 MiB more.
constexpr std::size_t python_store_bytes = std::size_t{15} << 20;

/// Aligned for pointers. Null past the cap.
void* take_from_python_store(std::size_t size) noexcept;

inline std::uint64_t mixed(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

template <class Item>
class lasting_set {
 public:
  /// The item that `matches`, or a new one, or null past the cap. `fill` gets the new item and its `extra`
  /// bytes.
  template <class Matches, class Fill>
  const Item* intern(std::uint64_t hash, std::size_t extra, Matches matches, Fill fill) {
    std::atomic<const node*>& bucket = buckets_[hash % bucket_count];
    const node* first = bucket.load(std::memory_order_acquire);
    node* own = nullptr;
    do {
      for (const node* other = first; other != nullptr; other = other->next) {
        if (other->hash == hash && matches(other->item)) return &other->item;
      }
      if (own == nullptr) {
        void* const memory = take_from_python_store(sizeof(node) + extra);
        if (memory == nullptr) return nullptr;
        own = new (memory) node{nullptr, hash, {}};
        fill(own->item, static_cast<char*>(memory) + sizeof(node));
      }
      own->next = first;
    } while (!bucket.compare_exchange_weak(first, own, std::memory_order_acq_rel, std::memory_order_acquire));
    return &own->item;
  }

 private:
  struct node {
    const node* next;
    std::uint64_t hash;
    Item item;
  };
  static constexpr std::size_t bucket_count = 16384;
  std::atomic<const node*> buckets_[bucket_count] = {};
};

}  // namespace library
