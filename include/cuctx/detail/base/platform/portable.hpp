// The little that the fallback asks of a system other than Linux.
#pragma once

#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>

#include "../strings.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

using mutex = std::mutex;
struct uncancelled : immovable {
  uncancelled() {}  // NOLINT(modernize-use-equals-default): a trivial one would be "unused".
};
inline int process_id() { return 0; }
inline std::uint64_t thread_id() { return 0; }
inline std::string host_name() { return variable_or_empty("COMPUTERNAME"); }
inline std::string boot_id() { return {}; }
inline std::int64_t microseconds_alive() { return -1; }
inline void sleep_for(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }
inline double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}
inline void call_in_forked_child(void (*)()) {}
inline void pin_library(const void*) {}
inline int write_problem(const std::string&) { return 0; }

inline int write_file(const std::string& path, const std::string& content) {
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return errno;
  const bool wrote = std::fputs(content.c_str(), file) >= 0;
  return std::fclose(file) == 0 && wrote ? 0 : errno;
}

}  // namespace platform
CUCTX_DETAIL_COLD_END
