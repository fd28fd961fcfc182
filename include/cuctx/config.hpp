// CUCTX_VERSION and its parts, and CUCTX_FALLBACK: with HIP, with CUDA 11 and off Linux, cuctx records
// nothing.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/base/runtime.hpp"

#include "detail/base/leave.hpp"
