#include "audit.hpp"

#include <algorithm>
#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/model/machine.hpp>

#include "../binaries.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

/// The top-level package that holds `path`; `path` itself if it lies outside the environment.
std::string top_of(const python_environment& python, const std::string& path) {
  for (std::string top = path; top != folder_of(top); top = folder_of(top)) {
    const auto is_it = [&](const auto& hooked) { return hooked.second == top; };
    if (std::count(python.path.begin(), python.path.end(), folder_of(top)) != 0 ||
        std::any_of(python.editable.begin(), python.editable.end(), is_it))
      return top;
  }
  return path;
}

audited_package described(const python_audit& audit, const compiled_package& compiled, bool is_named) {
  const distribution* owner = audit.installed.owner_of(top_of(audit.python, compiled.path));
  return {owner != nullptr ? std::string(trimmed(owner->name + " " + owner->version)) : compiled.name,
          owner,
          is_named,
          0,
          {},
          false};
}

}  // namespace

python_audit::python_audit(python_environment environment, const machine_info& facts, findings& into)
    : python(std::move(environment)),
      installed(python),
      machine(facts),
      found(into),
      summary{python.interpreter, python.version, {}, {}},
      pytorch(find_pytorch(python, installed)) {}

process_image python_audit::start(const loader_settings& settings) const {
  process_image image(settings);
  if (!python.interpreter.empty()) image.start(python.interpreter);
  image.lends_python = std::none_of(image.files.begin(), image.files.end(),
                                    [](const loaded_file& one) { return one.file->gives("Py_Initialize"); });
  // A function that the interpreter never calls is no failure of what it imports.
  image.failures.erase(std::remove_if(image.failures.begin(), image.failures.end(),
                                      [](const load_failure& one) { return one.waits_for_call; }),
                       image.failures.end());
  return image;
}

bool python_audit::audit_framework(const std::string& name, bool is_named) {
  if (name == "torch" && pytorch) {
    audit_pytorch(*this, is_named);
  } else if (name == "jax" || name == "jaxlib" || name == "jax_plugins" || starts_with(name, "jax_cuda")) {
    audit_jax(*this, is_named);
  } else if (name == "cupy" || name == "cupyx" || name == "cupy_backends") {
    audit_cupy(*this, is_named);
  } else if (name == "triton") {
    audit_triton(*this, is_named);
  } else {
    return false;
  }
  return true;
}

void python_audit::audit_everything() {
  for (const char* name : {"torch", "jaxlib", "cupy", "triton"}) {
    if (!python.find_module(name).empty()) audit_framework(name, false);
  }
  // The packages of one distribution are parts of one whole.
  std::vector<std::pair<compiled_package, audited_package>> wholes;
  for (const compiled_package& compiled : installed.compiled()) {
    if (audit_framework(compiled.name, false)) continue;
    const audited_package package = described(*this, compiled, false);
    const distribution* owner = package.owner;
    // NVIDIA's libraries are checked where a package loads them.
    if (compiled.name == "nvidia" ||
        (owner != nullptr && (starts_with(owner->name, "nvidia-cu") || owner->name == "torch")))
      continue;
    const auto whole = std::find_if(wholes.begin(), wholes.end(), [&](const auto& one) {
      return owner != nullptr && one.second.owner == owner;
    });
    if (whole == wholes.end()) {
      wholes.emplace_back(compiled, package);
    } else {
      whole->first.absorb(compiled);
    }
  }
  std::vector<std::string> others;
  for (const auto& [compiled, package] : wholes) {
    if (!audit_compiled(*this, compiled, package)) others.push_back(compiled.name);
  }
  if (!others.empty())
    found.add_limit(
        words("compiled packages that link to neither CUDA nor PyTorch: {}", first_few(others, 3, ", ")));
  warn_of_shared_files();
}

void python_audit::audit_path(const std::string& path) {
  const std::string name = base_name(path);
  if (is_folder(path) && audit_framework(name, true)) return;
  if (pytorch && starts_with(path, pytorch->folder + "/")) audit_pytorch(*this, true);
  const compiled_package compiled = package_at(path);
  const audited_package package = described(*this, compiled, true);
  note_cuts(compiled);
  if (compiled.files.empty() && top_of(python, path) != path) return audit_path(top_of(python, path));
  if (compiled.files.empty() || name == "nvidia") {
    found.add_limit(
        words("{} by itself, as it has no compiled module: its environment was audited", package.label));
    return audit_everything();
  }
  if (!is_first(visit::path, path) || audit_compiled(*this, compiled, package)) return;
  if (!is_folder(path)) return add_hint(built_without_cuda({path}, confidence::likely));
  // Many packages open CUDA's libraries only when they need them, and then their names often say so.
  found.add_gap(words("whether {} opens CUDA's libraries by itself, as it links to none", package.label));
  if (!contains(package.label, "cuda") && !contains(package.label, "-cu1") && !compiled.has_loose_gpu_code)
    add_hint(built_without_cuda({path}, confidence::possible));
}

bool python_audit::report_other_python(const audited_package& package) {
  if (package.owner == nullptr) return false;
  const std::string tag = package.owner->python_tag();
  if (tag.empty() || !python.is_for_other_python(words(".cpython-{}-", tag.substr(2)))) return false;
  add_hint({"package-mismatch", python.is_guessed ? confidence::possible : confidence::likely,
            words("{} was built for another Python than {}: its wheel is for {}.", package.label,
                  python.version, tag),
            words("Install it for this one: {}.",
                  installed.install_command("--force-reinstall " + shell_word(package.owner->name),
                                            package.owner))});
  return true;
}

// pip lets the wheels of two CUDA versions write the same files, and the later one wins.
void python_audit::warn_of_shared_files() {
  for (const distribution& one : installed.all) {
    if (!starts_with(one.name, "nvidia-") || !contains(one.name, "-cu1")) continue;
    const std::string stem = one.name.substr(0, one.name.rfind("-cu1") + 4);
    for (const distribution& other : installed.all) {
      if (other.name <= one.name || !starts_with(other.name, stem) ||
          folder_of(other.folder) != folder_of(one.folder))
        continue;
      const std::vector<std::string> theirs = other.files();
      for (const std::string& file : one.files()) {
        if (!contains(file, ".so") || std::count(theirs.begin(), theirs.end(), file) == 0) continue;
        add_hint({"package-mismatch", confidence::possible,
                  words("{} and {} both installed {}, so one has overwritten the other.", one.name,
                        other.name, file),
                  "Uninstall both, and install only the one for your framework's CUDA version."});
        break;
      }
    }
  }
}

void python_audit::note_libraries(const process_image& image, const audited_package& package) {
  const std::string& label = package.label;
  for (const std::string& gap : image.gaps) found.add_gap(gap);
  std::vector<std::string> hiding;
  setting_entry setting;
  for (const loaded_file& one : image.files) {
    const std::string name = base_name(one.path);
    if (!is_cuda_library(name) || is_from_wheel(one.path) || starts_with(one.path, python.prefix + "/lib") ||
        name == "libcuda.so.1" ||
        (one.found_through.variable.empty() && !package.is_named && !package.is_pytorch) ||
        !is_first(visit::library, platform::real_path(one.path)))
      continue;
    found.libraries.push_back(
        {name, one.path, one.loaded_by ? image.files[*one.loaded_by].path : label, false, {}});
    const std::string own = installed.wheel_library(name);
    if (own.empty() || one.found_through.variable.empty() ||
        platform::input_file(own).size() == platform::input_file(one.path).size())
      continue;
    if (hiding.empty()) setting = one.found_through;
    if (one.found_through.entry == setting.entry) hiding.push_back(name);
  }
  if (hiding.empty() || !image.failures.empty()) return;
  add_hint(
      {"shadowed-library", confidence::possible,
       words("{} gets {} from {} in {}, and not from its own wheels. No symbol is missing, but it is another "
             "build than the one that was installed for it.",
             label, first_few(hiding, 4, ", "), setting.entry, setting.variable),
       how_to_drop(setting)});
}

void python_audit::note_cuts(const compiled_package& compiled) {
  for (const std::string& folder : compiled.cut)
    found.add_gap(words("{}, past its first {} files", folder, most_entries));
}

void python_audit::add_hint(hint added) {
  if (is_first(visit::hint, added.evidence)) found.hints.push_back(std::move(added));
}

void python_audit::add_cpu_build(hint added, bool is_named, bool matters_beside_others) {
  cpu_builds_.push_back({std::move(added), is_named, matters_beside_others});
}

void python_audit::finish() {
  std::stable_partition(cpu_builds_.begin(), cpu_builds_.end(),
                        [](const cpu_build& one) { return one.is_named; });
  for (cpu_build& one : cpu_builds_) {
    if (!one.is_named && has_cuda_framework) one.hint.confidence = confidence::possible;
    if (one.is_named || !has_cuda_framework || one.matters_beside_others) add_hint(one.hint);
  }
  const auto reported = [&](const char* id) {
    return std::any_of(found.hints.begin(), found.hints.end(), [&](const hint& one) { return one.id == id; });
  };
  const process_image image = start(loader_settings::of_environment());
  if (!image.failures.empty() && !reported("missing-library") && !reported("undefined-symbol")) {
    const loading again = [&](const loader_settings& other) { return start(other); };
    add_hint(explain(image, image.failures, again).as_hint(confidence::likely));
  }
  if (image.lends_python) found.add_gap("Python's own symbols, since there is no interpreter that has them");
  if (!python.lost_interpreter.empty()) {
    add_hint({"package-mismatch", confidence::likely,
              words("{} is a link to a Python that is gone.", python.lost_interpreter),
              "Install that Python again, or make the environment anew."});
  }
  // A package that was named is met again with the rest of its environment.
  const auto is_repeat = [&](const package_summary& one) { return !is_first(visit::package, one.name); };
  summary.packages.erase(std::remove_if(summary.packages.begin(), summary.packages.end(), is_repeat),
                         summary.packages.end());
  if (!summary.packages.empty())
    found.add_limit("libraries that a package opens later, and kernels that it compiles");
  for (const distribution& one : installed.all) {
    if (starts_with(one.name, "nvidia-"))
      summary.nvidia_wheels.push_back({one.name, one.version, one.folder, {}});
  }
  found.details.pythons.push_back(summary);
}

}  // namespace command
