// Where cuctx's own marks may be the cause.
#pragma once

#include "../model/inquiry.hpp"
#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline finding refused_update(const inquiry& q) {
  if (!q.has_marked_execs || cuda_code(q) != cuda_error::update_failure ||
      q.noticed.function == "cudaGraphExecUpdate")
    return {};
  if (contains(q.noticed.expression, "ExecChildGraphNodeSetParams") ||
      contains(q.noticed.expression, "ExecNodeSetParams"))
    return possible(
        "marked-child-graph",
        "CUDA replaces a child graph only with one that has had as many nodes, destroyed ones "
        "too. cuctx's marks count, if either graph was instantiated or used in an update before.",
        "Build a new child that is used for nothing else; not the one that the node holds. Or edit that one, "
        "and update the whole exec with `CUCTX_CHECK(cudaGraphExecUpdate(...))`. Or set "
        "CUCTX_GRAPH_MARKS=off.");
  return likely(
      "unwrapped-graph-update",
      "An exec whose instantiation was wrapped holds cuctx's marks, so it takes only updates that are "
      "wrapped too, and cuctx didn't see this one.",
      "Write `CUCTX_CHECK(cudaGraphExecUpdate(...))` or `CUCTX_TRY(...)`, with no `::` before the name. "
      "Or set CUCTX_GRAPH_MARKS=off.");
}

CUCTX_DETAIL_COLD_END
