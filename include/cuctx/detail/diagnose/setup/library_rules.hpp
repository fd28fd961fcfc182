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
  std::string first_phrase;
  bool mixed = false;

  void add(int version, bool minor_unknown, const std::string& part) {
    if (version == 0) return;
    if (first == 0) first_phrase = version_phrase(first = version, minor_unknown);
    mixed = mixed || major_of(version) != major_of(first);
    add_once(parts, part);
  }
};

inline version_survey survey_running_code(const machine_info& m) {
  version_survey survey;
  survey.add(m.runtime_version, m.runtime_minor_unknown,
             "the program's runtime is CUDA " + runtime_phrase(m));
  for (const binary_info& binary : m.binaries) {
    if (m.runtime_version != 0 || binary.is_dependency) continue;
    survey.add(binary.cuda_version, binary.minor_unknown,
               words("{} was built with CUDA {}", binary.path, major_of(binary.cuda_version)));
  }
  std::vector<std::string> origins;
  for (const library_info& library : m.libraries) {
    const int major = cuda_major_of_library(library.name);
    if (library.path.empty() || major == 0) continue;
    // One library speaks for all of its version in its folder.
    const std::size_t known = origins.size();
    add_once(origins, folder_of(library.path) + words("{}", major));
    if (origins.size() != known)
      survey.add(major * 1000, true, words("{} is from CUDA {}", library.path, major));
  }
  return survey;
}

// Mixed versions often work, so this is never proven, and is offered only for errors that a mix can cause.
inline finding mixed_libraries(const evidence& e) {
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
  for (const toolkit_info& toolkit : m.toolkits)
    survey.add(toolkit.cuda_version, toolkit.root.empty(), toolkit_phrase(toolkit));
  if (!survey.mixed) return {};

  std::string root = "/usr/local/cuda-" + survey.first_phrase;
  std::string fix = words("Install CUDA {} if need be, and use it alone", survey.first_phrase);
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

/// "X needs Y, which the loader can't find (installed: Z)".
inline std::string missing_phrase(const library_info& library) {
  return words(
      "{} needs {}, which the loader can't find{}", library.needed_by, library.name,
      library.installed.empty() ? "" : " (installed: " + first_few(library.installed, 3, ", ") + ")");
}

/// For a library that is installed off the search path, or is a part of the driver; else nothing.
inline std::string how_to_find(const library_info& library) {
  for (const std::string& path : library.installed) {
    if (base_name(path) == library.name)
      return "Put its folder on the library path: " + put_on_library_path(folder_of(path)) + ".";
  }
  if (library_stem(library.name) != "libnvidia") return {};
  return "It is a part of the driver: reinstall that, or start the container with `-e "
         "NVIDIA_DRIVER_CAPABILITIES=all`.";
}

// A program that runs has all its own libraries. The doctor has the rule for files.
inline finding missing_compiler(const evidence& e) {
  if (!e.machine || !is_running(*e.machine)) return {};
  for (const library_info& library : e.machine->libraries) {
    if (library.path.empty())
      return found(is_audit(e) ? confidence::possible : confidence::likely, "missing-library",
                   missing_phrase(library) + ".", how_to_find(library));
  }
  return {};
}

CUCTX_DETAIL_COLD_END
