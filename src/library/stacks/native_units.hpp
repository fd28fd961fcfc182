// What libbacktrace leaves out of a binary's debug information. It is read only from the file itself,
// uncompressed, as GCC writes it.
#pragma once

#include <cstdint>
#include <string>

#include "native_file.hpp"
#include "native_stack.hpp"

namespace library {

/// The folder in which the code at `offset` was compiled, or nothing. libbacktrace leaves it out of a path
/// such as ../main.cu, which is how Meson and most makefiles name their sources.
std::string build_folder_at(const binary_file& file, std::uint64_t offset);

/// libbacktrace has no line for the functions that directly follow one that two files define, such as an
/// inline one. This gives it in unoptimized code, where they all lie so. It gives no frames for inlined
/// calls, which other code is full of.
void add_missing_line(const binary_file& file, std::uint64_t offset, native_frame& frame);

}  // namespace library
