#include "package_files.hpp"

#include <cuctx/detail/collect/libraries.hpp>

#include "../load_problem.hpp"

using namespace cuctx::detail;

namespace command {

namespace {

/// Below its top, a package also keeps data, such as the words of Somali in "stopwords.so".
bool is_named_as_module(const std::string& path, const std::string& top) {
  const std::string name = base_name(path);
  return path == top || (folder_of(path) == top ? !starts_with(name, "lib") : starts_with(name, "_"));
}

}  // namespace

package_files::package_files(const compiled_package& compiled, bool is_named) {
  const bool none_loads = std::none_of(compiled.files.begin(), compiled.files.end(),
                                       [](const std::string& path) { return object_at(path).is_loadable(); });
  for (const std::string& path : compiled.files) {
    // Other files may be data or for another system, as may any in a package that wasn't asked about.
    const bool must_load = is_named && none_loads && is_named_as_module(path, compiled.path);
    const bool is_added = add_file(path, must_load);
    if (!is_added && !object_at(path).is_loadable() && !contains(path, "/stubs/"))
      passed_over_.push_back(path);
  }
  for (std::size_t at = 0; at < files_.size(); ++at)
    add_libraries_of(folder_of(files_[at].path), *files_[at].object);
  spread_needs();
}

bool package_files::add_file(const std::string& path, bool must_load) {
  const elf_object& object = object_at(path);
  const std::string name = base_name(path);
  const bool is_module = must_load || contains(name, "-linux-") || contains(name, ".abi3.");
  // A linker script, a stub or a build for another system may stand beside the library that is used.
  const bool is_damaged = contains(object.problem, "truncated") || (is_module && !object.problem.empty());
  if (std::any_of(files_.begin(), files_.end(),
                  [&](const package_file& one) { return one.object == &object; }) ||
      contains(path, "/stubs/") || (!object.is_loadable() && !is_module && !is_damaged))
    return false;
  package_file file{path, &object, read_binary(path, {platform::monotonic_seconds() + 5, 0}).info};
  file.uses_cuda = file.binary.uses_cuda;
  file.uses_pytorch = std::any_of(object.needed.begin(), object.needed.end(), is_pytorchs);
  file.is_damaged = is_damaged;
  files_.push_back(std::move(file));
  return true;
}

/// Those in its run path, where auditwheel and conda put a package's own.
void package_files::add_libraries_of(const std::string& origin, const elf_object& object) {
  std::vector<std::string> folders = folders_in(object.rpath + object.runpath, origin);
  if (ends_with(origin, ".libs")) folders.push_back(origin);
  for (const std::string& name : object.needed) {
    if (is_cuda_library(name) || is_pytorchs(name)) continue;
    const auto found = std::find_if(folders.begin(), folders.end(), [&](const std::string& folder) {
      return object_at(folder + "/" + name).is_loadable();
    });
    if (found != folders.end()) add_file(plain_path(*found + "/" + name));
  }
}

const package_file* package_files::named(const std::string& name) const {
  const auto found = std::find_if(files_.begin(), files_.end(), [&](const package_file& one) {
    return base_name(one.path) == name || one.object->soname == name;
  });
  return found != files_.end() ? &*found : nullptr;
}

void package_files::spread_needs() {
  std::vector<std::pair<package_file*, package_file*>> links;
  for (package_file& one : files_) {
    for (const std::string& name : one.object->needed) {
      const package_file* needed = named(name);
      if (needed != nullptr && needed != &one)
        links.emplace_back(&one, &files_[static_cast<std::size_t>(needed - files_.data())]);
    }
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (const auto& [user, needed] : links) {
      needed->is_needed_by_sibling = !is_python_module(needed->path);
      changed =
          changed || (needed->uses_cuda && !user->uses_cuda) || (needed->uses_pytorch && !user->uses_pytorch);
      user->uses_cuda = user->uses_cuda || needed->uses_cuda;
      user->uses_pytorch = user->uses_pytorch || needed->uses_pytorch;
    }
  }
}

bool is_pytorchs(std::string_view name) {
  const std::string_view stem = library_stem(name);
  return stem == "libtorch" || stem == "libc10" || starts_with(stem, "libtorch_") ||
         starts_with(stem, "libc10_");
}

bool is_python_module(const std::string& path) {
  return object_at(path).gives(words("PyInit_{}", library_stem(base_name(path))));
}

}  // namespace command
