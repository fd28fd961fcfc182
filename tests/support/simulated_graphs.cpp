#include "simulated_graphs.hpp"

#include <fstream>

namespace {

using test::simulated_graph;
using test::simulated_node;

CUresult list(const simulated_graph::node_list& nodes, CUgraphNode* to, std::size_t* count) {
  for (std::size_t i = 0; to != nullptr && i < nodes.size() && i < *count; ++i) to[i] = nodes[i]->handle();
  *count = to != nullptr ? std::min(*count, nodes.size()) : nodes.size();
  return CUDA_SUCCESS;
}

CUresult add(CUgraphNode* added, CUgraph graph, const CUgraphNode* inputs, std::size_t count,
             CUgraphNodeType type, test::operation work) {
  simulated_graph::node_list given(count);
  for (std::size_t i = 0; i < count; ++i) given[i] = &simulated_node::of(inputs[i]);
  *added = simulated_graph::of(graph).add(type, work, given).handle();
  return CUDA_SUCCESS;
}

bool has_memory_nodes(const simulated_graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const simulated_node& node) { return node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC; });
}

}  // namespace

std::map<std::string, void*> test::simulated_graph_functions() {
  const auto entry = [](auto function) { return reinterpret_cast<void*>(+function); };
  return {
      {"cuGraphGetNodes", entry([](CUgraph graph, CUgraphNode* to, std::size_t* count) {
         simulated_graph::node_list all;
         for (simulated_node& node : simulated_graph::of(graph).nodes) all.push_back(&node);
         return list(all, to, count);
       })},
      {"cuGraphGetRootNodes", entry([](CUgraph graph, CUgraphNode* to, std::size_t* count) {
         return list(simulated_graph::of(graph).roots, to, count);
       })},
      {"cuGraphNodeGetDependencies_v2",
       entry([](CUgraphNode node, CUgraphNode* to, void*, std::size_t* count) {
         return list(simulated_node::of(node).inputs, to, count);
       })},
      {"cuGraphGetEdges_v2",
       entry([](CUgraph graph, CUgraphNode* from, CUgraphNode* to, void*, std::size_t* count) {
         simulated_graph::node_list ends[2];
         for (simulated_node& node : simulated_graph::of(graph).nodes) {
           for (simulated_node* next : node.outputs) ends[0].push_back(&node), ends[1].push_back(next);
         }
         return list(ends[0], from, count), list(ends[1], to, count);
       })},
      {"cuGraphDebugDotPrint", entry([](CUgraph handle, const char* path, unsigned) {
         const simulated_graph& graph = simulated_graph::of(handle);
         std::ofstream drawing(path);
         for (const simulated_node& node : graph.nodes)
           drawing << "(topoId: "
                   << std::find(graph.sinks.rbegin(), graph.sinks.rend(), &node) - graph.sinks.rbegin()
                   << ")\n";
         return CUDA_SUCCESS;
       })},
      {"cuGraphNodeGetType", entry([](CUgraphNode node, CUgraphNodeType* type) {
         return *type = simulated_node::of(node).type, CUDA_SUCCESS;
       })},
      {"cuGraphChildGraphNodeGetGraph", entry([](CUgraphNode node, CUgraph* child) {
         return *child = simulated_node::of(node).child->handle(), CUDA_SUCCESS;
       })},
      // A function's handle is the address of its symbol. The grid tells the kernel's number too.
      {"cuGraphKernelNodeGetParams_v2", entry([](CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS* p) {
         static char symbol[] = "_ZN7kernels6gatherEiPKfi";
         simulated_node& node = simulated_node::of(handle);
         *p = {reinterpret_cast<CUfunction>(symbol),
               static_cast<unsigned>(node.work.kernel),
               1,
               1,
               1,
               1,
               1,
               0,
               &node.argument,
               nullptr,
               nullptr,
               nullptr};
         return CUDA_SUCCESS;
       })},
      {"cuFuncGetParamInfo", entry([](CUfunction, std::size_t index, std::size_t* offset, std::size_t* size) {
         *offset = 0;
         *size = sizeof(int);
         return index == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
       })},
      {"cuGraphAddKernelNode_v2", entry([](CUgraphNode* added, CUgraph graph, const CUgraphNode* inputs,
                                           std::size_t count, const CUDA_KERNEL_NODE_PARAMS* p) {
         return add(added, graph, inputs, count, CU_GRAPH_NODE_TYPE_KERNEL,
                    operation::of_marker(p->kernelParams));
       })},
      {"cuGraphAddEmptyNode",
       entry([](CUgraphNode* added, CUgraph graph, const CUgraphNode* inputs, std::size_t count) {
         return add(added, graph, inputs, count, CU_GRAPH_NODE_TYPE_EMPTY, {});
       })},
      {"cuGraphDestroyNode", entry([](CUgraphNode handle) {
         simulated_node& node = simulated_node::of(handle);
         if (has_memory_nodes(*node.graph)) return CUDA_ERROR_NOT_SUPPORTED;
         return node.graph->destroy(node), CUDA_SUCCESS;
       })},
      {"cuGraphAddDependencies_v2",
       entry([](CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, void*, std::size_t count) {
         for (std::size_t i = 0; i < count; ++i)
           simulated_graph::of(graph).link(simulated_node::of(from[i]), simulated_node::of(to[i]));
         return CUDA_SUCCESS;
       })},
      {"cuGraphRemoveDependencies_v2",
       entry([](CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, void*, std::size_t count) {
         for (std::size_t i = 0; i < count; ++i) {
           if (!simulated_graph::of(graph).unlink(simulated_node::of(from[i]), simulated_node::of(to[i])))
             std::abort();
         }
         return CUDA_SUCCESS;
       })},
  };
}
