// What the history knows of each exec: which launch made each of its nodes, and how it was edited since.
#pragma once

#include "graph_lifetimes.hpp"
#include "graph_nodes.hpp"
#include "records.hpp"

CUCTX_DETAIL_COLD_BEGIN

// The caller of these holds the history's lock.

inline exec_graph* exec_behind(history& h, const void* handle) {
  auto* exec = handle != nullptr
                   ? static_cast<exec_graph*>(h.current_exec.find(pointer_index::key_of(handle)))
                   : nullptr;
  return exec != nullptr && exec->is_live() ? exec : nullptr;
}

inline void index_nodes(const exec_graph& exec, pointer_index& by_handle) {
  for (graph_node& node : exec.nodes) {
    if (node.handle != nullptr) by_handle.put(pointer_index::key_of(node.handle), &node);
  }
}

inline void attach(graph_node& node, const graph_node& captured) {
  node.launch = captured.launch;
  node.has_arguments = node.is_digested && node.digest == captured.digest;
  ++node.launch->owners;
}

/// A handle may be that of an earlier graph. So a node that differs from its
/// capture counts as edited only if nothing suggests that.
inline void attach_by_handle(const pointer_index& by_handle, capture& c) {
  bool trusted = c.found != whereabouts::in_exec;
  for (const bool edited : {false, true}) {
    std::size_t left = 0;
    for (const graph_node& captured : c.nodes) {
      auto* node = static_cast<graph_node*>(by_handle.find(pointer_index::key_of(captured.handle)));
      if (node == nullptr || node->launch != nullptr) continue;
      c.found = whereabouts::in_exec;
      if (edited ? !has_same_kernel(*node, captured) : node->digest != captured.digest) {
        ++left;
        continue;
      }
      attach(*node, captured);
      trusted = true;
    }
    if (left == 0 || !trusted) return;
  }
}

/// The nodes of a clone or a child graph are copies. Each takes the one recent launch that equals it.
inline void attach_by_content(history& h, const exec_graph& exec, const pointer_index& own_captures) {
  pointer_index by_digest;
  graph_node ambiguous{};
  const std::size_t most = 4 * exec.nodes.count + 1024;
  std::size_t first = h.captures.count;
  for (std::size_t seen = 0; first > 0 && seen < most;) {
    capture& c = *h.captures.items[--first];
    seen += 16 + c.nodes.count;
    if (own_captures.find(c.id) != nullptr || !c.is_live()) continue;
    for (graph_node& captured : c.nodes) {
      // A launch inside an expression is listed for both, and the inner one comes first.
      const auto* earlier = static_cast<const graph_node*>(by_digest.find(captured.digest | 1U));
      const bool same_node = earlier != nullptr && earlier >= c.nodes.begin() && earlier < c.nodes.end() &&
                             earlier->handle == captured.handle;
      if (!same_node) by_digest.put(captured.digest | 1U, earlier != nullptr ? &ambiguous : &captured);
    }
  }
  pointer_index copied;
  for (graph_node& node : exec.nodes) {
    if (node.launch != nullptr || !node.is_digested) continue;
    auto* twin = static_cast<graph_node*>(by_digest.find(node.digest | 1U));
    if (twin != nullptr) copied.put(node.digest | 1U, twin);
    node.is_twin = twin != nullptr && twin != &ambiguous;
    if (node.is_twin) attach(node, *twin);
  }
  for (; first < h.captures.count && !copied.empty(); ++first) {
    capture& c = *h.captures.items[first];
    for (const graph_node& captured : c.nodes) {
      if (c.found == whereabouts::unknown && captured.kind == launch_kind::kernel &&
          copied.find(captured.digest | 1U) != nullptr)
        c.found = whereabouts::copied;
    }
  }
}

/// From now on the exec holds work that cuctx can't describe.
inline void add_unknown_node(history& h, exec_graph& exec) {
  exec.covered = false;
  exec.has_kernels = true;
  if (std::exchange(exec.has_unknown_node, true)) return;
  graph_node unknown{};
  unknown.kind = launch_kind::expression;
  unknown.chain = ~0U;
  unknown.order = h.tick();
  // There is room for it, so `by_handle` stays right.
  exec.nodes.add(unknown);
}

// These take the lock.

inline void edit_kernel_node(const void* handle, CUgraphNode edited, const known_kernel* kernel,
                             const launch_shape& shape) {
  history& h = this_history();
  const locked held(h.lock);
  exec_graph* exec = exec_behind(h, handle);
  if (exec == nullptr) return;
  if (exec->by_handle.empty()) index_nodes(*exec, exec->by_handle);
  auto* node = static_cast<graph_node*>(exec->by_handle.find(pointer_index::key_of(edited)));
  if (node == nullptr) return add_unknown_node(h, *exec);
  const graph_node before = *node;
  node->kernel = kernel;
  node->has_arguments = false;
  node->edited = h.tick();
  for (int axis = 0; axis < 3; ++axis) {
    node->dimensions[axis] = static_cast<unsigned>(shape.grid.size[axis]);
    node->dimensions[3 + axis] = static_cast<unsigned>(shape.block.size[axis]);
  }
  node->dimensions[6] = static_cast<unsigned>(shape.shared_bytes);
  if (!has_same_kernel(*node, before)) let_go(std::exchange(node->launch, nullptr));
}

inline void forget_exec(const void* handle) {
  history& h = this_history();
  const locked held(h.lock);
  if (exec_graph* exec = exec_behind(h, handle)) retire(h, *exec);
}

inline void find_exec(launch_plan& plan) {
  history& h = this_history();
  const locked held(h.lock);
  if (const exec_graph* exec = exec_behind(h, plan.request.function)) {
    plan.exec = {exec->id, exec->covered, exec->has_kernels};
  } else {
    h.has_unknown_replays = true;
  }
}

CUCTX_DETAIL_COLD_END
