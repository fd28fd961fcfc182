#include "shown_frames.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cuctx/detail/collect/dump/source.hpp>

#include "argument_names.hpp"
#include "owners.hpp"
#include "sources.hpp"

using namespace cuctx::detail;
using namespace library;
using cuctx::frame_info;
using cuctx::launch_info;

namespace {

/// The number of frames that lie inside cuctx::all_launches.
std::size_t after_wrapper(const std::vector<frame_info>& stack) {
  for (std::size_t i = 0; i < stack.size(); ++i) {
    if (starts_with(stack[i].function, "__wrap_") && contains(stack[i].function, "cuda")) return i + 1;
  }
  return 0;
}

/// The runtime's own functions have no names in a stripped program, but they lie inside those that have.
/// After nvcc's stub comes a function with the kernel's name and line.
/// Returns the number of frames up to the caller of the runtime.
std::size_t fold_runtime(std::vector<frame_info>& stack, const std::string& kernel) {
  std::size_t end = after_wrapper(stack);
  for (std::size_t i = end; i < stack.size() && (stack[i].file.empty() || !stack[i].library.empty()); ++i) {
    if (stack[i].library == cuda_runtime) end = i + 1;
  }
  if (end != 0 && end < stack.size()) {
    const std::string name = readable_kernel(stack[end].function);
    const std::string own = bare_name(name);
    // A stub has the kernel's mangled name in its own, and a template's wrapper the plain one.
    const std::string_view stub = text_after(stack[end - 1].function, "__device_stub_");
    if (name == kernel || contains(stub, words("{}{}", own.size(), own)) || starts_with(stub, own + '<'))
      ++end;
  }
  for (std::size_t i = 0; i < end; ++i) {
    if (stack[i].library.empty()) stack[i].library = cuda_runtime;
  }
  return end;
}

}  // namespace

void library::add_source(frame_info& frame, std::time_t known_since) {
  if (frame.folded || frame.line <= 0) return;
  if (const auto text = source_text(frame.file, known_since)) frame.source = source_line(*text, frame.line);
}

void library::add_cut(std::vector<frame_info>& stack, bool is_python) {
  frame_info& rest = stack.emplace_back();
  rest.is_python = is_python;
  rest.file = "… outer frames were cut";
  rest.library = "cuctx";
}

void library::add_native_frames(const std::vector<native_frame>& frames, bool own_only, launch_info& launch) {
  std::vector<frame_info> stack;
  stack.reserve(frames.size());
  for (const native_frame& f : frames)
    stack.push_back({false, f.file, f.line, 0, f.function, {}, owner_of_frame(f), false, f.binary, f.offset});
  const bool is_plain = after_wrapper(stack) != 0;
  const std::size_t caller = fold_runtime(stack, launch.kernel);
  for (std::size_t i = 0; i < stack.size(); ++i) {
    stack[i].folded = !stack[i].library.empty();
    if (own_only && (stack[i].folded || stack[i].line == 0)) continue;
    struct stat built{};
    if (!stack[i].folded && stat(frames[i].binary.c_str(), &built) == 0) {
      const std::time_t known_since = std::min(built.st_mtime, frames[i].first_seen);
      add_source(stack[i], known_since);
      if (const auto text = is_plain && i == caller ? source_text(stack[i].file, known_since) : nullptr)
        name_arguments(*text, stack[i].line, launch);
    }
    launch.stack.push_back(std::move(stack[i]));
  }
}

void library::place_by_stack(launch_info& launch) {
  for (const bool wants_own : {true, false}) {
    for (const frame_info& f : launch.stack) {
      if (!launch.file.empty() || f.folded || f.line == 0 || (wants_own && !f.library.empty())) continue;
      launch.file = f.file;
      launch.line = f.line;
    }
  }
}

void library::note_missing_lines(cuctx::report& r) {
  if (r.blame.launches.empty() || !r.blame.launches[0].file.empty()) return;
  for (const cuctx::frame_info& frame : r.blame.launches[0].stack) {
    if (frame.folded || frame.binary.empty()) continue;
    r.notes.push_back(words("{} has no line information: build it with -g to see the line of the launch.",
                            base_name(frame.binary)));
    return;
  }
}
