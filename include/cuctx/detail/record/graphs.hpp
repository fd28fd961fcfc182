// Launches that were captured. Their records and marks last as long as the graph or any exec made from it.
#pragma once

#include "marks.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A zeroed word; none if no memory can be pinned. The caller holds the history's lock.
inline graph_word take_graph_word(context_entry& context) {
  constexpr std::size_t words_per_block = 4096;
  if (context.free_graph_words.empty()) {
    pinned_pages* block = nullptr;
    for (pinned_pages* pages : context.graph_pages) {
      if (pages->mapped_for != context.id) block = pages;
    }
    if (block == nullptr) {
      block = context.graph_pages.emplace_back(new pinned_pages);
      reserve(*block, words_per_block * sizeof(std::uint32_t));
    }
    map_pages(*block, context.id);
    if (block->device == 0) {
      block->mapped_for = 0;
      return {};
    }
    for (std::size_t i = words_per_block; i-- > 0;) {
      context.free_graph_words.push_back({&block->word(i), block->device_word(i)});
    }
  }
  const graph_word word = context.free_graph_words.back();
  context.free_graph_words.pop_back();
  word.host->store(0);
  return word;
}

inline bool is_live(const capture& c) { return c.context->id == c.context_id; }

/// The caller holds the history's lock.
inline void drop_released_captures(history& h) {
  std::size_t kept = 0;
  for (capture* c : h.captures) {
    if (!c->is_released()) {
      h.captures[kept++] = c;
      continue;
    }
    const auto give_back = [&](graph_word word) {
      if (word.host != nullptr && is_live(*c))
        c->context->free_graph_words.push_back({word.host, word.device});
    };
    for (const branch& b : c->branches) give_back(b.cursor);
    for (const captured_launch* launch : c->launches) {
      give_back(launch->mark);
      delete launch;
    }
    delete c;
  }
  keep_first(h.captures, kept);
}

struct capture_point {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;  ///< Null if the stream isn't capturing.
  CUgraphNode only_dependency = nullptr;
};

inline capture_point capture_point_of(CUstream stream) {
  const auto& ask = driver().cuStreamGetCaptureInfo_v2;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  capture_point point;
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
  // This version refuses to list dependencies that have edge data.
  const bool listed = ask(stream, &status, &point.id, &point.graph, &nodes, &count) == CUDA_SUCCESS;
  if (!listed && ask(stream, &status, &point.id, &point.graph, nullptr, nullptr) != CUDA_SUCCESS) return {};
  if (listed && count == 1) point.only_dependency = nodes[0];
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? point : capture_point{};
}

inline capture* find_or_add_capture(history& h, context_entry& context, cuuint64_t id, CUgraph graph) {
  for (std::size_t i = h.captures.size(); i-- > 0;) {
    if (h.captures[i]->id == id && h.captures[i]->context == &context) return h.captures[i];
  }
  drop_released_captures(h);
  capture* added = h.captures.emplace_back(new capture);
  added->id = id;
  added->graph = graph;
  added->context = &context;
  added->context_id = context.id;
  // If the graph can't own the object, nothing ever releases it, and the records stay.
  CUuserObject owner = nullptr;
  if (driver().cuUserObjectCreate(&owner, &added->last_owner_gone, platform::release_flag::callback(), 1,
                                  CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) == CUDA_SUCCESS) {
    driver().cuGraphRetainUserObject(graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE);
  }
  return added;
}

/// Conditional bodies reject write-value nodes, and an update needs the same nodes as the first capture. So
/// the marks depend on the call site and the graph's shape alone.
inline bool capture_mark(captured_launch& launch, const open_launch& opened, std::uint32_t value) {
  branch& b = launch.owner->branches[launch.in_branch];
  const mark_stores stores = launch.mark.host != nullptr
                                 ? mark_stores{launch.mark.device, value, b.cursor.device, b.steps + 1}
                                 : mark_stores{b.cursor.device, b.steps + 1, 0, 0};
  const CUresult status = opened.marker != nullptr ? mark_by_kernel(opened.stream, stores, *opened.marker)
                                                   : mark_by_memset(opened.stream, stores);
  if (status == CUDA_SUCCESS) ++b.steps;
  return status == CUDA_SUCCESS;
}

inline void open_captured(open_launch& opened, context_entry& context, record_copy record, marking marks) {
  history& h = this_history();
  const locked held(h.lock);
  const relaxed_capture relaxed;
  const capture_point point = capture_point_of(opened.stream);
  if (point.graph == nullptr) return;
  capture* owner = find_or_add_capture(h, context, point.id, point.graph);
  // Each thread has a per-thread stream of its own under the one handle.
  record.head.stream_id = opened.stream == CU_STREAM_PER_THREAD ? record.head.thread : record.head.stream;
  std::size_t index = 0;
  while (index < owner->branches.size() && owner->branches[index].stream != record.head.stream_id) ++index;
  if (index == owner->branches.size())
    owner->branches.push_back({record.head.stream_id, take_graph_word(context), 0, nullptr});

  captured_launch& launch = *owner->launches.emplace_back(new captured_launch);
  launch.owner = owner;
  launch.in_branch = index;
  launch.record = std::move(record);
  launch.marks = owner->branches[index].cursor.host != nullptr ? marks : marking::none;
  const bool follows_mark =
      point.only_dependency != nullptr && point.only_dependency == owner->branches[index].last_end_mark;
  if (launch.marks == marking::both && follows_mark) launch.marks = marking::end_only;
  if (gpu_marks_begin(launch.marks)) {
    launch.mark = take_graph_word(context);
    if (launch.mark.host == nullptr || !capture_mark(launch, opened, captured_launch::begun))
      launch.marks = marking::none;
  }
  launch.begin_step = owner->branches[index].steps;
  opened.in_capture = &launch;
}

inline void close_captured(const open_launch& opened) {
  history& h = this_history();
  const locked held(h.lock);
  // The wrapped expression may have ended the capture, or even destroyed its graph.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver().cuStreamIsCapturing(opened.stream, &status);
  for (capture* c : h.captures) {
    for (std::size_t i = c->launches.size(); i-- > 0;) {
      if (c->launches[i] != opened.in_capture) continue;
      captured_launch& launch = *opened.in_capture;
      if (!gpu_marks_end(launch.marks)) return;
      const bool ended =
          status == CU_STREAM_CAPTURE_STATUS_ACTIVE && capture_mark(launch, opened, captured_launch::ended);
      if (!ended) launch.marks = marking::begin_only;
      branch& b = c->branches[launch.in_branch];
      launch.end_step = b.steps;
      b.last_end_mark = ended ? capture_point_of(opened.stream).only_dependency : nullptr;
      return;
    }
  }
}

inline void link_exec(history& h, const void* exec, CUgraph graph) {
  const locked held(h.lock);
  drop_released_captures(h);
  std::uint64_t capture_id = 0;
  for (const capture* c : h.captures) {
    if (c->graph == graph) capture_id = c->id;
  }
  std::size_t kept = 0;
  for (const exec_link link : h.execs) {
    bool alive = false;
    for (const capture* c : h.captures) alive = alive || c->id == link.capture_id;
    if (alive && link.exec != exec) h.execs[kept++] = link;
  }
  keep_first(h.execs, kept);
  if (graph != nullptr && capture_id != 0) h.execs.push_back({exec, capture_id});
}

CUCTX_DETAIL_COLD_END
