#include "load_problem.hpp"

#include <algorithm>
#include <cuctx/detail/collect/libraries.hpp>
#include <cuctx/detail/diagnose/setup/library_rules.hpp>

#include "loader/system_loader.hpp"
#include "symbol_names.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

using cause = load_problem::cause;
using failure_type = load_failure::type;

/// Those that `ldconfig` lists when it is next run.
std::vector<std::string> configured_folders() {
  std::string text = platform::read_file("/etc/ld.so.conf");
  for (const std::string& name : platform::names_in("/etc/ld.so.conf.d"))
    text += "\n" + platform::read_file("/etc/ld.so.conf.d/" + name);
  std::vector<std::string> folders;
  for (const std::string& line : split(text, '\n')) {
    if (starts_with(trimmed(line), "/")) folders.emplace_back(trimmed(line));
  }
  return folders;
}

std::string wheel_of(const std::string& stem, int major) {
  const std::string part = stem == "libcudart"     ? "cuda-runtime"
                           : stem == "libnvrtc"    ? "cuda-nvrtc"
                           : stem == "libcublasLt" ? "cublas"
                                                   : lower_case(stem.substr(3));
  return major < 13 ? words("nvidia-{}-cu{}", part, major) : "nvidia-" + part;
}

std::string how_to_get(const library_info& library) {
  for (const std::string& folder : configured_folders()) {
    if (object_at(folder + "/" + library.name).is_loadable())
      return words("It is in {}, but not yet in the loader's cache: run `sudo ldconfig`.", folder);
  }
  if (std::string near = how_to_find(library); !near.empty()) return near;
  const std::string stem(library_stem(library.name));
  if (stem == "libnvToolsExt") {
    return "Newer toolkits have only the header-only NVTX 3: rebuild with `#include <nvtx3/nvToolsExt.h>` "
           "and "
           "CMake's `CUDA::nvtx3` in place of `CUDA::nvToolsExt`, or install the old library with "
           "`pip install 'nvidia-nvtx-cu12<12.9'`.";
  }
  if (!is_cuda_library(library.name))
    return words("Install {}, or add its folder to LD_LIBRARY_PATH.", library.name);
  const int major = cuda_major_of_library(library.name);
  std::string how = "Install " + library.name;
  if (major != 0) how += words(", a part of CUDA {},", major);
  how += " and add its folder to LD_LIBRARY_PATH";
  if (major >= 11) how += words(" (`pip install {}` has it)", wheel_of(stem, major));
  if (library.installed.empty()) return how + ".";
  return how + words(
                   ", or get a build of {} for the version that is here. A link from one version to the "
                   "other is unsafe.",
                   base_name(library.needed_by));
}

std::string symbol_phrase(const load_failure& failure) {
  const std::string readable = readable_symbol(failure.name);
  if (readable == failure.name) return words("`{}`", shortened(failure.name, 200));
  return words("`{}` ({})", shortened(readable, 200), shortened(failure.name, 200));
}

std::string facts_of(const load_failure& failure) {
  const std::string who = failure.needed_by.empty() ? "It" : plain_path(failure.needed_by);
  switch (failure.kind) {
    case failure_type::missing_library: {
      library_info library = describe_missing(failure);
      library.needed_by = who;
      return missing_phrase(library);
    }
    case failure_type::broken_library:
      return words("{} needs {}, but {}", who, plain_path(failure.library), failure.problem);
    case failure_type::missing_version:
      return words("{} needs version {}, which {} lacks", who, failure.version, plain_path(failure.library));
    default:
      return words(
          "{} needs {}, which {}", who, symbol_phrase(failure),
          failure.library.empty() ? "none of its libraries has" : plain_path(failure.library) + " lacks");
  }
}

bool has_like(const std::vector<load_failure>& failures, const load_failure& one) {
  return std::any_of(failures.begin(), failures.end(), [&](const load_failure& other) {
    return other.kind == one.kind && other.name == one.name && other.version == one.version;
  });
}

/// Tries without `dropped`, and says so if that mends one of the `failures`.
std::optional<load_problem> try_without(const std::vector<setting_entry>& dropped, const process_image& image,
                                        const std::vector<load_failure>& failures, const loading& again) {
  loader_settings settings = loader_settings::of_environment();
  for (const setting_entry& one : dropped) {
    std::vector<std::string>& list = one.variable == "LD_PRELOAD" ? settings.preloads : settings.library_path;
    list.erase(std::remove(list.begin(), list.end(), one.entry), list.end());
  }
  const process_image other = again(settings);
  const auto mended = std::find_if(failures.begin(), failures.end(),
                                   [&](const load_failure& one) { return !has_like(other.failures, one); });
  if (mended == failures.end()) return {};

  // A failure also goes with the library that had it, which is no cure.
  std::string shadow = mended->kind == failure_type::broken_library ? mended->library : "";
  const loaded_file* hidden = shadow.empty() ? nullptr : other.find(mended->name);
  for (const loaded_file& one : image.files) {
    const loaded_file* instead = one.names.empty() ? nullptr : other.find(base_name(one.names[0]));
    if (instead == nullptr && !one.file->soname.empty()) instead = other.find(one.file->soname);
    if (one.found_through.variable.empty() || instead == nullptr || instead->file == one.file) continue;
    if (one.path != mended->library && one.path != mended->needed_by &&
        (!mended->library.empty() || mended->name.empty() || !instead->file->gives(mended->name)))
      continue;
    shadow = one.path;
    hidden = instead;
  }
  if (hidden == nullptr) return {};

  load_problem problem{cause::shadowed, *mended, shadow, {}, {}, false};
  problem.facts =
      words("{}. {} puts {} before {}, which would serve.", facts_of(*mended), dropped[0].variable,
            plain_path(shadow) == plain_path(mended->library) ? "that copy" : plain_path(shadow),
            plain_path(hidden->path));
  bool is_needed = std::any_of(other.failures.begin(), other.failures.end(),
                               [&](const load_failure& one) { return !has_like(image.failures, one); });
  std::vector<std::string> steps;
  for (const setting_entry& one : dropped) {
    is_needed = is_needed || platform::exists(one.entry + "/libcuda.so.1");
    steps.push_back(how_to_drop(one));
  }
  problem.fix = is_needed && dropped[0].variable != "LD_PRELOAD"
                    ? words("Other libraries need that folder, so put the right one before it: {}.",
                            put_on_library_path(folder_of(plain_path(hidden->path))))
                    : joined(steps, " ");
  return problem;
}

/// One entry may hide the next, so each is dropped along with those that then take its place.
std::optional<load_problem> find_shadow(const process_image& image, const std::vector<load_failure>& failures,
                                        const loading& again) {
  const loader_settings settings = loader_settings::of_environment();
  std::vector<std::pair<setting_entry, std::string>> suspects;
  for (const loaded_file& one : image.files) {
    if (!one.found_through.variable.empty()) suspects.emplace_back(one.found_through, base_name(one.path));
  }
  for (const std::string& entry : settings.library_path) {
    if (failures[0].kind == failure_type::broken_library && starts_with(failures[0].library, entry))
      suspects.push_back({{"LD_LIBRARY_PATH", entry}, failures[0].name});
  }
  std::vector<std::string> tried;
  for (const auto& [setting, name] : suspects) {
    std::vector<setting_entry> dropped = {setting};
    std::string key = setting.entry;
    for (std::size_t next = 0;; ++next) {
      if (add_once(tried, key) && tried.size() <= 32) {
        if (auto problem = try_without(dropped, image, failures, again)) return problem;
      }
      const std::vector<std::string>& path = settings.library_path;
      while (next < path.size() &&
             (path[next] == setting.entry || !platform::exists(path[next] + "/" + name)))
        ++next;
      if (next == path.size()) break;
      dropped.push_back({"LD_LIBRARY_PATH", path[next]});
      key += ":" + path[next];
    }
  }
  return {};
}

std::string how_to_match(const load_failure& failure, const std::string& library) {
  const std::string name = base_name(library);
  const std::string user = base_name(failure.needed_by);
  if (starts_with(failure.version, "GLIBC_"))
    return words("{} was built for a newer Linux: get a build for this one, or build it here.", user);
  if (starts_with(name, "libstdc++") || starts_with(name, "libgcc_s")) {
    return words(
        "{} was built with a newer g++: update {} (in conda, `conda install -c conda-forge libstdcxx-ng`), "
        "or "
        "rebuild with this machine's compiler.",
        user, name);
  }
  if (starts_with(name, "libcuda."))
    return words("Update the driver, or get a build of {} for an older CUDA.", user);
  return words("Install the version of {} that {} was built with, or rebuild it against this one.", name,
               user);
}

/// The driver's symbols have no version.
std::string driver_for_symbol(const process_image& image, const std::string& name) {
  const loaded_file* driver = image.find("libcuda.so.1");
  const bool is_drivers = starts_with(name, "cu") && name[2] >= 'A' && name[2] <= 'Z';
  return driver != nullptr && is_drivers ? driver->path : "";
}

load_problem explain_symbols(const process_image& image, const std::vector<load_failure>& failures) {
  load_problem best{cause::unknown_symbol, failures[0], {}, {}, {}, false};
  for (std::size_t at = 0; at < failures.size() && at < 40 && best.why != cause::other_abi; ++at) {
    load_failure one = failures[at];
    if (one.library.empty()) one.library = driver_for_symbol(image, one.name);
    const std::optional<twin_symbol> twin = one.library.empty() ? find_twin(image, one) : std::nullopt;
    if (twin && twin->differs_by_abi) {
      best = {cause::other_abi, one, twin->library, {}, {}, twin->has_new_abi};
    } else if (best.why == cause::unknown_symbol && (twin || !one.library.empty())) {
      best = {cause::other_version, one, twin ? twin->library : one.library, {}, {}, false};
    }
  }
  const std::string user = base_name(best.failure.needed_by);
  best.facts = facts_of(best.failure);
  if (failures.size() > 1) best.facts += words(" (and {} more)", failures.size() - 1);
  best.facts += ".";
  if (best.why == cause::other_abi) {
    const int abi = best.library_has_new_abi ? 1 : 0;
    best.facts += words(
        " {} has it for the other C++ ABI: it was built with _GLIBCXX_USE_CXX11_ABI={}, and {} with {}.",
        base_name(best.library), abi, user, 1 - abi);
    best.fix = words("Rebuild {} with `-D_GLIBCXX_USE_CXX11_ABI={}`, or get such a build.", user, abi);
  } else if (best.why == cause::other_version) {
    if (best.failure.library.empty())
      best.facts += words(" {} has it with other parameters.", base_name(best.library));
    best.fix = how_to_match(best.failure, best.library);
  } else {
    best.fix = words(
        "Rebuild {} against the libraries that are installed, and link it to the one that defines the "
        "symbol.",
        user);
  }
  return best;
}

}  // namespace

hint load_problem::as_hint(confidence level) const {
  const bool is_symbol =
      failure.kind == failure_type::missing_symbol || failure.kind == failure_type::missing_version;
  return {is_symbol ? "undefined-symbol" : "missing-library", level, facts, fix};
}

load_problem explain(const process_image& image, const std::vector<load_failure>& failures,
                     const loading& again) {
  if (std::optional<load_problem> shadow = find_shadow(image, failures, again)) return *shadow;
  const load_failure& first = failures[0];
  if (first.kind == failure_type::broken_library) {
    return {cause::broken_library,
            first,
            first.library,
            facts_of(first) + ".",
            "Install that library again, or remove the file if it hides a sound copy.",
            false};
  }
  if (first.kind != failure_type::missing_library) return explain_symbols(image, failures);
  std::vector<std::string> others;
  for (const load_failure& one : failures) {
    if (&one != &first && one.kind == failure_type::missing_library) others.push_back(one.name);
  }
  const std::string more = others.empty() ? "" : words(" Also missing: {}.", first_few(others, 6, ", "));
  return {cause::missing_library,
          first,
          {},
          facts_of(first) + "." + more,
          how_to_get(describe_missing(first)),
          false};
}

library_info describe_missing(const load_failure& failure) {
  library_info library{failure.name, "", failure.needed_by, false, {}};
  std::vector<std::string> folders = failure.searched;
  for (const std::string& folder : this_loader().default_folders) add_once(folders, folder);
  for (const std::string& folder : configured_folders()) add_once(folders, folder);
  for (const std::string& path : relatives_of(failure.name, folders)) {
    if (object_at(path).is_loadable()) library.installed.push_back(plain_path(path));
  }
  // `relatives_of` keeps one name for each file, which may be another than the one that is needed.
  for (std::string& path : library.installed) {
    const std::string named = folder_of(path) + "/" + failure.name;
    if (&object_at(named) == &object_at(path)) path = named;
  }
  return library;
}

std::string how_to_drop(const setting_entry& setting) {
  const bool is_preload = setting.variable == "LD_PRELOAD";
  return words("Take {}: `export {}=$(echo \"${}\" | tr {} '\\n' | grep -vxF -- {} | paste -sd:)`.",
               is_preload ? "that file out of LD_PRELOAD" : "that folder off the library path",
               setting.variable, setting.variable, is_preload ? "': '" : "':;'", shell_word(setting.entry));
}

std::string plain_path(const std::string& path) {
  return contains(path, "/../") ? platform::real_path(folder_of(path)) + "/" + base_name(path) : path;
}

}  // namespace command
