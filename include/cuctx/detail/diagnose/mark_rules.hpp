// Where cuctx's own marks may be the cause.
#pragma once

#include "../model/inquiry.hpp"
#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline finding unwrapped_update(const inquiry& q) {
  if (!q.has_marked_execs || cuda_code(q) != cuda_error::update_failure ||
      q.noticed.function == "cudaGraphExecUpdate")
    return {};
  return likely(
      "unwrapped-graph-update",
      "An exec whose instantiation was wrapped holds cuctx's marks, so it takes only updates that are "
      "wrapped too, and cuctx didn't see this one.",
      "Write `CUCTX_CHECK(cudaGraphExecUpdate(...))` or `CUCTX_TRY(...)`, with no `::` before the name. "
      "Or set CUCTX_GRAPH_MARKS=off.");
}

CUCTX_DETAIL_COLD_END
