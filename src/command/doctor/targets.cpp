#include "targets.hpp"

#include <algorithm>
#include <cuctx/detail/collect/binary.hpp>

#include "python/audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

bool is_site(const std::string& folder) {
  const std::string name = base_name(folder);
  const std::vector<std::string> names = platform::names_in(folder);
  return name == "site-packages" || name == "dist-packages" ||
         (!platform::exists(folder + "/__init__.py") &&
          std::any_of(names.begin(), names.end(),
                      [](const std::string& one) { return ends_with(one, ".dist-info"); }));
}

std::string site_around(std::string path) {
  while (path != folder_of(path)) {
    path = folder_of(path);
    if (is_site(path)) return path;
  }
  return {};
}

bool is_for_python(const std::string& path, const binary_info& binary) {
  const elf_object& file = object_at(path);
  if (binary.is_program || !file.is_loadable()) return false;
  const std::string name = base_name(path);
  if (is_cuda_library(name)) return false;
  return is_from_wheel(absolute(path)) || contains(name, ".cpython-") || contains(name, ".abi3.") ||
         is_python_module(path) || std::any_of(file.needed.begin(), file.needed.end(), is_pytorchs);
}

/// The folder of packages whose PyTorch a file's run path leads to, or nothing.
std::string site_of_linked_pytorch(const std::string& path) {
  process_image image(loader_settings::of_environment());
  image.start(path);
  for (const loaded_file& one : image.files) {
    const std::string package = folder_of(platform::real_path(one.origin));
    if (is_pytorchs(base_name(one.path)) && base_name(package) == "torch") return folder_of(package);
  }
  return {};
}

/// Whether it finds PyTorch's libraries by itself, in a C++ distribution of them.
bool is_for_libtorch(const std::string& path) {
  process_image image(loader_settings::of_environment());
  image.start(path);
  return !is_python_module(path) &&
         std::any_of(image.files.begin() + 1, image.files.end(),
                     [](const loaded_file& one) { return is_pytorchs(base_name(one.path)); });
}

class target_finder {
 public:
  /// Environments come first, since modules and files are looked at in them.
  targets find(const std::vector<std::string>& given) {
    std::vector<std::string> rest;
    for (const std::string& argument : given) {
      if (!take_environment(argument)) rest.push_back(argument);
    }
    named_ = found_.pythons.size();
    const auto is_no_site = [](const std::string& one) { return !is_folder(one) || !is_site(absolute(one)); };
    const auto sites = std::stable_partition(rest.begin(), rest.end(), is_no_site);
    for (auto at = sites; at != rest.end(); ++at) target_for(owner_of_site(absolute(*at))).is_whole = true;
    rest.erase(sites, rest.end());
    named_ = found_.pythons.size();
    for (const std::string& argument : rest) take_other(argument);
    if (given.empty()) {
      const std::optional<python_environment>& python = on_path();
      if (python) target_for(*python).is_whole = true;
      if (!python && !path_problem_.empty()) found_.gaps.push_back("the Python on PATH: " + path_problem_);
    }
    return std::move(found_);
  }

 private:
  void refuse(const std::string& argument, const std::string& why) {
    binary_info& binary = found_.binaries.emplace_back();
    binary.path = argument;
    binary.error = why;
  }

  const std::optional<python_environment>& on_path() {
    if (std::exchange(has_looked_on_path_, true)) return on_path_;
    for (const char* name : {"python", "python3"}) {
      const std::string path = find_command(name);
      if (path.empty()) continue;
      on_path_ = environment_of_interpreter(path, path_problem_);
      if (on_path_) break;
      // `python` may be Python 2, or pyenv's script for a Python that isn't chosen. Any other script that
      // can't be followed is still the user's Python.
      const std::string text = text_of(path);
      if (starts_with(text, "#!") && pyenv_root(text).empty()) break;
    }
    return on_path_;
  }

  python_target& target_for(const python_environment& python) {
    for (python_target& one : found_.pythons) {
      if (one.python.path == python.path && one.python.prefix == python.prefix) return one;
    }
    return found_.pythons.emplace_back(python_target{python, false, {}});
  }

  /// Returns whether that is all that the argument names.
  bool take_environment(const std::string& argument) {
    std::optional<python_environment> python = is_folder(argument) ? environment_at(argument) : std::nullopt;
    const bool is_command = !contains(argument, "/") && (!platform::exists(argument) || is_folder(argument));
    const std::string path = is_command ? find_command(argument) : argument;
    if (!python && is_named_python(argument) && platform::exists(path) && !is_folder(path)) {
      std::string problem;
      python = environment_of_interpreter(path, problem);
      if (!python) return refuse(argument, problem), true;
    }
    if (python) target_for(*python).is_whole = true;
    return python ||
           (is_folder(argument) && take_environment_of_project(argument) && package_at(argument).has_none());
  }

  bool take_environment_of_project(const std::string& folder) {
    std::vector<std::string> names = platform::names_in(folder);
    names.insert(names.begin(), ".venv");
    for (const std::string& name : names) {
      if (platform::exists(words("{}/{}/pyvenv.cfg", folder, name)))
        return take_environment(folder + "/" + name);
    }
    return false;
  }

  /// A folder such as the user's own belongs to whichever Python has it on its path.
  python_environment owner_of_site(const std::string& site) {
    const auto has_it = [&](const python_environment& python) {
      return std::count(python.path.begin(), python.path.end(), site) != 0;
    };
    for (const python_target& one : found_.pythons) {
      if (has_it(one.python)) return one.python;
    }
    python_environment own = environment_of_site(site);
    if (!own.interpreter.empty() || (named_ == 0 && !on_path())) return own;
    python_environment lender = named_ != 0 ? found_.pythons[named_ - 1].python : *on_path();
    if (has_it(lender)) return lender;
    if (!own.version.empty() && own.version != lender.version) return own;
    // As with `pip install --target` and PYTHONPATH.
    lender.path.insert(lender.path.begin(), own.path.begin(), own.path.end());
    lender.sites.push_back(site);
    lender.is_guessed = named_ == 0;
    return lender;
  }

  python_environment environment_for(const std::string& path, bool is_file) {
    const std::string site = site_around(path);
    if (!site.empty()) return owner_of_site(site);
    const bool is_framework = !is_file && platform::exists(path + "/__init__.py");
    const std::string linked = is_file && named_ == 0 ? site_of_linked_pytorch(path) : "";
    if (!linked.empty()) return owner_of_site(linked);
    python_environment python =
        named_ != 0 ? found_.pythons[named_ - 1].python : on_path().value_or(python_environment());
    python.is_guessed = named_ == 0;
    if (is_framework || base_name(path) == "torch") python.path.insert(python.path.begin(), folder_of(path));
    return python;
  }

  void take_other(const std::string& argument) {
    const bool is_name = !argument.empty() && std::all_of(argument.begin(), argument.end(), [](char c) {
      return is_name_character(c) || c == '.' || c == '-';
    });
    if (!platform::exists(argument) && is_name && argument[0] != '.' && !ends_with(argument, ".so"))
      return take_module(argument);
    const std::string path = absolute(argument);
    if (is_folder(argument)) {
      if (!platform::exists(path + "/__init__.py") && package_at(path).has_none())
        return refuse(argument, "it is a folder with no Python environment, package or library");
      return target_for(environment_for(path, false)).paths.push_back(path);
    }
    binary_info binary = read_binary(argument).info;
    const bool is_pythons =
        binary.error.empty() && is_for_python(argument, binary) &&
        (!site_around(path).empty() || !site_of_linked_pytorch(path).empty() || !is_for_libtorch(path));
    if (is_pythons) return target_for(environment_for(path, true)).paths.push_back(path);
    found_.binaries.push_back(std::move(binary));
  }

  /// By the name that is imported, or the one that is installed.
  static std::vector<std::string> paths_of_module(const python_environment& python, const std::string& name) {
    python_environment here = python;
    here.path.insert(here.path.begin(), platform::real_path("."));
    const std::string lower = lower_case(name);
    for (const std::string& spelling : {name, lower == "pytorch" ? "torch" : lower}) {
      if (std::string path = here.find_module(spelling); !path.empty()) return {path};
    }
    const installed_packages installed(python);
    const distribution* owner = installed.named(name);
    std::vector<std::string> paths;
    if (owner == nullptr) return paths;
    for (const std::string& module : owner->top_level()) {
      if (std::string path = python.find_module(module); !path.empty()) add_once(paths, path);
    }
    for (const std::string& file : owner->files()) {
      if (ends_with(file, ".so") || ends_with(file, "/__init__.py") || contains(file, ".so."))
        add_once(paths, folder_of(owner->folder) + "/" + file.substr(0, file.find('/')));
    }
    paths.erase(std::remove_if(paths.begin(), paths.end(),
                               [](const std::string& one) { return ends_with(one, ".libs"); }),
                paths.end());
    return paths;
  }

  void take_module(const std::string& name) {
    std::vector<python_environment> pythons;
    pythons.reserve(named_);
    for (std::size_t at = 0; at < named_; ++at) pythons.push_back(found_.pythons[at].python);
    if (pythons.empty() && on_path()) pythons.push_back(*on_path());
    if (pythons.empty() && !path_problem_.empty())
      return refuse(name, "there is no such file, and the Python on PATH can't be audited: " + path_problem_);
    if (pythons.empty())
      return refuse(name, "there is no such file, and no Python on PATH that could have such a module");
    for (const python_environment& python : pythons) {
      const std::vector<std::string> paths = paths_of_module(python, name);
      if (paths.empty())
        refuse(name, words("there is no such file, and no such module in {}",
                           python.interpreter.empty() ? "that folder" : python.interpreter));
      for (const std::string& path : paths) target_for(python).paths.push_back(path);
    }
  }

  targets found_;
  std::size_t named_ = 0;
  bool has_looked_on_path_ = false;
  std::optional<python_environment> on_path_;
  std::string path_problem_;
};

}  // namespace

targets find_targets(const std::vector<std::string>& given) { return target_finder().find(given); }

}  // namespace command
