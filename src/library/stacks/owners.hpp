// Whose code a frame is. Each function gives the name of a library, or nothing for the program's own.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "native_stack.hpp"

namespace library {

inline constexpr const char* cuda_runtime = "the CUDA runtime";

struct native_binary;
/// The one that cuctx::all_launches is linked into.
inline std::atomic<const native_binary*> own_binary{nullptr};

std::string owner_of_script(std::string_view file);
std::string owner_of_binary(std::string_view binary);
std::string owner_of_frame(const native_frame& frame);

inline bool is_own_binary(std::string_view binary) { return owner_of_binary(binary).empty(); }

}  // namespace library
