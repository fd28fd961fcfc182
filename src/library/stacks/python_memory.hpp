// The two ways to read the interpreter's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace library {

/// The calling thread's frames, and what they own: nothing changes or frees those during the call.
struct still_memory {
  struct buffer {};

  template <class Value>
  static Value read(std::uintptr_t address) {
    Value value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }
  static std::string_view bytes(std::uintptr_t address, std::size_t size, buffer&) {
    return {reinterpret_cast<const char*>(address), size};
  }
  static constexpr bool has_failed() { return false; }
};

/// What other threads may change or unmap at any time. The kernel copies it, so no address can fault. After
/// one read has failed, all give zeros.
class moving_memory {
 public:
  using buffer = std::string;

  template <class Value>
  Value read(std::uintptr_t address) {
    Value value{};
    copy(address, &value, sizeof value);
    return value;
  }
  std::string_view bytes(std::uintptr_t address, std::size_t size, buffer& into);
  bool has_failed() const { return has_failed_; }

 private:
  void copy(std::uintptr_t address, void* into, std::size_t size);

  // The fields of an object are read one by one, and a system call for each would be slow.
  char window_[256];
  std::uintptr_t window_address_ = 0;
  std::size_t window_size_ = 0;
  bool has_failed_ = false;
};

}  // namespace library
