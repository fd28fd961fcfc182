// Writes the record of a launch.
#pragma once

#include "scopes.hpp"

CUCTX_DETAIL_BEGIN

/// A launch, as its way in gives it, and what `admit` decides for it.
struct launch_plan {
  const launch_request& request;
  site* where;
  int line;
  mode launch_mode;
  bool watched = false;  // No macro saw it.
  const known_kernel* kernel = nullptr;
  bool synchronize = false;
  bool is_past = false;  // It has been enqueued already.
  struct {
    std::uint64_t id;
    bool covered;
    bool has_kernels;
  } exec{0, false, true};  // For a replay.
  const section_head* stack = nullptr;
  const stack_keeper* keeper = nullptr;  // Takes the stack unless a watch's does.
  bool is_library = false;
  bool may_mark = true;
  bool may_wait = true;
};

/// Null unless stacks are kept.
inline const section_head* take_stack(const site* where, const known_kernel* kernel, kept_stack& into,
                                      const stack_keeper* keeper = nullptr) {
  const process& p = this_process();
  const stack_keeper* of_watch = p.stacks.load(std::memory_order_relaxed);
  into.keeper = CUCTX_DETAIL_UNLIKELY(of_watch != nullptr) && p.watches != 0 ? of_watch : keeper;
  return into.keeper != nullptr && into.keeper->take(where, kernel, into) ? &into.head : nullptr;
}

inline mode mode_in_force(const thread_state& thread, mode compiled) {
  const int chosen = thread.mode != no_mode ? thread.mode : this_process().chosen.mode;
  return chosen != no_mode ? static_cast<mode>(chosen) : compiled;
}

/// The section of arguments that tells a copy's memory.
class copy_arguments {
 public:
  /// Null if the memory isn't known.
  const section_head* write(const copied_memory& memory) {
    if (memory.bytes == unknown_bytes) return nullptr;
    wire_writer out(items_, sizeof items_);
    if (memory.to != 0) out.put("dst", number{item::pointer, memory.to});
    if (memory.from != 0) out.put("src", number{item::pointer, memory.from});
    out.put("count", number{item::unsigned_integer, memory.bytes});
    head_ = {section::arguments, static_cast<std::uint16_t>(sizeof head_ + out.size()), 0};
    return &head_;
  }

 private:
  section_head head_;
  char items_[48];
};

inline void fill_head(record_head& head, const launch_plan& plan, const thread_state& thread, int device,
                      moment order) {
  const launch_request& request = plan.request;
  head.where = plan.where;
  head.kernel = plan.kernel;
  head.exec = plan.exec.id;
  head.covered = plan.exec.covered;
  head.order = order;
  head.parent = thread.enclosing.order;
  head.thread = thread.id;
  head.stream = reinterpret_cast<std::uintptr_t>(request.stream);
  head.shape = request.shape;
  head.line = plan.line;
  head.device = device;
  head.kind = request.kind;
  head.launch_mode = plan.launch_mode;
  head.watched = plan.watched;
  head.is_library = plan.is_library;
  head.is_past = plan.is_past;
}

/// Calls `put(offset, bytes, count)` for each section, and returns their size. Outer scopes that don't fit
/// are counted.
template <class Put>
CUCTX_DETAIL_INLINE std::uint32_t write_payload(const section_head* arguments, const section_head* stack,
                                                thread_state& thread, Put put) {
  std::size_t size = arguments != nullptr ? arguments->bytes : 0;
  if (size != 0) put(0, reinterpret_cast<const char*>(arguments), size);
  if (CUCTX_DETAIL_UNLIKELY(stack != nullptr))
    put(std::exchange(size, size + stack->bytes), reinterpret_cast<const char*>(stack), stack->bytes);
  section_head rest{section::scopes_cut, sizeof rest, 0};
  scope_walk scopes(thread);
  for (std::string_view scope; !(scope = scopes.next()).empty();) {
    if (rest.cut != 0 || size + scope.size() + sizeof rest > max_record_bytes) {
      ++rest.cut;
    } else {
      put(std::exchange(size, size + scope.size()), scope.data(), scope.size());
    }
  }
  if (rest.cut != 0)
    put(std::exchange(size, size + sizeof rest), reinterpret_cast<const char*>(&rest), sizeof rest);
  return static_cast<std::uint32_t>(size);
}

CUCTX_DETAIL_RARE inline void append_payload(std::string& to, const section_head* arguments,
                                             const section_head* stack, thread_state& thread) {
  write_payload(arguments, stack, thread,
                [&](std::size_t, const char* bytes, std::size_t count) { to.append(bytes, count); });
}

CUCTX_DETAIL_RARE inline captured_launch* new_captured_launch(const launch_plan& plan, thread_state& thread,
                                                              int device) {
  char payload[max_record_bytes];
  const std::uint32_t size = write_payload(plan.request.arguments.written, plan.stack, thread,
                                           [&](std::size_t offset, const char* bytes, std::size_t count) {
                                             std::memcpy(payload + offset, bytes, count);
                                           });
  void* block = std::malloc(sizeof(captured_launch) + size);
  if (block == nullptr) platform::no_memory();
  auto* launch = new (block) captured_launch{{}, 1};
  fill_head(launch->head, plan, thread, device, this_history().tick());
  launch->head.payload_bytes = size;
  std::memcpy(static_cast<void*>(launch + 1), payload, size);
  return launch;
}

CUCTX_DETAIL_END
