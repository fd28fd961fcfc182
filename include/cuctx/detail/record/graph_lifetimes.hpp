// How long cuctx keeps what it knows of a capture or an exec, and the pinned words of an exec's marks. The
// caller of each function holds the history's lock.
//
// A user object would tell when they go, but the replay of an exec that owns one holds up a hardware queue.
// So cuctx goes by the calls that it sees, and by the reuse of handles.
#pragma once

#include "contexts.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr std::size_t most_captured_launches = 65536;
constexpr std::size_t most_retired_execs = 8;

/// A zeroed word; none if no memory can be pinned. The context must be current.
inline graph_word take_graph_word(context_entry& context) {
  constexpr std::size_t words_per_block = 4096;
  plain_list<graph_word>& free = context.free_graph_words;
  plain_list<graph_word>& resting = context.resting_graph_words;
  // A replay may outlast its records, so a word rests long before it is used again.
  if (free.count == 0 && resting.count >= words_per_block) {
    while (resting.count != 0) free.add(resting.items[--resting.count]);
  }
  if (free.count == 0) {
    pinned_pages* block = nullptr;
    for (pinned_pages* pages : context.graph_pages) {
      if (pages->mapped_for != context.id) block = pages;
    }
    if (block == nullptr) {
      block = context.graph_pages.add(new pinned_pages);
      reserve(*block, words_per_block * sizeof(std::uint32_t));
    }
    // Giving a word back can then never fail.
    for (plain_list<graph_word>* words : {&free, &resting})
      words->reserve(context.graph_pages.count * words_per_block);
    map_pages(*block, context.id);
    if (block->device == 0) {
      block->mapped_for = 0;
      return {};
    }
    for (std::size_t i = words_per_block; i-- > 0;) free.add({&block->word(i), block->device_word(i)});
  }
  const graph_word word = free.items[--free.count];
  word.host->store(0);
  return word;
}

inline void start_knowing(history& h, known_graph& graph, context_entry& context) {
  graph.id = h.tick();
  graph.context = &context;
  graph.context_id = context.id;
}

inline void drop_handle(pointer_index& index, known_graph& graph) {
  const std::uint64_t key = pointer_index::key_of(std::exchange(graph.handle, nullptr));
  if (key != 0 && index.find(key) == &graph) index.put(key, nullptr);
}

inline void let_go(captured_launch* launch) {
  if (launch != nullptr && --launch->owners == 0) std::free(launch);
}

inline void drop_capture(history& h, capture* dropped) {
  h.captures.remove(dropped);
  h.captured_launches -= capture::own_weight + dropped->launches.count;
  if (dropped->found == whereabouts::unknown && dropped->is_live())
    h.lost_captured += dropped->launches.count;
  drop_handle(h.newest_capture, *dropped);
  for (captured_launch* launch : dropped->launches) let_go(launch);
  delete dropped;
}

/// The oldest go first, and before any other those whose launches an exec holds.
inline void trim_captures(history& h) {
  while (h.captured_launches > most_captured_launches) {
    capture* const* held = h.captures.begin();
    while (held != h.captures.end() && (*held)->found == whereabouts::unknown && (*held)->is_live()) ++held;
    drop_capture(h, held != h.captures.end() ? *held : h.captures.items[0]);
  }
}

inline bool is_mid_replay(const exec_graph& exec) {
  bool found = false;
  for (const graph_word& cursor : exec.cursors) found = found || cursor.host->load() != 0;
  return found && exec.is_live();
}

/// For one that the history doesn't list.
inline void delete_exec(exec_graph* exec) {
  for (const graph_node& node : exec->nodes) let_go(node.launch);
  for (const graph_word& cursor : exec->cursors) {
    if (exec->is_live()) exec->context->resting_graph_words.add(cursor);
  }
  delete exec;
}

inline void list_exec(history& h, exec_graph& exec) {
  exec.place = h.execs.count;
  h.execs.add(&exec);
}

/// Its handle is gone, or stands for another graph now. A replay of it may still be running, or have faulted.
inline void retire(history& h, exec_graph& exec) {
  h.retired_execs.add(&exec);
  exec.retired = h.tick();
  drop_handle(h.current_exec, exec);
  h.graph_marks -= std::exchange(exec.cost, 0);
  for (std::size_t i = 0; h.retired_execs.count - i > most_retired_execs;) {
    exec_graph* old = h.retired_execs.items[i];
    if (is_mid_replay(*old)) {
      ++i;
      continue;
    }
    h.retired_execs.remove(old);
    (h.execs.items[old->place] = h.execs.items[--h.execs.count])->place = old->place;
    delete_exec(old);
  }
}

/// A reset destroys a context's execs.
inline void retire_dead_execs(history& h) {
  if (!std::exchange(h.has_dead_execs, false)) return;
  plain_list<exec_graph*> dead;
  for (exec_graph* exec : h.execs) {
    if (exec->retired == 0 && !exec->is_live()) dead.add(exec);
  }
  for (exec_graph* exec : dead) retire(h, *exec);
}

CUCTX_DETAIL_COLD_END
