#include "call_arguments.hpp"

#include <cuctx/detail/base/platform.hpp>

namespace {

#if defined(__aarch64__)
constexpr std::size_t in_registers = 8;
#else
constexpr std::size_t in_registers = 6;
#endif
constexpr std::uintptr_t smallest_page = 4096;

bool is_readable(const void* address) {
  char byte = 0;
  return cuctx::detail::platform::copy_readable(&byte, static_cast<const char*>(address), 1) == 1;
}

}  // namespace

[[gnu::no_sanitize_address]] void library::read_further_arguments(
    const void* stack, std::uintptr_t (&arguments)[most_arguments]) noexcept {
  for (std::size_t place = declared_arguments; place < most_arguments; ++place) {
    const auto* word = static_cast<const std::uintptr_t*>(stack) + (place - in_registers);
    if (reinterpret_cast<std::uintptr_t>(word) % smallest_page == 0 && !is_readable(word)) return;
    arguments[place] = *word;
  }
}
