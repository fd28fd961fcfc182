// Defines what scope.hpp, value.hpp and mode.hpp declare: the slow paths of scopes and sites.
#pragma once

#include "../../mode.hpp"
#include "../base/source_text.hpp"
#include "../capture/items.hpp"
#include "../record/scopes.hpp"
#include "../record/sites.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Takes a frame that isn't spare out of its place in the ring, and makes it the first spare one.
inline void retire(scope_stack& stack, scope_frame& frame) {
  frame.ended_elsewhere = false;
  frame.outer->inner = frame.inner;
  frame.inner->outer = frame.outer;
  frame.inner = std::exchange(stack.spare, &frame);
  frame.outer = std::exchange(frame.inner->outer, &frame);
  frame.outer->inner = &frame;
}

inline void make_spare_frame(thread_state& thread) {
  scope_link* link = thread.has_ended_frames.exchange(false) ? thread.spare->outer : &thread;
  while (link != &thread) {
    auto& frame = static_cast<scope_frame&>(*std::exchange(link, link->outer));
    if (frame.ended_elsewhere) retire(thread, frame);
  }
  if (thread.spare != &thread) return;
  auto* added = lasting<scope_frame>();
  added->owner = &thread;
  added->owner_serial = thread.serial;
  retire(thread, *added);
}

CUCTX_DETAIL_DEFINE scope_frame* open_new_frame() noexcept {
  static scope_frame unread{};
  return attempt([] { make_spare_frame(this_thread()); }) ? open_frame() : &unread;
}

/// Only its own thread may touch a ring, so another one just marks the frame. It is marked already if the
/// ring is gone.
CUCTX_DETAIL_DEFINE void close_other_frame(scope_frame& frame, bool may_end_anywhere) noexcept {
  if (frame.owner == nullptr) return;
  thread_state* thread = nullptr;
  if (!attempt([&] { thread = &this_thread(); })) may_end_anywhere = true;
  if (thread != nullptr && frame.owner_serial == thread->serial) return retire(*thread, frame);
  if (!may_end_anywhere && frame.written.head.bytes != 0 && !this_process().warned_of_scope.exchange(true)) {
    attempt([&] {
      say(
          words("the scope \"{}\" at {}:{} ended on another thread than it began on, as in a coroutine. "
                "Meanwhile it described the first thread's work: carry scopes with cuctx::saved_scopes.",
                name_of_scope(&frame.written), file_part(frame.written.place.where->text()),
                frame.written.place.line));
    });
  }
  scope_stack& owner = *frame.owner;
  if (frame.ended_elsewhere.exchange(true)) return std::free(&frame);
  owner.has_ended_frames = true;
}

CUCTX_DETAIL_DEFINE void save_scopes(std::string& sections) {
  scope_walk scopes(this_thread());
  for (std::string_view scope; !(scope = scopes.next()).empty();) sections += scope;
}

CUCTX_DETAIL_DEFINE scope_frame* resume_scopes(std::string_view sections) noexcept {
  scope_frame* last = nullptr;
  section_head head;
  for (std::string_view rest = sections; !rest.empty(); take_section(rest, head)) {
    scope_frame* opened = open_frame();
    if (opened->owner != nullptr) opened->resumed_before = std::exchange(last, opened);
  }
  for (scope_frame* frame = last; frame != nullptr; frame = frame->resumed_before)
    take_section(sections, head).copy(reinterpret_cast<char*>(&frame->written), sizeof frame->written);
  return last;
}

CUCTX_DETAIL_DEFINE void end_resumed_scopes(scope_frame* last) noexcept {
  while (last != nullptr) close_frame(std::exchange(last, last->resumed_before));
}

CUCTX_DETAIL_DEFINE std::size_t copy_c_string(char (&to)[max_text_bytes + 1], const char* from) noexcept {
  const std::size_t copied = platform::copy_readable(to, from, sizeof to);
  return copied != 0 ? strnlen(to, copied) : no_text;
}

CUCTX_DETAIL_DEFINE int exchange_thread_mode(int replacement) noexcept {
  return std::exchange(this_thread().mode, replacement);
}

CUCTX_DETAIL_COLD_END

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_DEFINE site* find_or_add_site(const char* literal) noexcept {
  std::atomic<site*>& bucket = site_bucket(literal);
  for (site* known = bucket.load(std::memory_order_acquire); known != nullptr;
       known = known->next_in_bucket) {
    if (known->key == literal) return known;
  }
  // With no memory, a site with no text: the second one's zeros end it.
  static site blank[2];
  site* added = blank;
  attempt([&] { added = add_site(bucket, literal, literal); });
  return added;
}

CUCTX_DETAIL_END
