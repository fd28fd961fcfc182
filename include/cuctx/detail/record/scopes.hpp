// A thread's scopes as sections: its own, and those that another thread lends to it.
#pragma once

#include "process.hpp"

CUCTX_DETAIL_BEGIN

CUCTX_DETAIL_RARE inline void renew_borrowed_scopes(thread_state& thread) {
  process& p = this_process();
  thread.borrowed.clear();
  attempt([&] {
    const std::string name = platform::thread_name();
    const locked held(p.loans_lock);
    thread.borrowed_from = p.loan;
    // With two lenders there is no telling whose work this is.
    if (p.lent != nullptr && p.lent->next == nullptr && starts_with(name, p.lent->borrowers))
      thread.borrowed = p.lent->sections;
  });
}

/// Takes the first section off a run of them.
inline std::string_view take_section(std::string_view& sections, section_head& head) {
  sections.copy(reinterpret_cast<char*>(&head), sizeof head);
  const std::string_view first = sections.substr(0, head.bytes);
  sections.remove_prefix(head.bytes);
  return first;
}

/// The scopes of a thread, innermost first.
class scope_walk {
 public:
  explicit scope_walk(thread_state& thread) : end_(&thread), link_(thread.spare->outer) {
    if (CUCTX_DETAIL_UNLIKELY(thread.borrowed_from != this_process().loan.load(std::memory_order_relaxed)))
      renew_borrowed_scopes(thread);
    borrowed_ = thread.borrowed;
  }

  /// The next one's section; empty after the last.
  std::string_view next() {
    while (link_ != end_) {
      const auto& frame = static_cast<const scope_frame&>(*std::exchange(link_, link_->outer));
      if (frame.written.head.bytes != 0 && !frame.ended_elsewhere.load(std::memory_order_relaxed))
        return {reinterpret_cast<const char*>(&frame.written), frame.written.head.bytes};
    }
    section_head head;
    return borrowed_.empty() ? borrowed_ : take_section(borrowed_, head);
  }

 private:
  const scope_link* end_;
  const scope_link* link_;
  std::string_view borrowed_;
};

inline std::string_view name_of_scope(const void* section) {
  const char* first_item = static_cast<const char*>(section) + sizeof(section_head) + sizeof(scope_head);
  return {first_item + 2, static_cast<unsigned char>(first_item[1])};
}

CUCTX_DETAIL_END
