// A set that only grows, with no lock, so that a launch never waits and a fork finds it whole.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace library {

template <class T>
class interned {
 public:
  /// The member for which `equals` holds. Otherwise `fill` makes it, and returns the bytes that it has
  /// allocated. Null once `most_bytes` are in use.
  template <class Equals, class Fill>
  T* find_or_add(std::uint64_t digest, Equals equals, Fill fill) {
    std::atomic<node*>& bucket = buckets_[digest * 0x9e3779b97f4a7c15U >> 50U];
    std::unique_ptr<node> added;
    std::size_t bytes = 0;
    for (node* first = bucket.load(std::memory_order_acquire);;) {
      for (node* n = first; n != nullptr; n = n->next) {
        if (n->digest == digest && equals(n->value)) return &n->value;
      }
      if (bytes_ >= most_bytes) return nullptr;
      if (added == nullptr) bytes = sizeof(node) + fill((added = std::make_unique<node>())->value);
      added->digest = digest;
      added->next = first;
      if (bucket.compare_exchange_strong(first, added.get())) break;
    }
    bytes_ += bytes;
    return &added.release()->value;
  }

  static constexpr std::size_t most_bytes = std::size_t{16} << 20U;

 private:
  struct node {
    node* next;
    std::uint64_t digest;
    T value;
  };

  std::atomic<node*> buckets_[1U << 14U] = {};
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace library
