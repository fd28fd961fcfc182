// Copies the history and its marks while other threads go on launching. It makes no CUDA call.
#pragma once

#include "../record/streams.hpp"
#include "graph_snapshot.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline observed_stream& stream_in(observed_history& seen, std::uint64_t id) {
  for (std::size_t i = seen.streams.size(); i-- > 0;) {
    if (seen.streams[i].id == id) return seen.streams[i];
  }
  seen.streams.emplace_back().id = id;
  return seen.streams.back();
}

/// A launch whose end mark comes late is alone between its marks only if the watch has seen all work. Until
/// that mark is enqueued, the launch may have ended.
inline marking marks_to_judge(const slot& s, mark_state mark, bool is_fault) {
  const marking marks = s.marks.load();
  if (!s.ends_late.load()) return marks;
  if (!is_fault && s.issued.load() == still_open) return marking::none;
  return marks == marking::both && mark == mark_state::begun ? marking::end_only : marks;
}

/// Of the finished launches, only the newest of each stream matter.
inline void observe_lane(observed_history& seen, std::string& records, lane& l, bool is_fault) {
  std::uint64_t has_done = 0;
  std::uint64_t has_ended = 0;
  each_record(l, 0, [&](const slot& s) {
    seen.orders.push_back(s.head.order);
    const std::uint64_t id = s.head.stream_id;
    const mark_state written = read_mark(l, s);
    const marking marks = marks_to_judge(s, written, is_fault);
    const mark_state mark = marks != marking::none ? written : mark_state::unwritten;
    const bool settled = is_settled(l, s);
    const bool ended = mark == mark_state::ended;
    // A stream that is gone, with nothing left to run, is of no interest.
    if ((settled || ended) && id != l.stream_id.load() &&
        (seen.streams.empty() || seen.streams.back().id != id))
      return;
    observed_stream& stream = stream_in(seen, id);
    if ((ended && has_ended == id) || (settled && !ended && has_done == id)) {
      ++stream.done_and_omitted;
      return;
    }
    if (ended) has_ended = id;
    if (ended || settled) has_done = id;
    observed_launch& launch = add_launch(stream, s.head, records);
    for (std::size_t at = 0, size = s.head.payload_bytes; at < size; at += lane::chunk_bytes)
      records.append(l.payload_at(l.index_of(s), at),
                     size - at < lane::chunk_bytes ? size - at : lane::chunk_bytes);
    launch.issued = s.issued.load();
    launch.marks = marks;
    launch.mark = mark;
    launch.settled = settled;
    launch.ends_late = s.ends_late.load();
    launch.released = gpu_marks_end(marks) && l.marks.word(l.release_index(s)).load() == s.end_value();
  });
  // Read last, so that it counts what was overwritten during the walk.
  const moment until = l.lost.until.load();
  if (l.lost.count != 0 && until >= l.synchronized.load() && until >= l.context->synchronized.load()) {
    observed_stream& stream = stream_in(seen, l.stream_id.load());
    stream.lost += l.lost.count.load();
    stream.lost_until = until;
  }
}

/// Threads that share a stream may take their slots a little out of order, so this has little to do.
inline void sort_by_order(std::vector<observed_launch>& launches) {
  for (std::size_t i = 0, n = launches.size(); i < n / 2; ++i) std::swap(launches[i], launches[n - 1 - i]);
  for (std::size_t i = 1; i < launches.size(); ++i) {
    for (std::size_t at = i; at > 0 && launches[at].order < launches[at - 1].order; --at) {
      std::swap(launches[at], launches[at - 1]);
    }
  }
}

enum class observed_parts : std::uint8_t { streams, streams_and_graphs };

/// `records` gets the bytes that `observed_launch::record` points into.
inline void observe_history(history& h, std::uint64_t devices, observed_history& seen, std::string& records,
                            bool is_fault, observed_parts parts = observed_parts::streams_and_graphs) {
  const locked held(h.lock);
  seen.lost = h.unrecorded;
  for (int i = 0; i < h.context_count; ++i) {
    context_entry& context = h.contexts[i];
    if ((devices & device_bit(context.device)) == 0) continue;
    for (lane* l = context.lanes; l != nullptr; l = l->next) observe_lane(seen, records, *l, is_fault);
    if (context.lost.until >= context.synchronized) seen.lost += context.lost.count;
  }
  for (observed_stream& stream : seen.streams) sort_by_order(stream.launches);
  if (parts == observed_parts::streams_and_graphs) observe_graphs(h, devices, seen, records);
}

CUCTX_DETAIL_COLD_END
