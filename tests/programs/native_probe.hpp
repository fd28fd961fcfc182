// What stands for libcuctx.so in the tests of native stacks.
#pragma once

#include <cstdint>

namespace library {
struct native_path;
}

#pragma GCC visibility push(default)
extern "C" {

/// Every call has the same hint, so that only the stack tells them apart.
const library::native_path* take_path(const void* stop_in = nullptr);
const library::native_path* take_hinted_path(std::uint64_t hint);

/// One line of JSON.
void print_path(const char* title, const library::native_path* path, bool with_lines = true);
int count_frames(const library::native_path* path);

/// How often the calling thread has really unwound.
long count_unwinds();
}
#pragma GCC visibility pop

/// After a call, it keeps the compiler from making that a jump.
#define KEEP_FRAME() asm volatile("" ::: "memory")
