// Which binary lies at an address, while libraries come and go.
#pragma once

#include <cstdint>

#include "native_store.hpp"

namespace library {

/// While these stay the same, so does the code at every address in a binary.
struct loader_counts {
  std::uint64_t loads = 0;
  std::uint64_t unloads = 0;
};
loader_counts count_loads() noexcept;

struct loaded_binary {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  std::uintptr_t bias = 0;
  std::size_t name_digest = 0;            ///< Of the loader's name for it.
  const native_binary* binary = nullptr;  ///< Null past the memory cap.

  bool holds(std::uintptr_t address) const { return begin <= address && address < end; }
};

/// For code on the caller's own stack, which can't be unloaded meanwhile. If that lies in no binary, the
/// result doesn't hold it.
loaded_binary binary_at(std::uintptr_t address, loader_counts now) noexcept;

/// Whether libgcc and the next function do without the lock of dl_iterate_phdr. That takes glibc 2.35, and a
/// libgcc that was built for it.
extern const bool unwinds_without_lock;
loaded_binary binary_without_lock_at(std::uintptr_t address) noexcept;

}  // namespace library
