#include "python_store.hpp"

#include <sys/mman.h>

namespace library {
namespace {

std::atomic<char*> store{nullptr};
std::atomic<std::size_t> taken{0};

/// Only a process with Python pays for the addresses, and only the pages that are written take memory.
char* map_store() {
  char* earlier = store.load();
  if (earlier != nullptr) return earlier;
  void* const own = mmap(nullptr, python_store_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (own == MAP_FAILED) return nullptr;
  if (store.compare_exchange_strong(earlier, static_cast<char*>(own))) return static_cast<char*>(own);
  munmap(own, python_store_bytes);
  return earlier;
}

}  // namespace

void* take_from_python_store(std::size_t size) noexcept {
  char* const start = map_store();
  if (start == nullptr) return nullptr;
  size = (size + alignof(void*) - 1) / alignof(void*) * alignof(void*);
  std::size_t offset = taken.load();
  do {
    if (size > python_store_bytes - offset) return nullptr;
  } while (!taken.compare_exchange_weak(offset, offset + size));
  return start + offset;
}

}  // namespace library
