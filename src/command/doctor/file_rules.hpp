// The rules that only files can break: a program that is running has its libraries, and uses CUDA.
#pragma once

#include <cuctx/evidence.hpp>
#include <optional>

namespace command {

std::optional<cuctx::hint> missing_library(const cuctx::evidence& e);
std::optional<cuctx::hint> built_without_cuda(const cuctx::evidence& e);

}  // namespace command
