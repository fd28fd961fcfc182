// The runtime that is linked in serves only to put a status into words, but to do that it starts, and takes
// the driver's private tables. A driver that is too old for it is asked for the words itself.
#include <cuctx/detail/cuda/attributes.hpp>
#include <cuctx/detail/model/versions.hpp>

using namespace cuctx::detail;

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" const char* __real_cudaGetErrorString(cudaError_t status);

extern "C" const char* __wrap_cudaGetErrorString(cudaError_t status) {
  const int version = driver_version();
  if (version == 0 || major_of(version) >= major_of(CUDART_VERSION)) return __real_cudaGetErrorString(status);
  // The two number their common statuses alike. After the runtime's words for an unknown one, a report has
  // cuctx's.
  const char* text = nullptr;
  driver().cuGetErrorString(static_cast<CUresult>(status), &text);
  return text != nullptr ? text : "unrecognized error code";
}
// NOLINTEND(bugprone-reserved-identifier)
