// Launches that were captured. The program can see and edit its graph, so a capture gets no marks: cuctx only
// notes which nodes each launch has made.
#pragma once

#include "graph_lifetimes.hpp"
#include "graph_nodes.hpp"

CUCTX_DETAIL_COLD_BEGIN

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

/// The caller holds the history's lock.
inline capture& capture_at(history& h, context_entry& context, const capture_point& point) {
  const std::uint64_t key = pointer_index::key_of(point.graph);
  auto* newest = static_cast<capture*>(h.newest_capture.find(key));
  // A capture that spans devices has a part in each of their contexts.
  capture* part = newest;
  for (std::size_t i = h.captures.count; part != nullptr && part->capture_id == point.id;) {
    if (part->context == &context) return *part;
    while (i > 0 && h.captures.items[i - 1]->capture_id != point.id) --i;
    part = i > 0 ? h.captures.items[--i] : nullptr;
  }
  // Its graph is gone, but an exec that cuctx never saw may live on.
  if (newest != nullptr && newest->capture_id != point.id && newest->found != whereabouts::unknown)
    drop_capture(h, newest);
  trim_captures(h);
  capture& added = *h.captures.add(new capture);
  h.captured_launches += capture::own_weight;
  start_knowing(h, added, context);
  added.capture_id = point.id;
  added.handle = point.graph;
  h.newest_capture.put(key, &added);
  return added;
}

/// Null unless it has exactly one.
inline CUgraphNode only_dependency_of(CUgraphNode node) {
  CUgraphNode found[2] = {};
  std::uint64_t data[2] = {};
  std::size_t count = 2;
  const bool listed = driver().cuGraphNodeGetDependencies_v2(node, found, data, &count) == CUDA_SUCCESS;
  return listed && count == 1 ? found[0] : nullptr;
}

/// Null unless the launch is of one kernel that can't be unloaded. Another's handle may be reused within a
/// capture.
inline const known_kernel* lasting_kernel(const record_head& head) {
  const bool lasts =
      head.kind == launch_kind::kernel && head.kernel != nullptr && head.kernel->resolved != nullptr;
  return lasts ? head.kernel : nullptr;
}

/// A launch's nodes lead from where the capture stood before it to where it stands now. Of an expression that
/// forks, only those after its last join are found.
inline void add_nodes(capture& to, captured_launch& launch, CUgraphNode last, CUgraphNode before) {
  for (CUgraphNode handle = last; handle != nullptr && handle != before;
       handle = only_dependency_of(handle)) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUDA_KERNEL_NODE_PARAMS parameters;
    graph_node node{};
    node.launch = &launch;
    driver().cuGraphNodeGetType(handle, &type);
    const bool may_fault = read_node(handle, type, node, parameters);
    if (node.kind == launch_kind::kernel)
      read_kernel_node(node, parameters, to.kernels, lasting_kernel(launch.head));
    if (may_fault) to.nodes.add(node);
    if (launch.head.kind != launch_kind::expression) return;
  }
}

/// Takes over the launch's record.
inline void close_captured(const open_launch& opened, bool enqueued) {
  captured_launch* launch = opened.in_capture;
  history& h = this_history();
  const bool kept = attempt([&] {
    // The wrapped expression may have ended the capture.
    const capture_point point = enqueued ? capture_point_of(opened.stream) : capture_point{};
    if (point.graph == nullptr) return;
    const locked held(h.lock);
    capture& owner = capture_at(h, *opened.context, point);
    owner.launches.add(launch);
    ++h.captured_launches;
    add_nodes(owner, *std::exchange(launch, nullptr), point.only_dependency,
              static_cast<CUgraphNode>(opened.captured_after));
  });
  let_go(launch);
  if (!kept) ++h.unrecorded;
}

CUCTX_DETAIL_COLD_END
