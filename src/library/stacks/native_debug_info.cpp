#include "native_debug_info.hpp"

#include <link.h>

#include <new>

#if CUCTX_HAS_BACKTRACE
#include <backtrace.h>
#endif

#if CUCTX_HAS_BACKTRACE || defined(CUCTX_DETAIL_IN_PROGRAM)

namespace {

using object_visitor = int (*)(dl_phdr_info*, std::size_t, void*);
thread_local bool in_libbacktrace = false;

}  // namespace

// Left alone, libbacktrace reads every loaded library, once, and no other file. The linker's
// --wrap=dl_iterate_phdr sends its question here, where it is told of nothing but a main program at address
// 0. For that it reads the file that its state was made with, so its addresses are that file's offsets.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" int __real_dl_iterate_phdr(object_visitor visit, void* data);

extern "C" [[gnu::visibility("hidden"), gnu::used]] int __wrap_dl_iterate_phdr(object_visitor visit,
                                                                               void* data) {
  if (!in_libbacktrace) return __real_dl_iterate_phdr(visit, data);
  dl_phdr_info program{};
  program.dlpi_name = "";
  return visit(&program, sizeof program, data);
}
// NOLINTEND(bugprone-reserved-identifier)

#endif
#if CUCTX_HAS_BACKTRACE

namespace library {
namespace {

void ignore_error(void*, const char*, int) {}

const char* or_empty(const char* text) { return text != nullptr ? text : ""; }

/// The name lasts as long as the state.
const char* symbol_at(backtrace_state* state, std::uint64_t offset) {
  const char* symbol = nullptr;
  const auto keep = [](void* data, std::uintptr_t, const char* name, std::uintptr_t, std::uintptr_t) {
    *static_cast<const char**>(data) = name;
  };
  in_libbacktrace = true;
  backtrace_syminfo(state, offset, keep, ignore_error, &symbol);
  in_libbacktrace = false;
  return or_empty(symbol);
}

int add_frame(void* data, std::uintptr_t, const char* file, int line, const char* function) {
  try {
    static_cast<std::vector<native_frame>*>(data)->push_back({or_empty(function), or_empty(file), line, {}});
    return 0;
  } catch (const std::bad_alloc&) {
    return 1;
  }
}

}  // namespace

std::vector<native_frame> debug_info::frames_at(const binary_file& file, std::uint64_t offset) {
  // A state keeps its file mapped, so it is unsafe once that was written to, even with the same bytes.
  if (const file_stamp stamp = file.stamp(); stamp != read_.stamp) {
    constexpr int most_attempts = 4;
    if (read_.attempts == most_attempts) return {native_frame{}};
    read_ = {nullptr, stamp, file.lasting_path(), read_.attempts + 1};
    read_.state = backtrace_create_state(read_.path.c_str(), 0, ignore_error, nullptr);
  }
  if (read_.state == nullptr) return {native_frame{}};

  // This comes first, because the first question makes the state read its file.
  const char* symbol = symbol_at(read_.state, offset);
  std::vector<native_frame> frames;
  if (backtrace_pcinfo(read_.state, offset, add_frame, ignore_error, &frames) != 0) throw std::bad_alloc();
  if (frames.empty()) frames.emplace_back();
  // For a function that is local to its file, debug information has only the last part of the name.
  std::string& outermost = frames.back().function;
  if (outermost.empty() || (outermost.rfind("_Z", 0) != 0 && std::string_view(symbol).rfind("_Z", 0) == 0))
    outermost = symbol;
  return frames;
}

}  // namespace library

#else

std::vector<library::native_frame> library::debug_info::frames_at(const binary_file&, std::uint64_t) {
  return {native_frame{}};
}

#endif
