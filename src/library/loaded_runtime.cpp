// Finds the version of the program's CUDA runtime, which needn't be the one that built this library.
//
// It is never asked: cudaRuntimeGetVersion loads the driver and can leave an error, and a report may be made
// inside a call of that same runtime. A runtime that was linked statically stays unknown.
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/collect/machine.hpp>

using namespace cuctx::detail;

namespace {

/// From a full name such as libcudart.so.12.4.127, or from the headers that a wheel has beside it; else 0.
/// A soname doesn't tell: every CUDA 11 has libcudart.so.11.0.
int exact_version(const std::string& path, int major) {
  const std::string name = base_name(path);
  const std::string_view numbers = text_after(name, ".so.");
  const int version = split(numbers, '.').size() > 2 ? leading_version(numbers)
                      : contains(path, "/nvidia/")   ? toolkit_version(folder_of(folder_of(path)))
                                                     : 0;
  return major_of(version) == major ? version : 0;
}

void find_runtime(cuctx::machine_info& m) {
  std::vector<std::string> paths;
  platform::mappings all;
  for (platform::mapping mapping; all.next(mapping);) {
    if (library_stem(base_name(mapping.path)) == "libcudart") add_once(paths, mapping.path);
  }
  if (paths.empty()) return;
  const int major = cuda_major_of_library(base_name(paths[0]));
  int exact = exact_version(paths[0], major);
  // Of several, nothing tells which one the program calls, so only what they have in common is known.
  for (std::size_t i = 1; i < paths.size(); ++i) {
    if (cuda_major_of_library(base_name(paths[i])) != major) return;
    if (exact_version(paths[i], major) != exact) exact = 0;
  }
  if (major == 0) return;
  m.runtime_version = exact != 0 ? exact : major * 1000;
  m.runtime_minor_unknown = exact == 0;
  m.runtime_path = paths[0];
}

[[gnu::constructor(101)]] void use_loaded_runtime() { find_loaded_runtime = find_runtime; }

}  // namespace
