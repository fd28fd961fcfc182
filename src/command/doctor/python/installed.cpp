#include "installed.hpp"

#include <algorithm>
#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/model/versions.hpp>
#include <memory>
#include <set>

using namespace cuctx::detail;

namespace command {

namespace {

std::string normalized(std::string_view name) {
  std::string plain = lower_case(name);
  std::replace_if(plain.begin(), plain.end(), [](char c) { return c == '_' || c == '.'; }, '-');
  return plain;
}

bool is_library_name(std::string_view name) {
  return ends_with(name, ".so") ||
         (contains(name, ".so.") &&
          text_after(name, ".so.").find_first_not_of("0123456789.") == std::string_view::npos);
}

/// Passes over the environments in a project's folder.
class library_walk {
 public:
  explicit library_walk(compiled_package& into) : package_(into) {}

  void visit(const std::string& folder) {
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
    struct stat facts{};
    // Links can form a circle.
    if (listing == nullptr || fstat(dirfd(listing.get()), &facts) != 0 ||
        !seen_.emplace(facts.st_dev, facts.st_ino).second)
      return;
    std::vector<std::string> inner;
    std::vector<std::string> libraries;
    while (const dirent* entry = readdir(listing.get())) {
      const std::string_view name = entry->d_name;
      if (name == "pyvenv.cfg" || name == "conda-meta") return;
      if (--entries_left < 0) break;
      if (name[0] == '.' || name == "__pycache__" || name == "include") continue;
      if (entry->d_type != DT_DIR && is_library_name(name)) {
        libraries.push_back(words("{}/{}", folder, name));
      } else if (ends_with(name, ".cubin") || ends_with(name, ".fatbin") || ends_with(name, ".ptx")) {
        package_.has_loose_gpu_code = true;
      } else if (entry->d_type != DT_REG) {
        inner.push_back(words("{}/{}", folder, name));
      }
    }
    package_.files.insert(package_.files.end(), libraries.begin(), libraries.end());
    for (const std::string& one : inner) visit(one);
  }

  int entries_left = most_entries;

 private:
  compiled_package& package_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

}  // namespace

std::optional<std::string> distribution::requirement_for(const std::string& other) const {
  for (const std::string& line : split(text_of(folder + "/METADATA"), '\n')) {
    if (!starts_with(line, "Requires-Dist:") || contains(line, "extra ==")) continue;
    const std::string_view wish = trimmed(text_after(std::string_view(line).substr(0, line.find(';')), ":"));
    const std::size_t end = std::min(wish.find_first_of(" [(<>=!~"), wish.size());
    if (normalized(wish.substr(0, end)) != other) continue;
    std::string versions;
    for (const char c : wish.substr(contains(wish, "]") ? wish.find(']') + 1 : end)) {
      if (!contains(" ()", {&c, 1})) versions += c;
    }
    return versions;
  }
  return {};
}

std::vector<std::string> distribution::files() const {
  std::vector<std::string> paths = split(text_of(folder + "/RECORD"), '\n');
  for (std::string& line : paths) line.resize(std::min(line.find(','), line.size()));
  return paths;
}

std::vector<std::string> distribution::top_level() const {
  std::vector<std::string> names;
  for (const std::string& line : split(text_of(folder + "/top_level.txt"), '\n')) {
    if (!trimmed(line).empty()) names.emplace_back(trimmed(line));
  }
  return names;
}

std::string distribution::python_tag() const {
  const std::string wheel = text_of(folder + "/WHEEL");
  const std::vector<std::string> parts = split(text_after(wheel, "\nTag: "), '-');
  return parts.size() > 2 && starts_with(parts[1], "cp3") ? parts[1] : "";
}

installed_packages::installed_packages(const python_environment& python) : python_(python) {
  for (const std::string& site : python.path) {
    for (const std::string& entry : platform::names_in(site)) {
      if (!ends_with(entry, ".dist-info") && !ends_with(entry, ".egg-info")) continue;
      const std::vector<std::string> parts = split(entry.substr(0, entry.rfind('.')), '-');
      if (named(parts[0]) == nullptr)
        all.push_back({normalized(parts[0]), parts.size() > 1 ? parts[1] : "", site + "/" + entry, {}});
    }
    // PyTorch looks in a library's own folder before the shared one.
    std::vector<std::string> folders = platform::names_in(site + "/nvidia");
    std::stable_partition(folders.begin(), folders.end(),
                          [](const std::string& name) { return !starts_with(name, "cu1"); });
    for (const std::string& name : folders) {
      const std::string folder = words("{}/nvidia/{}/lib/", site, name);
      for (const std::string& file : platform::names_in(folder)) {
        if (is_library_name(file)) wheel_libraries_.push_back(folder + file);
      }
    }
  }
}

const distribution* installed_packages::named(const std::string& name) const {
  const std::string wanted = normalized(name);
  const auto found =
      std::find_if(all.begin(), all.end(), [&](const distribution& one) { return one.name == wanted; });
  return found != all.end() ? &*found : nullptr;
}

const distribution* installed_packages::owner_of(const std::string& path) const {
  const std::string name = base_name(path).substr(0, base_name(path).find('.'));
  const distribution* namesake = named(name);
  if (namesake != nullptr && folder_of(namesake->folder) == folder_of(path)) return namesake;
  if (const auto hooked = python_.editable.find(name);
      hooked != python_.editable.end() && hooked->second == path) {
    for (const distribution& one : all) {
      const std::vector<std::string> names = one.top_level();
      if (std::count(names.begin(), names.end(), name) != 0) return &one;
    }
    return namesake;
  }
  for (const distribution& one : all) {
    const std::string site = folder_of(one.folder) + "/";
    if (!starts_with(path, site)) continue;
    const std::string line = words("\n{}{}", path.substr(site.size()), is_folder(path) ? "/" : ",");
    if (one.record.empty()) one.record = "\n" + text_of(one.folder + "/RECORD");
    if (contains(one.record, line)) return &one;
  }
  return nullptr;
}

std::string installed_packages::wheel_library(const std::string& name, int major) const {
  for (const std::string& path : wheel_libraries_) {
    const std::string file = base_name(path);
    const std::string part = base_name(folder_of(folder_of(path)));
    if (major != 0 && starts_with(part, "cu1") && part != words("cu{}", major)) continue;
    if (file == name || (ends_with(name, ".so") && starts_with(file, name + "."))) return path;
  }
  return {};
}

std::string installed_packages::package_library(const std::string& name) const {
  for (const compiled_package& package : compiled()) {
    for (const std::string& path : package.files) {
      if (base_name(path) == name) return path;
    }
  }
  return {};
}

bool installed_packages::came_from_conda(const distribution* one) const {
  if (!platform::exists(python_.prefix + "/conda-meta") || one == nullptr) return false;
  const std::string installer(trimmed(text_of(one->folder + "/INSTALLER")));
  return installer != "pip" && installer != "uv";
}

std::string installed_packages::install_command(std::string what, const distribution* like) const {
  // A copy that `--target` made would hide the new one.
  if (like != nullptr && ends_with(like->folder, ".dist-info") &&
      !ends_with(folder_of(like->folder), "-packages"))
    what = words("--upgrade --target {} {}", shell_word(folder_of(like->folder)), what);
  if (python_.interpreter.empty()) return words("`pip install {}`", what);
  const bool has_only_uv =
      like != nullptr && named("pip") == nullptr && trimmed(text_of(like->folder + "/INSTALLER")) == "uv";
  const std::string python = shell_word(python_.interpreter);
  return has_only_uv ? words("`uv pip install -p {} {}`", python, what)
                     : words("`{} -m pip install {}`", python, what);
}

const std::vector<compiled_package>& installed_packages::compiled() const {
  if (compiled_) return *compiled_;
  std::vector<std::string> paths;
  for (const std::string& folder : python_.path) {
    const std::vector<std::string> names = platform::names_in(folder);
    const bool is_site = std::count(python_.sites.begin(), python_.sites.end(), folder) != 0 ||
                         std::any_of(names.begin(), names.end(),
                                     [](const std::string& name) { return ends_with(name, ".dist-info"); });
    for (const std::string& name : names) {
      // A project's folder also holds its data and its builds.
      const std::string path = folder + "/" + name;
      if (ends_with(name, ".so") ||
          (!contains(name, ".") && (is_site || platform::exists(path + "/__init__.py"))))
        paths.push_back(path);
    }
  }
  for (const auto& [name, folder] : python_.editable) paths.push_back(folder);

  std::vector<compiled_package>& packages = compiled_.emplace();
  for (const std::string& path : paths) {
    compiled_package package = package_at(path);
    const auto earlier = std::find_if(packages.begin(), packages.end(),
                                      [&](const compiled_package& one) { return one.name == package.name; });
    if (package.has_none()) continue;
    if (earlier == packages.end()) {
      packages.push_back(std::move(package));
    } else if (folder_of(earlier->path) == folder_of(path)) {
      earlier->absorb(package);
    }
  }
  return packages;
}

void compiled_package::absorb(const compiled_package& part) {
  files.insert(files.end(), part.files.begin(), part.files.end());
  cut.insert(cut.end(), part.cut.begin(), part.cut.end());
  has_loose_gpu_code = has_loose_gpu_code || part.has_loose_gpu_code;
}

compiled_package package_at(const std::string& path) {
  const std::string name = base_name(path);
  compiled_package package{name.substr(0, name.find('.')), path, {}, false, {}};
  if (!is_folder(path)) {
    if (!ends_with(name, ".py")) package.files = {path};
    return package;
  }
  library_walk walk(package);
  walk.visit(path);
  for (const std::string& file : platform::names_in(path + ".libs")) {
    if (is_library_name(file) && !is_cuda_library(file))
      package.files.push_back(words("{}.libs/{}", path, file));
  }
  if (walk.entries_left < 0) package.cut = {path};
  std::sort(package.files.begin(), package.files.end());
  return package;
}

std::string public_version(const std::string& version) { return version.substr(0, version.find('+')); }

}  // namespace command
