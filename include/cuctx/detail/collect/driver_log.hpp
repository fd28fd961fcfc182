// The driver's own account of a failure. Drivers have had the log since CUDA 12.9.
#pragma once

#include "../cuda/driver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The last entries since `position`, which is negative at first.
inline std::vector<std::string> read_driver_log(std::int64_t position) {
  constexpr std::size_t most_entries = 8;
  std::string buffer(25600, '\0');
  std::size_t size = buffer.size();
  std::vector<std::string> entries;
  auto from = static_cast<unsigned>(position);
  if (driver().cuLogsDumpToMemory(position >= 0 ? &from : nullptr, buffer.data(), &size, 0) != CUDA_SUCCESS)
    return entries;
  for (const std::string& line : split(std::string_view(buffer.data(), strnlen(buffer.data(), size)), '\n')) {
    // Asking for a thread's context is how the runtime and cuctx learn that it has none yet. Asking for one
    // parameter too many is how cuctx counts a kernel's.
    if (contains(line, "from cuCtxGet") && !entries.empty() && contains(entries.back(), "No CUDA context")) {
      entries.pop_back();
    } else if (!line.empty() && !contains(line, "GetParamInfo")) {
      if (entries.size() == most_entries) entries.erase(entries.begin());
      entries.push_back(std::string(line));
    }
  }
  return entries;
}

inline std::int64_t driver_log_position() {
  unsigned position = 0;
  return driver().cuLogsCurrent(&position, 0) == CUDA_SUCCESS ? std::int64_t{position} : -1;
}

CUCTX_DETAIL_COLD_END
