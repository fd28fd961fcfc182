// Records the launches and the frees that the linker sends here.
#pragma once

#include <cuctx/cuctx.hpp>

namespace library {

/// The launch is made in any case, and its status is the runtime's. `is_handle`: the request's function is
/// the handle that a stub has for its kernel.
CUCTX_DETAIL_LOCAL cudaError_t record_launch(cuctx::detail::launch_request request, bool is_handle,
                                             void** values, const cuctx::detail::real_call& enqueue);

/// Is given what cudaGetLastError returns, and returns it.
CUCTX_DETAIL_LOCAL cudaError_t note_last_error(cudaError_t status);

CUCTX_DETAIL_LOCAL cudaError_t record_free(void* address, bool stream_ordered,
                                           const cuctx::detail::real_call& release);

}  // namespace library
