// What the driver's dump says of one device's fault: the site, and what else judges and rules may use.
#pragma once

#include "statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct dumped_parameter {
  int place = 0;
  std::string bytes;
};

/// Eight bytes of the parameters that went into the address.
struct address_origin {
  int place = 0;
  bool is_whole = false;  ///< They are the parameter, not a field of it.
  std::optional<std::uint64_t> value;
  memory_info memory;  ///< What lies at `value`.
};

struct dumped_fault {
  site_info site;
  int status = 0;      ///< What CUDA calls this exception.
  std::string symbol;  ///< The kernel's; empty if the dump doesn't tell it.
  /// The warp was still there, so the launch's shape and parameters are known.
  bool knows_launch = false;
  bool may_be_from_device = false;  ///< A kernel may have launched it.
  std::int64_t grid[3] = {0, 0, 0};
  std::int64_t block[3] = {0, 0, 0};
  std::vector<dumped_parameter> parameters;
  std::vector<address_origin> origins;
  /// A store doesn't hold up its thread. This is where it was writing some passes of a loop later.
  std::optional<std::uint64_t> later_address;
  memory_info memory;              ///< What lies at the address, or at the later one.
  std::uint64_t shared_start = 0;  ///< The system keeps the shared memory below it.
  std::uint64_t shared_end = 0;    ///< 0 if it isn't known.

  std::optional<std::uint64_t> any_address() const {
    return site.access && site.access->address ? site.access->address : later_address;
  }
};

CUCTX_DETAIL_COLD_END
