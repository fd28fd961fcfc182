// The libraries of a compiled package, and what each has to do with CUDA and PyTorch.
#pragma once

#include <algorithm>
#include <cuctx/machine.hpp>
#include <functional>

#include "../loader/elf_object.hpp"
#include "installed.hpp"

namespace command {

struct package_file {
  std::string path;
  const elf_object* object;
  cuctx::binary_info binary;
  bool uses_pytorch = false;
  bool uses_cuda = false;
  bool is_needed_by_sibling = false;
  bool is_damaged = false;

  bool may_matter() const { return uses_cuda || uses_pytorch || is_damaged; }
};

/// With the libraries that it ships elsewhere. A file uses whatever the others that it needs use.
class package_files {
 public:
  package_files(const compiled_package& compiled, bool is_named);

  auto begin() const { return files_.begin(); }
  auto end() const { return files_.end(); }
  template <class Property>
  bool any(Property property) const {
    return std::any_of(begin(), end(), std::mem_fn(property));
  }
  /// By its file's name or its soname; null if there is none.
  const package_file* named(const std::string& name) const;
  /// Those that are named like a library, and are none.
  const std::vector<std::string>& passed_over() const { return passed_over_; }

 private:
  /// Returns whether it was added.
  bool add_file(const std::string& path, bool must_load = false);
  void add_libraries_of(const std::string& origin, const elf_object& object);
  void spread_needs();

  std::vector<package_file> files_;
  std::vector<std::string> passed_over_;
};

/// Whether a library is one of PyTorch's.
bool is_pytorchs(std::string_view name);
/// Whether Python can import a library, and not only load it.
bool is_python_module(const std::string& path);

}  // namespace command
