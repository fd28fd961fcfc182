// Where a report goes: to the report file, the thread's last report, and the exception or the handler. The
// fallback shares all of it.
#pragma once

#include "incident.hpp"
#include "report_file.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline constexpr const char* restart_note = "CUDA cannot be used again in this process: restart it.";
inline constexpr const char* incomplete_note = "Some of the evidence could not be gathered.";

/// Sets a flag of this thread until the end of the block.
struct raised_flag : immovable {
  explicit raised_flag(bool& raised) : flag(raised) { flag = true; }
  ~raised_flag() { flag = false; }
  bool& flag;
};

/// A report of the status and the place alone.
inline shared_report bare_report(const incident& i) {
  shared_report r = shared_report::blank();
  r->occasion = i.why;
  state_incident(i, r->status, r->noticed);
  r->sticky = is_from_cuda(i.status.library) && is_sticky(i.status.code);
  if (i.status.code != 0 && i.why != occasion::hang && !r->sticky && !i.stale)
    r->blame.verdict = verdict::call;
  if (r->sticky) r->notes.push_back(restart_note);
  return r;
}

inline void print_report(const report& r) {
  const platform::uncancelled whole;
  if (attempt([&] { std::fprintf(stderr, "%s\n", r.text().c_str()); })) return;
  std::fprintf(stderr, "CUDA error: %s status %d at line %d; there is no memory for a report\n",
               r.status.library.c_str(), r.status.code, r.noticed.line);
}

/// A handler that throws, or that fails a call of its own, must not lose the report or recurse.
inline void call_handler(const report& r) {
  static thread_local bool handling = false;
  const kept_handler* handler = nullptr;
  attempt([&] { handler = this_mailbox().handler; });
  if (handler == nullptr || handler->invoke == nullptr || handling) return print_report(r);
  const raised_flag now(handling);
  if (!attempt([&] { handler->invoke(handler->target, r); })) print_report(r);
}

/// With a null report, the thread has none.
inline void keep_as_last(const shared_report& r) {
  attempt([&] {
    const std::uint64_t serial = thread_serial();
    failures& failed = this_mailbox().failed;
    const locked held(failed.lock);
    failed.last_reports.keep(serial, r);
  });
}

inline void deliver(shared_report& r, on_failure policy) {
  attempt([&] {
    std::string note = write_report_file(this_mailbox(), *r);
    // Other threads may be reading the report of a fault.
    if (!note.empty()) (r = shared_report(*r))->notes.push_back(std::move(note));
  });
  keep_as_last(r);
  if (policy == on_failure::yield) return;
#if CUCTX_DETAIL_EXCEPTIONS
  if (policy == on_failure::throw_error) {
    std::string text;
    if (!attempt([&] { text = r->text(); })) print_report(*r);
    attempt([&] {
      failures& failed = this_mailbox().failed;
      const locked held(failed.lock);
      failed.thrown.keep(failed.thrown_count++ % 8, r).text = text;
    });
    if (r->sticky) throw fatal_error(text, r);
    if (is_out_of_memory(r->status)) throw out_of_memory(text, r);
    throw error(text, r);
  }
#endif
  call_handler(*r);
  if (policy != on_failure::warn) std::abort();
}

/// With no memory at all, what fits a report on the stack is still said.
inline void deliver_without_memory(const incident& i, on_failure policy) {
  keep_as_last({});
  if (policy == on_failure::yield) return;
  report r;
  r.status.library = i.status.library.substr(0, r.status.library.capacity());
  r.status.code = i.status.code;
  r.sticky = is_from_cuda(i.status.library) && is_sticky(i.status.code);
  r.noticed.line = i.line;
  policy == on_failure::throw_error ? print_report(r) : call_handler(r);
#if CUCTX_DETAIL_EXCEPTIONS
  if (policy == on_failure::throw_error) throw std::bad_alloc();
#endif
  if (policy != on_failure::warn) std::abort();
}

/// Investigates and delivers. It throws only if `policy` says so.
inline shared_report report_incident(const incident& i, on_failure policy) {
  shared_report r;
  if (!attempt([&] { r = investigate(i); }))
    attempt([&] { (r = bare_report(i))->notes.push_back(incomplete_note); });
  r ? deliver(r, policy) : deliver_without_memory(i, policy);
  return r;
}

/// A check has failed, and the next launch must not find its error. Any other one stays pending.
inline void clear_last_error(const status_view& status) {
  const platform::uncancelled may_start_cuda;
  if (status.library == "cuda" && static_cast<int>(CUCTX_DETAIL_RUNTIME(PeekAtLastError)()) == status.code)
    static_cast<void>(CUCTX_DETAIL_RUNTIME(GetLastError)());
}

/// To a program that asks, work that is still going on is no failure.
inline bool is_poll(const status_view& status, on_failure policy) {
  return policy == on_failure::yield && status.code == cuda_error::not_ready && is_from_cuda(status.library);
}

CUCTX_DETAIL_COLD_END
