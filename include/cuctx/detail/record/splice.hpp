// Puts marker nodes into a graph, and takes them out again. An exec that is made in between keeps them.
//
// The program can list a node's dependencies and dependents, and the graph's roots; an update also pairs
// nodes by the order of the sinks. Every change of an edge moves something in those lists, so all are put
// back.
#pragma once

#include "graph_shape.hpp"
#include "marks.hpp"

CUCTX_DETAIL_COLD_BEGIN

class spliced_graph : public graph_shape {
 public:
  /// Gets all that `insert` and `restore` need. False if the graph couldn't be given back as it is.
  bool prepare() {
    std::size_t roots = 0;
    std::size_t sinks = 0;
    for (const node& n : nodes) {
      is_wanted_ = is_wanted_ || n.step != 0;
      roots += n.inputs == 0 ? 1 : 0;
      sinks += n.outputs == 0 ? 1 : 0;
    }
    if (!is_wanted_) return true;
    order_moved_edges();
    for (plain_list<CUgraphNode>* ends : {&from_, &to_}) ends->reserve(moved_.count + 2 * nodes.count);
    roots_.reserve(2 * roots);
    if (roots > 1 && driver().cuGraphGetRootNodes(graph, roots_.items, &roots) != CUDA_SUCCESS) return false;
    roots_.count = roots > 1 ? roots : 0;
    return sinks < 2 || order_sinks(sinks);
  }

  /// After a failure too, call `restore`. `priority` is for an exec that heeds those of its nodes.
  bool insert(CUfunction marker, int priority) {
    if (!is_wanted_) return true;
    // A graph that is still being captured gives no node back.
    if (!touch(nullptr, nullptr)) return false;
    has_markers_ = true;
    for (node& n : nodes) {
      if (n.step != 0 && !add_marker(marker, priority, {n.cursor, n.step, 0}, n.before)) return false;
      if (n.clears_cursor && !add_marker(marker, priority, {n.cursor, 0, 0}, n.after)) return false;
    }
    list_own_edges();
    if (!change_edges(driver().cuGraphRemoveDependencies_v2)) return false;
    has_lost_edges_ = true;
    from_.count = to_.count = 0;
    for (const edge* e : moved_) list(last_of(*e->from), first_of(*e->to));
    for (const node& n : nodes) {
      if (n.before != nullptr) list(n.before, n.handle);
      if (n.after != nullptr) list(n.handle, n.after);
    }
    if (!change_edges(driver().cuGraphAddDependencies_v2)) return false;
    order_ends();
    return true;
  }

  void restore() {
    if (!std::exchange(has_markers_, false)) return;
    from_.count = to_.count = 0;
    for (const edge* e : moved_) {
      if (e->from->after == nullptr && e->to->before == nullptr) list(e->from->handle, e->to->handle);
    }
    for (std::size_t i = nodes.count; i-- > 0;) {
      for (CUgraphNode* marker : {&nodes.items[i].after, &nodes.items[i].before}) {
        if (*marker != nullptr) driver().cuGraphDestroyNode(std::exchange(*marker, nullptr));
      }
    }
    if (!std::exchange(has_lost_edges_, false)) return;
    change_edges(driver().cuGraphRemoveDependencies_v2);
    list_own_edges();
    change_edges(driver().cuGraphAddDependencies_v2);
    order_ends();
  }

  std::size_t size_with_markers() const {
    std::size_t size = nodes.count;
    for (const node& n : nodes) size += (n.before != nullptr ? 1U : 0U) + (n.after != nullptr ? 1U : 0U);
    return size;
  }

  /// The program's node that a marker belongs to; any other handle as it is.
  CUgraphNode own_node(CUgraphNode handle) const {
    for (const node& n : nodes) {
      if (handle != nullptr && (n.before == handle || n.after == handle)) return n.handle;
    }
    return handle;
  }

 private:
  static CUgraphNode first_of(const node& n) { return n.before != nullptr ? n.before : n.handle; }
  static CUgraphNode last_of(const node& n) { return n.after != nullptr ? n.after : n.handle; }

  /// An order of adding that gives every node its dependencies and its dependents in their present order.
  void order_moved_edges() {
    plain_list<node*> ready;
    for (edge& e : edges) {
      if (!e.is_in_chain()) {
        ready.add(e.to);
      } else if (e.from->clears_cursor || e.to->step != 0) {
        moved_.add(&e);
      }
    }
    const std::size_t in_chains = moved_.count;
    const std::size_t at_junctions = ready.count;
    while (ready.count != 0) {
      node& n = *ready.items[--ready.count];
      edge* e = n.first_input;
      if (e == nullptr || e->from->first_output != e) continue;
      moved_.add(e);
      n.first_input = e->next_input;
      e->from->first_output = e->next_output;
      ready.add(&n);
      if (e->next_output != nullptr) ready.add(e->next_output->to);
    }
    // If no order keeps both, the dependencies matter more.
    for (std::size_t i = 0; moved_.count != in_chains + at_junctions && i < nodes.count; ++i) {
      for (edge* e = nodes.items[i].first_input; e != nullptr && !e->is_in_chain(); e = e->next_input)
        moved_.add(e);
    }
  }

  bool add_marker(CUfunction marker, int priority, mark_store store, CUgraphNode& added) const {
    void* arguments[] = {&store.mark, &store.value, &store.released};
    const CUDA_KERNEL_NODE_PARAMS p{marker, 1, 1, 1, 1, 1, 1, 0, arguments, nullptr, nullptr, nullptr};
    CUgraphNode made = nullptr;
    if (driver().cuGraphAddKernelNode(&made, graph, nullptr, 0, &p) == CUDA_SUCCESS) added = made;
    CUkernelNodeAttrValue value{};
    value.priority = priority;
    if (added != nullptr && priority != 0)
      driver().cuGraphKernelNodeSetAttribute(added, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value);
    return added != nullptr;
  }

  void list(CUgraphNode from, CUgraphNode to) {
    from_.add(from);
    to_.add(to);
  }

  void list_own_edges() {
    from_.count = to_.count = 0;
    for (const edge* e : moved_) list(e->from->handle, e->to->handle);
  }

  bool change_edges(const decltype(driver_functions::cuGraphAddDependencies_v2)& change) const {
    return from_.count == 0 || change(graph, from_.items, to_.items, nullptr, from_.count) == CUDA_SUCCESS;
  }

  /// Gives `sink` a dependent, or `root` a dependency, for a moment. That makes it the newest of its kind.
  bool touch(CUgraphNode sink, CUgraphNode root) const {
    CUgraphNode passing = nullptr;
    if (driver().cuGraphAddEmptyNode(&passing, graph, &sink, sink != nullptr ? 1 : 0) != CUDA_SUCCESS)
      return false;
    if (root != nullptr) driver().cuGraphAddDependencies_v2(graph, &passing, &root, nullptr, 1);
    return driver().cuGraphDestroyNode(passing) == CUDA_SUCCESS;
  }

  /// Only a drawing of the graph tells their order: it numbers the nodes from the newest sink on.
  bool order_sinks(std::size_t count) {
    const platform::memory_file file{};
    if (driver().cuGraphDebugDotPrint(graph, file.path().c_str(), CU_GRAPH_DEBUG_DOT_FLAGS_EXTRA_TOPO_INFO) !=
        CUDA_SUCCESS)
      return false;
    const std::string drawing = platform::read_file(file.path());
    plain_list<const node*> by_number;
    by_number.reserve(nodes.count);
    const char* at = drawing.c_str();
    for (const node& n : nodes) {
      at = std::strstr(at, "(topoId: ");
      if (at == nullptr) return false;
      const std::size_t number = std::strtoull(at += std::strlen("(topoId: "), nullptr, 10);
      if (number < nodes.count && n.outputs == 0) by_number.items[number] = &n;
    }
    for (std::size_t number = nodes.count; number-- > 0;) {
      if (by_number.items[number] != nullptr) sinks_.add(by_number.items[number]);
    }
    return sinks_.count == count;
  }

  void order_ends() const {
    for (const node* sink : sinks_) touch(last_of(*sink), nullptr);
    for (const bool newest_first : {true, false}) {
      std::size_t count = roots_.count;
      CUgraphNode* listed = roots_.items + count;
      if (count == 0 || driver().cuGraphGetRootNodes(graph, listed, &count) != CUDA_SUCCESS) return;
      bool same = true;
      for (std::size_t i = 0; i < count; ++i) same = same && listed[i] == first_of(*find(roots_.items[i]));
      for (std::size_t i = 0; i < count && !same; ++i)
        touch(nullptr, first_of(*find(roots_.items[newest_first ? count - 1 - i : i])));
    }
  }

  plain_list<const edge*> moved_;
  plain_list<CUgraphNode> roots_;  // If there are several. Its second half is scratch.
  plain_list<const node*> sinks_;  // If there are several; the oldest first.
  plain_list<CUgraphNode> from_;
  plain_list<CUgraphNode> to_;
  bool is_wanted_ = false;
  bool has_markers_ = false;
  bool has_lost_edges_ = false;
};

CUCTX_DETAIL_COLD_END
