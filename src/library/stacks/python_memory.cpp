#include "python_memory.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

namespace library {
namespace {

bool copy_by_kernel(std::uintptr_t address, void* into, std::size_t size) {
  const iovec local{into, size}, remote{reinterpret_cast<void*>(address), size};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(size);
}

}  // namespace

void moving_memory::copy(std::uintptr_t address, void* into, std::size_t size) {
  if (has_failed_ || size == 0) return;
  if (size > sizeof window_) {
    has_failed_ = !copy_by_kernel(address, into, size);
    return;
  }
  if (size > window_size_ || address - window_address_ > window_size_ - size) {
    // The next page may not be mapped.
    constexpr std::size_t smallest_page = 4096;
    window_address_ = address;
    window_size_ = std::clamp(smallest_page - address % smallest_page, size, sizeof window_);
    has_failed_ = !copy_by_kernel(address, window_, window_size_);
    if (has_failed_) return;
  }
  std::memcpy(into, window_ + (address - window_address_), size);
}

std::string_view moving_memory::bytes(std::uintptr_t address, std::size_t size, buffer& into) {
  // A greater length was read from an object that is gone.
  constexpr std::size_t longest = std::size_t{4} << 20;
  if (size > longest) has_failed_ = true;
  into.resize(has_failed_ ? 0 : size);
  copy(address, into.data(), into.size());
  return into;
}

}  // namespace library
