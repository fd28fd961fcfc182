// The recent frees.
#pragma once

#include "process.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void keep_free(const free_record& freed) {
  history& h = this_history();
  const locked held(h.lock);
  if (h.frees.size() == history::most_frees) h.frees.erase(h.frees.begin());
  h.frees.push_back(freed);
}

CUCTX_DETAIL_COLD_END
