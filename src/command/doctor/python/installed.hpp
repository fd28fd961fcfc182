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
  /// The names that it gives to import, if it lists them.
  std::vector<std::string> top_level() const;
  /// The tag of its wheel, such as "cp311", if that suits one Python alone.
  std::string python_tag() const;
};

constexpr int most_entries = 200000;

/// A top-level package or module, and its shared libraries.
struct compiled_package {
  std::string name;
  std::string path;
  std::vector<std::string> files;
  bool has_loose_gpu_code = false;  ///< Cubins, fatbins or PTX, which it may load by itself.
  std::vector<std::string> cut;     ///< Its folders that have over `most_entries` files.

  /// Whether it is known to have no library.
  bool has_none() const { return files.empty() && cut.empty(); }
  /// Takes in another part of the same whole.
  void absorb(const compiled_package& part);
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
  /// A library of this name in any package.
  std::string package_library(const std::string& name) const;
  /// How to ask this environment's installer for `what`.
  std::string install_command(std::string what, const distribution* like) const;
  bool came_from_conda(const distribution* one) const;

  /// Each that has a shared library.
  const std::vector<compiled_package>& compiled() const;

  std::vector<distribution> all;

 private:
  const python_environment& python_;
  std::vector<std::string> wheel_libraries_;
  mutable std::optional<std::vector<compiled_package>> compiled_;
};

/// For a folder or a file.
compiled_package package_at(const std::string& path);

/// "2.5.1" for "2.5.1+cu124".
std::string public_version(const std::string& version);

}  // namespace command
