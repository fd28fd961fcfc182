// A graph as a program sees it, in a few characters.
#pragma once

#include <cstdio>

#include "random_program_workspace.cuh"

namespace random_program {

/// Before CUDA 13, the queries of these names can't return the data of a programmatic edge.
constexpr bool sees_edge_data = CUDART_VERSION >= 13000;

inline std::string short_hex(word digest) {
  char text[8];
  std::snprintf(text, sizeof text, "%06x", static_cast<unsigned>(digest >> 40U));
  return text;
}

class graph_digest {
 public:
  explicit graph_digest(cudaGraph_t graph) { add(graph); }

  /// "nodes:shape:order". If only the last part differs, the graph is the same but is listed in another
  /// order.
  std::string text() const {
    return std::to_string(node_count_) + ":" + short_hex(shape_) + ":" + short_hex(order_);
  }

 private:
  /// What one query returns. No graph here fills it.
  struct node_list {
    static constexpr std::size_t room = 256;

    cudaGraphNode_t nodes[room] = {};
    std::size_t size = room;
#if CUDART_VERSION >= 13000
    cudaGraphEdgeData data[room] = {};
    word edge_kind(std::size_t i) const { return mix(mix(data[i].type, data[i].from_port), data[i].to_port); }
#else
    word edge_kind(std::size_t) const { return 0; }
#endif

    word index_of(cudaGraphNode_t node) const {
      return static_cast<word>(std::find(nodes, nodes + size, node) - nodes);
    }
  };

#if CUDART_VERSION >= 13000
#define EDGE_QUERY_RESULT(list) (list).nodes, (list).data, &(list).size
#else
#define EDGE_QUERY_RESULT(list) (list).nodes, &(list).size
#endif

  static cudaGraphNodeType type_of(cudaGraphNode_t node) {
    cudaGraphNodeType type{};
    must(cudaGraphNodeGetType(node, &type));
    return type;
  }

  /// The runtime's query can fail for a kernel that was launched through the driver.
  static word label_of(cudaGraphNode_t node) {
    const cudaGraphNodeType type = type_of(node);
    CUDA_KERNEL_NODE_PARAMS launch{};
    if (type == cudaGraphNodeTypeKernel) must(cuGraphKernelNodeGetParams(node, &launch));
    return mix(mix(mix(0, type), launch.gridDimX), launch.blockDimX);
  }

  void add_order(const node_list& all, const node_list& some) {
    order_ = mix(order_, some.size);
    for (std::size_t i = 0; i < some.size; ++i)
      order_ = mix(mix(order_, all.index_of(some.nodes[i])), some.edge_kind(i));
  }

  void add_node(const node_list& all, cudaGraphNode_t node) {
    ++node_count_;
    shape_ += label_of(node);
    order_ = mix(order_, label_of(node));
    node_list dependencies;
    node_list dependents;
    must(cudaGraphNodeGetDependencies(node, EDGE_QUERY_RESULT(dependencies)));
    must(cudaGraphNodeGetDependentNodes(node, EDGE_QUERY_RESULT(dependents)));
    add_order(all, dependencies);
    add_order(all, dependents);
    if (type_of(node) != cudaGraphNodeTypeGraph) return;
    cudaGraph_t child = nullptr;
    must(cudaGraphChildGraphNodeGetGraph(node, &child));
    add(child);
  }

  void add(cudaGraph_t graph) {
    node_list all;
    node_list roots;
    node_list from;
    node_list to;
    must(cudaGraphGetNodes(graph, all.nodes, &all.size));
    must(cudaGraphGetRootNodes(graph, roots.nodes, &roots.size));
    must(cudaGraphGetEdges(graph, from.nodes, EDGE_QUERY_RESULT(to)));
    from.size = to.size;
    for (const node_list* some : {&roots, &from, &to}) add_order(all, *some);
    for (std::size_t i = 0; i < to.size; ++i)
      shape_ += mix(mix(mix(0, label_of(from.nodes[i])), label_of(to.nodes[i])), to.edge_kind(i));
    for (std::size_t i = 0; i < all.size; ++i) add_node(all, all.nodes[i]);
  }

#undef EDGE_QUERY_RESULT

  int node_count_ = 0;
  word shape_ = 0;
  word order_ = 0;
};

}  // namespace random_program
