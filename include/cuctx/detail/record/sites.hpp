// Makes the lasting copies of source locations.
#pragma once

#include "process.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Puts a copy of `text` at the front of `bucket`.
inline site* add_site(std::atomic<site*>& bucket, const void* key, std::string_view text) {
  void* memory = std::calloc(1, sizeof(site) + text.size() + 1);
  if (memory == nullptr) platform::no_memory();
  std::atomic<site*>& all = this_process().sites;
  site* added = new (memory) site{key, bucket.load(), all.load(), {0}};
  text.copy(static_cast<char*>(memory) + sizeof(site), text.size());
  while (!all.compare_exchange_weak(added->next_in_process, added)) {
  }
  while (!bucket.compare_exchange_weak(added->next_in_bucket, added)) {
  }
  return added;
}

/// For text that is no literal.
inline site* site_with_text(std::string_view text) {
  static std::atomic<site*> buckets[256];
  std::atomic<site*>& bucket = buckets[std::hash<std::string_view>()(text) % 256];
  for (site* known = bucket.load(std::memory_order_acquire); known != nullptr;
       known = known->next_in_bucket) {
    if (text == known->text()) return known;
  }
  return add_site(bucket, nullptr, text.substr(0, text.find('\0')));
}

CUCTX_DETAIL_COLD_END
