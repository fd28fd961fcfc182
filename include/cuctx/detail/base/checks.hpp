// The checks that `sync` mode makes before a launch.
#pragma once

#include "strings.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The hints with which `sync` mode refuses a launch, and last the two with which it only warns.
inline constexpr const char* check_ids[] = {
    "narrowed-argument", "null-pointer",   "host-pointer",         "freed-pointer",  "wrong-device",
    "out-of-allocation", "dtype-mismatch", "misaligned-pointer",   "not-contiguous", "index-out-of-range",
    "non-finite",        "int32-overflow", "unchecked-declaration"};

/// The check's own bit in a set of checks; 0 if `id` names none.
inline std::uint32_t check_bit(std::string_view id) {
  std::uint32_t bit = 1;
  for (const char* known : check_ids) {
    if (id == known) return bit;
    bit <<= 1U;
  }
  return 0;
}

inline std::uint32_t warning_checks() {
  return check_bit("int32-overflow") | check_bit("unchecked-declaration");
}

/// Those that a declaration asks for.
inline std::uint32_t declaration_checks() {
  return check_bit("misaligned-pointer") | check_bit("not-contiguous") | check_bit("index-out-of-range") |
         check_bit("non-finite");
}

inline std::string valid_checks() {
  std::string all;
  for (const char* id : check_ids) all.append(all.empty() ? "" : ", ").append(id);
  return all;
}

CUCTX_DETAIL_COLD_END
