#include "held_text.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <atomic>
#include <cuctx/detail/base/platform.hpp>

using namespace cuctx::detail;
using library::held;

namespace {

constexpr double grace_seconds = 5;

/// Prints its input when that ends, unless a line of one dot comes first. It is no child of the program's,
/// and in no process group of its launcher's.
constexpr const char* guardian_script = R"sh(exec 3<&0 >&2
( trap '' HUP INT TERM
  text=
  while IFS= read -r line <&3; do [ "$line" = . ] && exit; text="$text$line
"; done
  printf '\n%s' "$text" ) &)sh";

/// Returns the guardian's input, or -1. Nothing else outlasts SIGKILL, and the program's signals stay its
/// own.
int start_guardian(const std::string& text) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return -1;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const char* arguments[] = {"sh", "-c", guardian_script, "cuctx", nullptr};
  char* no_variables[] = {nullptr};
  pid_t shell = 0;
  const bool started =
      posix_spawn(&shell, "/bin/sh", &files, &attributes, const_cast<char**>(arguments), no_variables) == 0;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(ends[1]);
  while (started && waitpid(shell, nullptr, 0) < 0 && errno == EINTR) {
  }
  const std::string lines = text + "\n";
  if (started && send(ends[0], lines.data(), lines.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0) return ends[0];
  close(ends[0]);
  return -1;
}

struct kept_text {
  std::string text;
  int guardian = -1;

  void dismiss() const {
    if (guardian < 0) return;
    send(guardian, "\n.\n", 3, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(guardian);
  }
};

struct keeper {
  platform::mutex lock;
  kept_text texts[2];
  std::atomic<double> due[2] = {};
  bool has_timer = false;
};

/// Never destroyed: it is used at exit.
keeper* kept = new keeper;

void forget_in_child() {
  for (const kept_text& parents : kept->texts) {
    if (parents.guardian >= 0) close(parents.guardian);
  }
  new (kept) keeper;
}
[[maybe_unused]] const int forgotten_in_child = pthread_atfork(nullptr, nullptr, forget_in_child);

kept_text take(held kind) {
  const locked guard(kept->lock);
  return std::exchange(kept->texts[static_cast<int>(kind)], {});
}

void* print_when_due(void*) {
  for (;; platform::sleep_for(0.05)) {
    for (const held kind : {held::refusal, held::fault}) {
      if (!library::is_fresh(kind)) library::print_text(kind);
    }
    const locked guard(kept->lock);
    kept->has_timer = !kept->texts[0].text.empty() || !kept->texts[1].text.empty();
    if (!kept->has_timer) return nullptr;
  }
}

/// It runs after the functions of `atexit`, and so after most of what a process prints as it ends.
[[gnu::destructor]] void print_at_exit() {
  for (const held kind : {held::refusal, held::fault}) library::print_text(kind);
}

}  // namespace

void library::hold_text(held kind, const std::string& text) {
  const platform::uncancelled whole;
  kept_text own{text, text.empty() ? -1 : start_guardian(text)};
  const bool is_guarded = own.guardian >= 0;
  {
    const locked guard(kept->lock);
    kept->due[static_cast<int>(kind)] = platform::monotonic_seconds() + grace_seconds;
    std::swap(own, kept->texts[static_cast<int>(kind)]);
    platform::thread_handle timer{};
    sigset_t inherited;
    if (!kept->has_timer &&
        (kept->has_timer = platform::start_thread(timer, inherited, print_when_due, nullptr)))
      platform::detach_thread(timer);
  }
  own.dismiss();
  if (!is_guarded && kind == held::fault) print_text(kind);
}

bool library::release_text(held kind) {
  const platform::uncancelled whole;
  const kept_text taken = take(kind);
  taken.dismiss();
  return !taken.text.empty();
}

void library::print_text(held kind) {
  const platform::uncancelled whole;
  const kept_text taken = take(kind);
  if (taken.text.empty()) return;
  std::fprintf(stderr, "\n%s\n", taken.text.c_str());
  std::fflush(stderr);
  taken.dismiss();
}

bool library::is_fresh(held kind) {
  return platform::monotonic_seconds() < kept->due[static_cast<int>(kind)];
}
