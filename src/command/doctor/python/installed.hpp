// What is installed in a Python environment: distributions, NVIDIA's libraries and compiled files.
#pragma once

#include "environment.hpp"

namespace command {

struct distribution {
  std::string name;  ///< In lower case, with dashes.
  std::string version;
  std::string folder;          ///< Of its metadata.
  mutable std::string record;  ///< Read at the first use.

  /// What it asks of another, such as "==2.5.1"; empty if any version will do, and nothing if it needs none.
  std::optional<std::string> requirement_for(const std::string& other) const;
  /// The entries of its RECORD, from the folder of packages.
  std::vector<std::string> files() const;
};

/// A top-level package or module, and its shared libraries.
struct compiled_package {
  std::string name;
  std::string path;
  std::vector<std::string> files;
};

class installed_packages {
 public:
  explicit installed_packages(const python_environment& python);

  const distribution* named(const std::string& name) const;
  /// The one that installed a file or a folder.
  const distribution* owner_of(const std::string& path) const;
  /// The first library in NVIDIA's wheels with this name, or with a version after it, such as
  /// "libcublas.so". The wheels of CUDA 13 and later share a folder; `major` chooses one, or any if 0.
  std::string wheel_library(const std::string& name, int major = 0) const;
  /// How to ask this environment's installer for `what`.
  std::string install_command(const std::string& what, const distribution* like) const;
  bool came_from_conda(const distribution* one) const;

  /// Each that has a shared library. `cut` gets the folders that were too large to search.
  std::vector<compiled_package> compiled(std::vector<std::string>& cut) const;

  std::vector<distribution> all;

 private:
  const python_environment& python_;
  std::vector<std::string> wheel_libraries_;
};

/// For a folder or a file.
compiled_package package_at(const std::string& path, std::vector<std::string>& cut);

/// "2.5.1" for "2.5.1+cu124".
std::string public_version(const std::string& version);

}  // namespace command
