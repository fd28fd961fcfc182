// Gives each stream a lane. Only the first launch on a stream takes a lock.
#pragma once

#include "lanes.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Holds a slot for reading. Writers hold one only while they copy, so the wait is short.
class slot_reader : immovable {
 public:
  explicit slot_reader(slot& s) : slot_(s) {
    while (slot_.taken.exchange(true, std::memory_order_acquire)) platform::yield_thread();
  }
  ~slot_reader() { slot_.taken.store(false, std::memory_order_release); }

 private:
  slot& slot_;
};

/// Calls `visit` for each record from position `first` on, newest first.
template <class Visit>
void each_record(lane& l, std::uint64_t first, Visit visit) {
  const std::uint64_t head = l.head.load();
  for (std::uint64_t back = 1; back <= head - first && back <= l.capacity; ++back) {
    slot& s = l.slots[(head - back) % l.capacity];
    const slot_reader held(s);
    if (s.issued.load() != 0) visit(s);
  }
}

/// The lane is about to serve another stream: what it knows of the old one moves into the records.
inline void settle_old_stream(lane& l) {
  moment begun = 0;
  each_record(l, l.head_when_keyed, [&](slot& s) {
    if (!l.serves(s.head)) return;
    const marking marks = s.marks.load();
    const mark_state mark = read_mark(l, s);
    if (is_settled(l, s) || (marks != marking::by_host && s.issued.load() < begun)) s.settled = true;
    const bool written = mark == mark_state::begun || mark == mark_state::ended;
    if (written && marks != marking::by_host && s.head.order > begun) begun = s.head.order;
  });
  const moment until = l.lost.until.exchange(0);
  const std::uint64_t count = l.lost.count.exchange(0);
  if (count != 0 && until >= begun && until >= l.synchronized.load()) {
    l.context->lost.add(count, until, l.context->synchronized.load());
  }
}

inline lane* new_lane(context_entry& context, std::uint32_t capacity) {
  auto* l = new (std::nothrow) lane;
  if (l == nullptr) return nullptr;
  l->context = &context;
  l->capacity = capacity;
  l->slots = static_cast<slot*>(platform::reserve_pages(capacity * (sizeof(slot) + max_record_bytes)));
  if (l->slots == nullptr) {
    delete l;
    return nullptr;
  }
  l->chunks = reinterpret_cast<char*>(l->slots + capacity);
  reserve(l->marks, capacity * sizeof(std::uint32_t[2]));
  l->next = context.lanes.load();
  context.lanes = l;
  ++context.lane_count;
  return l;
}

/// The lane of a stream that is gone; else a new one; else the one that has been idle longest.
inline lane* spare_lane(context_entry& context, const void* holder) {
  lane* unheld = nullptr;
  lane* idlest = nullptr;
  int count = 0;
  for (lane* l = context.lanes.load(); l != nullptr; l = l->next, ++count) {
    if (l->holder == holder) return l;
    if (l->holder == nullptr) unheld = l;
    if (idlest == nullptr || l->last_used.load() < idlest->last_used.load()) idlest = l;
  }
  if (unheld != nullptr) return unheld;
  lane* added =
      count < context_entry::most_lanes ? new_lane(context, this_process().chosen.history) : nullptr;
  return added != nullptr ? added : idlest;
}

/// The caller holds the history's lock.
inline void note_busy_stream_gone(history& h, context_entry& context, CUstream stream) {
  attempt([&] {
    context.busy_when_destroyed.put(pointer_index::key_of(stream), reinterpret_cast<void*>(h.tick()));
  });
}

CUCTX_DETAIL_RARE inline lane* assign_lane(thread_state& thread, CUstream stream, std::uint64_t stream_id) {
  history& h = this_history();
  const own_work mine(thread);
  // A library call or a graph launch may be given a stream of another device.
  CUcontext owner = nullptr;
  if (stream != nullptr) driver().cuStreamGetCtx(stream, &owner);
  const context_visit visit(owner);
  const bool is_contexts_own = stream == nullptr || stream == CU_STREAM_LEGACY;
  context_entry* context = (is_contexts_own ? context_of_past_work(thread) : current_context(thread)).entry;
  if (context == nullptr) return nullptr;

  const locked held(h.lock);
  if (lane* known = find_lane(h, stream_id)) return known;
  const void* holder = stream == CU_STREAM_PER_THREAD ? static_cast<void*>(&thread)
                       : stream == nullptr            ? static_cast<void*>(context)
                                                      : stream;
  lane* l = spare_lane(*context, holder);
  if (l == nullptr) return nullptr;
  if (l->holder == stream && stream != nullptr && has_work_left(*l))
    note_busy_stream_gone(h, *context, stream);
  l->inherited = stream != nullptr
                     ? pointer_index::key_of(context->busy_when_destroyed.find(pointer_index::key_of(stream)))
                     : 0;
  settle_old_stream(*l);
  map_pages(l->marks, context->id);
  l->holder = holder;
  l->head_when_keyed = l->head.load();
  l->all_wrapped = false;
  l->last_work = nullptr;
  l->ended_by = 0;
  l->last_used = l->keyed_at = h.tick();
  l->stream_id = stream_id;
  return l;
}

/// For a dead context, which doesn't tell a stream's id. The handles of other streams may have been reused.
CUCTX_DETAIL_RARE inline lane* default_streams_lane(const context_entry& context, std::uint64_t& stream_id) {
  lane* l = context.lanes.load();
  while (l != nullptr && l->holder != CU_STREAM_LEGACY) l = l->next;
  if (l != nullptr) stream_id = l->stream_id;
  return l;
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

/// `stream` must not be capturing: asking for its id would end the capture.
inline lane* lane_for(thread_state& thread, const context_entry& context, CUstream stream,
                      std::uint64_t& stream_id) {
  unsigned long long id = unknown_stream_id(context);
  if (stream != nullptr && driver().cuStreamGetId(stream, &id) != CUDA_SUCCESS)
    return stream == CU_STREAM_LEGACY ? default_streams_lane(context, stream_id) : nullptr;
  stream_id = id;
  lane* known = find_lane(this_history(), id);
  return known != nullptr ? known : assign_lane(thread, stream, id);
}

/// The lane of a stream that has one and isn't capturing.
inline lane* existing_lane(CUstream stream) {
  CUstreamCaptureStatus capturing = CU_STREAM_CAPTURE_STATUS_NONE;
  unsigned long long id = 0;
  const bool known = driver().cuStreamIsCapturing(stream, &capturing) == CUDA_SUCCESS &&
                     capturing == CU_STREAM_CAPTURE_STATUS_NONE &&
                     driver().cuStreamGetId(stream, &id) == CUDA_SUCCESS;
  return known ? find_lane(this_history(), id) : nullptr;
}

CUCTX_DETAIL_END
