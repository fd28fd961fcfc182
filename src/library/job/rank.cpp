#include "rank.hpp"

#include <semaphore.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cuctx/detail/base/source_text.hpp>
#include <cuctx/detail/record/process.hpp>
#include <cuctx/detail/report/report_file.hpp>
#include <memory>

#include "../stacks/python_interpreter.hpp"
#include "alarm.hpp"
#include "rank_thread.hpp"
#include "state_report.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

constexpr double tick_seconds = 0.1;
constexpr double most_ending_seconds = 2;
/// After a fault: for a peer to see the alarm, to leave its state, and to leave it again once it waits.
constexpr double peers_seconds = 4 * tick_seconds;
constexpr double default_stall_seconds = 30;
/// A job that is still working this long after a failure has survived it.
constexpr double alarm_seconds = 60;
/// The ranks of a job together look for the alarm this often in a second at most, and a tenth as often while
/// they work.
constexpr double most_looks = 1000;

std::int64_t number_in(const std::vector<cuctx::named_value>& values, std::string_view name) {
  for (const cuctx::named_value& value : values) {
    if (value.name == name) return value.integer();
  }
  return -1;
}

/// "3.state-1234.json" for "3.json". A worker shares its parent's rank, so the name has the process.
std::string state_path(std::string report) {
  drop_suffix(report, ".json");
  return words("{}.state-{}.json", report, platform::process_id());
}

struct ending {
  enum class type : std::uint8_t { fault, exception, exit };

  type kind = type::fault;
  int code = 0;
  uncaught_exception error;

  bool is_good() const { return kind == type::exit && code == 0; }
};

/// Its own thread does all the work. A thread of the program's may hold any lock, as when a signal's handler
/// calls `exit`, and must not hang on a file system.
class followed_rank {
 public:
  followed_rank(const std::string& pattern, std::vector<cuctx::named_value> process, double stall_seconds)
      : thread_name_(rank_thread_name(pattern)),
        process_(std::move(process)),
        path_(state_path(report_path(pattern))),
        stall_seconds_(stall_seconds),
        look_seconds_(static_cast<double>(number_in(process_, "world_size")) / most_looks),
        alarm_(pattern) {
    sem_init(&has_ending_, 0, 0);
  }

  void follow() {
    prctl(PR_SET_NAME, thread_name_.c_str());
    while (!await_ending()) {
      bool is_alone = false;
      attempt([&] {
        tick(platform::monotonic_seconds());
        is_alone = is_last_thread();
      });
      if (is_alone && !is_ending_.exchange(true)) return remove();
    }
    attempt([&] { with_own_descriptors([&] { finish(); }); });
    is_finished_ = true;
  }

  /// Only the first one counts. A forked child has neither the thread nor the file.
  void end(ending how) {
    if (owner_ != platform::process_id()) return;
    const kept_errno kept;
    const platform::uncancelled whole;
    if (is_ending_.exchange(true)) {
      // A program that embeds Python may have handled its exception.
      if (how.is_good() && is_finished_) remove();
      return;
    }
    ending_ = std::move(how);
    sem_post(&has_ending_);
    const double deadline = platform::monotonic_seconds() + most_ending_seconds;
    while (!is_finished_ && platform::monotonic_seconds() < deadline) platform::sleep_for(0.0005);
  }

  /// Returns at once if this rank has raised no alarm.
  void await_peers() const {
    const kept_errno kept;
    const platform::uncancelled whole;
    while (platform::monotonic_seconds() < peers_ready_at_) platform::sleep_for(0.005);
  }

 private:
  /// For one tick.
  bool await_ending() {
    const std::int64_t until = wall_microseconds() + static_cast<std::int64_t>(tick_seconds * 1e6);
    const timespec deadline{until / 1000000, until % 1000000 * 1000};
    return sem_timedwait(&has_ending_, &deadline) == 0;
  }

  void finish() {
    if (ending_.is_good()) return remove();
    alarm_.raise();
    peers_ready_at_ = platform::monotonic_seconds() + peers_seconds;
    // The fault's report says more than a state.
    if (ending_.kind == ending::type::fault) return remove();
    if (ending_.kind == ending::type::exit) {
      cuctx::report r = state_report(process_, "exit");
      add_number(r.environment, "exit_code", ending_.code);
      return write(r, words("The rank exited with code {}.", ending_.code));
    }
    const uncaught_exception& error = ending_.error;
    cuctx::report r = state_report(process_, error.has_report ? "error" : "exception");
    cuctx::frame_info& frame = r.noticed.stack.emplace_back();
    frame.is_python = true;
    frame.file = r.noticed.file = error.file;
    frame.line = r.noticed.line = error.line;
    frame.source = error.source;
    r.noticed.message = error.message;
    // Python may have spent long in `finally`, in joining threads and in `atexit` since it was raised,
    // and may have used the GPU there.
    const bool stood_there = seen_place_ == words("{}:{}", error.file, error.line);
    const double since = stood_there ? seen_at_ : began_at_;
    add_number(r.environment, "within_ms",
               static_cast<std::int64_t>((platform::monotonic_seconds() - since) * 1000));
    write(r, "This exception ended the rank.");
  }

  void tick(double now) {
    const bool works = has_new_work.exchange(false, std::memory_order_relaxed);
    if (works) worked_at_ = now;
    if (now - looked_at_ >= look_seconds_ * (works ? 10 : 1)) {
      looked_at_ = now;
      // Each rank that fails rings again.
      if (alarm_.has_rung() && std::exchange(alarmed_until_, now + alarm_seconds) <= now) {
        pause_ = due_ = 0;
        // Even a rank that stays where it is answers, which shows that it is alive.
        standing_.clear();
      }
    }
    const bool is_alarmed = now < alarmed_until_;
    if (!is_alarmed && now - worked_at_ < stall_seconds_) {
      pause_ = due_ = 0;
      if (works) remove();
      return;
    }
    if (now < due_) return;
    pause_ =
        std::clamp(2 * pause_, is_alarmed ? tick_seconds : stall_seconds_, std::max(60., stall_seconds_));
    due_ = now + pause_;
    with_own_descriptors([&] { refresh(is_alarmed, works); });
  }

  void refresh(bool is_alarmed, bool works) {
    python_stack stack;
    const double now = platform::monotonic_seconds();
    read_main_thread(stack);
    cuctx::report r = state_report(process_, is_alarmed ? "peer" : "stall");
    add_standing(stack, r);
    if (!r.noticed.file.empty() && !works) {
      seen_place_ = words("{}:{}", r.noticed.file, r.noticed.line);
      seen_at_ = now;
    }
    if (!works) {
      const auto idle = static_cast<std::int64_t>((platform::monotonic_seconds() - worked_at_) * 1000);
      add_number(r.environment, "idle_ms", idle);
    }
    // A rank that stays where it is costs the file system nothing more.
    const std::string standing = words("{}:{} {} {} {}", r.noticed.file, r.noticed.line, decimal(worked_at_),
                                       works, r.blame.launches.empty() ? 0 : r.blame.launches[0].order);
    if (std::exchange(standing_, standing) == standing && has_file_) return;
    write(r, is_alarmed ? "The rank left this state because another had failed."
                        : words("The rank left this state after {} s without new work for its GPU.",
                                decimal(stall_seconds_)));
  }

  void write(cuctx::report& r, std::string note) {
    r.notes.push_back(std::move(note));
    has_file_ = platform::write_file(path_, r.json() + "\n") == 0 || has_file_;
  }

  void remove() {
    if (std::exchange(has_file_, false)) unlink(path_.c_str());
  }

  const int owner_ = platform::process_id();
  const std::string thread_name_;
  const std::vector<cuctx::named_value> process_;
  const std::string path_;
  const double stall_seconds_;
  const double look_seconds_;

  std::atomic<bool> is_ending_{false};
  ending ending_;
  sem_t has_ending_{};
  std::atomic<bool> is_finished_{false};
  std::atomic<double> peers_ready_at_{0};

  job_alarm alarm_;
  bool has_file_ = false;
  std::string standing_;
  std::string seen_place_;
  double seen_at_ = 0;
  double worked_at_ = platform::monotonic_seconds();
  const double began_at_ = worked_at_;
  double looked_at_ = 0;
  double alarmed_until_ = 0;
  double due_ = 0;
  double pause_ = 0;
};

/// Never destroyed: it is used at exit.
std::atomic<followed_rank*> followed{nullptr};

void end_rank(ending how) {
  if (followed_rank* own = followed) own->end(std::move(how));
}

void start() {
  std::string pattern = this_mailbox().file_pattern;
  const double asked = state_setting(std::string(trimmed(variable_or_empty("CUCTX_STATE"))));
  if (asked == 0 || !(contains(pattern, "{rank}") || contains(pattern, "{pid}"))) return;
  std::vector<cuctx::named_value> process;
  add_text(process, "cuctx", CUCTX_VERSION);
  add_process(process, wall_microseconds());
  // Slurm gives a rank to the script of every job, and then no size.
  const std::int64_t size = number_in(process, "world_size");
  if (number_in(process, "rank") < 0 || size == 1 ||
      (size < 0 && std::string_view(launcher_variables().rank) == "SLURM_PROCID"))
    return;
  // The state must be found again after the program has changed its folder.
  if (pattern[0] != '/') pattern.insert(0, platform::real_path(".") + "/");
  if (is_helper_of_rank(rank_thread_name(pattern))) return;
  auto own =
      std::make_unique<followed_rank>(pattern, std::move(process), asked > 0 ? asked : default_stall_seconds);
  platform::thread_handle thread{};
  sigset_t inherited;
  const auto body = [](void* given) -> void* {
    return static_cast<followed_rank*>(given)->follow(), nullptr;
  };
  if (!platform::start_thread(thread, inherited, body, own.get())) return;
  followed = own.release();
  platform::detach_thread(thread);
  on_exit([](int code, void*) { end_rank({ending::type::exit, code & 0xff, {}}); }, nullptr);
}

}  // namespace

void library::follow_rank() noexcept {
  const platform::uncancelled whole;
  attempt(start);
}

void library::tell_peers_of_fault() noexcept { end_rank({ending::type::fault, 0, {}}); }

void library::give_peers_time() noexcept {
  if (const followed_rank* own = followed) own->await_peers();
}

void library::leave_state_for(uncaught_exception error) noexcept {
  end_rank({ending::type::exception, 0, std::move(error)});
}
