// A Python environment, read from its files. The interpreter is never run, since starting it runs code.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text_files.hpp"

namespace command {

struct python_environment {
  std::string interpreter;       ///< Empty for a folder of packages that belongs to none.
  std::string lost_interpreter;  ///< A link to one that is gone.
  std::string prefix;
  std::string version;                          ///< Such as "3.12", or "3.13t" if it is free-threaded.
  std::vector<std::string> path;                ///< As `sys.path`, without the standard library.
  std::vector<std::string> sites;               ///< Those of them that hold nothing but packages.
  std::map<std::string, std::string> editable;  ///< The packages and modules that an import hook finds.
  bool is_guessed = false;  ///< It is the one on PATH, and nothing says that the user means it.

  /// The folder of a package or the file of a module; empty if there is none.
  std::string find_module(const std::string& name) const;
  /// Whether `name` is that of a compiled module which this Python would pass over.
  bool is_for_other_python(const std::string& name) const;
};

/// Whether a file's name is one such as python3 or python3.12.
bool is_named_python(const std::string& path);
/// The first on PATH, or nothing.
std::string find_command(const std::string& name);

/// Follows pyenv's shims, and scripts that only run another Python. If there is none, `problem` says why.
std::optional<python_environment> environment_of_interpreter(std::string path, std::string& problem);
/// For a virtual environment, conda's, or another folder with bin/python.
std::optional<python_environment> environment_at(const std::string& prefix);
/// For a folder such as site-packages. It has an interpreter if the folder lies in an installation.
python_environment environment_of_site(const std::string& site);

/// Empty unless the script is one of pyenv's.
inline std::string pyenv_root(const std::string& script) { return value_in(script, "export PYENV_ROOT"); }

}  // namespace command
