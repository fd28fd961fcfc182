// A plain launch that is refused on any machine. With no driver, `<<<>>>` would end before the launch.
#include <cstdio>
#include <cuctx/cuctx.hpp>

__global__ void idle() {}

cudaError_t start() {
  return cudaLaunchKernel(reinterpret_cast<const void*>(idle), 0, 1, nullptr);  // Line 8.
}

int main() try { CUCTX_CHECK(start()); } catch (const std::exception& e) {
  std::puts(e.what());
}
