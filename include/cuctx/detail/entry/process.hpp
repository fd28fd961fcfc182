// Makes or finds the state that the libraries of a process share. Nothing here takes a lock.
#pragma once

#include "../record/process.hpp"
#include "../report/live_witness.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct whole_process : process {
  mailbox mail;
};

/// A digest of the types that libraries share. A test fails until it is up to date.
constexpr unsigned long long layout_digest = 0xaa9d9c8e;

template <class... Types>
constexpr unsigned long long with_sizes_of(unsigned long long digest) {
  return ((digest = digest * 1000003 + sizeof(Types)), ...);
}

/// Libraries share the state only if they agree on its layout, the standard library's part included.
constexpr unsigned long long layout =
    with_sizes_of<whole_process, thread_state, scope_frame, site, known_kernel, record_head, slot, lane,
                  capture, exec_graph, captured_launch, graph_node, free_record, assertion_channel,
                  tensor_head, parameter_head, section_head, report, launch_info, argument_info, tensor_info,
                  scope_info, inquiry>(layout_digest);

/// Holds the address of the state, once some library has made it, and the next word that of the dump's
/// keeper. Without /proc or memfd, each library has its own.
inline void** shared_word() {
  static void* own[2] = {};
  static std::atomic<void**> known{nullptr};
  if (known == nullptr) {
    const platform::uncancelled whole;
    char name[96];
    std::snprintf(name, sizeof name, "cuctx-" CUCTX_DETAIL_QUOTE(CUCTX_DETAIL_ABI) "-%016llx.", layout);
    void** found = platform::named_word(name);
    known = found != nullptr ? found : own;
  }
  return known;
}

/// A child can't use its parent's contexts, and the threads that held locks are gone.
inline void forget_parent() {
  auto* p = static_cast<whole_process*>(*shared_word());
  if (p == nullptr || std::exchange(p->id, platform::process_id()) == platform::process_id()) return;
  new (&p->loans_lock) platform::mutex;
  new (&p->recorded) history;
  new (&p->mail.failed) failures;
  p->watchdog_started = false;
  if (auto* own = static_cast<thread_state*>(p->thread_key.get())) {
    own->id = platform::thread_id();
    own->context = nullptr;
  }
}

/// Libraries are initialized one at a time, so no two of them make a page. A fork may have come while none
/// was loaded.
inline const bool is_prepared = (forget_parent(), platform::call_in_forked_child(forget_parent), true);

inline void warn_of_other_history() {
  platform::mappings all;
  for (platform::mapping m; all.next(m);) {
    void** other = reinterpret_cast<void**>(m.begin);
    if (!starts_with(m.path, "/memfd:cuctx-") || other == shared_word() ||
        __atomic_load_n(other, __ATOMIC_RELAXED) == nullptr)
      continue;
    return say(
        "this process has two histories, because its libraries were built with different versions of cuctx "
        "or of the C++ library. A report knows the launches and scopes of one.");
  }
}

CUCTX_DETAIL_DEFINE process& join_process() {
  void* shared = __atomic_load_n(shared_word(), __ATOMIC_ACQUIRE);
  if (shared == nullptr) {
    const platform::uncancelled whole;
    auto* made = lasting<whole_process>();
    attempt([&] {
      settings read = read_settings(platform::environment());
      move_into(made->chosen, read);
      made->mail.skipped_checks = made->chosen.skipped_checks;
      made->mail.file_pattern = trimmed(variable_or_empty("CUCTX_REPORT"));
    });
    if (__atomic_compare_exchange_n(shared_word(), &shared, made, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
      shared = made;
      if (const void* keeper = __atomic_load_n(shared_word() + 1, __ATOMIC_SEQ_CST))
        made->dump = static_cast<const dump_keeper*>(keeper);
      attempt([&] {
        for (const std::string& complaint : made->chosen.complaints) say(complaint);
        check_report_file(made->mail);
        warn_of_other_history();
      });
    } else {
      made->thread_key.give_up();
      made->chosen.~settings();
      std::string().swap(made->mail.file_pattern);
      std::free(made);
    }
  }
  return *(cached_process = static_cast<whole_process*>(shared));
}

CUCTX_DETAIL_DEFINE const dump_keeper* keep_dumps(const dump_keeper* offered) {
  void* known = nullptr;
  if (!__atomic_compare_exchange_n(shared_word() + 1, &known, const_cast<dump_keeper*>(offered), false,
                                   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    return static_cast<const dump_keeper*>(known);
  if (void* made = __atomic_load_n(shared_word(), __ATOMIC_SEQ_CST))
    static_cast<whole_process*>(made)->dump = offered;
  return offered;
}

/// The flag goes up before a thread's last destructors run, and those may still use its state.
inline bool take_if_gone(thread_state& state) {
  if (!state.take()) return false;
  if (platform::is_thread_gone(state.id)) return true;
  state.raise();
  return false;
}

CUCTX_DETAIL_DEFINE thread_state& join_thread() {
  const int program_errno = errno;
  process& p = this_process();
  auto* state = static_cast<thread_state*>(p.thread_key.get());
  if (state == nullptr) {
    for (state = p.threads; state != nullptr && !take_if_gone(*state);) state = state->next;
    if (state == nullptr) {
      state = lasting<thread_state>();
      while (!p.threads.compare_exchange_weak(state->next, state)) {
      }
    }
    // A frame that is still open belongs to a scope that outlived its thread, and is freed when that ends.
    for (scope_link* link = state->spare->outer; link != state;) {
      auto* frame = static_cast<scope_frame*>(std::exchange(link, link->outer));
      if (frame->ended_elsewhere.exchange(true)) std::free(frame);
    }
    while (state->spare != state) std::free(std::exchange(state->spare, state->spare->inner));
    state->outer = state->inner = state;
    state->mode = no_mode;
    state->enclosing = {};
    state->open_groups = 0;
    if (state->unchecked != nullptr) state->unchecked->is_new = false;
    state->own_work = 0;
    state->borrowed.clear();
    state->borrowed_from = 0;
    state->id = platform::thread_id();
    state->serial = ++p.threads_seen;
    p.thread_key.set(state);
  }
  cached_scope_stack = state;
  errno = program_errno;
  return *state;
}

CUCTX_DETAIL_DEFINE mailbox& this_mailbox() { return static_cast<whole_process&>(this_process()).mail; }
CUCTX_DETAIL_DEFINE bool& is_ruling() { return this_thread().ruling; }
CUCTX_DETAIL_DEFINE std::uint64_t thread_serial() { return this_thread().serial; }

CUCTX_DETAIL_DEFINE shared_report investigate(const incident& i) {
  live_witness live(i);
  return run_pipeline(live);
}

CUCTX_DETAIL_COLD_END
