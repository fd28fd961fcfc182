// The audit of one Python environment, and what its parts share.
#pragma once

#include <set>

#include "../findings.hpp"
#include "../load_problem.hpp"
#include "package_files.hpp"

namespace command {

struct pytorch_build {
  std::string folder;
  std::string version;   ///< Such as "2.5.1+cu124".
  int cuda_version = 0;  ///< 0 if it isn't built for CUDA.
  const char* other_device = "the CPU";
  const distribution* owner = nullptr;
};

/// A package as its user knows it.
struct audited_package {
  std::string label;  ///< Such as "torchvision 0.20.1".
  const distribution* owner = nullptr;
  bool is_named = false;    ///< The user asked about this one.
  int cuda_version = 0;     ///< If the package says.
  std::string other_build;  ///< How to get one that suits this machine, if that is known.
  bool is_pytorch = false;
};

/// What an audit may meet several times, and deals with once.
enum class visit { path, library, missing_library, binary, package, hint };

class python_audit {
 public:
  python_audit(python_environment environment, const cuctx::machine_info& facts, findings& into);
  python_audit(const python_audit&) = delete;

  void audit_everything();
  /// A package's folder, or a module's file.
  void audit_path(const std::string& path);
  void finish();

  /// The interpreter, before any import.
  process_image start(const loader_settings& settings) const;
  /// Lists the CUDA libraries that come from outside the environment, and warns of those that hide a wheel's.
  void note_libraries(const process_image& image, const audited_package& package);
  void note_cuts(const compiled_package& compiled);
  void add_hint(cuctx::hint added);
  /// Held back until it is known whether another framework uses the GPU.
  void add_cpu_build(cuctx::hint added, bool is_named, bool matters_beside_others);
  /// Returns whether its wheel is for another version of Python.
  bool report_other_python(const audited_package& package);
  bool is_first(visit kind, const std::string& name) { return visited_.emplace(kind, name).second; }

  const python_environment python;
  const installed_packages installed;
  const cuctx::machine_info& machine;
  findings& found;
  python_summary summary;
  std::optional<pytorch_build> pytorch;
  std::optional<process_image> with_pytorch;  ///< After `import torch`, once that has been audited.
  bool has_cuda_framework = false;

 private:
  struct cpu_build {
    cuctx::hint hint;
    bool is_named;
    bool matters_beside_others;
  };

  bool audit_framework(const std::string& name, bool is_named);
  void warn_of_shared_files();

  std::set<std::pair<visit, std::string>> visited_;
  std::vector<cpu_build> cpu_builds_;
};

std::optional<pytorch_build> find_pytorch(const python_environment& python,
                                          const installed_packages& installed);
process_image import_pytorch(const python_audit& audit, const loader_settings& settings);
void audit_pytorch(python_audit& audit, bool is_named);

void audit_jax(python_audit& audit, bool is_named);
void audit_cupy(python_audit& audit, bool is_named);
void audit_triton(python_audit& audit, bool is_named);

/// Checks that a package's files load and suit the GPU. Unless it is named, only those that have to do with
/// CUDA or PyTorch. Returns whether it has any such.
bool audit_compiled(python_audit& audit, const compiled_package& compiled, audited_package package);

/// The option that has pip take a build from PyTorch's own index; empty for a version that names no build.
std::string pytorch_index_option(const std::string& version);

/// What loads may still not go with this PyTorch. `built_with` is its CUDA version, or 0.
void compare_with_pytorch(python_audit& audit, const audited_package& package, int built_with);

/// Puts a problem in the package's terms.
void report_load_problem(python_audit& audit, const audited_package& package, load_problem problem,
                         cuctx::confidence level);

/// Judges the one of a package's `binaries` that suits this machine best, since packages choose among theirs.
/// `most` is the most that a lack of code in them can claim of the package.
void audit_gpu_fit(python_audit& audit, const audited_package& package,
                   const std::vector<cuctx::binary_info>& binaries,
                   cuctx::confidence most = cuctx::confidence::proven);
/// The same for the builds of one file for several versions of CUDA, PyTorch or Python, or for several GPUs.
std::string variant_name(const std::string& path);
/// The CUDA version, of those that frameworks are built for, that suits this GPU and driver; 0 if none does.
int cuda_to_install(const cuctx::machine_info& machine);

}  // namespace command
