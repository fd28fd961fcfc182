// Can this program run on this machine?
#pragma once
#include "detail/base/enter.hpp"

#include "config.hpp"
#include "report.hpp"

CUCTX_DETAIL_API_BEGIN

/// Checks the driver, the devices, the GPU code and CUDA libraries in this process, and the toolkits on the
/// path, and makes a trial launch on the current device. It never throws, and leaves a pending error pending.
///
/// It starts the driver, so fork first. The trial waits for running kernels: don't audit during a capture.
CUCTX_DETAIL_LOCAL report audit();

/// Whether an audit found nothing that stops the program. It may still have `possible` hints.
inline bool passed(const report& audited) { return audited.machine && audited.machine->can_run; }

CUCTX_DETAIL_API_END

#include "detail/entry/definitions.hpp"
