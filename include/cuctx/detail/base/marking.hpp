// The terms in which the history is written and judged.
#pragma once

#include <cstdint>

#include "config.hpp"

CUCTX_DETAIL_BEGIN

using moment = std::uint64_t;
constexpr moment still_open = ~moment{0};

enum class marking : std::uint8_t {
  none,
  both,
  begin_only,  ///< It leads a chain of dependent launches.
  chained,     ///< A dependent launch: only the marks of its neighbours tell of it.
  end_only,    ///< The last mark of the launch before it serves as its first.
  by_host,     ///< The host writes both marks, around a synchronization.
};

enum class mark_state : std::uint8_t { unwritten, begun, ended, unreadable };

constexpr bool gpu_marks_begin(marking m) { return m == marking::both || m == marking::begin_only; }
constexpr bool gpu_marks_end(marking m) { return m == marking::both || m == marking::end_only; }

constexpr std::uint64_t all_devices = ~std::uint64_t{0};
constexpr std::uint64_t device_bit(int device) {
  return std::uint64_t{1} << (static_cast<unsigned>(device) % 64);
}

CUCTX_DETAIL_END
