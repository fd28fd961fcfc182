// What CUCTX_DUMP adds to a file: it arms the dump before any other initializer can start CUDA.
#pragma once
#include "../../base/enter.hpp"

#include "arming.hpp"

CUCTX_DETAIL_COLD_BEGIN

[[gnu::constructor(101)]] static void arm_dump_at_start() {
  const int program_errno = errno;
  attempt([] { arm_dump(); });
  errno = program_errno;
}

CUCTX_DETAIL_COLD_END

#include "../../base/leave.hpp"
