// Which instructions of a function may run between two of them.
#pragma once

#include "../elf.hpp"
#include "instruction.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A warp stops some time after the access that faults. This is what it may have run meanwhile.
struct stretch {
  bool follows_access = false;  ///< No thread comes to the stop but through the access.
  bool is_straight = true;      ///< Nothing in it parts the threads.
  bool has_call = false;
  std::vector<char> changed = std::vector<char>(reg::count);
};

class control_flow {
 public:
  static constexpr std::size_t most_instructions = 1U << 18U;

  /// It stays empty if the code is too long, or may jump to any place.
  control_flow(byte_range code, int arch) {
    if (code.size() / instruction::bytes > most_instructions) return;
    for (instruction i{{}, arch}; code.read(code_.size() * instruction::bytes, i.words);) {
      if (i.jumps_anywhere()) {
        code_.clear();
        return;
      }
      code_.push_back(i);
    }
    first_jump_.resize(size(), none);
    next_jump_.resize(size(), none);
    for (std::size_t at = 0; at < size(); ++at) {
      if (target_of(at) != none) next_jump_[at] = std::exchange(first_jump_[target_of(at)], at);
    }
  }

  std::size_t size() const { return code_.size(); }
  const instruction& operator[](std::size_t at) const { return code_[at]; }

  /// Whether only the instruction before it leads there.
  bool continues_block(std::size_t at) const { return falls_into(at) && first_jump_[at] == none; }

  template <class Visit>
  void each_predecessor(std::size_t at, Visit visit) const {
    if (falls_into(at)) visit(at - 1);
    for (std::size_t jump = first_jump_[at]; jump != none; jump = next_jump_[jump]) visit(jump);
  }

  /// Whether a thread may come to it again: in a loop, or in another call of its function.
  bool may_repeat(std::size_t access) const {
    const std::vector<char> after = reached_from(access, false);
    for (std::size_t at = 0; at < size(); ++at) {
      if (after[at] != 0 && code_[at].code() == op::ret) return true;
    }
    return reached_from(access, true)[access] != 0;
  }

  /// From the last time that `access` ran until `stop`, which hasn't.
  stretch between(std::size_t access, std::size_t stop) const {
    stretch found;
    if (access >= size() || stop >= size()) return found;
    found.follows_access = true;
    if (stop == access) return found;
    std::vector<char> seen(size());
    for (std::vector<std::size_t> open{stop}; !open.empty() && found.follows_access;) {
      const std::size_t at = open.back();
      open.pop_back();
      found.follows_access = at != 0 && (falls_into(at) || first_jump_[at] != none);
      each_predecessor(at, [&](std::size_t before) {
        if (std::exchange(seen[before], char{1}) == 0 && before != access) open.push_back(before);
      });
    }
    for (std::size_t at = 0; at < size() && found.follows_access; ++at) {
      if (seen[at] != 0) add(code_[at], found);
    }
    return found;
  }

 private:
  static constexpr std::size_t none = ~std::size_t{0};

  bool falls_into(std::size_t at) const { return at != 0 && code_[at - 1].goes_on(); }

  std::size_t target_of(std::size_t at) const {
    const std::size_t target = at + 1 + static_cast<std::size_t>(code_[at].distance());
    return code_[at].jumps() && target < size() ? target : none;
  }

  std::vector<char> reached_from(std::size_t start, bool enters_calls) const {
    std::vector<char> seen(size());
    for (std::vector<std::size_t> open{start}; !open.empty();) {
      const std::size_t at = open.back();
      open.pop_back();
      const std::size_t target = enters_calls || code_[at].code() != op::call ? target_of(at) : none;
      for (const std::size_t next : {code_[at].goes_on() ? at + 1 : none, target}) {
        if (next < size() && std::exchange(seen[next], char{1}) == 0) open.push_back(next);
      }
    }
    return seen;
  }

  static void add(const instruction& i, stretch& to) {
    to.is_straight = to.is_straight && !i.jumps() && i.code() != op::exit;
    to.has_call = to.has_call || i.is({op::call, op::call_absolute});
    const unsigned count = i.result_count();
    const unsigned first = count == reg::count ? 0 : i.result();
    for (unsigned r = first; r < first + count && r < reg::count; ++r) to.changed[r] = 1;
    if (i.predicate_count() >= 1) to.changed[i.predicate_at(81)] = 1;
    if (i.predicate_count() == 2) to.changed[i.predicate_at(84)] = 1;
  }

  std::vector<instruction> code_;
  std::vector<std::size_t> first_jump_;  // To each instruction.
  std::vector<std::size_t> next_jump_;   // To the same place as this one.
};

CUCTX_DETAIL_COLD_END
