#include "rank_thread.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cuctx/detail/report/report_file.hpp>

using namespace cuctx::detail;

namespace {

bool has_thread(long process, const std::string& name) {
  const std::vector<std::string> ids = platform::names_in(words("/proc/{}/task", process));
  return std::any_of(ids.begin(), ids.end(), [&](const std::string& id) {
    return trimmed(platform::read_file(words("/proc/{}/task/{}/comm", process, id))) == name;
  });
}

}  // namespace

std::string library::rank_thread_name(const std::string& report_pattern) {
  const rank_variables launcher = launcher_variables();
  const std::string who =
      words("{} {} {} {}", variable_or_empty(launcher.rank), variable_or_empty(launcher.size),
            variable_or_empty("TORCHELASTIC_RUN_ID"), report_pattern);
  return words("cuctx {}", std::hash<std::string>()(who) % 1'000'000'000);  // A name holds 15 characters.
}

bool library::is_helper_of_rank(const std::string& thread_name) {
  long ancestor = platform::parent_process_id();
  for (int level = 0; level < 8 && ancestor > 0; ++level) {
    if (has_thread(ancestor, thread_name)) return true;
    const std::string status = platform::read_file(words("/proc/{}/status", ancestor));
    ancestor = std::strtol(std::string(text_after(status, "\nPPid:")).c_str(), nullptr, 10);
  }
  // One that a shell has put in the background loses its parent, and keeps its process group.
  const std::vector<std::string> names = platform::names_in("/proc");
  return std::any_of(names.begin(), names.end(), [&, group = getpgrp()](std::string_view name) {
    const int process = take_number(name);
    return process > 0 && getpgid(process) == group && has_thread(process, thread_name);
  });
}

// The main one stays listed, with no program.
bool library::is_last_thread() {
  return !platform::exists("/proc/self/exe") && platform::names_in("/proc/self/task").size() == 2;
}

// The rank's thread must keep the program's descriptors: if it is the last, it runs the exit handlers.
void library::with_own_descriptors(std::function<void()> work) {
  const auto body = [](void* given) -> void* {
    // `close_range` and CLOSE_RANGE_UNSHARE, which glibc 2.28 doesn't name.
    constexpr long close_range_call = 436, unshare_first = 2;
    syscall(close_range_call, STDERR_FILENO + 1, ~0U, unshare_first);
    attempt(*static_cast<std::function<void()>*>(given));
    return nullptr;
  };
  platform::thread_handle thread{};
  sigset_t inherited;
  if (platform::start_thread(thread, inherited, body, &work)) {
    platform::join_thread(thread);
  } else {
    attempt(work);
  }
}
