#include "native_probe.hpp"

#include <unwind.h>

#include <cinttypes>
#include <cstdio>

#include "src/library/stacks/native_stack.hpp"

namespace {

thread_local long unwinds = 0;

bool always(std::string_view) { return true; }
bool never(std::string_view) { return false; }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" _Unwind_Reason_Code __real__Unwind_Backtrace(_Unwind_Trace_Fn, void*);
extern "C" _Unwind_Reason_Code __wrap__Unwind_Backtrace(_Unwind_Trace_Fn visit, void* data) {
  ++unwinds;
  return __real__Unwind_Backtrace(visit, data);
}
// NOLINTEND(bugprone-reserved-identifier)

long count_unwinds() { return unwinds; }

const library::native_path* take_path(const void* stop_in) {
  const auto* path = library::this_native_path(stop_in, 0);
  KEEP_FRAME();
  return path;
}

const library::native_path* take_hinted_path(std::uint64_t hint) {
  return library::this_native_path(nullptr, hint);
}

int count_frames(const library::native_path* path) {
  return static_cast<int>(library::native_frames(*path, always).size());
}

void print_path(const char* title, const library::native_path* path, bool with_lines) {
  std::printf(R"({"title": "%s", "address": "%p", "cut": %d, "frames": [)", title,
              static_cast<const void*>(path), library::is_cut(*path));
  const char* comma = "";
  for (const auto& frame : library::native_frames(*path, with_lines ? always : never)) {
    std::printf(R"(%s{"function": "%s", "file": "%s", "line": %d, "binary": "%s", "offset": %)" PRIu64
                R"(, "first_seen": %ld})",
                comma, frame.function.c_str(), frame.file.c_str(), frame.line, frame.binary.c_str(),
                frame.offset, frame.first_seen);
    comma = ", ";
  }
  std::puts("]}");
}
