// The shape of the launch history. All libraries of a process share it, so it holds no pointer into any.
//
// One clock orders everything. A launch takes `order` from it before its first mark, and reads `issued` after
// its last. Whatever begins at a time later than `issued` thus comes after the launch.
#pragma once

#include "../base/marking.hpp"
#include "../base/status_codes.hpp"
#include "../capture/assertion.hpp"
#include "../capture/call.hpp"
#include "../capture/scope_stack.hpp"
#include "../cuda/attributes.hpp"

CUCTX_DETAIL_BEGIN

inline void raise_to(std::atomic<moment>& watermark, moment time) {
  for (moment seen = watermark.load(std::memory_order_relaxed); seen < time;) {
    if (watermark.compare_exchange_weak(seen, time)) return;
  }
}

/// Never freed. CUDA can't be asked after a fault, nor by another library.
struct known_kernel {
  const void* function;
  const known_kernel* next;
  std::string name;
  kernel_attributes attributes;
  // In one context, and only if its binary lives as long as this entry's table.
  CUfunction resolved = nullptr;
  std::uint64_t resolved_in = 0;
};

/// The fixed part of a record. Its payload is a run of sections: see capture/wire.hpp.
struct record_head {
  const site* where;
  const known_kernel* kernel;
  const void* exec;
  moment order;
  moment parent;  // The order of the wrapper around it, or 0.
  std::uint64_t thread;
  std::uint64_t stream;
  std::uint64_t stream_id;  // Unlike the handle, never reused.
  launch_shape shape;
  std::int32_t line;
  std::int32_t device;
  std::uint32_t payload_bytes;
  std::uint16_t watched;
  launch_kind kind;
  mode launch_mode;
};

struct record_copy {
  record_head head;
  std::string payload;
};

/// Host memory that a context can write, and that stays readable when the context has died.
struct pinned_pages {
  void* host = nullptr;
  std::size_t bytes = 0;
  std::atomic<CUdeviceptr> device{0};  // 0 if it couldn't be mapped.
  std::atomic<std::uint64_t> mapped_for{0};

  std::atomic<std::uint32_t>& word(std::size_t index) const {
    return static_cast<std::atomic<std::uint32_t>*>(host)[index];
  }
  CUdeviceptr device_word(std::size_t index) const {
    return device.load(std::memory_order_relaxed) + 4 * index;
  }
};

/// Launches that may have been unfinished when their records were overwritten.
struct gap {
  std::atomic<moment> until{0};
  std::atomic<std::uint64_t> count{0};

  void add(std::uint64_t launches, moment issued, moment synchronized) {
    const bool fresh = until.load(std::memory_order_relaxed) < synchronized;
    count.store((fresh ? 0 : count.load(std::memory_order_relaxed)) + launches, std::memory_order_relaxed);
    raise_to(until, issued);
  }
};

/// Lives in zeroed pages. Whoever holds `taken` may touch the plain members and the payload.
struct alignas(64) slot {
  std::atomic<bool> taken;
  std::atomic<bool> settled;
  std::atomic<marking> marks;
  std::atomic<std::uint32_t> uses;
  std::atomic<moment> issued;  // 0 if the slot was never used.
  std::uint32_t mark_at_claim;
  record_head head;

  // The values start just short of the wrap, so that it is never a rare event.
  std::uint32_t end_value() const { return 2 * uses.load(std::memory_order_relaxed) - 3; }
  std::uint32_t begin_value() const { return end_value() - 1; }

  /// Any other value is a late mark of an overwritten launch, which may have replaced this one's.
  mark_state state_of(std::uint32_t mark) const {
    if (mark == end_value()) return mark_state::ended;
    if (mark == begin_value()) return mark_state::begun;
    return mark == mark_at_claim ? mark_state::unwritten : mark_state::unreadable;
  }
};

/// A ring of records that serves one stream at a time. Records outlast the stream until they are overwritten.
struct lane {
  /// The first chunks of all slots lie together, so the pages of the later ones are seldom touched.
  static constexpr std::size_t chunk_bytes = 512;

  context_entry* context = nullptr;
  lane* next = nullptr;
  std::uint32_t capacity = 0;
  slot* slots = nullptr;
  char* chunks = nullptr;
  pinned_pages marks;

  std::atomic<std::uint64_t> stream_id{0};
  std::atomic<moment> keyed_at{0};
  std::atomic<bool> all_wrapped{false};
  std::atomic<std::uint32_t> watched_by{0};
  const void* holder = nullptr;  // The stream's handle, or the thread of a per-thread stream; null if none.
  std::uint64_t head_when_keyed = 0;

  std::atomic<std::uint64_t> head{0};
  std::atomic<moment> last_used{0};
  std::atomic<site*> last_site{nullptr};
  std::atomic<moment> synchronized{0};
  gap lost;

  std::size_t index_of(const slot& s) const { return static_cast<std::size_t>(&s - slots); }
  std::atomic<std::uint32_t>& mark_of(const slot& s) const { return marks.word(index_of(s)); }
  char* payload_at(std::size_t index, std::size_t offset) const {
    return chunks + (offset / chunk_bytes * capacity + index) * chunk_bytes + offset % chunk_bytes;
  }
  bool serves(const record_head& record) const {
    return record.stream_id == stream_id.load() && record.order > keyed_at.load();
  }
};

/// One word of a context's pinned memory for graphs.
struct graph_word {
  std::atomic<std::uint32_t>* host = nullptr;
  CUdeviceptr device = 0;
};

struct context_entry {
  static constexpr int most_lanes = 128;

  int index = 0;
  std::atomic<CUcontext> handle{nullptr};
  std::atomic<std::uint64_t> id{0};  // A reset keeps the handle and changes this.
  std::atomic<int> device{0};
  std::atomic<bool> primary{false};  // Only then is the handle sure to stay valid.
  std::atomic<bool> refuses_write_value{false};
  std::atomic<CUstream> own_stream{nullptr};
  std::atomic<std::uint64_t> stack_limit{0};
  std::atomic<moment> synchronized{0};
  std::atomic<lane*> lanes{nullptr};
  gap lost;  // Of streams that have no lane any more.
  pinned_pages assertion;
  std::vector<pinned_pages*> graph_pages;
  std::vector<graph_word> free_graph_words;
};

struct capture;

/// The launches that one stream gave to a capture. Each of their marks also stores its step in the cursor.
struct branch {
  std::uint64_t stream = 0;
  graph_word cursor;
  std::uint32_t steps = 0;
  CUgraphNode last_end_mark = nullptr;
};

/// Its mark is set anew by every replay, so nothing has to be cleared between them.
struct captured_launch {
  /// The watchdog sets `sighted` in a word, to see whether the GPU has written it since.
  enum value : std::uint32_t { never = 0, begun = 1, ended = 2, sighted = 1U << 31U };

  capture* owner = nullptr;
  std::size_t in_branch = 0;
  record_copy record;
  marking marks = marking::none;
  graph_word mark;
  std::uint32_t begin_step = 0;  // With no mark of its own, the step before it.
  std::uint32_t end_step = 0;
};

struct capture {
  std::uint64_t id = 0;
  CUgraph graph = nullptr;
  context_entry* context = nullptr;
  std::uint64_t context_id = 0;
  platform::release_flag last_owner_gone;
  bool released = false;
  std::vector<branch> branches;
  std::vector<captured_launch*> launches;

  bool is_released() { return released = released || last_owner_gone.take(); }
};

struct exec_link {
  const void* exec;
  std::uint64_t capture_id;
};

struct free_record {
  const site* where;
  int line;
  bool stream_ordered;
  std::uint64_t address;
  std::uint64_t bytes;
  moment order;
};

struct history {
  static constexpr std::size_t lane_cache_size = 1024;
  static constexpr std::size_t most_frees = 256;

  // Every launch writes the clock, and processors fetch cache lines in pairs.
  alignas(128) std::atomic<moment> clock{0};
  alignas(128) std::atomic<lane*> lane_cache[lane_cache_size] = {};
  std::atomic<int> context_count{0};
  context_entry contexts[max_contexts];
  std::atomic<std::uint64_t> unrecorded{0};  // For want of a context entry or of memory.

  platform::mutex lock;  // For all that isn't atomic.
  std::vector<capture*> captures;
  std::vector<exec_link> execs;
  std::vector<free_record> frees;  // Oldest first.

  moment tick() { return clock.fetch_add(1) + 1; }
};

CUCTX_DETAIL_END
