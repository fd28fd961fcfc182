// All that cuctx asks of the operating system goes through platform/.
#pragma once

#include "escape.hpp"

#if defined(__linux__)
#include "platform/clock.hpp"
#include "platform/libraries.hpp"
#include "platform/memory.hpp"
#include "platform/report_file.hpp"
#else
#include "platform/portable.hpp"
#endif

CUCTX_DETAIL_COLD_BEGIN

/// Holds a mutex until the end of the block. docs/internals.md has the order of locks.
class locked : immovable {
 public:
  explicit locked(platform::mutex& held) : held_(held) { held_.lock(); }
  ~locked() { held_.unlock(); }

 private:
  platform::mutex& held_;
};

/// One line of cuctx's own on stderr.
inline void say(std::string_view text) {
  const platform::uncancelled whole;
  std::fprintf(stderr, "cuctx: %s\n", printable(text).c_str());
}

CUCTX_DETAIL_COLD_END
