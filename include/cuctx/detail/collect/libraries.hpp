// Where libraries lie.
#pragma once

#include "binary.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The entries of a list such as PATH, with $ORIGIN replaced.
inline std::vector<std::string> folders_in(const std::string& list, const std::string& origin = ".") {
  std::vector<std::string> folders;
  for (std::string& folder : split(list, ':')) {
    for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
      if (starts_with(folder, token)) folder.replace(0, token.size(), origin);
    }
    if (!list.empty()) folders.push_back(folder.empty() ? "." : std::move(folder));
  }
  return folders;
}

/// Files of the same library in any version, on the search path or where toolkits are usually put.
inline std::vector<std::string> relatives_of(const std::string& name, std::vector<std::string> folders) {
  for (const std::string& entry : platform::names_in("/usr/local")) {
    if (starts_with(entry, "cuda") || entry == "nvidia") add_once(folders, "/usr/local/" + entry + "/lib64");
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    const std::string root = variable_or_empty(variable);
    for (const char* folder : {"/lib64", "/lib"}) {
      if (!root.empty()) add_once(folders, root + folder);
    }
  }
  const std::string prefix = name.substr(0, name.find(".so")) + ".so.";
  std::vector<std::string> found;
  std::vector<std::string> real;
  for (const std::string& folder : folders) {
    for (const std::string& entry : platform::names_in(folder)) {
      if (!starts_with(entry, prefix)) continue;
      if (add_once(real, platform::real_path(folder + "/" + entry))) found.push_back(folder + "/" + entry);
    }
  }
  return found;
}

CUCTX_DETAIL_COLD_END
