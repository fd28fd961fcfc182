#include "rank_thread.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cuctx/detail/report/report_file.hpp>

using namespace cuctx::detail;

namespace {

int process_named(const std::string& text) {
  return static_cast<int>(std::strtol(text.c_str(), nullptr, 10));
}

int parent_of(int process) {
  return process_named(
      std::string(text_after(platform::read_file(words("/proc/{}/status", process)), "\nPPid:")));
}

/// The process or its farthest ancestor, without leaving the group. PID 1 adopts orphans, so it doesn't
/// count.
int root_in_group(int process, int group) {
  for (;;) {
    const int parent = parent_of(process);
    if (parent <= 1 || getpgid(parent) != group) return process;
    process = parent;
  }
}

bool has_thread(int process, const std::string& name) {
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
  int ancestor = platform::parent_process_id();
  for (int level = 0; level < 8 && ancestor > 0; ++level, ancestor = parent_of(ancestor)) {
    if (has_thread(ancestor, thread_name)) return true;
  }
  // One that a shell has put in the background stays in its process group, but is cut off from the leader.
  const int group = getpgrp();
  const int own_root = root_in_group(platform::process_id(), group);
  if (own_root == group) return false;
  const std::vector<std::string> names = platform::names_in("/proc");
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    const int process = process_named(name);
    return process > 0 && getpgid(process) == group && root_in_group(process, group) != own_root &&
           has_thread(process, thread_name);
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
