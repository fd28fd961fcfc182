// Lasting copies of source locations. A library's own strings vanish when it is unloaded; records don't.
#pragma once

#include <atomic>
#include <cstdint>

#include "../base/runtime.hpp"

/// Parts the file from the source text in the one literal that a macro passes.
#define CUCTX_DETAIL_SITE_TEXT(text) __FILE__ "\x1f" text

CUCTX_DETAIL_TYPES_BEGIN

/// Never freed. The text follows it in memory.
struct site {
  const void* key;
  site* next_in_bucket;
  site* next_in_process;
  std::atomic<std::uint8_t> form;  // A `text_form`, once it has been read.

  const char* text() const { return reinterpret_cast<const char*>(this + 1); }
};

/// The place of a call, for a default argument.
struct caller {
  static caller here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  const char* file;
  int line;
};

CUCTX_DETAIL_TYPES_END

CUCTX_DETAIL_BEGIN

/// Keyed by address, which is sound because the table is unloaded along with the literals.
inline std::atomic<site*> site_buckets[1024];

CUCTX_DETAIL_INLINE std::atomic<site*>& site_bucket(const void* key) {
  return site_buckets[(reinterpret_cast<std::uintptr_t>(key) * 0x9e3779b97f4a7c15U) >> 54U];
}

site* find_or_add_site(const char* literal) noexcept;

CUCTX_DETAIL_INLINE site* site_of(const char* literal) noexcept {
  site* first = site_bucket(literal).load(std::memory_order_acquire);
  if (CUCTX_DETAIL_UNLIKELY(first == nullptr || first->key != literal)) return find_or_add_site(literal);
  return first;
}

CUCTX_DETAIL_END
