// A user's program with a plain launch, which is refused on any machine.
#include <cstdio>
#include <cuctx/cuctx.hpp>

__global__ void idle(int) {}

int main() try {
  idle<<<0, 1>>>(7);
  CUCTX_CHECK(cudaGetLastError());
} catch (const std::exception& e) {
  std::puts(e.what());
}
