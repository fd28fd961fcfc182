// The open scopes of a thread. The thread owns their frames, so a scope may end anywhere.
#pragma once

#include <string>

#include "site.hpp"
#include "wire.hpp"

CUCTX_DETAIL_TYPES_BEGIN

/// A scope's name. The conversion to it happens at the caller, so the defaults are the caller's place.
struct scope_name {
  template <class Text, class = decltype(label(std::declval<const Text&>()))>
  CUCTX_DETAIL_INLINE scope_name(const Text& name, const char* site_text = __builtin_FILE(),
                                 int site_line = __builtin_LINE())
      : text(name), where(site_text), line(site_line) {}

  label text;
  const char* where;
  int line;
};

struct scope_head {
  const site* where;
  std::int32_t line;
  std::uint8_t declarations = 0;  // Of `declared_tensors`.
};

struct scope_frame;
struct scope_stack;

/// A ring that runs inward from the stack itself through the open frames, and on through the spare ones.
struct scope_link {
  scope_link* outer = this;
  scope_link* inner = this;
};

struct scope_frame : scope_link {
  scope_stack* owner;
  std::uint64_t owner_serial;
  scope_frame* resumed_before;
  std::atomic<bool> ended_elsewhere;
  struct {
    section_head head;  // Its size is 0 until the items are written.
    scope_head place;
    char items[max_scope_bytes];
  } written;

  CUCTX_DETAIL_INLINE void publish(const wire_writer& out) {
    written.head = {section::scope,
                    static_cast<std::uint16_t>(sizeof(section_head) + sizeof(scope_head) + out.size()),
                    out.cut()};
    written.place.declarations = out.declarations();
  }
};

/// Shared by all libraries of the process.
struct scope_stack : scope_link {
  scope_link* spare = this;  // The first one; the stack itself if there is none.
  std::atomic<bool> has_ended_frames{false};
};

CUCTX_DETAIL_TYPES_END

CUCTX_DETAIL_BEGIN

inline thread_local scope_stack* cached_scope_stack = nullptr;

/// With no memory, it has no owner and is in no ring.
scope_frame* open_new_frame() noexcept;
void close_other_frame(scope_frame& frame, bool may_end_anywhere) noexcept;
void save_scopes(std::string& sections);
scope_frame* resume_scopes(std::string_view sections) noexcept;
void end_resumed_scopes(scope_frame* last) noexcept;

CUCTX_DETAIL_INLINE scope_frame* open_frame() noexcept {
  scope_stack* stack = cached_scope_stack;
  if (CUCTX_DETAIL_UNLIKELY(stack == nullptr || stack->spare == stack)) return open_new_frame();
  auto* frame = static_cast<scope_frame*>(stack->spare);
  stack->spare = frame->inner;
  frame->written.head.bytes = 0;
  return frame;
}

/// Scopes held on the heap, or by a coroutine, may end out of order or on another thread.
CUCTX_DETAIL_INLINE void close_frame(scope_frame* frame, bool may_end_anywhere = false) noexcept {
  scope_stack* stack = cached_scope_stack;
  if (CUCTX_DETAIL_UNLIKELY(stack == nullptr || stack->spare->outer != frame))
    return close_other_frame(*frame, may_end_anywhere);
  stack->spare = frame;
}

CUCTX_DETAIL_END
