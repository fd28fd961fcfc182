// Sets the variables under which a program, and its children, reach the driver through libcuctx.so.
#pragma once

#include <string>

namespace command {

/// Returns why kernels won't be watched, or nothing.
std::string interpose();

}  // namespace command
