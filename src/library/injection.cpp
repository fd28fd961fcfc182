// The driver calls this while it starts, in a process that has CUDA_INJECTION64_PATH, however it was loaded.
#include <cuctx/cuctx.hpp>

#include "interposer.hpp"

extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  cuctx::detail::attempt(library::look_for_bypass);
  return 1;
}
