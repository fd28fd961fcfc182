// Reads a fixture back, and makes its report.
#pragma once

#include <cuctx/detail/model/inquiry.hpp>
#include <string>

namespace test {

cuctx::detail::inquiry load_evidence(const std::string& path);

/// The report that the library's own pipeline makes of it; an empty one if it refuses no launch.
cuctx::report replay(const cuctx::detail::inquiry& saved);

}  // namespace test
