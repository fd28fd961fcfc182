// The graphs of the simulated driver. Their lists change order as those of driver 580 were seen to.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <string>
#include <vector>

namespace test {

/// A kernel with its number, or a mark.
struct operation {
  std::uint32_t* mark = nullptr;
  std::uint32_t value = 0;
  int kernel = -1;
  std::uint32_t* released = nullptr;

  static operation of_marker(void** arguments) {
    return {*static_cast<std::uint32_t**>(arguments[0]), *static_cast<std::uint32_t*>(arguments[1]), -1,
            *static_cast<std::uint32_t**>(arguments[2])};
  }
};

struct simulated_graph;

struct simulated_node {
  simulated_graph* graph;
  CUgraphNodeType type;
  operation work;
  simulated_graph* child = nullptr;
  std::vector<simulated_node*> inputs{};
  std::vector<simulated_node*> outputs{};
  void* argument = &work.kernel;

  CUgraphNode handle() { return reinterpret_cast<CUgraphNode>(this); }
  static simulated_node& of(CUgraphNode handle) { return *reinterpret_cast<simulated_node*>(handle); }
};

struct simulated_graph {
  using node_list = std::vector<simulated_node*>;

  CUgraph handle() { return reinterpret_cast<CUgraph>(this); }
  static simulated_graph& of(CUgraph handle) { return *reinterpret_cast<simulated_graph*>(handle); }

  simulated_node& add(CUgraphNodeType type, operation work = {}, const node_list& inputs = {}) {
    simulated_node& added = nodes.emplace_back(simulated_node{this, type, work});
    added.argument = &added.work.kernel;
    roots.insert(roots.begin(), &added);
    sinks.push_back(&added);
    for (simulated_node* input : inputs) link(*input, added);
    return added;
  }
  simulated_node& add_kernel(int number, const node_list& inputs = {}) {
    return add(CU_GRAPH_NODE_TYPE_KERNEL, {nullptr, 0, number}, inputs);
  }

  void link(simulated_node& from, simulated_node& to) {
    from.outputs.push_back(&to);
    to.inputs.push_back(&from);
    take(sinks, &from), take(roots, &to);
  }

  bool unlink(simulated_node& from, simulated_node& to) {
    if (!take(from.outputs, &to) || !take(to.inputs, &from)) return false;
    if (from.outputs.empty()) sinks.push_back(&from);
    if (to.inputs.empty()) roots.insert(roots.begin(), &to);
    return true;
  }

  void destroy(simulated_node& node) {
    while (!node.inputs.empty()) unlink(*node.inputs.back(), node);
    while (!node.outputs.empty()) unlink(node, *node.outputs.back());
    take(roots, &node), take(sinks, &node);
    nodes.remove_if([&](const simulated_node& other) { return &other == &node; });
  }

  /// All that a program or an update can tell of it.
  std::string listing() const {
    std::map<const simulated_node*, std::size_t> places;
    for (const simulated_node& node : nodes) places.emplace(&node, places.size());
    const auto names = [&](const node_list& list) {
      std::string text;
      for (const simulated_node* node : list) text += std::to_string(places.at(node)) + " ";
      return "[" + text + "]";
    };
    std::string text = names(roots) + names(sinks);
    for (const simulated_node& node : nodes)
      text += names(node.inputs) + names(node.outputs) + (node.child != nullptr ? node.child->listing() : "");
    return text;
  }

  /// Appends its work in one order that the edges allow.
  void flatten(std::deque<operation>& work) const {
    std::map<const simulated_node*, std::size_t> arrived;
    for (node_list ready = roots; !ready.empty();) {
      const simulated_node& node = *ready.back();
      ready.pop_back();
      if (node.child != nullptr) node.child->flatten(work);
      if (node.work.mark != nullptr || node.work.kernel >= 0) work.push_back(node.work);
      for (simulated_node* next : node.outputs) {
        if (++arrived[next] == next->inputs.size()) ready.push_back(next);
      }
    }
  }

  std::list<simulated_node> nodes;
  node_list roots;
  node_list sinks;

 private:
  static bool take(node_list& list, const simulated_node* node) {
    const auto at = std::find(list.begin(), list.end(), node);
    return at != list.end() && (list.erase(at), true);
  }
};

struct simulated_exec {
  explicit simulated_exec(const simulated_graph& graph) { graph.flatten(work); }
  CUgraphExec handle() { return reinterpret_cast<CUgraphExec>(this); }
  static simulated_exec& of(CUgraphExec handle) { return *reinterpret_cast<simulated_exec*>(handle); }

  std::deque<operation> work;
};

/// The driver's functions by their names.
std::map<std::string, void*> simulated_graph_functions();

}  // namespace test
