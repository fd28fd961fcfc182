// Copies what the history knows of execs and captures. The caller holds its lock.
#pragma once

#include "../record/execs.hpp"
#include "../record/sites.hpp"
#include "observed.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A node has the place and the scopes of the launch that made it, and its arguments if those still hold.
inline void observe_node(observed_stream& stream, std::string& records, const graph_node& node, int device) {
  record_head head{};
  std::string_view payload;
  if (node.launch != nullptr) {
    head = node.launch->head;
    payload = node.launch->payload();
  } else {
    head.where = site_with_text(node.kind == launch_kind::copy ? "\x1f"
                                                                 "a copy"
                                                               : "\x1f"
                                                                 "a node that cuctx can't look into");
    head.device = device;
    head.launch_mode = mode::trace;
  }
  section_head first{};
  std::string_view after_first = payload;
  if (!payload.empty()) take_section(after_first, first);
  if (first.kind == section::arguments && (!node.has_arguments || node.kind != launch_kind::kernel))
    payload = after_first;
  copy_arguments copy;
  const section_head* memory = node.kind == launch_kind::copy ? copy.write(node.memory) : nullptr;
  const std::size_t memory_bytes = memory != nullptr ? memory->bytes : 0;

  const unsigned* d = node.dimensions;
  head.shape.grid = {d[0], d[1], d[2]};
  head.shape.block = {d[3], d[4], d[5]};
  head.shape.shared_bytes = d[6];
  head.kind = node.kind;
  head.kernel = node.kernel;
  head.order = node.order;
  head.payload_bytes = static_cast<std::uint32_t>(memory_bytes + payload.size());
  observed_launch& added = add_launch(stream, head, records);
  records.append(reinterpret_cast<const char*>(memory), memory_bytes).append(payload);
  added.marks = node.has_marks ? marking::both : marking::none;
  added.dependent = false;
  added.step = node.step;
  added.edited = node.edited;
  added.is_twin = node.is_twin;
}

/// One stream for each chain that is running, and one for the nodes of the others that have no marks.
inline void observe_exec(const history& h, observed_history& seen, std::string& records,
                         const exec_graph& exec) {
  const auto add_stream = [&](std::uint32_t cursor) {
    observed_stream& added = seen.streams.emplace_back();
    added.graph = exec.id;
    added.cursor = cursor;
    added.gap = exec.gap;
    return seen.streams.size() - 1;
  };
  constexpr std::size_t none = ~std::size_t{0};
  std::size_t unmarked = none;
  std::size_t running = none;
  const std::atomic<std::uint32_t>* word = nullptr;
  for (graph_node node : exec.nodes) {
    if (exec.id < h.copy_edited) node.memory.bytes = unknown_bytes;
    if (exec.id < h.kernel_edited) node.edited = still_open;
    if (std::exchange(word, node.cursor) != node.cursor) {
      const std::uint32_t cursor = word != nullptr ? word->load() & ~exec_graph::sighted : 0;
      running = cursor != 0 ? add_stream(cursor) : none;
    }
    if (running == none && node.has_marks) continue;
    if (running == none && unmarked == none) unmarked = add_stream(0);
    observe_node(seen.streams[running != none ? running : unmarked], records, node, exec.context->device);
  }
}

inline void observe_capture(observed_history& seen, std::string& records, const capture& c) {
  observed_stream& stream = seen.streams.emplace_back();
  stream.graph = c.id;
  stream.is_capture = true;
  stream.found = c.found;
  stream.gap = graph_gap::unseen;
  for (const captured_launch* launch : c.launches) {
    add_launch(stream, launch->head, records);
    records += launch->payload();
  }
}

/// After the streams, whose replays learn here whether their execs are still known.
inline void observe_graphs(history& h, std::uint64_t devices, observed_history& seen, std::string& records) {
  const auto matters = [&](const known_graph& owned) {
    return (devices & device_bit(owned.context->device)) != 0 && owned.is_live();
  };
  pointer_index known;
  for (exec_graph* exec : h.execs) {
    if (!matters(*exec) || (exec->retired != 0 && exec->retired < exec->context->synchronized)) continue;
    known.put(exec->id, exec);
    observe_exec(h, seen, records, *exec);
  }
  bool any_unknown = false;
  for (observed_stream& stream : seen.streams) {
    for (observed_launch& launch : stream.launches) {
      if (launch.kind != launch_kind::replay) continue;
      if (launch.replays != 0 && known.find(launch.replays) == nullptr)
        launch.replays = 0, launch.covered = false;
      any_unknown = any_unknown || (launch.replays == 0 && !launch.settled);
    }
  }
  seen.has_unknown_replays = h.has_unknown_replays;
  seen.lost_captured = h.lost_captured;
  for (capture* c : h.captures) {
    if (matters(*c) && (any_unknown || c->found != whereabouts::in_exec)) observe_capture(seen, records, *c);
  }
}

CUCTX_DETAIL_COLD_END
