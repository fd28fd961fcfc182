#include "call_arguments.hpp"

#include <pthread.h>

#include <algorithm>
#include <cuctx/detail/base/platform.hpp>

namespace {

#if defined(__aarch64__)
constexpr std::size_t in_registers = 8;
#else
constexpr std::size_t in_registers = 6;
#endif
constexpr std::uintptr_t smallest_page = 4096;

struct address_range {
  std::uintptr_t last, bytes;
};

/// With no limit on its size, the main thread's is said to reach down to the next mapping, so only the top
/// counts.
address_range stack_of_this_thread() {
  constexpr std::size_t most_bytes = std::size_t{8} << 20U;
  const cuctx::detail::platform::uncancelled whole;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  // Its lowest page may be the first above another stack, and not yet mapped.
  return {reinterpret_cast<std::uintptr_t>(lowest) + bytes - 1, std::min(bytes, most_bytes) - 1};
}

/// Asking the system about a page takes longer than a launch.
bool is_in_stack_of_thread(std::uintptr_t place) {
  static thread_local const address_range stack = stack_of_this_thread();
  return stack.last - place < stack.bytes;
}

bool is_readable(const void* address) {
  char byte = 0;
  return cuctx::detail::platform::copy_readable(&byte, static_cast<const char*>(address), 1) == 1;
}

}  // namespace

[[gnu::no_sanitize_address]] void library::read_further_arguments(
    const void* stack, std::uintptr_t (&arguments)[most_arguments]) noexcept {
  for (std::size_t place = declared_arguments; place < most_arguments; ++place) {
    const auto* word = static_cast<const std::uintptr_t*>(stack) + (place - in_registers);
    const auto address = reinterpret_cast<std::uintptr_t>(word);
    if (address % smallest_page == 0 && !is_in_stack_of_thread(address) && !is_readable(word)) return;
    arguments[place] = *word;
  }
}
