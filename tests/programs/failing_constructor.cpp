// A library that fails two checks while it is being loaded.
#include <cuctx/cuctx.hpp>

namespace {

[[gnu::constructor]] void fail_twice() {
  CUCTX_WARN(cudaErrorInvalidSymbol);
  CUCTX_WARN(cudaErrorNoKernelImageForDevice);
}

}  // namespace
