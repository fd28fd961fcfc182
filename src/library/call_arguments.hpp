// Reads the arguments of a call whose signature isn't known.
#pragma once

#include <cstddef>
#include <cstdint>

namespace library {

/// The first eight lie in registers or in the caller's own frame, so a function can always declare them.
constexpr std::size_t declared_arguments = 8;
constexpr std::size_t most_arguments = 24;

/// Copies what may be the others. `stack` is the caller's stack pointer. The stack may end among them, as a
/// fiber's does, and then the rest are left alone.
void read_further_arguments(const void* stack, std::uintptr_t (&arguments)[most_arguments]) noexcept;

}  // namespace library
