// What a watch does around the driver's calls that make and change execs.
#pragma once

#include "../../record/instantiation.hpp"
#include "made_call.hpp"

CUCTX_DETAIL_BEGIN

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

/// A graph's marks, for the length of one call.
class marked_call : immovable {
 public:
  /// Null unless the call is to have marks. It may change the call's arguments.
  static marked_call* enter(const made_call& call) {
    const auto* node = call.role() == call_role::edit_node ? call.at<const any_node*>(2) : nullptr;
    const bool holds_child = node != nullptr && node->type == CU_GRAPH_NODE_TYPE_GRAPH;
    return call.role() <= call_role::replace_child || holds_child ? new marked_call(call) : nullptr;
  }

  /// After a failure, the program gets the answer that its own graph gets.
  template <class Forward>
  int retry(int status, Forward forward) {
    if (status == 0 || is_sticky(status) || !marked_.has_marks()) return status;
    const bool updates = status == cuda_error::update_failure && call_.role() <= call_role::update;
    if (!instantiates(call_.role()) && !(updates && marked_.may_retry_update())) return status;
    name_own_nodes();
    auto* result = call_.role() == call_role::update ? call_.at<CUgraphExecUpdateResultInfo*>(2) : nullptr;
    const CUgraphExecUpdateResultInfo refusal = result != nullptr ? *result : CUgraphExecUpdateResultInfo{};
    marked_.unmark();
    status = forward();
    if (status != 0 && result != nullptr) *result = refusal;
    return status;
  }

  void leave(int status) {
    if (status == cuda_error::update_failure && marked_.has_marks()) name_own_nodes();
    marked_.end(status != 0                  ? nullptr
                : instantiates(call_.role()) ? *call_.at<void**>(0)
                                             : call_.at<void*>(0));
  }

 private:
  explicit marked_call(const made_call& call) : call_(call) {
    const call_role role = call.role();
    if (instantiates(role)) {
      const auto* given = role == call_role::instantiate_with_params
                              ? call.at<const CUDA_GRAPH_INSTANTIATE_PARAMS*>(2)
                              : nullptr;
      const std::uint64_t flags = role == call_role::instantiate_with_flags ? call.arguments[2]
                                  : given != nullptr                        ? given->flags
                                                                            : 0;
      marked_.begin(call.at<CUgraph>(1), flags, mode::trace);
    } else if (role <= call_role::update) {
      marked_.begin_update(call.at<void*>(0), call.at<CUgraph>(1));
    } else {
      // Other threads may be reading the program's parameters.
      if (role == call_role::edit_node) node_ = *call.at<const any_node*>(2);
      if (role == call_role::replace_child) node_.child = call.at<CUgraph>(2);
      marked_.begin_replacement(call.at<CUgraphExec>(0), call.at<CUgraphNode>(1), node_.child);
      call.arguments[2] = role == call_role::edit_node ? reinterpret_cast<std::uintptr_t>(&node_)
                                                       : reinterpret_cast<std::uintptr_t>(node_.child);
    }
  }

  /// A refused update may name a marker.
  void name_own_nodes() const {
    if (call_.role() == call_role::first_update && call_.arguments[2] != 0)
      *call_.at<CUgraphNode*>(2) = marked_.own_node(*call_.at<CUgraphNode*>(2));
    if (call_.role() != call_role::update || call_.arguments[2] == 0) return;
    auto& result = *call_.at<CUgraphExecUpdateResultInfo*>(2);
    result.errorNode = marked_.own_node(result.errorNode);
    result.errorFromNode = marked_.own_node(result.errorFromNode);
  }

  made_call call_;
  any_node node_{};
  instantiation marked_;
};

/// After a call that had no marks has succeeded.
inline void follow_exec(const made_call& call) {
  const call_role role = call.role();
  if (role <= call_role::replace_child) return;
  if (role == call_role::exec_destroy) return forget_exec(call.at<CUgraphExec>(0));
  const auto* node = call.at<const any_node*>(2);
  if (role == call_role::edit_copy ||
      (role == call_role::edit_node && node->type != CU_GRAPH_NODE_TYPE_KERNEL)) {
    this_history().copy_edited = this_history().tick();
    return;
  }
  // CUDA 11's parameters end before `kern`, which counts only where `func` is null.
  const auto& p = role == call_role::edit_node ? node->kernel : *call.at<const CUDA_KERNEL_NODE_PARAMS*>(2);
  edit_kernel_node(call.at<void*>(0), call.at<CUgraphNode>(1), kernel_in(p), shape_in(p));
}

CUCTX_DETAIL_END
