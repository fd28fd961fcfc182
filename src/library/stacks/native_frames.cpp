// Puts a path into words, from the files of its binaries.
#include <cxxabi.h>
#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "native_debug_info.hpp"
#include "native_file.hpp"
#include "native_stack.hpp"
#include "native_store.hpp"
#include "native_units.hpp"

namespace library {
namespace {

struct known_binary {
  debug_info info;
  std::map<std::pair<std::uint64_t, bool>, std::vector<native_frame>> calls;  ///< By offset and `with_lines`.
};

/// It has no more entries than the paths have calls, and is never destroyed: a report may come at exit.
std::map<const native_binary*, known_binary>* known_binaries = nullptr;
std::mutex binaries_lock;

void renew_binaries() {
  if (!binaries_lock.try_lock()) known_binaries = nullptr;
  new (&binaries_lock) std::mutex;
}
[[maybe_unused]] const int renews_binaries = pthread_atfork(nullptr, nullptr, renew_binaries);

std::string demangled(std::string name) {
  // Without a symbol's version, or the suffix of a part that the compiler split off, such as ".cold".
  name.resize(std::min(name.size(), name.find_first_of(".@", 1)));
  if (name.rfind("_Z", 0) != 0) return name;
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text != nullptr ? text.get() : name;
}

bool is_file_of(const native_binary& binary, const binary_file& file) {
  if (!binary.build_id.empty()) return file.build_id() == binary.build_id;
  return binary.stamp != file_stamp{} && file.stamp() == binary.stamp;
}

std::vector<native_frame> frames_of(native_call call, bool with_lines) {
  const std::lock_guard held(binaries_lock);
  if (known_binaries == nullptr) known_binaries = new std::map<const native_binary*, known_binary>;
  known_binary& binary = (*known_binaries)[call.binary];
  const std::pair key(call.offset, with_lines);
  if (const auto found = binary.calls.find(key); found != binary.calls.end()) return found->second;

  // A failure isn't kept: the file may come back, or the process may have been out of descriptors.
  const binary_file file(std::string(call.binary->path).c_str());
  if (!is_file_of(*call.binary, file)) return {native_frame{}};
  auto frames = with_lines ? binary.info.frames_at(file, call.offset) : std::vector<native_frame>(1);
  native_frame& outermost = frames.back();
  if (outermost.function.empty()) {
    outermost.function = file.exported_name(call.offset);
  } else if (outermost.file.empty()) {
    add_missing_line(file, call.offset, outermost);
  }
  std::optional<std::string> folder;
  for (native_frame& frame : frames) {
    frame.function = demangled(std::move(frame.function));
    if (frame.file.empty() || frame.file[0] == '/') continue;
    if (!folder) folder = build_folder_at(file, call.offset);
    if (!folder->empty() && folder->front() == '/') frame.file.insert(0, *folder + '/');
  }
  return binary.calls[key] = std::move(frames);
}

}  // namespace

std::vector<native_frame> native_frames(const native_path& path,
                                        bool (*wants_lines)(std::string_view binary)) {
  std::vector<native_frame> frames;
  frames.reserve(path.count);
  for (const native_call* call = path.calls; call != path.calls + path.count; ++call) {
    for (native_frame& frame : frames_of(*call, wants_lines(call->binary->path))) {
      frame.binary = call->binary->path;
      frame.offset = call->offset;
      frame.first_seen = call->binary->first_seen;
      frames.push_back(std::move(frame));
    }
  }
  return frames;
}

}  // namespace library
