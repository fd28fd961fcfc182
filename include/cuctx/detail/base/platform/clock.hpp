// What tells the clocks and the runs of a job's processes apart, on Linux.
#pragma once

#include <ctime>

#include "files.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

/// Processes with the same one run on one kernel, whatever their containers call the host.
inline std::string boot_id() { return std::string(trimmed(read_file("/proc/sys/kernel/random/boot_id"))); }

/// Since this process was forked, which may be long before it loaded cuctx; -1 if that isn't known.
inline std::int64_t microseconds_alive() {
  constexpr std::size_t start_field = 20;
  const std::vector<std::string> fields = own_stat_fields();
  timespec up{};
  if (fields.size() <= start_field || clock_gettime(CLOCK_BOOTTIME, &up) != 0) return -1;
  const std::int64_t ticks = std::strtoll(fields[start_field].c_str(), nullptr, 10);
  return std::int64_t{up.tv_sec} * 1000000 + up.tv_nsec / 1000 - ticks * 1000000 / sysconf(_SC_CLK_TCK);
}

}  // namespace platform
CUCTX_DETAIL_COLD_END
