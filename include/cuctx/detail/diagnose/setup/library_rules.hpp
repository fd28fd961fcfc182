// CUDA's libraries are missing, or come from different toolkits.
#pragma once

#include "../../model/machine.hpp"
#include "../rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline constexpr const char* wheel_runtime_note =
    " A framework's wheel brings its own CUDA runtime, so the local toolkit matters only for building.";

inline bool uses_wheel(const machine_info& m) {
  for (const binary_info& binary : m.binaries) {
    if (is_from_wheel(binary.path)) return true;
  }
  for (const library_info& library : m.libraries) {
    if (is_from_wheel(library.path) || starts_with(library.name, "libtorch")) return true;
  }
  return false;
}

/// The parts of a set-up, and whether their major versions differ.
struct version_survey {
  std::vector<std::string> parts;
  int first = 0;
  bool mixed = false;

  void add(int version, const std::string& part) {
    if (version == 0) return;
    if (first == 0) first = version;
    mixed = mixed || major_of(version) != major_of(first);
    add_once(parts, part);
  }
};

inline version_survey survey_running_code(const machine_info& m) {
  version_survey survey;
  survey.add(m.runtime_version, "the program's runtime is CUDA " + version_phrase(m.runtime_version));
  for (const binary_info& binary : m.binaries) {
    if (m.runtime_version != 0 || binary.is_dependency) continue;
    survey.add(binary.cuda_version,
               words("{} was built with CUDA {}", binary.path, major_of(binary.cuda_version)));
  }
  std::vector<std::string> origins;
  for (const library_info& library : m.libraries) {
    const int major = cuda_major_of_library(library.name);
    if (library.path.empty() || major == 0) continue;
    // One library speaks for all of its version in its folder.
    const std::size_t known = origins.size();
    add_once(origins, folder_of(library.path) + words("{}", major));
    if (origins.size() != known) survey.add(major * 1000, words("{} is from CUDA {}", library.path, major));
  }
  return survey;
}

// Mixed versions often work, so this is never proven, and is offered only for errors that a mix can cause.
inline std::optional<hint> mixed_libraries(const evidence& e) {
  if (!e.machine) return {};
  const int code = setup_code(e);
  const bool may_be_cause = is_one_of(code, {cuda_error::not_supported, cuda_error::symbol_not_found,
                                             cuda_error::library_init_failed}) ||
                            (code == 0 && library_did_not_start(e));
  if (!may_be_cause && !is_audit(e)) return {};
  const machine_info& m = *e.machine;
  version_survey survey = survey_running_code(m);
  const bool mixed_in_process = survey.mixed;
  if (library_did_not_start(e) && !mixed_in_process) return {};
  for (const toolkit_info& toolkit : m.toolkits) survey.add(toolkit.cuda_version, toolkit_phrase(toolkit));
  if (!survey.mixed) return {};

  std::string root = "/usr/local/cuda-" + version_phrase(survey.first);
  std::string fix = words("Install CUDA {} if need be, and use it alone", version_phrase(survey.first));
  for (const toolkit_info& toolkit : m.toolkits) {
    if (toolkit.root.empty() || major_of(toolkit.cuda_version) != major_of(survey.first)) continue;
    root = toolkit.root;
    fix = "Use one toolkit";
    break;
  }
  fix += words(": `export CUDA_HOME={}; export PATH=$CUDA_HOME/bin:$PATH LD_LIBRARY_PATH=$CUDA_HOME/lib64`.",
               shell_word(root));
  if (mixed_in_process) fix += " Rebuild whatever links to the other version.";
  if (uses_wheel(m)) fix += wheel_runtime_note;
  return found(mixed_in_process && may_be_cause ? confidence::likely : confidence::possible,
               "mixed-libraries", "CUDA versions are mixed: " + first_few(survey.parts, 8, "; ") + ".", fix);
}

inline std::string how_to_get(const library_info& library) {
  const std::string stem(library_stem(library.name));
  for (const std::string& path : library.installed) {
    if (base_name(path) == library.name)
      return "Put its folder on the library path: " + put_on_library_path(folder_of(path)) + ".";
  }
  if (stem == "libnvToolsExt") {
    return "Newer toolkits have only the header-only NVTX 3: rebuild with `#include <nvtx3/nvToolsExt.h>` "
           "and CMake's "
           "`CUDA::nvtx3` in place of `CUDA::nvToolsExt`, or install the old library with `pip install "
           "nvidia-nvtx-cu12`.";
  }
  if (stem == "libnvidia") {
    return "It is a part of the driver: reinstall that, or start the container with `-e "
           "NVIDIA_DRIVER_CAPABILITIES=all`.";
  }
  if (!is_cuda_library(library.name))
    return words("Install {}, or add its folder to LD_LIBRARY_PATH.", library.name);
  const int major = cuda_major_of_library(library.name);
  std::string how = "Install " + library.name;
  if (major != 0) how += words(", a part of CUDA {},", major);
  how += " and add its folder to LD_LIBRARY_PATH";
  if (major == 11 || major == 12) {
    const std::string package = stem == "libcudart"      ? "cuda-runtime"
                                : stem == "libnvrtc"     ? "cuda-nvrtc"
                                : stem == "libcublasLt"  ? "cublas"
                                : stem == "libnvJitLink" ? "nvjitlink"
                                                         : stem.substr(3);
    how += words(" (`pip install nvidia-{}-cu{}` has it)", package, major);
  }
  if (library.installed.empty()) return how + ".";
  return how + words(
                   ", or get a build of {} for the version that is here. A link from one version to the "
                   "other is unsafe.",
                   base_name(library.needed_by));
}

inline std::optional<hint> missing_library(const evidence& e) {
  if (!e.machine || (!is_audit(e) && cuda_code(e) != cuda_error::no_jit_compiler)) return {};
  std::vector<std::string> facts;
  const library_info* first = nullptr;
  confidence level = confidence::possible;
  for (const library_info& library : e.machine->libraries) {
    // The driver has a rule of its own, and a plug-in gets its framework's libraries from whoever loads it.
    if (!library.path.empty() || library.name == "libcuda.so.1") continue;
    if (!library.needed_at_start && !is_cuda_library(library.name)) continue;
    const bool only_for_ptx = is_audit(e) && contains(library.name, "ptxjit");
    const confidence own = library.needed_at_start ? confidence::proven
                           : only_for_ptx          ? confidence::possible
                                                   : confidence::likely;
    if (first == nullptr || own < level) {
      first = &library;
      level = own;
    }
    facts.push_back(words(
        "{} needs {}, which the loader can't find{}", library.needed_by, library.name,
        library.installed.empty() ? "" : " (installed: " + first_few(library.installed, 3, ", ") + ")"));
  }
  if (first == nullptr) return {};
  const bool in_toolkit = is_cuda_library(first->name) && !starts_with(first->name, "libnvidia");
  return found(level, "missing-library", first_few(facts, 4, "; ") + ".",
               how_to_get(*first) + (in_toolkit ? wheel_runtime_note : ""));
}

// Such a build reports no GPUs on any machine, which people take for a fault of the driver.
inline std::optional<hint> built_without_cuda(const evidence& e) {
  if (!e.machine || !is_audit(e) || e.machine->runtime_version != 0) return {};
  std::vector<std::string> paths;
  for (const binary_info& binary : e.machine->binaries) {
    if (binary.uses_cuda) return {};
    if (binary.error.empty()) paths.push_back(binary.path);
  }
  if (paths.empty()) return {};
  return found(
      confidence::likely, "built-without-cuda",
      words("There is no GPU code in {}, and no use of a CUDA library. Such a build sees no GPU, whatever is "
            "installed, unless it loads a plug-in that does.",
            first_few(paths, 4, ", ")),
      std::string(
          "Install the package's CUDA build, or name the plug-in that holds the kernels. For PyTorch, "
          "`python -c \"import torch; print(torch.version.cuda)\"` prints None in a CPU build.") +
          wheel_runtime_note);
}

CUCTX_DETAIL_COLD_END
