// Says what a load problem, or another PyTorch, means for a package, and what to install.
#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/model/machine.hpp>

#include "../symbol_names.hpp"
#include "audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

using cause = load_problem::cause;

bool is_pytorchs_symbol(const std::string& name) {
  const std::string readable = readable_symbol(name);
  const std::string qualified = " " + readable.substr(0, readable.find('('));
  for (const char* start :
       {" at::", " c10::", " c10d::", " caffe2::", " torch::", " aoti_torch_", " torch_", " THP"}) {
    if (contains(qualified, start)) return true;
  }
  return false;
}

/// For the packages that PyTorch's index has too; else nothing.
std::string how_to_get_companion(const python_audit& audit, const audited_package& package) {
  const std::string& name = package.owner->name;
  const std::string index = pytorch_index_option(audit.pytorch->version);
  if (index.empty() || (name != "torchvision" && name != "torchaudio" && name != "xformers")) return {};
  const std::string what = words("--force-reinstall {} {}{}", name,
                                 shell_word("torch==" + public_version(audit.pytorch->version)), index);
  return words("Install both from one index: {}.", audit.installed.install_command(what, package.owner));
}

std::string how_to_get_release(const python_audit& audit, const audited_package& package) {
  const std::string what = words("{} {}", shell_word(package.owner->name),
                                 shell_word("torch==" + public_version(audit.pytorch->version)));
  return words("Install the release that goes with this PyTorch: {}.",
               audit.installed.install_command(what, package.owner));
}

/// How to get a build of an extension for the PyTorch that is here.
std::string how_to_rebuild(const python_audit& audit, const audited_package& package) {
  if (package.owner == nullptr) return "Delete its build folder, and build it again in this environment.";
  const std::string& name = package.owner->name;
  const std::string torch = "torch==" + public_version(audit.pytorch->version);
  const std::string pinned = package.owner->requirement_for("torch").value_or("");
  if (std::string same = how_to_get_companion(audit, package); !same.empty()) return same;
  if (starts_with(pinned, "==") && "torch" + public_version(pinned) != torch)
    return words("It asks for torch{}. {}", pinned, how_to_get_release(audit, package));
  const std::string what =
      words("--force-reinstall --no-deps --no-cache-dir --no-build-isolation --no-binary {} {}",
            shell_word(name), shell_word(name));
  return words("Install its wheel for this PyTorch, or build it here: {}.",
               audit.installed.install_command(what, package.owner));
}

/// Returns whether the problem is that an extension and PyTorch don't go together.
bool blame_pytorch(const python_audit& audit, const audited_package& package, load_problem& problem) {
  const load_failure& failure = problem.failure;
  const bool is_missing = problem.why == cause::missing_library;
  const bool lacks_pytorchs = is_missing && is_pytorchs(failure.name);
  if (!audit.pytorch) {
    if (!lacks_pytorchs) return false;
    problem.facts =
        words("{} needs PyTorch, which isn't in this environment: {}", package.label, problem.facts);
    problem.fix = "Install PyTorch, or name the environment too: `cuctx doctor ENVIRONMENT FILE`.";
    return true;
  }
  const pytorch_build& torch = *audit.pytorch;
  if (package.is_pytorch) return false;
  const int major = is_missing ? cuda_major_of_library(failure.name) : 0;
  std::string built_for;
  if (problem.why == cause::other_abi && is_pytorchs(base_name(problem.library))) {
    built_for = "a PyTorch with the other C++ ABI";
  } else if ((lacks_pytorchs || major != 0) && torch.cuda_version == 0 && audit.with_pytorch) {
    built_for = "a CUDA build of PyTorch";
  } else if (major != 0 && major != major_of(torch.cuda_version) && audit.with_pytorch) {
    built_for = words("CUDA {}", major);
  } else if (lacks_pytorchs ||
             (problem.why != cause::shadowed && failure.kind == load_failure::type::missing_symbol &&
              is_pytorchs_symbol(failure.name))) {
    built_for = "another PyTorch";
  } else {
    return false;
  }
  problem.facts = words("{} was built for {}, and this is PyTorch {}. {}", package.label, built_for,
                        torch.version, problem.facts);
  const std::string flag = problem.why == cause::other_abi
                               ? words(" A build by hand takes `-D_GLIBCXX_USE_CXX11_ABI={}`.",
                                       problem.library_has_new_abi ? 1 : 0)
                               : "";
  problem.fix = how_to_rebuild(audit, package) + flag;
  return true;
}

/// The package that needs a wheel says which version.
std::string how_to_restore(const python_audit& audit, const audited_package& package,
                           const load_problem& problem) {
  const distribution* owner = package.owner;
  if (owner == nullptr || audit.installed.came_from_conda(owner)) return {};
  const std::string itself = shell_word(owner->name + "==" + owner->version) +
                             (package.is_pytorch ? pytorch_index_option(owner->version) : "");
  if (problem.why == cause::missing_library) {
    const bool has_wheels = contains(text_of(owner->folder + "/METADATA"), "Requires-Dist: nvidia-");
    if (!package.is_pytorch || !has_wheels || !is_cuda_library(problem.failure.name)) return {};
    return words("It comes in a wheel that {} depends on. Install those again: {}.", package.label,
                 audit.installed.install_command("--force-reinstall " + itself, owner));
  }
  const distribution* giver =
      problem.library.empty() ? nullptr : audit.installed.owner_of(plain_path(problem.library));
  if (giver == nullptr || problem.why == cause::shadowed || problem.why == cause::other_abi) return {};
  const std::string wanted =
      giver == owner ? "==" + owner->version : owner->requirement_for(giver->name).value_or("");
  return words(
      "That library is from {} {}. Install the one that {} asks for: {}.", giver->name, giver->version,
      package.label,
      audit.installed.install_command(
          "--force-reinstall " + (wanted.empty() ? itself : "--no-deps " + shell_word(giver->name + wanted)),
          owner));
}

}  // namespace

void compare_with_pytorch(python_audit& audit, const audited_package& package, int built_with) {
  if (package.owner == nullptr) return;
  const pytorch_build& torch = *audit.pytorch;
  const std::string& name = package.owner->name;
  const std::string pinned = public_version(package.owner->requirement_for("torch").value_or(""));
  std::string fix = how_to_get_companion(audit, package);
  if (fix.empty()) fix = how_to_get_release(audit, package);
  // These two refuse to be imported beside another major version.
  if ((name == "torchvision" || name == "torchaudio") && built_with != 0 && torch.cuda_version != 0 &&
      major_of(built_with) != major_of(torch.cuda_version)) {
    audit.add_hint({"package-mismatch", confidence::likely,
                    words("{} was built for CUDA {}, and PyTorch {} for CUDA {}.", package.label,
                          major_of(built_with), torch.version, major_of(torch.cuda_version)),
                    fix});
  } else if (starts_with(pinned, "==") && pinned.find_first_of("*,") == std::string::npos &&
             !starts_with(public_version(torch.version) + ".", pinned.substr(2) + ".")) {
    audit.add_hint({"package-mismatch", confidence::possible,
                    words("{} was built for torch{}, and this is PyTorch {}. No symbol is missing.",
                          package.label, pinned, torch.version),
                    fix});
  }
}

void report_load_problem(python_audit& audit, const audited_package& package, load_problem problem,
                         confidence level) {
  if (problem.why == cause::missing_library) {
    if (audit.is_first(visit::missing_library, problem.failure.name))
      audit.found.libraries.push_back(describe_missing(problem.failure));
    audit.found.add_gap(words("the symbols of {}, for lack of {}", package.label, problem.failure.name));
    // The driver has a rule of its own.
    if (problem.failure.name == "libcuda.so.1") return;
  }
  if (!blame_pytorch(audit, package, problem)) {
    if (std::string fix = how_to_restore(audit, package, problem); !fix.empty()) problem.fix = std::move(fix);
    if (!starts_with(problem.facts, "`"))
      problem.facts = words("{} can't load: {}", package.label, problem.facts);
  } else if (!audit.pytorch && audit.python.is_guessed) {
    level = confidence::possible;
  }
  audit.add_hint(problem.as_hint(level));
}

}  // namespace command
