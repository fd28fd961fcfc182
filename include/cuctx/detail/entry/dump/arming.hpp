// Arms the driver's dump. The driver reads its settings from the environment when it starts; cuctx answers in
// the environment's place, so that no child process inherits them and nothing reaches a disk.
#pragma once

#include "aborting.hpp"
#include "obstacles.hpp"
#include "profilers.hpp"
#include "waits.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// No file can have this name, so a driver that opens it by itself fails, and gives the usual error.
inline constexpr std::string_view dump_path = "/dev/null/cuctx";

inline void give_up_dump(std::string obstacle, dump_trap::stage next = dump_trap::stage::off) {
  this_trap().obstacle = std::move(obstacle);
  this_trap().now = next;
}

inline FILE* open_for_debugger(const char* path, const char* mode) {
  dump_trap& trap = this_trap();
  if (path == dump_path) {
    trap.begun_at = platform::monotonic_seconds();
    return trap.sink.open();
  }
  if (trap.now == dump_trap::stage::users_own && mode[0] == 'w') {
    attempt([&] { trap.users_file = new std::string(path); });
    trap.begun_at = platform::monotonic_seconds();
  }
  return std::fopen(path, mode);
}

/// The debugger opens the driver by its path. That handle isn't counted, since under `cuctx run` a held one
/// is the sign of a program that gets past the front.
inline void* own_driver = nullptr;

inline void* load_for_debugger(const char* name, int flags) {
  return name != nullptr && starts_with(base_name(name), "libcuda.so") ? own_driver : dlopen(name, flags);
}

inline int unload_for_debugger(void* library) { return library == own_driver ? 0 : dlclose(library); }

/// The program may have changed its environment since the dump was asked for.
inline void decide_as_driver_starts() {
  const std::string own = users_dump_setting();
  if (runs_under_tool()) return give_up_dump("a profiler or a sanitizer is attached");
  void* debugger = platform::open_library("libcudadebugger.so.1");
  const bool has_sink = platform::redirect_import(debugger, "fopen", open_for_debugger);
  if (platform::redirect_import(debugger, "dlclose", unload_for_debugger))
    platform::redirect_import(debugger, "dlopen", load_for_debugger);
  if (!own.empty())
    return give_up_dump(words("{} is set, so the driver follows that", own), dump_trap::stage::users_own);
  if (!has_sink)
    return give_up_dump(
        "the driver's libcudadebugger.so.1, which writes it, is missing or of an unknown kind");
  this_trap().now = dump_trap::stage::armed;
}

inline char* variable_for_driver(const char* given) {
  dump_trap& trap = this_trap();
  const std::string_view name = given;
  // With any library to inject, even that of `cuctx run`, the driver writes no dump.
  if (name == "CUDA_INJECTION64_PATH" && !runs_under_tool()) return nullptr;
  const bool asks_first = name == "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
  if (asks_first && trap.now == dump_trap::stage::waiting) attempt(decide_as_driver_starts);
  // The first thing that it does for a dump.
  if (name == "CUDBG_INJECTION_PATH" && trap.now != dump_trap::stage::waiting)
    trap.begun_at = platform::monotonic_seconds();
  const char* answer = nullptr;
  if (asks_first) answer = "1";
  if (name == "CUDA_COREDUMP_FILE") answer = dump_path.data();
  if (name == "CUDA_COREDUMP_GENERATION_FLAGS")
    answer =
        "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_"
        "memory";
  return answer != nullptr && is_dump_armed() ? const_cast<char*>(answer) : std::getenv(given);
}

inline void hook_driver(void* real_driver) {
  int count = 0;
  const auto count_devices =
      reinterpret_cast<CUresult (*)(int*)>(platform::symbol_in(real_driver, "cuDeviceGetCount"));
  if (count_devices == nullptr) return give_up_dump("there is no driver");
  if (count_devices(&count) != CUDA_ERROR_NOT_INITIALIZED)
    return give_up_dump("CUDA had started before it was asked for");
  if (runs_under_tool()) return give_up_dump("a profiler or a sanitizer is attached");
  own_driver = real_driver;
  if (!keep_profilers_out(real_driver) ||
      !platform::redirect_import(real_driver, "getenv", variable_for_driver))
    return give_up_dump("this driver is of an unknown kind");
  platform::redirect_import(real_driver, "abort", abort_after_report);
  wait_stand_ins::put_into(real_driver);
}

inline constexpr dump_keeper own_dump_keeper{
    is_dump_armed,
    [](inquiry& q, const std::string& records) { return attempt([&] { observe_dump(q, records); }); },
    [](const inquiry& q, report& r) { return attempt([&] { explain_dump(q, r); }); },
    [] { return may_be_armed() ? nullptr : this_trap().obstacle.c_str(); }};

/// Returns why the dump can't be armed, or null. The first library to ask does it for the process.
inline const char* arm_dump(void* real_driver) {
  if (dump_setting() == 0) return "CUCTX_DUMP is off";
  const dump_keeper& keeper = *keep_dumps(&own_dump_keeper);
  static std::atomic<bool> has_tried{false};
  if (&keeper == &own_dump_keeper && !has_tried.exchange(true)) {
    platform::pin_library(reinterpret_cast<const void*>(&hook_driver));
    hook_driver(real_driver);
  }
  return keeper.obstacle();
}

/// Under `cuctx run`, the library that stands in front of the driver does it.
inline const char* arm_dump() {
  void* driver = dump_setting() != 0 ? platform::open_library("libcuda.so.1") : nullptr;
  void* in_front = platform::symbol_in(driver, "cuctx_detail_arm_dump");
  dlerror();
  return in_front != nullptr ? reinterpret_cast<const char* (*)()>(in_front)() : arm_dump(driver);
}

CUCTX_DETAIL_COLD_END
