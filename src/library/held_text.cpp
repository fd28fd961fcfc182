#include "held_text.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>
#include <cuctx/detail/base/platform.hpp>

#include "abort_text.hpp"

// Since glibc 2.34. What is built with an earlier one, as a manylinux wheel is, may run with that.
// NOLINTNEXTLINE(readability-redundant-declaration)
extern "C" [[gnu::weak]] int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t*,
                                                                      int) noexcept;

using namespace cuctx::detail;
using library::held;

namespace {

constexpr held kinds[] = {held::unraised, held::ending, held::fault};

/// Prints its input when that ends, unless a line of one dot comes first. It leaves the program's children
/// and its launcher's process group.
constexpr const char* guardian_script = R"sh(exec 3<&0 >&2
( trap '' HUP INT TERM
  text=
  while IFS= read -r line <&3; do [ "$line" = . ] && exit; text="$text$line
"; done
  printf '\n%s' "$text" ) &)sh";

/// Returns the guardian's input, or -1. Nothing else outlasts SIGKILL. Its start sends the program a SIGCHLD,
/// so it is only for one that is failing.
int start_guardian(const std::string& text) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return -1;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  if (posix_spawn_file_actions_addclosefrom_np != nullptr)
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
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
  double due = 0;
  int guardian = -1;

  void dismiss() const {
    if (guardian < 0) return;
    send(guardian, "\n.\n", 3, MSG_NOSIGNAL | MSG_DONTWAIT);
    close(guardian);
  }
};

struct keeper {
  platform::mutex lock;
  kept_text texts[std::size(kinds)];
  bool has_timer = false;
};

/// Never destroyed: it is used at exit.
keeper* kept = new keeper;

void forget_in_child() {
  library::print_at_abort("");
  for (const kept_text& parents : kept->texts) {
    if (parents.guardian >= 0) close(parents.guardian);
  }
  new (kept) keeper;
}
[[maybe_unused]] const int forgotten_in_child = pthread_atfork(nullptr, nullptr, forget_in_child);

kept_text take(held kind, double due_by = INFINITY) {
  const locked guard(kept->lock);
  kept_text& own = kept->texts[static_cast<int>(kind)];
  if (own.text.empty() || own.due > due_by) return {};
  if (kind == held::unraised) library::print_at_abort("");
  return std::exchange(own, {});
}

void print(const kept_text& taken) {
  if (taken.text.empty()) return;
  std::fprintf(stderr, "\n%s\n", taken.text.c_str());
  std::fflush(stderr);
  taken.dismiss();
}

void* print_when_due(void*) {
  for (;; platform::sleep_for(0.05)) {
    for (const held kind : kinds) print(take(kind, platform::monotonic_seconds()));
    const locked guard(kept->lock);
    kept->has_timer = std::any_of(std::begin(kept->texts), std::end(kept->texts),
                                  [](const kept_text& one) { return !one.text.empty(); });
    if (!kept->has_timer) return nullptr;
  }
}

/// It runs after the functions of `atexit`, and so after most of what a process prints as it ends.
[[gnu::destructor]] void print_at_exit() {
  const platform::uncancelled whole;
  for (const held kind : kinds) print(take(kind));
}

}  // namespace

double library::end_of_grace() { return platform::monotonic_seconds() + 5; }

void library::hold_text(held kind, const std::string& text, double due) {
  const platform::uncancelled whole;
  kept_text own{text, due, kind == held::unraised ? -1 : start_guardian(text)};
  const bool is_guarded = kind == held::unraised || own.guardian >= 0;
  {
    const locked guard(kept->lock);
    if (kind == held::unraised) print_at_abort("\n" + text + "\n");
    std::swap(own, kept->texts[static_cast<int>(kind)]);
    platform::thread_handle timer{};
    sigset_t inherited;
    if (!kept->has_timer && platform::start_thread(timer, inherited, print_when_due, nullptr)) {
      kept->has_timer = true;
      platform::detach_thread(timer);
    }
  }
  own.dismiss();
  if (!is_guarded) print(take(kind));
}

bool library::release_text(held kind) {
  const platform::uncancelled whole;
  const kept_text taken = take(kind);
  taken.dismiss();
  return !taken.text.empty();
}
