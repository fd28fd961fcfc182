// Finds a lane, and a slot in it, with no lock.
#pragma once

#include "contexts.hpp"

CUCTX_DETAIL_BEGIN

/// Launches whose stream isn't known share one lane in each context.
inline std::uint64_t unknown_stream_id(const context_entry& context) { return ~context.id.load(); }

inline lane* find_lane(history& h, std::uint64_t stream_id) {
  std::atomic<lane*>& cached = h.lane_cache[stream_id % history::lane_cache_size];
  lane* known = cached.load(std::memory_order_acquire);
  if (known != nullptr && known->stream_id.load(std::memory_order_acquire) == stream_id) return known;
  for (int i = 0; i < h.context_count.load(); ++i) {
    for (lane* l = h.contexts[i].lanes.load(); l != nullptr; l = l->next) {
      if (l->stream_id.load() != stream_id) continue;
      cached.store(l, std::memory_order_release);
      return l;
    }
  }
  return nullptr;
}

/// The caller has taken the slot.
inline bool is_settled(const lane& l, const slot& s) {
  const moment issued = s.issued.load(std::memory_order_acquire);
  return s.settled.load(std::memory_order_acquire) || issued < l.context->synchronized.load() ||
         (issued < l.synchronized.load() && l.serves(s.head));
}

inline mark_state read_mark(const lane& l, const slot& s) {
  if (s.marks.load(std::memory_order_acquire) == marking::none) return mark_state::unwritten;
  return s.state_of(l.mark_of(s).load(std::memory_order_acquire));
}

/// Whether an earlier stream with this lane's handle may still have work.
inline bool inherits_work(const lane& l) {
  return l.inherited.load(std::memory_order_relaxed) > l.context->synchronized.load();
}

/// Whether the lane's newest kernels may not have ended.
inline bool has_work_left(const lane& l) {
  const slot* s = l.last_work.load();
  if (s == nullptr || s->settled.load() || read_mark(l, *s) == mark_state::ended) return false;
  const moment issued = s->issued.load();
  return issued >= l.synchronized.load() && issued >= l.context->synchronized.load();
}

/// Copies have no marks to clear them, and an exec's marks speak for its replay: neither counts as lost.
inline void note_eviction(lane& l, const slot& s) {
  if (s.head.kind == launch_kind::copy || s.head.covered) return;
  if (read_mark(l, s) == mark_state::ended || is_settled(l, s)) return;
  const moment issued = s.issued.load(std::memory_order_relaxed);
  const moment device_synchronized = l.context->synchronized.load();
  if (!l.serves(s.head)) return l.context->lost.add(1, issued, device_synchronized);
  const moment synchronized = l.synchronized.load();
  l.lost.add(1, issued, synchronized > device_synchronized ? synchronized : device_synchronized);
}

/// Takes the oldest slot that nobody is reading and no open launch needs; null if there is none.
inline slot* claim_slot(lane& l) {
  for (std::uint32_t tries = 0; tries < l.capacity; ++tries) {
    slot& s = l.slots[l.head.fetch_add(1, std::memory_order_relaxed) % l.capacity];
    if (s.taken.exchange(true, std::memory_order_acquire)) continue;
    const moment issued = s.issued.load(std::memory_order_acquire);
    if (issued != still_open) {
      if (issued != 0) note_eviction(l, s);
      return &s;
    }
    s.taken.store(false, std::memory_order_release);
  }
  return nullptr;
}

CUCTX_DETAIL_END
