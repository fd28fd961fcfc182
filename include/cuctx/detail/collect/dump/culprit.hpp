// Which thread of a warp made the bad access. The dump gives all of them the exception.
#pragma once

#include "registers.hpp"
#include "stops.hpp"

CUCTX_DETAIL_COLD_BEGIN

enum class address_state : std::uint8_t {
  good,
  bad,
  doubtful,  ///< CUDA knows of no allocation there, but a kernel may be able to use it.
};

/// Says what lies at a global address: the live driver, or a test.
struct address_map {
  virtual address_state state_of(std::uint64_t address) = 0;
};

/// What a stop proves.
struct culprit {
  /// The warp is the one that faulted. That of a store may have left its place to another.
  bool is_warp = false;
  std::optional<row_of_dump<dumped_thread>> thread;
  std::optional<std::uint64_t> address;  ///< In `space`.
  memory_space space = memory_space::global;
  bool is_later_pass = false;
  bool has_others = false;
  bool has_same_calls = true;  ///< At the stop as at the access.

  int weight() const { return address ? is_later_pass ? 3 : 4 : thread ? 2 : is_warp ? 1 : 0; }
};

class culprit_search {
 public:
  culprit_search(core_dump& dump, address_map& map, const stop& at, const row_of_dump<dumped_grid>& grid,
                 const dumped_context& context)
      : dump_(dump),
        map_(map),
        at_(at),
        grid_(grid),
        context_(context),
        threads_(dump.rows<dumped_thread>(dump_part::threads, at.warp.at)) {}

  /// For an exception that stops its warp at once.
  culprit among_active() const {
    culprit found;
    found.is_warp = true;
    int active = 0;
    for (const auto& thread : threads_) {
      if (!is_active(thread)) continue;
      if (++active == 1) found.thread = thread;
    }
    if (active > 1) found.thread.reset();
    return found;
  }

  /// The return addresses of its thread or, if that isn't known, those that all threads share.
  std::vector<std::uint64_t> calls_of(const culprit& who) const {
    if (!who.is_warp || !who.has_same_calls) return {};
    std::optional<std::vector<std::uint64_t>> common;
    for (const auto& thread : threads_) {
      if (who.thread && who.thread->lane != thread.lane) continue;
      std::vector<std::uint64_t> own;
      for (const dumped_call& call : dump_.rows<dumped_call>(dump_part::calls, thread.at))
        own.push_back(call.return_address);
      if (common && *common != own) return {};
      common = own;
    }
    return common.value_or(std::vector<std::uint64_t>());
  }

  /// For the load, store or atomic at `access`, in `code` that begins at `start`.
  culprit by_address(const control_flow& code, std::uint64_t start, std::size_t access) {
    const bool waits = code[access].awaits_answer();
    std::uint64_t pc = 0;
    for (const auto& thread : threads_) pc = is_active(thread) ? thread.pc : pc;
    const std::uint64_t halt = (pc - start) / instruction::bytes;
    const stretch since = code.between(access, halt);
    std::vector<culprit> bad;
    std::vector<culprit> open;
    for (const auto& thread : threads_) {
      culprit one{true, thread, {}, addressing_of(code[access]).space};
      address_state state = address_state::doubtful;
      if (since.follows_access && is_active(thread)) state = examine(one, code, access, since);
      if (since.follows_access && since.is_straight && !is_active(thread)) state = address_state::good;
      if (state != address_state::good) (state == address_state::bad ? bad : open).push_back(one);
    }
    // Some thread of a warp that waits did fault, so it may be known as the only one left.
    const bool is_only = waits && since.is_straight && bad.empty() && open.size() == 1;
    culprit found = is_only        ? open[0]
                    : !bad.empty() ? bad[0]
                                   : culprit{waits, {}, {}, addressing_of(code[access]).space};
    found.has_others = bad.size() > 1;
    found.has_same_calls = since.follows_access && !since.has_call;
    found.is_later_pass = (!waits || halt == access) && code.may_repeat(access);
    return found;
  }

 private:
  static constexpr std::uint64_t window_bytes = 1U << 24U;

  bool is_active(const dumped_thread& thread) const {
    return (at_.warp.active >> thread.lane % 32 & 1U) != 0;
  }

  address_state examine(culprit& one, const control_flow& code, std::size_t access, const stretch& since) {
    const auto& thread = *one.thread;
    const stopped_thread stopped{dump_.content(dump_part::registers, thread.at),
                                 dump_.content(dump_part::predicates, thread.at),
                                 dump_.content(dump_part::uniform_registers, at_.warp.at),
                                 dump_.content(dump_part::uniform_predicates, at_.warp.at),
                                 dump_.content(dump_part::parameters, grid_.at),
                                 grid_,
                                 at_.block,
                                 thread};
    thread_at_access then(stopped, code, access, since);
    const std::optional<bool> takes_part = then.takes_part();
    if (takes_part && !*takes_part) return address_state::good;
    const addressing how = addressing_of(code[access]);
    one.address = then.address(how);
    if (!one.address) return address_state::doubtful;
    if (how.is_generic) {
      enter_window(one, context_.shared_window, memory_space::shared);
      enter_window(one, context_.local_window, memory_space::local);
    }
    const address_state state = state_of(one, code[access].access_bytes());
    return state == address_state::bad && !takes_part ? address_state::doubtful : state;
  }

  static void enter_window(culprit& one, std::uint64_t start, memory_space space) {
    if (one.space != memory_space::global || start == 0 || *one.address - start >= window_bytes) return;
    one.space = space;
    *one.address -= start;
  }

  address_state state_of(culprit& one, unsigned bytes) const {
    std::uint64_t& address = *one.address;
    const auto judged = [](bool is_bad) { return is_bad ? address_state::bad : address_state::good; };
    // In a cluster, a shared address begins with its block's rank.
    const std::uint64_t blocks = std::uint64_t{grid_.cluster[0]} * grid_.cluster[1] * grid_.cluster[2];
    if (one.space == memory_space::shared && address / window_bytes < blocks) address %= window_bytes;
    if (at_.exception == exception_code::misaligned) return judged(address % bytes != 0);
    if (one.space == memory_space::global) return map_.state_of(address);
    if (one.space == memory_space::local)
      return address >= window_bytes ? address_state::bad : address_state::doubtful;
    if (at_.warp.shared_bytes == 0) return address_state::doubtful;
    return judged(address + bytes > at_.warp.shared_bytes);
  }

  core_dump& dump_;
  address_map& map_;
  const stop& at_;
  const row_of_dump<dumped_grid>& grid_;
  const dumped_context& context_;
  std::vector<row_of_dump<dumped_thread>> threads_;
};

CUCTX_DETAIL_COLD_END
