// Compiled packages of any kind. Their Python code isn't read, so whatever it could do to make a file load is
// assumed.
#include <algorithm>
#include <cuctx/detail/collect/libraries.hpp>

#include "audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

using cause = load_problem::cause;

struct package_file {
  std::string path;
  const elf_object* object;
  binary_info binary;
  bool uses_pytorch = false;
  bool uses_cuda = false;
  bool is_needed_by_sibling = false;
  bool is_damaged = false;

  bool may_matter() const { return uses_cuda || uses_pytorch || is_damaged; }
};

/// Packages open a library that they ship, or one from another wheel, before the module that needs it.
struct attempt {
  process_image image;
  std::vector<std::string> opened_first;
  std::string from_wheel;  ///< The first of them that is another wheel's.
};

class package_audit {
 public:
  package_audit(python_audit& audit, const compiled_package& compiled, audited_package package)
      : audit_(audit), compiled_(compiled), package_(std::move(package)) {
    for (const std::string& path : compiled.files) add_file(path);
    for (std::size_t at = 0; at < files_.size(); ++at)
      add_libraries_of(folder_of(files_[at].path), *files_[at].object);
    spread_needs();
  }

  bool has_to_do_with_gpu() const {
    return std::any_of(files_.begin(), files_.end(),
                       [](const package_file& one) { return one.may_matter(); });
  }

  void run() {
    if (audit_.report_other_python(package_)) return conclude();
    const bool uses_pytorch =
        std::any_of(files_.begin(), files_.end(), [](const package_file& one) { return one.uses_pytorch; });
    if (uses_pytorch && audit_.pytorch) {
      audit_pytorch(audit_, false);
      if (!audit_.with_pytorch->failures.empty()) {
        audit_.found.add_gap(words("whether {} loads, since PyTorch doesn't", package_.label));
        for (const package_file& one : files_) usable_.push_back(one.binary);
        return conclude();
      }
    }
    for (const package_file& one : files_) {
      if (!one.is_needed_by_sibling && (package_.is_named || one.may_matter())) try_root(one);
    }
    report_failures();
    if (uses_pytorch && audit_.pytorch && problems_.empty()) compare_with_pytorch();
    conclude();
  }

 private:
  void add_file(const std::string& path) {
    const elf_object& object = object_at(path);
    const std::string name = base_name(path);
    const bool is_module = contains(name, "-linux-") || contains(name, ".abi3.");
    // A linker script, a stub or a build for another system may stand beside the library that is used.
    const bool is_damaged = contains(object.problem, "truncated") || (is_module && !object.problem.empty());
    if (std::any_of(files_.begin(), files_.end(),
                    [&](const package_file& one) { return one.object == &object; }) ||
        contains(path, "/stubs/") ||
        (object.condition != elf_object::state::loadable && !is_module && !is_damaged))
      return;
    package_file file{path, &object, read_binary(path, {platform::monotonic_seconds() + 5, 0}).info};
    file.uses_cuda = file.binary.uses_cuda;
    file.uses_pytorch = std::any_of(object.needed.begin(), object.needed.end(), is_pytorchs);
    file.is_damaged = is_damaged;
    files_.push_back(std::move(file));
  }

  /// Those in its run path, where auditwheel and conda put a package's own.
  void add_libraries_of(const std::string& origin, const elf_object& object) {
    std::vector<std::string> folders = folders_in(object.rpath + object.runpath, origin);
    if (ends_with(origin, ".libs")) folders.push_back(origin);
    for (const std::string& name : object.needed) {
      if (is_cuda_library(name) || is_pytorchs(name)) continue;
      const auto found = std::find_if(folders.begin(), folders.end(), [&](const std::string& folder) {
        return object_at(folder + "/" + name).condition == elf_object::state::loadable;
      });
      if (found != folders.end()) add_file(plain_path(*found + "/" + name));
    }
  }

  const package_file* sibling_named(const std::string& name) const {
    const auto found = std::find_if(files_.begin(), files_.end(), [&](const package_file& one) {
      return base_name(one.path) == name || one.object->soname == name;
    });
    return found != files_.end() ? &*found : nullptr;
  }

  void spread_needs() {
    std::vector<std::pair<package_file*, package_file*>> links;
    for (package_file& one : files_) {
      for (const std::string& name : one.object->needed) {
        const package_file* needed = sibling_named(name);
        if (needed != nullptr && needed != &one)
          links.emplace_back(&one, &files_[static_cast<std::size_t>(needed - files_.data())]);
      }
    }
    for (bool changed = true; std::exchange(changed, false);) {
      for (const auto& [user, needed] : links) {
        needed->is_needed_by_sibling = !is_python_module(needed->path);
        changed = changed || (needed->uses_cuda && !user->uses_cuda) ||
                  (needed->uses_pytorch && !user->uses_pytorch);
        user->uses_cuda = user->uses_cuda || needed->uses_cuda;
        user->uses_pytorch = user->uses_pytorch || needed->uses_pytorch;
      }
    }
  }

  /// A file that would mend the failure if it were opened first, or nothing.
  std::string remedy_for(const load_failure& failure, const package_file& root) const {
    if (failure.kind == load_failure::type::missing_library) {
      const package_file* sibling = sibling_named(failure.name);
      if (sibling != nullptr) return sibling->path;
      // An extension counts on PyTorch for these. A runtime that is left over from another PyTorch isn't
      // found.
      if (is_pytorchs(failure.name) || (root.uses_pytorch && library_stem(failure.name) == "libcudart"))
        return {};
      const std::string in_wheel = audit_.installed.wheel_library(failure.name);
      return !in_wheel.empty() ? in_wheel : audit_.installed.package_library(failure.name);
    }
    for (const package_file& one : files_) {
      if (failure.kind == load_failure::type::missing_symbol && &one != &root &&
          one.object->gives(failure.name))
        return one.path;
    }
    return {};
  }

  /// Returns whether it loaded. `opened` grows by each remedy that is tried.
  bool open_with_remedies(attempt& tried, const std::string& path, const package_file& root,
                          process_image::scope reach) const {
    for (;;) {
      process_image changed = tried.image;
      const bool loads = changed.open(path, reach);
      const std::string remedy = loads ? "" : remedy_for(changed.failures[0], root);
      if (remedy.empty() || !add_once(tried.opened_first, remedy)) {
        tried.image = std::move(changed);
        return loads;
      }
      if (tried.from_wheel.empty() && sibling_named(base_name(remedy)) == nullptr) tried.from_wheel = remedy;
      if (!open_with_remedies(tried, remedy, root, process_image::scope::global)) return false;
    }
  }

  attempt load(const package_file& root, bool after_pytorch,
               const loader_settings* settings = nullptr) const {
    attempt tried{!after_pytorch
                      ? audit_.start(settings != nullptr ? *settings : loader_settings::of_environment())
                  : settings != nullptr ? import_pytorch(audit_, *settings)
                                        : *audit_.with_pytorch,
                  {},
                  {}};
    if (tried.image.failures.empty()) open_with_remedies(tried, root.path, root, process_image::scope::local);
    return tried;
  }

  void try_root(const package_file& root) {
    if (audit_.python.is_for_other_python(root.path) ||
        root.object->condition != elf_object::state::loadable) {
      foreign_.push_back(&root);
      return;
    }
    bool after_pytorch = root.uses_pytorch && audit_.pytorch;
    attempt tried = load(root, after_pytorch);
    if ((!tried.image.failures.empty() || !tried.from_wheel.empty()) && !after_pytorch && audit_.pytorch &&
        root.uses_cuda) {
      // Many count on `import torch` for CUDA's libraries, though they use nothing of PyTorch's.
      const loader_settings settings = loader_settings::of_environment();
      attempt second = load(root, true, audit_.with_pytorch ? nullptr : &settings);
      after_pytorch = second.image.failures.empty() && second.from_wheel.empty();
      if (after_pytorch) {
        audit_pytorch(audit_, false);
        audit_.found.add_limit(
            words("that PyTorch is imported before {}, which needs its libraries", package_.label));
        tried = std::move(second);
      }
    }
    if (!tried.image.failures.empty()) {
      const loading again = [&](const loader_settings& other) {
        return load(root, after_pytorch, &other).image;
      };
      problems_.emplace_back(&root, explain(tried.image, tried.image.failures, again));
      return;
    }
    if (!tried.from_wheel.empty()) report_reliance(root, tried.from_wheel);
    loaded_.push_back(&root);
    audit_.note_libraries(tried.image, package_);
    for (const package_file& one : files_) {
      const auto is_it = [&](const loaded_file& file) { return file.file == one.object; };
      if (std::any_of(tried.image.files.begin(), tried.image.files.end(), is_it))
        usable_.push_back(one.binary);
    }
  }

  /// A module outside a package has no code that could open the library for it.
  void report_reliance(const package_file& root, const std::string& library) {
    const std::vector<std::string>& path = audit_.python.path;
    if (std::count(path.begin(), path.end(), folder_of(root.path)) == 0 &&
        (is_folder(compiled_.path) || platform::exists(folder_of(root.path) + "/__init__.py"))) {
      audit_.found.add_gap(
          words("that {} opens the libraries of other wheels by itself, as the loader wouldn't find them",
                package_.label));
      return;
    }
    audit_.add_hint(
        {"missing-library", confidence::likely,
         words("{} can't load: it needs {}, which is in another wheel, where the loader doesn't look.",
               package_.label, base_name(library)),
         words("Link it with that folder as its run path, or {}.", put_on_library_path(folder_of(library)))});
  }

  bool has_loaded_variant(const package_file& file) const {
    return std::any_of(loaded_.begin(), loaded_.end(), [&](const package_file* one) {
      return variant_name(one->path) == variant_name(file.path);
    });
  }

  // Packages ship parts for libraries that few have, and one build for each version of CUDA, Python or
  // PyTorch. So a missing library stops a package only if nothing of it that uses the GPU loads.
  void report_failures() {
    const bool works = std::any_of(loaded_.begin(), loaded_.end(), [&](const package_file* one) {
      return one->uses_cuda || !has_to_do_with_gpu() || (one->uses_pytorch && !any_uses_cuda());
    });
    std::vector<std::string> optional;
    std::stable_sort(problems_.begin(), problems_.end(),
                     [](const auto& a, const auto& b) { return rank_of(a) < rank_of(b); });
    bool is_reported = false;
    bool is_offered = false;
    for (const auto& one : problems_) {
      const auto& [root, problem] = one;
      if (has_loaded_variant(*root) || (works && rank_of(one) != 0)) {
        if (package_.is_named && !has_loaded_variant(*root) && !std::exchange(is_offered, true))
          audit_.add_hint(problem.as_hint(confidence::possible));
        optional.push_back(
            words("{} (needs {})", library_stem(base_name(root->path)), shortened(problem.failure.name, 60)));
      } else if (!std::exchange(is_reported, true)) {
        report_load_problem(audit_, package_, problem, confidence::likely);
        usable_.push_back(root->binary);
      }
    }
    if (!optional.empty())
      audit_.found.add_gap(words("whether {} needs its parts that can't load: {}", package_.label,
                                 first_few(optional, 3, ", ")));
    for (const package_file* file : foreign_) {
      if (has_loaded_variant(*file) || std::exchange(is_reported, true)) continue;
      report_foreign(*file, works && !file->is_damaged);
    }
  }

  bool any_uses_cuda() const {
    return std::any_of(files_.begin(), files_.end(), [](const package_file& one) { return one.uses_cuda; });
  }

  /// 0 for a failure that is never a matter of an optional part.
  static int rank_of(const std::pair<const package_file*, load_problem>& one) {
    const auto& [root, problem] = one;
    const std::string& name = problem.failure.name;
    if (problem.why == cause::missing_library) {
      if (root->uses_pytorch && (is_pytorchs(name) || library_stem(name) == "libcudart")) return 0;
      return is_cuda_library(name) ? 1 : 2;
    }
    return problem.why != cause::unknown_symbol || root->uses_pytorch || is_python_module(root->path) ? 0 : 2;
  }

  void report_foreign(const package_file& file, bool others_work) {
    const bool is_unsure = others_work || (audit_.python.is_guessed && file.binary.error.empty());
    const std::string why = file.binary.error.empty()
                                ? "it was built for another Python than " + audit_.python.version
                                : file.binary.error;
    if (is_unsure) audit_.found.add_gap(words("whether {} loads in its own environment", file.path));
    audit_.add_hint({"package-mismatch", is_unsure ? confidence::possible : confidence::likely,
                     words("{} can't be imported: {}.", file.path, why),
                     words("Install or build {} again in this environment.", package_.label)});
    usable_.push_back(file.binary);
  }

  /// What loads may still not go with this PyTorch.
  void compare_with_pytorch() {
    const pytorch_build& torch = *audit_.pytorch;
    if (package_.owner == nullptr) return;
    const std::string& name = package_.owner->name;
    const std::string pinned = public_version(package_.owner->requirement_for("torch").value_or(""));
    std::string fix = how_to_get_companion(audit_, package_);
    if (fix.empty()) {
      const std::string what =
          words("{} {}", shell_word(name), shell_word("torch==" + public_version(torch.version)));
      fix = words("Install the release that goes with this PyTorch: {}.",
                  audit_.installed.install_command(what, package_.owner));
    }
    const int built_with = cuda_version();
    // These two refuse to be imported beside another major version.
    if ((name == "torchvision" || name == "torchaudio") && built_with != 0 && torch.cuda_version != 0 &&
        major_of(built_with) != major_of(torch.cuda_version)) {
      audit_.add_hint({"package-mismatch", confidence::likely,
                       words("{} was built for CUDA {}, and PyTorch {} for CUDA {}.", package_.label,
                             major_of(built_with), torch.version, major_of(torch.cuda_version)),
                       fix});
    } else if (starts_with(pinned, "==") && pinned.find_first_of("*,") == std::string::npos &&
               !starts_with(public_version(torch.version) + ".", pinned.substr(2) + ".")) {
      audit_.add_hint({"package-mismatch", confidence::possible,
                       words("{} was built for torch{}, and this is PyTorch {}. No symbol is missing.",
                             package_.label, pinned, torch.version),
                       fix});
    }
  }

  int cuda_version() const {
    int version = 0;
    for (const binary_info& binary : usable_) {
      if (version != 0 && binary.cuda_version != 0 && major_of(version) != major_of(binary.cuda_version))
        return 0;
      version = std::max(version, binary.cuda_version);
    }
    return version;
  }

  void conclude() {
    const int version = cuda_version();
    const distribution* owner = package_.owner;
    // The frameworks list themselves.
    if (package_.cuda_version == 0 &&
        !(audit_.pytorch && starts_with(compiled_.path, audit_.pytorch->folder + "/"))) {
      audit_.summary.packages.push_back({owner != nullptr ? owner->name : compiled_.name,
                                         owner != nullptr ? owner->version : "", compiled_.path,
                                         version != 0 ? words("CUDA {}", major_of(version)) : ""});
    }
    const bool follows_pytorch =
        std::any_of(files_.begin(), files_.end(), [](const package_file& one) { return one.uses_pytorch; }) ||
        (owner != nullptr && owner->requirement_for("torch"));
    if (!follows_pytorch &&
        std::any_of(usable_.begin(), usable_.end(), [](const binary_info& one) { return !one.code.empty(); }))
      audit_.has_cuda_framework = true;
    // A package may get code in ways that its libraries don't show.
    audit_gpu_fit(audit_, package_, usable_,
                  compiled_.has_loose_gpu_code ? confidence::possible
                  : is_folder(compiled_.path)  ? confidence::likely
                                               : confidence::proven);
  }

  python_audit& audit_;
  const compiled_package& compiled_;
  audited_package package_;
  std::vector<package_file> files_;
  std::vector<const package_file*> loaded_;
  std::vector<const package_file*> foreign_;
  std::vector<std::pair<const package_file*, load_problem>> problems_;
  std::vector<binary_info> usable_;  ///< Those whose GPU code may be what runs.
};

}  // namespace

std::string variant_name(const std::string& path) {
  std::string name =
      path.substr(0, std::min({path.find(".cpython-"), path.find(".abi3."), path.rfind(".so")}));
  name.erase(
      std::remove_if(name.begin(), name.end(), [](char c) { return c == '.' || (c >= '0' && c <= '9'); }),
      name.end());
  return name;
}

bool is_python_module(const std::string& path) {
  return object_at(path).gives(words("PyInit_{}", library_stem(base_name(path))));
}

bool audit_compiled(python_audit& audit, const compiled_package& compiled, audited_package package) {
  if (compiled.is_cut) audit.found.add_gap(words("{}, past its first {} files", compiled.path, most_entries));
  const bool is_named = package.is_named;
  package_audit one(audit, compiled, std::move(package));
  if (is_named || one.has_to_do_with_gpu()) one.run();
  return one.has_to_do_with_gpu();
}

}  // namespace command
