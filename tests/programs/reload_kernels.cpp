// Launches the kernels of two libraries, of which the second is loaded where the first was. That one faults.
#include <dlfcn.h>

#include <cstdio>
#include <cuctx/cuctx.hpp>

int main() try {
  int* word = nullptr;
  CUCTX_CHECK(cudaMalloc(&word, sizeof(int)));
  for (const char* path : {"./libkernel_of_first.so", "./libkernel_of_second.so"}) {
    void* library = dlopen(path, RTLD_NOW);
    if (library == nullptr) return 1;
    const auto kernel = reinterpret_cast<void (*(*)())(int*)>(dlsym(library, "kernel"))();
    CUCTX_LAUNCH(kernel, {1, 1}, word);
    cuctx::synchronize();
    dlclose(library);
    word = nullptr;
  }
} catch (const std::exception& e) {
  std::puts(e.what());
}
