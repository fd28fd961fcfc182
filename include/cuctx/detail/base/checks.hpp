// The checks that `sync` mode makes before a launch.
#pragma once

#include "strings.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The hints with which `sync` mode refuses a launch.
inline constexpr const char* check_ids[] = {"narrowed-argument",  "null-pointer",       "host-pointer",
                                            "freed-pointer",      "wrong-device",       "out-of-allocation",
                                            "dtype-mismatch",     "misaligned-pointer", "not-contiguous",
                                            "index-out-of-range", "non-finite"};

/// The check's own bit in a set of checks; 0 if `id` names none.
inline std::uint32_t check_bit(std::string_view id) {
  std::uint32_t bit = 1;
  for (const char* known : check_ids) {
    if (id == known) return bit;
    bit <<= 1U;
  }
  return 0;
}

inline std::string valid_checks() {
  std::string all;
  for (const char* id : check_ids) all.append(all.empty() ? "" : ", ").append(id);
  return all;
}

CUCTX_DETAIL_COLD_END
