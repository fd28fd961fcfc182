// The folder in which a piece of a binary was compiled. libbacktrace leaves it out of a path such as
// ../main.cu, which is how Meson and most makefiles name their sources.
#pragma once

#include <cstdint>
#include <string>

#include "native_file.hpp"

namespace library {

/// Empty unless the file itself has it, uncompressed, as GCC writes it.
std::string build_folder_at(const binary_file& file, std::uint64_t offset);

}  // namespace library
