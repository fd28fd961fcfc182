// The data of the front: a libcuda.so.1 that `cuctx run` writes, with the exports of the machine's own
// driver.
//
// Each export is a stub of a few instructions. It puts the address of its entry in the last register for real
// arguments, which no function of the driver uses, and jumps to the entry's target.
#pragma once

#include <atomic>
#include <cstdint>

namespace library {

struct front_entry {
  std::atomic<void*> target;  ///< At first `cuctx_driver_call`.
  void* real;
  std::atomic<const void*> meaning;
  std::uint32_t place;
  std::int32_t name;  ///< Like the table's other offsets, from the table.
};

/// Its entries follow it: the initializer, the exports, and spare ones for what cuGetProcAddress gives out.
struct front_table {
  static constexpr std::uint32_t stub_bytes = 16;
  static constexpr std::uint32_t spare_entries = 2048;

  std::uint32_t named;
  std::atomic<std::uint32_t> used;
  std::int32_t stubs;
  std::int32_t driver_path;

  static front_table& of(front_entry& entry) {
    return reinterpret_cast<front_table*>(&entry - entry.place)[-1];
  }
  front_entry& entry(std::uint32_t place) { return reinterpret_cast<front_entry*>(this + 1)[place]; }
  char* at(std::int32_t offset) { return reinterpret_cast<char*>(this) + offset; }
  char* stub(std::uint32_t place) { return at(stubs) + std::size_t{place} * stub_bytes; }
  std::uint32_t size() const { return named + spare_entries; }
};

}  // namespace library
