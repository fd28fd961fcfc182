// A runtime on top of the simulated driver, so that the macros themselves run without a GPU. The linker sends
// the runtime calls that tests/CMakeLists.txt lists through it. Until `start`, they go on to the real ones.
#pragma once

#include "simulated_driver.hpp"

namespace test::simulated_runtime {

/// Starts the simulated driver too, with a default stream.
simulated_driver& start();

/// Lets a host function stand for the kernel with this mangled name. Its first parameter is an int: the
/// number that it has in the simulated queues.
void add_kernel(const void* host_function, const char* symbol);

}  // namespace test::simulated_runtime
