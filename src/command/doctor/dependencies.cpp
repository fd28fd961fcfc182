// Finds a binary's libraries as the dynamic loader would, without asking the loader: `ldd` may run the file.
#include "dependencies.hpp"

#include <fmt/format.h>

#include <string>
#include <vector>

using namespace cuctx;
using namespace cuctx::detail;

namespace {

class library_search {
 public:
  library_search() {
    // The cache ends in a table of strings, and the full paths are among them.
    for (const std::string& text : split(platform::read_file("/etc/ld.so.cache"), '\0')) {
      if (starts_with(text, "/") && contains(text, ".so")) add_once(system_, folder_of(text));
    }
    for (const char* folder : {"/lib64", "/usr/lib64", "/lib", "/usr/lib"}) add_once(system_, folder);
  }

  /// The folders that the loader tries, in order. `inherited` is the RPATH of those who loaded the file.
  std::vector<std::string> path_for(const binary_file& file,
                                    const std::vector<std::string>& inherited) const {
    const std::string origin =
        folder_of(file.info.is_program ? platform::real_path(file.info.path) : file.info.path);
    std::vector<std::string> folders;
    if (file.needs.runpath.empty()) folders = rpath_of(file, inherited);
    for (const std::string& folder : folders_in(variable_or_empty("LD_LIBRARY_PATH"), origin))
      add_once(folders, folder);
    for (const std::string& folder : folders_in(file.needs.runpath, origin)) add_once(folders, folder);
    for (const std::string& folder : system_) add_once(folders, folder);
    return folders;
  }

  static std::vector<std::string> rpath_of(const binary_file& file,
                                           const std::vector<std::string>& inherited) {
    std::vector<std::string> folders;
    if (file.needs.runpath.empty())
      folders = folders_in(file.needs.rpath, folder_of(platform::real_path(file.info.path)));
    for (const std::string& folder : inherited) add_once(folders, folder);
    return folders;
  }

  /// The loader passes over a file for another processor.
  static std::string find(const std::string& name, const std::vector<std::string>& folders) {
    if (contains(name, "/")) return platform::exists(name) ? name : "";
    for (const std::string& folder : folders) {
      std::string path = fmt::format("{}/{}", folder, name);
      const platform::input_file candidate(path);
      elf_header header{};
      if (byte_range(candidate).read(0, header) && header.machine == platform::elf_machine) return path;
    }
    return {};
  }

 private:
  std::vector<std::string> system_;
};

}  // namespace

void command::add_with_dependencies(machine_info& m, binary_file root) {
  struct pending {
    binary_file file;
    std::vector<std::string> inherited;
  };
  const library_search search;
  const bool is_program = root.info.is_program;
  m.binaries.push_back(root.info);
  std::vector<std::string> seen;
  std::vector<pending> queue;
  queue.push_back({std::move(root), {}});
  for (std::size_t next = 0; next < queue.size() && next < 1024; ++next) {
    const pending current = std::move(queue[next]);
    const std::vector<std::string> folders = search.path_for(current.file, current.inherited);
    for (const std::string& name : current.file.needs.libraries) {
      if (!add_once(seen, name)) continue;
      library_info library{name, library_search::find(name, folders), current.file.info.path, is_program, {}};
      if (library.path.empty()) {
        if (m.libraries.size() < 64) library.installed = relatives_of(name, folders);
        m.libraries.push_back(std::move(library));
        continue;
      }
      binary_file needed =
          read_binary(library.path, {is_cuda_library(name) ? -1 : platform::monotonic_seconds() + 2, 0});
      needed.info.is_dependency = true;
      if (!needed.info.code.empty()) m.binaries.push_back(needed.info);
      if (is_cuda_library(name)) m.libraries.push_back(std::move(library));
      queue.push_back({std::move(needed), library_search::rpath_of(current.file, current.inherited)});
    }
  }
}
