// Where reports go, and what earlier ones left for later ones.
#pragma once

#include "../base/platform.hpp"
#include "../capture/callback.hpp"
#include "../model/data.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The latest reports under their keys, oldest first.
struct kept_reports {
  static constexpr std::size_t most = 64;
  struct entry {
    std::uint64_t key = 0;
    shared_report facts;
    std::string text;
  };

  /// Replaces the entry with the same key, or the oldest of a full list.
  entry& keep(std::uint64_t key, const shared_report& facts) {
    std::size_t at = 0;
    while (at < count && entries[at].key != key) ++at;
    if (at == most) at = 0;
    if (at == count) ++count;
    for (; at + 1 < count; ++at) entries[at] = std::move(entries[at + 1]);
    entries[at].key = key;
    entries[at].facts = facts;
    return entries[at];
  }

  shared_report find(std::uint64_t key) const {
    for (std::size_t at = 0; at < count; ++at) {
      if (entries[at].key == key) return entries[at].facts;
    }
    return {};
  }

  entry entries[most];
  std::size_t count = 0;
};

/// A forked child starts these anew.
struct failures {
  platform::mutex lock;       // Held only to read or change the five below.
  kept_reports faults;        // By their set of devices.
  kept_reports last_reports;  // By thread serial.
  kept_reports thrown;        // With their text, by which other languages find them.
  shared_report broke_capture;
  std::vector<std::string> warned;  // The place and reason of each warning.
  std::atomic<std::uint64_t> thrown_count{0};
  std::atomic<std::int64_t> log_position{-1};

  platform::mutex file_lock;
  bool file_holds_fault = false;
};

/// Never freed, since another thread may be in a callback when it is replaced.
template <class Result, class Argument>
struct kept_callback : callback<Result, Argument> {
  std::atomic<kept_callback*> next;
};
using kept_handler = kept_callback<void, report>;
using kept_rule = kept_callback<std::optional<hint>, evidence>;

struct mailbox {
  failures failed;
  std::atomic<kept_handler*> handler{nullptr};  // The newest first.
  std::atomic<kept_rule*> rules{nullptr};       // The oldest first.
  std::atomic<std::uint32_t> skipped_checks{0};
  std::string file_pattern;
  std::atomic<int> file_error{0};  // The last one that was named on stderr.
};

// The full library and the fallback each define these, in entry/.
mailbox& this_mailbox();
std::uint64_t thread_serial();
/// Whether the thread is in a rule of the program. A call that fails there must not pass for the first.
bool& is_ruling();

inline bool is_new_warning(const std::string& key) {
  failures& failed = this_mailbox().failed;
  const locked held(failed.lock);
  return add_once(failed.warned, key);
}

CUCTX_DETAIL_COLD_END
