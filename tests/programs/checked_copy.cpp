// The part of plain_dependents that has a check, and no kernel.
#include <cuctx/check.hpp>

void checked_copy() {
  void* data = nullptr;
  CUCTX_CHECK(cudaMalloc(&data, 64));
  CUCTX_CHECK(cudaMemset(data, 0, 64));
}
