#include "alarm.hpp"

#include <sys/stat.h>

#include <cuctx/detail/base/platform.hpp>

using namespace cuctx::detail;

library::job_alarm::job_alarm(const std::string& report_pattern)
    : path_(folder_of(report_pattern.substr(0, report_pattern.find('{'))) + "/.cuctx-failed"),
      seen_(current()) {}

void library::job_alarm::raise() const {
  platform::write_file(path_, "A rank has failed. `cuctx show` reads this folder.\n");
}

bool library::job_alarm::has_rung() {
  const version now = current();
  return now != version{} && std::exchange(seen_, now) != now;
}

library::job_alarm::version library::job_alarm::current() const {
  struct stat facts{};
  if (stat(path_.c_str(), &facts) != 0) return {};
  return {facts.st_ino, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
}
