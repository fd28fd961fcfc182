#include "bypass.hpp"

#include <dlfcn.h>

#include <cuctx/cuctx.hpp>
#include <cuctx/detail/base/platform/redirection.hpp>
#include <cuctx/detail/record/process.hpp>

#include "dump.hpp"

using namespace cuctx::detail;

namespace {

std::atomic<const char*> driver_path{nullptr};
/// Null if the loader can't tell whether the program holds it too, or while a thread is asking.
std::atomic<void*> driver_handle{nullptr};
std::atomic<const void*> users[256];

/// glibc refuses to close a library that is loaded only as another's dependency.
bool is_held(void* handle) {
  const bool held = dlclose(handle) == 0;
  held ? static_cast<void>(dlopen(driver_path, RTLD_LAZY | RTLD_NOLOAD)) : static_cast<void>(dlerror());
  return held;
}

/// A profiler's CUPTI opens the driver by its path, and launches none of the program's work.
bool has_cupti_started() {
  for (const std::atomic<const void*>& user : users) {
    if (user != nullptr && starts_with(base_name(platform::binary_holding(user)), "libcupti")) return true;
  }
  return library::has_refused_profiler();
}

}  // namespace

void library::release_driver(void* handle, const char* path) {
  driver_path = path;
  dlclose(handle);
  if (!is_held(handle)) driver_handle = handle;
}

void library::note_user_of_driver(const void* code) noexcept {
  constexpr unsigned nearby_bits = 20;
  for (std::atomic<const void*>& user : users) {
    const void* known = nullptr;
    if (user.compare_exchange_strong(known, code) ||
        (pointer_index::key_of(known) ^ pointer_index::key_of(code)) >> nearby_bits == 0)
      return;
  }
}

void library::note_bypass(const std::string& line) {
  if (!this_process().is_bypassed.exchange(true)) say(line);
}

void library::look_for_bypass() {
  if (driver_path == nullptr) {
    std::string error;
    return note_bypass(
        words("kernels won't be watched: the program has loaded {} past cuctx, by its path or with its own "
              "LD_LIBRARY_PATH",
              platform::load_driver(error)));
  }
  void* handle = driver_handle.exchange(nullptr);
  if (handle != nullptr && is_held(handle) && !has_cupti_started())
    note_bypass(
        words("some work isn't watched: the program has also opened {} by its path", driver_path.load()));
  if (handle != nullptr) driver_handle = handle;
}

/// The driver calls this while it starts, in a process that has CUDA_INJECTION64_PATH, however it was loaded.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  attempt(library::look_for_bypass);
  return 1;
}
