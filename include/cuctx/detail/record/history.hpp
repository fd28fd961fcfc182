// The shape of the launch history. All libraries of a process share it, so it holds no pointer into any.
//
// One clock orders everything. A launch takes `order` from it before its first mark, and reads `issued` after
// its last. Whatever begins at a time later than `issued` thus comes after the launch.
#pragma once

#include "../base/marking.hpp"
#include "../base/plain_list.hpp"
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
  std::string name{};
  std::string symbol{};
  kernel_attributes attributes{};
  mutable std::atomic<std::uint64_t> counted{0};  // A handle of this name, and in 16 bits its parameters.
  mutable std::atomic<bool> has_only_device_lambdas{false};  // As the name of its stub tells.
  bool is_foreign = false;      // In another binary, which may be replaced by one at the same address.
  device_file* file = nullptr;  // One of this binary's in the kernel's module.
  // In one context, and only if its binary lives as long as this entry's table.
  CUfunction resolved = nullptr;
  std::uint64_t resolved_in = 0;
};

/// The fixed part of a record. Its payload is a run of sections: see capture/wire.hpp.
struct record_head {
  const site* where;
  const known_kernel* kernel;
  std::uint64_t exec;  // For a replay: the id of its `exec_graph`, or 0.
  moment order;
  moment parent;  // The order of the wrapper around it, or 0.
  std::uint64_t thread;
  std::uint64_t stream;
  std::uint64_t stream_id;  // Unlike the handle, never reused.
  launch_shape shape;
  std::int32_t line;
  std::int32_t device;
  std::uint32_t payload_bytes;
  bool watched;
  bool is_library;  // A checked call of one.
  bool is_past;
  bool covered;  // A replay whose every kernel has marks in the exec.
  launch_kind kind;
  mode launch_mode;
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
  std::atomic<bool> ends_late;  // Its end mark is left for the next call that a watch sees.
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
  const void* holder = nullptr;  // The stream's handle, or the thread of a per-thread stream; null if none.
  std::uint64_t head_when_keyed = 0;

  std::atomic<std::uint64_t> head{0};
  std::atomic<moment> last_used{0};
  /// When an earlier stream with this handle was destroyed with work left. A dependent launch would wait for
  /// that.
  std::atomic<moment> inherited{0};
  std::atomic<moment> ended_by{0};                   // The order of the newest launch, if it has an end mark.
  std::atomic<const slot*> last_work{nullptr};       // The newest launch that may run kernels.
  std::atomic<std::uint64_t> kernels_since_mark{0};  // A bit for each, while marks are sparse.
  std::atomic<moment> synchronized{0};
  gap lost;

  std::size_t index_of(const slot& s) const { return static_cast<std::size_t>(&s - slots); }
  std::atomic<std::uint32_t>& mark_of(const slot& s) const { return marks.word(index_of(s)); }
  /// Takes the end value when the launch's dependents may start, which is before the launch has ended.
  std::size_t release_index(const slot& s) const { return capacity + index_of(s); }
  char* payload_at(std::size_t index, std::size_t offset) const {
    return chunks + (offset / chunk_bytes * capacity + index) * chunk_bytes + offset % chunk_bytes;
  }
  void write_payload(const slot& s, std::size_t offset, const char* bytes, std::size_t count) const {
    for (std::size_t part = 0; count != 0; offset += part, bytes += part, count -= part) {
      const std::size_t room = chunk_bytes - offset % chunk_bytes;
      part = count < room ? count : room;
      copy_bytes(payload_at(index_of(s), offset), bytes, part);
    }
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

/// The marker kernel, as one context has loaded it.
struct loaded_marker {
  std::atomic<std::uint64_t> context_id{0};  // Written last.
  std::atomic<CUfunction> plain{nullptr};
  std::atomic<CUfunction> dependent{nullptr};  // Only if it can be launched as a programmatic dependent.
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
  std::atomic<int> lane_count{0};
  std::atomic<int> top_priority{0};
  loaded_marker from_ptx;
  std::atomic<std::uint64_t> tried_ptx_in{0};
  gap lost;  // Of streams that have no lane any more.
  pinned_pages assertion;
  plain_list<pinned_pages*> graph_pages;
  plain_list<graph_word> free_graph_words;
  plain_list<graph_word> resting_graph_words;
  graph_word unread_word;
  pointer_index busy_when_destroyed;  // By a stream's handle: the moment, as a pointer.
};

/// A capture shares it with the execs that hold its launch. Its payload follows it, in one block of malloc's.
struct captured_launch {
  record_head head;
  int owners;

  std::string_view payload() const { return {reinterpret_cast<const char*>(this + 1), head.payload_bytes}; }
};

/// What the driver has said of the kernels of one graph.
struct graph_kernels {
  struct signature {
    const known_kernel* kernel;
    std::size_t first;  // Its parameters, in `sizes`.
    std::size_t end;
    bool is_whole;
  };

  pointer_index by_identity;  // A signature's index plus 1, as a pointer.
  plain_list<signature> signatures;
  plain_list<std::size_t> sizes;
};

/// The memory that a copy or a memset uses. An address is 0 if it is none of CUDA's.
struct copied_memory {
  std::uint64_t to;
  std::uint64_t from;
  std::uint64_t bytes;
};

/// A node that can fault, as CUDA describes it.
struct graph_node {
  CUgraphNode handle;
  launch_kind kind;  // An `expression` is a node that cuctx can't look into.
  bool has_marks;
  bool has_arguments;  // Those of `launch` are the node's.
  bool is_digested;    // All of its arguments are in its digest.
  bool is_twin;        // It was matched with `launch` by its digest.
  std::uint32_t step;  // What its chain's cursor holds while it runs; without marks, the step before it.
  std::uint32_t chain;
  std::atomic<std::uint32_t>* cursor;
  const known_kernel* kernel;
  unsigned dimensions[7];  // The grid, the block and the shared memory.
  std::uint64_t digest;    // Of the kernel, the dimensions and the arguments.
  copied_memory memory;
  captured_launch* launch;  // Null if no wrapped launch made it.
  moment order;
  moment edited;
};

struct known_graph {
  std::uint64_t id = 0;
  const void* handle = nullptr;
  context_entry* context = nullptr;
  std::uint64_t context_id = 0;
  plain_list<graph_node> nodes;

  bool is_live() const { return context->id == context_id; }
};

/// The wrapped launches of one capture. Nothing of cuctx's is in its graph.
struct capture : known_graph {
  static constexpr std::size_t own_weight = 16;  // In launches, towards the limit of those that are kept.

  std::uint64_t capture_id = 0;
  whereabouts found = whereabouts::unknown;
  plain_list<captured_launch*> launches;
  graph_kernels kernels;
};

/// An exec, from its instantiation or one update to the next. Its nodes lie in chains, which run in order. A
/// marker before a kernel stores the kernel's step in the chain's cursor, and one after the last stores 0.
struct exec_graph : known_graph {
  /// The watchdog sets this bit in a cursor, to see whether the GPU has written it since.
  static constexpr std::uint32_t sighted = 1U << 31U;

  std::size_t place = 0;  // In `history::execs`.
  moment retired = 0;
  std::size_t marked_size = 0;  // The nodes of its graph, markers too.
  graph_gap gap = graph_gap::none;
  CUfunction marker = nullptr;
  int marker_priority = 0;
  std::uint32_t stride = 0;  // Kernels to a mark; 0 for no marks.
  std::size_t cost = 0;      // Its part of `history::graph_marks`.
  std::uint64_t shape = 0;   // A digest of the nodes' types and edges.
  bool has_kernels = false;
  bool covered = true;
  bool has_unknown_node = false;
  plain_list<graph_word> cursors;
  pointer_index by_handle;  // Made at the first edit.
};

struct stack_keeper;

struct free_record {
  const site* where;
  int line;
  bool stream_ordered;
  std::uint64_t address;
  std::uint64_t bytes;
  moment order;
  const stack_keeper* keeper = nullptr;  // For a call that no check saw, with the first part of its stack.
  const void* stack = nullptr;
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
  plain_list<capture*> captures;
  plain_list<exec_graph*> execs;
  pointer_index newest_capture;  // By its graph.
  pointer_index current_exec;    // By its handle.
  plain_list<exec_graph*> retired_execs;
  std::size_t captured_launches = 0;
  std::uint64_t lost_captured = 0;
  bool has_dead_execs = false;
  std::size_t graph_marks = 0;
  bool has_unknown_replays = false;
  // The last edit of some exec that cuctx knows of and couldn't follow.
  std::atomic<moment> copy_edited{0};
  std::atomic<moment> kernel_edited{0};
  std::vector<free_record> frees;  // Oldest first.

  moment tick() { return clock.fetch_add(1) + 1; }
};

CUCTX_DETAIL_END
