// Defines what the stand-ins for graph functions do around the real call. None throws.
#pragma once

#include "../capture/stand_in/graphs.hpp"
#include "../record/instantiation.hpp"
#include "../report/mailbox.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE void before_capture() noexcept {
  attempt([] {
    failures& failed = this_mailbox().failed;
    const locked held(failed.lock);
    failed.broke_capture = {};
  });
}

/// A watch must not mark the graph a second time.
inline cudaError_t unwatched(const real_call& real) {
  const own_work mine;
  return real();
}

/// The program gets the answer that its own graph gets. `was_clean` if no error was pending before the first
/// try.
inline cudaError_t again_unmarked(instantiation& marked, bool was_clean, const real_call& real) {
  if (was_clean) cudaGetLastError();
  marked.unmark();
  return unwatched(real);
}

inline void note_seen() {
  if (innermost_call != nullptr) innermost_call->progress.may_hide_work = false;
}

inline bool has_thread_state() {
  return attempt([] { this_thread(); });
}

CUCTX_DETAIL_DEFINE cudaError_t instantiating(const cudaGraphExec_t* exec, cudaGraph_t graph,
                                              unsigned long long flags, const real_call& instantiate) {
  if (innermost_call == nullptr || !has_thread_state()) return instantiate();
  const bool was_clean = cudaPeekAtLastError() == cudaSuccess;
  instantiation marked;
  attempt([] { bound_context(this_thread()); });
  marked.begin(graph, flags, innermost_call->site.default_mode);
  cudaError_t status = unwatched(instantiate);
  if (status != cudaSuccess && !is_sticky(status) && marked.has_marks())
    status = again_unmarked(marked, was_clean, instantiate);
  marked.end(status == cudaSuccess ? *exec : nullptr);
  return noted(status, "cudaGraphInstantiate graph", graph);
}

CUCTX_DETAIL_DEFINE cudaError_t updating(cudaGraphExec_t exec, cudaGraph_t graph,
                                         cudaGraphExecUpdateResultInfo* result, const real_call& update) {
  if (!has_thread_state()) return update();
  instantiation marked;
  const bool was_clean = cudaPeekAtLastError() == cudaSuccess;
  marked.begin_update(exec, graph);
  cudaError_t status = unwatched(update);
  if (status == cudaErrorGraphExecUpdateFailure && result != nullptr) {
    const cudaGraphExecUpdateResultInfo refusal{result->result, marked.own_node(result->errorNode),
                                                marked.own_node(result->errorFromNode)};
    if (marked.may_retry_update()) status = again_unmarked(marked, was_clean, update);
    if (status != cudaSuccess) *result = refusal;
  }
  marked.end(status == cudaSuccess ? exec : nullptr);
  return status;
}

CUCTX_DETAIL_DEFINE cudaError_t replacing_child(cudaGraphExec_t exec, cudaGraphNode_t node,
                                                cudaGraph_t& child, const real_call& replace) {
  if (!has_thread_state()) return replace();
  instantiation marked;
  note_seen();
  marked.begin_replacement(exec, node, child);
  const cudaError_t status = unwatched(replace);
  marked.end(status == cudaSuccess ? exec : nullptr);
  return status;
}

CUCTX_DETAIL_DEFINE cudaError_t editing_kernel(cudaGraphExec_t exec, cudaGraphNode_t node,
                                               const void* function, const launch_shape& shape,
                                               const real_call& edit) {
  if (!has_thread_state()) return edit();
  note_seen();
  const cudaError_t status = unwatched(edit);
  if (status != cudaSuccess) return status;
  attempt([&] {
    const bool may_ask = cudaPeekAtLastError() == cudaSuccess;
    edit_kernel_node(exec, node, may_ask ? foreign_kernel(function) : nullptr, shape);
  });
  return status;
}

CUCTX_DETAIL_DEFINE void after_exec_destroy(cudaGraphExec_t exec) noexcept {
  attempt([&] { forget_exec(exec); });
}

CUCTX_DETAIL_COLD_END
