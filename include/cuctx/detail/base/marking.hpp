// The terms in which the history is written and judged.
#pragma once

#include <cstdint>

#include "config.hpp"

CUCTX_DETAIL_BEGIN

using moment = std::uint64_t;
constexpr moment still_open = ~moment{0};

enum class marking : std::uint8_t {
  none,  ///< Only the marks of its neighbours tell of it.
  both,
  begin_only,  ///< A mark after it might have held up the program.
  end_only,    ///< The last mark of the launch before it serves as its first.
  by_host,     ///< The host writes both marks, around a synchronization.
};

enum class mark_state : std::uint8_t { unwritten, begun, ended, unreadable };

/// Whether an exec that cuctx knows holds a captured launch.
enum class whereabouts : std::uint8_t {
  unknown,
  copied,  ///< One has a node with the same kernel and arguments.
  in_exec,
};

/// Why the nodes of a graph don't each have a mark.
enum class graph_gap : std::uint8_t { none, unseen, record_mode, setting, no_marker, impossible, dump };

constexpr bool gpu_marks_begin(marking m) { return m == marking::both || m == marking::begin_only; }
constexpr bool gpu_marks_end(marking m) { return m == marking::both || m == marking::end_only; }

constexpr std::uint64_t all_devices = ~std::uint64_t{0};
constexpr std::uint64_t device_bit(int device) {
  return std::uint64_t{1} << (static_cast<unsigned>(device) % 64);
}

CUCTX_DETAIL_END
