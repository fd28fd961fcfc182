// The report of a fault that no call of cuctx has returned.
#pragma once

#include "../collect/health.hpp"
#include "deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// As noticed at the incident's place; null if there is no fault.
inline shared_report fault_noticed_by(incident i) {
  const own_work mine;
  i.status.code = probe_contexts(this_history()).fault;
  if (i.status.code != 0) return report_incident(i, on_failure::yield);
  failures& failed = this_mailbox().failed;
  const locked held(failed.lock);
  return failed.faults.entries[0].facts;
}

CUCTX_DETAIL_COLD_END
