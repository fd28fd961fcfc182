// Defines the watchdog that state.hpp declares: a thread that looks for launches that don't end.
#pragma once

#include "../../state.hpp"
#include "../collect/health.hpp"
#include "../collect/snapshot.hpp"
#include "../diagnose/states.hpp"
#include "../report/deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Those of this library.
struct watchdog_census {
  std::atomic<int> owner;  // The process that started them.
  std::atomic<int> running;
  std::atomic<bool> exiting;
  std::atomic<void*> from_setting;
};
inline watchdog_census watchdogs;
inline thread_local bool is_watchdog = false;

struct watchdog_thread {
  struct sighting {
    moment order;
    context_entry* context;
    double since;
    bool reported;
    bool was_named;
  };

  double limit = 0;
  int owner = platform::process_id();
  std::atomic<bool> stop{false};
  platform::thread_handle handle{};
  sigset_t program_mask{};
  std::vector<sighting> sightings;

  /// `same_run` is false if a captured launch has begun again since the last look.
  void sight(std::vector<sighting>& running, moment order, context_entry* context, bool same_run) const {
    running.push_back({order, context, platform::monotonic_seconds(), false, false});
    for (const sighting& earlier : sightings) {
      if (same_run && earlier.order == order) running.back() = earlier;
    }
  }

  void look() {
    history& h = this_history();
    std::vector<sighting> running;
    observed_history seen;
    std::string records;
    observe_history(h, all_devices, seen, records, false, observed_parts::streams);
    read_states(seen);
    for (const observed_stream& stream : seen.streams) {
      for (const observed_launch& launch : stream.launches) {
        if (launch.state == launch_state::running && launch.is_bracketed()) {
          sight(running, launch.order, context_on(h, launch.device), true);
        }
      }
    }
    {
      const locked held(h.lock);
      for (const exec_graph* exec : h.execs) {
        if (!exec->is_live() || !is_mid_replay(*exec)) continue;
        const std::atomic<std::uint32_t>* done = nullptr;
        for (const graph_node& node : exec->nodes) {
          if (!node.has_marks || node.cursor == done) continue;
          std::uint32_t found = node.step;
          const bool fresh = node.cursor->compare_exchange_strong(found, node.step | exec_graph::sighted);
          if (!fresh && found != (node.step | exec_graph::sighted)) continue;
          sight(running, node.order, exec->context, !fresh);
          done = node.cursor;
        }
      }
    }
    sightings = std::move(running);
    for (;;) {
      sighting* oldest = nullptr;
      for (sighting& s : sightings) {
        const bool due = !s.reported && platform::monotonic_seconds() - s.since >= limit;
        if (due && (oldest == nullptr || s.order < oldest->order)) oldest = &s;
      }
      if (oldest == nullptr) return;
      raise_alarm(h, *oldest);
    }
  }

  static context_entry* context_on(history& h, int device) {
    for (int i = 0; i < h.context_count; ++i) {
      if (h.contexts[i].device == device) return &h.contexts[i];
    }
    return &h.contexts[0];
  }

  void raise_alarm(history& h, sighting& s) {
    s.reported = true;
    const context_visit visit(s.context->primary ? s.context->handle.load() : nullptr);
    // A launch that faulted never ends either, but that is not a hang.
    if ((probe_contexts(h).devices & device_bit(s.context->device)) != 0) return;
    incident hang = incident_at("", 0, "the watchdog", nullptr);
    make_hang(hang, limit, {false, 0, s.order});
    hang.devices = device_bit(s.context->device);
    shared_report r = investigate(hang);
    // The wrapper around a launch hangs with it, and earns no report of its own. Nor does a launch that may
    // only wait for one that has had its report.
    bool named = false;
    for (const launch_info& launch : r->blame.launches) named = named || launch.order == s.order;
    for (sighting& other : sightings) {
      for (const launch_info& launch : r->blame.launches) {
        if (&other == &s || launch.order != other.order) continue;
        named = named && !other.was_named;
        other.reported = other.reported || named;
      }
    }
    s.was_named = named;
    if (!named || watchdogs.exiting) return;
    // A handler may raise a signal, or start a program.
    const platform::signal_mask as_the_program(program_mask);
    deliver(r, on_failure::warn);
  }

  static void* run(void* self) {
    watchdog_thread& dog = *static_cast<watchdog_thread*>(self);
    is_watchdog = true;
    const double period = dog.limit < 0.004 ? 0.001 : dog.limit < 4 ? dog.limit / 4 : 1;
    for (double next = 0; !dog.stop && !watchdogs.exiting;
         platform::sleep_for(period < 0.02 ? period : 0.02)) {
      if (platform::monotonic_seconds() < next) continue;
      next = platform::monotonic_seconds() + period;
      attempt([&] { dog.look(); });
    }
    --watchdogs.running;
    return nullptr;
  }
};

/// The handler may be what calls `exit`, or may wait for the thread that does.
inline void end_watchdogs() {
  watchdogs.exiting = true;
  if (watchdogs.owner != platform::process_id()) return;
  const platform::uncancelled whole;
  for (int tries = 0; tries < 2000 && watchdogs.running > (is_watchdog ? 1 : 0); ++tries)
    platform::sleep_for(0.001);
}

CUCTX_DETAIL_DEFINE void* start_watchdog(double seconds) {
  if (!(seconds > 0)) reject("watchdog", "the limit must be longer than zero");
  this_process().has_watchdog = true;
  enqueue_late_mark();
  auto* dog = new watchdog_thread;
  dog->limit = seconds;
  if (watchdogs.owner.exchange(dog->owner) != dog->owner) {
    watchdogs.running = 0;
    std::atexit(end_watchdogs);
  }
  ++watchdogs.running;
  if (platform::start_thread(dog->handle, dog->program_mask, watchdog_thread::run, dog)) return dog;
  --watchdogs.running;
  delete dog;
  reject("watchdog", "its thread can't be started");
}

CUCTX_DETAIL_DEFINE void stop_watchdog(void* started) noexcept {
  auto* thread = static_cast<watchdog_thread*>(started);
  // A forked child has no such thread.
  if (thread->owner != platform::process_id()) return;
  const platform::uncancelled whole;
  thread->stop = true;
  platform::join_thread(thread->handle);
  delete thread;
}

CUCTX_DETAIL_DEFINE void start_watchdog_from_setting() {
  // `exit` destroys the main thread's objects before any static, also one that is younger than the watchdog.
  struct end_with_main {
    ~end_with_main() {
      if (static_cast<int>(platform::thread_id()) == platform::process_id()) end_watchdogs();
    }
  };
  process& p = this_process();
  const bool starts =
      !p.watchdog_started.load(std::memory_order_relaxed) && !p.watchdog_started.exchange(true);
  if (starts || watchdogs.from_setting != nullptr) static thread_local const end_with_main registered;
  if (!starts) return;
  platform::pin_library(reinterpret_cast<const void*>(&watchdog_thread::run));
  const auto start = [&] {
    watchdogs.from_setting = start_watchdog(p.chosen.watchdog_seconds);
    platform::detach_thread(static_cast<watchdog_thread*>(watchdogs.from_setting.load())->handle);
  };
  if (!attempt(start)) {
    attempt([] { say("CUCTX_WATCHDOG: its thread can't be started"); });
  }
}

CUCTX_DETAIL_COLD_END
