// What the doctor's arguments name.
#pragma once

#include <cuctx/machine.hpp>

#include "python/environment.hpp"

namespace command {

struct python_target {
  python_environment python;
  bool is_whole = false;
  std::vector<std::string> paths;  ///< Packages and modules that were named.
};

struct targets {
  std::vector<cuctx::binary_info> binaries;  ///< With an error for each argument that names nothing.
  std::vector<python_target> pythons;
  std::vector<std::string> gaps;
};

/// With no argument, the Python on PATH.
targets find_targets(const std::vector<std::string>& given);

}  // namespace command
