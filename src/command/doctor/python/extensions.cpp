// Tries to load a compiled package of any kind. Its Python code isn't read, so whatever it could do to make a
// file load is assumed.
#include <algorithm>
#include <cuctx/detail/collect/libraries.hpp>

#include "audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

using cause = load_problem::cause;

/// Packages open a library that they ship, or one from another wheel, before the module that needs it.
struct attempt {
  process_image image;
  std::vector<std::string> opened_first;
  std::string from_wheel;  ///< The first of them that is another wheel's.
};

class package_audit {
 public:
  package_audit(python_audit& audit, const compiled_package& compiled, audited_package package)
      : audit_(audit),
        compiled_(compiled),
        package_(std::move(package)),
        files_(compiled, package_.is_named) {}

  bool has_to_do_with_gpu() const { return files_.any(&package_file::may_matter); }

  void run() {
    if (audit_.report_other_python(package_)) return conclude();
    const bool uses_pytorch = files_.any(&package_file::uses_pytorch);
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
    if (!files_.passed_over().empty())
      audit_.found.add_gap(words("whether {} needs its files that are no libraries for this machine: {}",
                                 package_.label, first_few(files_.passed_over(), 3, ", ")));
    if (uses_pytorch && audit_.pytorch && problems_.empty())
      compare_with_pytorch(audit_, package_, cuda_version());
    conclude();
  }

 private:
  /// A file that would mend the failure if it were opened first, or nothing.
  std::string remedy_for(const load_failure& failure, const package_file& root) const {
    if (failure.kind == load_failure::type::missing_library) {
      const package_file* sibling = files_.named(failure.name);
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
      if (tried.from_wheel.empty() && files_.named(base_name(remedy)) == nullptr) tried.from_wheel = remedy;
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
    if (audit_.python.is_for_other_python(root.path) || !root.object->is_loadable()) {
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
      return one->uses_cuda || !has_to_do_with_gpu() ||
             (one->uses_pytorch && !files_.any(&package_file::uses_cuda));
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
        files_.any(&package_file::uses_pytorch) || (owner != nullptr && owner->requirement_for("torch"));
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
  const package_files files_;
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

bool audit_compiled(python_audit& audit, const compiled_package& compiled, audited_package package) {
  audit.note_cuts(compiled);
  const bool is_named = package.is_named;
  package_audit one(audit, compiled, std::move(package));
  if (is_named || one.has_to_do_with_gpu()) one.run();
  return one.has_to_do_with_gpu();
}

}  // namespace command
