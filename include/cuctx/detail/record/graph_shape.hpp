// The nodes and edges of one graph, as the program would list them.
#pragma once

#include "graph_nodes.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct graph_shape : immovable {
  struct edge;

  struct node {
    CUgraphNode handle;
    CUgraphNodeType type;
    std::size_t inputs;
    std::size_t outputs;
    edge* first_input;
    edge* first_output;
    edge* last_output;

    // The marks that it is to get.
    CUdeviceptr cursor;
    std::uint32_t step;  // Stored before it, unless 0.
    bool clears_cursor;  // After it.
    CUgraphNode before;
    CUgraphNode after;

    /// In a chain, each node is the only one after the last, and waits for no other.
    node* next_in_chain() const {
      return outputs == 1 && first_output->to->inputs == 1 ? first_output->to : nullptr;
    }
    bool starts_chain() const { return inputs != 1 || first_input->from->outputs != 1; }
  };

  struct edge {
    node* from;
    node* to;
    std::uint64_t data;  // A CUgraphEdgeData; 0 for an ordinary edge.
    edge* next_input;
    edge* next_output;

    bool is_in_chain() const { return from->outputs == 1 && to->inputs == 1; }
    /// The dependent may start when its primary says so.
    bool is_programmatic() const { return (data | 1U) == 0x010001; }
  };

  /// False if CUDA doesn't tell.
  bool read(CUgraph given) {
    graph = given;
    return read_nodes() && read_edges() && order_inputs();
  }

  node* find(CUgraphNode handle) const {
    return static_cast<node*>(by_handle_.find(pointer_index::key_of(handle)));
  }

  CUgraph graph = nullptr;
  plain_list<node> nodes;
  plain_list<edge> edges;

 private:
  bool read_nodes() {
    std::size_t count = 0;
    plain_list<CUgraphNode> handles;
    if (driver().cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS) return false;
    handles.reserve(count);
    nodes.reserve(count);
    if (count != 0 && driver().cuGraphGetNodes(graph, handles.items, &count) != CUDA_SUCCESS) return false;
    for (; nodes.count < count; ++nodes.count) {
      node& added = nodes.items[nodes.count];
      added.handle = handles.items[nodes.count];
      by_handle_.put(pointer_index::key_of(added.handle), &added);
      if (driver().cuGraphNodeGetType(added.handle, &added.type) != CUDA_SUCCESS) return false;
    }
    return true;
  }

  bool read_edges() {
    const auto& ask = driver().cuGraphGetEdges_v2;
    std::size_t count = 0;
    plain_list<CUgraphNode> ends;
    plain_list<std::uint64_t> data;
    if (ask(graph, nullptr, nullptr, nullptr, &count) != CUDA_SUCCESS) return false;
    ends.reserve(2 * count);
    data.reserve(count);
    edges.reserve(count);
    CUgraphNode* targets = ends.items + count;
    if (count != 0 && ask(graph, ends.items, targets, data.items, &count) != CUDA_SUCCESS) return false;
    for (std::size_t i = 0; i < count; ++i) {
      edge& added = edges.add({find(ends.items[i]), find(targets[i]), data.items[i], nullptr, nullptr});
      if (added.from == nullptr || added.to == nullptr) return false;
      (added.from->outputs++ == 0 ? added.from->first_output : added.from->last_output->next_output) = &added;
      added.from->last_output = added.to->first_input = &added;
      ++added.to->inputs;
    }
    return true;
  }

  std::uint64_t key_of(const node* from, const node* to) const {
    return static_cast<std::uint64_t>(from - nodes.items + 1) << 32U |
           static_cast<std::uint64_t>(to - nodes.items);
  }

  /// An update pairs nodes by the order of their dependencies, which the list of edges doesn't show.
  bool order_inputs() {
    pointer_index joins;
    for (edge& e : edges) {
      if (e.to->inputs > 1) joins.put(key_of(e.from, e.to), &e);
    }
    plain_list<CUgraphNode> inputs;
    plain_list<std::uint64_t> data;
    for (node& n : nodes) {
      std::size_t count = n.inputs;
      if (count < 2) continue;
      inputs.reserve(count);
      data.reserve(count);
      if (driver().cuGraphNodeGetDependencies_v2(n.handle, inputs.items, data.items, &count) != CUDA_SUCCESS)
        return false;
      for (n.first_input = nullptr; count-- > 0;) {
        const std::uint64_t key = key_of(find(inputs.items[count]), &n);
        auto* e = static_cast<edge*>(joins.find(key));
        if (e == nullptr) return false;
        joins.put(key, nullptr);
        e->next_input = std::exchange(n.first_input, e);
      }
    }
    return true;
  }

  pointer_index by_handle_;
};

CUCTX_DETAIL_COLD_END
