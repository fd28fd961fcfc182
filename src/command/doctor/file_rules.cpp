#include "file_rules.hpp"

#include <fmt/format.h>

#include <cuctx/detail/diagnose/setup/library_rules.hpp>

using namespace cuctx;
using namespace cuctx::detail;

namespace {

std::string how_to_get(const library_info& library) {
  const std::string stem(library_stem(library.name));
  if (std::string near = how_to_find(library); !near.empty()) return near;
  if (stem == "libnvToolsExt") {
    return "Newer toolkits have only the header-only NVTX 3: rebuild with `#include <nvtx3/nvToolsExt.h>` "
           "and CMake's "
           "`CUDA::nvtx3` in place of `CUDA::nvToolsExt`, or install the old library with `pip install "
           "nvidia-nvtx-cu12`.";
  }
  if (!is_cuda_library(library.name))
    return fmt::format("Install {}, or add its folder to LD_LIBRARY_PATH.", library.name);
  const int major = cuda_major_of_library(library.name);
  std::string how = "Install " + library.name;
  if (major != 0) how += fmt::format(", a part of CUDA {},", major);
  how += " and add its folder to LD_LIBRARY_PATH";
  if (major == 11 || major == 12) {
    const std::string package = stem == "libcudart"      ? "cuda-runtime"
                                : stem == "libnvrtc"     ? "cuda-nvrtc"
                                : stem == "libcublasLt"  ? "cublas"
                                : stem == "libnvJitLink" ? "nvjitlink"
                                                         : stem.substr(3);
    how += fmt::format(" (`pip install nvidia-{}-cu{}` has it)", package, major);
  }
  if (library.installed.empty()) return how + ".";
  return how + fmt::format(
                   ", or get a build of {} for the version that is here. A link from one version to the "
                   "other is unsafe.",
                   base_name(library.needed_by));
}

}  // namespace

finding command::missing_library(const evidence& e) {
  if (!e.machine) return {};
  std::vector<std::string> facts;
  const library_info* first = nullptr;
  confidence level = confidence::possible;
  for (const library_info& library : e.machine->libraries) {
    // The driver has a rule of its own, and a plug-in gets its framework's libraries from whoever loads it.
    if (!library.path.empty() || library.name == "libcuda.so.1") continue;
    if (!library.needed_at_start && !is_cuda_library(library.name)) continue;
    const bool only_for_ptx = contains(library.name, "ptxjit");
    const confidence own = library.needed_at_start ? confidence::proven
                           : only_for_ptx          ? confidence::possible
                                                   : confidence::likely;
    if (first == nullptr || own < level) {
      first = &library;
      level = own;
    }
    facts.push_back(missing_phrase(library));
  }
  if (first == nullptr) return {};
  const bool in_toolkit = is_cuda_library(first->name) && !starts_with(first->name, "libnvidia");
  return found(level, "missing-library", first_few(facts, 4, "; ") + ".",
               how_to_get(*first) + (in_toolkit ? wheel_runtime_note : ""));
}

// Such a build reports no GPUs on any machine, which people take for a fault of the driver.
finding command::built_without_cuda(const evidence& e) {
  if (!e.machine) return {};
  std::vector<std::string> paths;
  for (const binary_info& binary : e.machine->binaries) {
    if (binary.uses_cuda) return {};
    if (binary.error.empty()) paths.push_back(binary.path);
  }
  if (paths.empty()) return {};
  return likely(
      "built-without-cuda",
      fmt::format(
          "There is no GPU code in {}, and no use of a CUDA library. Such a build sees no GPU, whatever is "
          "installed, unless it loads a plug-in that does.",
          first_few(paths, 4, ", ")),
      std::string(
          "Install the package's CUDA build, or name the plug-in that holds the kernels. For PyTorch, "
          "`python -c \"import torch; print(torch.version.cuda)\"` prints None in a CPU build.") +
          wheel_runtime_note);
}
