// What a watch does around the driver's calls that make and change execs.
#pragma once

#include "../../record/instantiation.hpp"
#include "driver_calls.hpp"

CUCTX_DETAIL_BEGIN

/// The parameters of the calls that edit an exec's node. The last is the child, or points to the new values.
struct node_edit {
  CUgraphExec exec;
  CUgraphNode node;
  void* given;
};

/// A CUgraphNodeParams.
struct any_node {
  CUgraphNodeType type;
  int reserved[3];
  union {
    CUDA_KERNEL_NODE_PARAMS kernel;
    CUgraph child;
    long long whole[30];
  };
};

/// Where a call that replaces a child has the new one; otherwise null.
inline CUgraph* child_in(call_role role, const void* parameters) {
  auto& edit = *static_cast<node_edit*>(const_cast<void*>(parameters));
  if (role == call_role::replace_child) return reinterpret_cast<CUgraph*>(&edit.given);
  auto* node = role == call_role::edit_node ? static_cast<any_node*>(edit.given) : nullptr;
  if (node == nullptr || node->type != CU_GRAPH_NODE_TYPE_GRAPH) return nullptr;
  // Other threads may be reading the program's.
  static thread_local any_node own;
  edit.given = &(own = *node);
  return &own.child;
}

/// Null unless the call is to have a graph's marks.
inline instantiation* enter_graph_call(call_role role, const void* parameters) {
  const auto& edit = *static_cast<const node_edit*>(parameters);
  CUgraph* child = child_in(role, parameters);
  if (role > call_role::update && child == nullptr) return nullptr;
  auto* marked = new instantiation;
  if (role == call_role::instantiate) {
    const auto& p = *static_cast<const cuGraphInstantiateWithFlags_params*>(parameters);
    marked->begin(p.hGraph, p.flags, mode::trace);
  } else if (role == call_role::instantiate_with_params) {
    const auto& p = *static_cast<const cuGraphInstantiateWithParams_params*>(parameters);
    marked->begin(p.hGraph, p.instantiateParams != nullptr ? p.instantiateParams->flags : 0, mode::trace);
  } else if (role == call_role::update) {
    const auto& p = *static_cast<const cuGraphExecUpdate_v2_params*>(parameters);
    marked->begin_update(p.hGraphExec, p.hGraph);
  } else {
    marked->begin_replacement(edit.exec, edit.node, *child);
  }
  return marked;
}

/// Deletes `marked`.
inline void leave_graph_call(call_role role, const void* parameters, instantiation* marked, int status) {
  const auto& edit = *static_cast<const node_edit*>(parameters);
  if (marked != nullptr) {
    const void* exec = edit.exec;
    if (role == call_role::update) {
      CUgraphExecUpdateResultInfo* result =
          static_cast<const cuGraphExecUpdate_v2_params*>(parameters)->resultInfo;
      if (status == cuda_error::update_failure && result != nullptr) {
        result->errorNode = marked->own_node(result->errorNode);
        result->errorFromNode = marked->own_node(result->errorFromNode);
      }
    } else if (role < call_role::update && status == 0) {
      exec = *static_cast<const cuGraphInstantiateWithFlags_params*>(parameters)->phGraphExec;
    }
    marked->end(status == 0 ? exec : nullptr);
    return delete marked;
  }
  if (status != 0 || role <= call_role::replace_child) return;
  if (role == call_role::exec_destroy) return forget_exec(edit.exec);
  const auto* node = static_cast<const any_node*>(edit.given);
  if (role == call_role::edit_copy ||
      (role == call_role::edit_node && node->type != CU_GRAPH_NODE_TYPE_KERNEL)) {
    this_history().copy_edited = this_history().tick();
    return;
  }
  const auto& p =
      role == call_role::edit_node ? node->kernel : *static_cast<const CUDA_KERNEL_NODE_PARAMS*>(edit.given);
  edit_kernel_node(edit.exec, edit.node, kernel_in(p), shape_in(p));
}

CUCTX_DETAIL_END
