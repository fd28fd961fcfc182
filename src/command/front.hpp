// Writes the library that stands in front of the driver: see library/front_table.hpp.
#pragma once

#include <string>
#include <vector>

namespace command {

/// The functions of CUDA's that a driver exports. Empty if the file can't be read.
std::vector<std::string> driver_exports(const std::string& path);

/// A shared library for this processor, or nothing if there are no stubs for it. It needs the two files, by
/// their absolute paths, so what it doesn't export is still found through it.
std::string front_image(const std::vector<std::string>& exports, const std::string& driver,
                        const std::string& library);

}  // namespace command
