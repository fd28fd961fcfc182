// The driver calls this while it starts, in a process that has CUDA_INJECTION64_PATH.
#include <cstdlib>
#include <cuctx/adapters/cupti.hpp>

extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  cuctx::detail::attempt([] {
    cuctx::detail::watcher::only().injected = true;
    static const cuctx::watch& watch = *new cuctx::watch(cuctx::watch::report_errors);
    if (watch.active())
      std::atexit([] { cuctx::detail::watcher::only().report_unseen_fault("the end of the program"); });
  });
  return 1;
}
