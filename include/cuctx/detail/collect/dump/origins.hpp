// Which of a kernel's parameters an address may have been computed from. It takes only the code, so it works
// when the warp is gone.
#pragma once

#include "flow.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Follows the upper half of the address back through moves and sums. A factor is an index, not a pointer.
class origin_search {
 public:
  origin_search(const control_flow& code, std::size_t access, unsigned base)
      : code_(code), access_(access), guarded_from_(access) {
    const unsigned guard = code[access].predicate_at(instruction::guard);
    while (code.continues_block(guarded_from_) && !code[guarded_from_ - 1].may_write(guard)) --guarded_from_;
    follow({machine_operand::type::in_register, base + 1, false}, access);
    while (!open_.empty() && ++steps_ < most_steps) {
      const wanted next = open_.back();
      open_.pop_back();
      has_choice_ = has_choice_ || (next.before != 0 && !code_.continues_block(next.before));
      code_.each_predecessor(next.before, [&](std::size_t at) { look_at(at, next.r); });
    }
    // The kernel may have chosen null, a variable or a pointer from memory in a parameter's place.
    if (!open_.empty() || (has_choice_ && has_other_source_)) offsets.clear();
  }

  /// In constant bank 0, of the 8 bytes that may be the pointer.
  std::vector<std::uint32_t> offsets;

 private:
  static constexpr std::size_t most_steps = 1U << 20U;
  struct wanted {
    unsigned r;
    std::size_t before;
  };

  void follow(const machine_operand& o, std::size_t before) {
    has_other_source_ = has_other_source_ || o.kind == machine_operand::type::unknown;
    if (o.kind == machine_operand::type::constant && o.number % 8 == 4) {
      for (const std::uint32_t known : offsets) {
        if (known == o.number - 4) return;
      }
      offsets.push_back(o.number - 4);
    }
    if (o.kind != machine_operand::type::in_register || o.number == reg::zero || o.number >= reg::predicate)
      return;
    seen_[o.number].resize(code_.size());
    if (std::exchange(seen_[o.number][before], char{1}) == 0) open_.push_back({o.number, before});
  }

  static bool gives_number(const instruction& i) {
    const auto is_number = [&](int which) {
      const machine_operand o = operand_of(i, which);
      return o.kind == machine_operand::type::immediate ||
             (o.kind == machine_operand::type::in_register && o.number == reg::zero);
    };
    switch (i.operation()) {
      case op::move: return is_number(1);
      case op::select: return is_number(0) || is_number(1);
      case op::multiply_add: return is_number(0) && is_number(2);
      default: return i.is({op::clear, op::half_multiply_add});
    }
  }

  void look_at(std::size_t at, unsigned r) {
    const instruction& i = code_[at];
    // What cuctx can't read, such as a call or a matrix product, seldom touches a pointer that is in use.
    const bool writes = i.result_count() != reg::count && i.may_write(r);
    const bool runs_with_access = at >= guarded_from_ && at < access_ &&
                                  i.bits(instruction::guard, 4) == code_[access_].bits(instruction::guard, 4);
    const bool may_skip = !i.is_true(instruction::guard) && !runs_with_access;
    // A function that follows the usual convention returns its result in the first registers.
    if (i.code() == op::call_absolute && r >= 4 && r < 8) has_choice_ = has_other_source_ = true;
    if (!writes || may_skip) follow({machine_operand::type::in_register, r, false}, at);
    if (!writes) return;
    has_choice_ = has_choice_ || i.operation() == op::select || may_skip;
    has_other_source_ = has_other_source_ || i.access_bytes() != 0 || gives_number(i);
    const unsigned half = r - i.result();
    const auto follow_each = [&](std::initializer_list<int> operands) {
      for (const int which : operands)
        follow(half == 0 ? operand_of(i, which) : operand_of(i, which).upper(), at);
    };
    switch (i.operation()) {
      case op::move:
      case op::shift_add: return follow_each({1});
      case op::select: return follow_each({0, 1});
      case op::add: return i.arch >= 120 ? follow_each({0, 1}) : void();
      case op::add3:
      case op::uniform_add_wide: return follow_each({0, 1, 2});
      case op::multiply_wide: return follow_each({2});
      case op::multiply_add:
        return i.form() == 4 && i.bits(32, 32) == 1 ? follow_each({0, 2}) : follow_each({2});
      case op::to_uniform:
      case op::old_to_uniform: return follow_each({0});
      case op::constant:
      case op::uniform_constant:
      case op::new_uniform_constant: return follow_constant(at, half);
      default: return;
    }
  }

  /// Under -G, a part of the offset comes in a register that was set just before.
  void follow_constant(std::size_t at, unsigned half) {
    instruction load = code_[at];
    std::uint32_t more = 4 * half;
    if (load.code() == op::constant && code_.continues_block(at) && code_[at - 1].code() == op::move &&
        code_[at - 1].result() == load.register_at(24)) {
      const machine_operand part = operand_of(code_[at - 1], 1);
      const bool is_number = part.kind == machine_operand::type::immediate;
      if (!is_number && (part.kind != machine_operand::type::in_register || part.number != reg::zero)) return;
      more += is_number ? part.number : 0;
      load.words[0] |= std::uint64_t{reg::zero} << 24U;
    }
    follow({constant_of(load).kind, constant_of(load).number + more, false}, at);
  }

  const control_flow& code_;
  std::size_t access_;
  std::size_t guarded_from_;  // From here on, the access's predicate has its last value.
  std::vector<std::vector<char>> seen_ = std::vector<std::vector<char>>(reg::predicate);
  std::vector<wanted> open_;
  std::size_t steps_ = 0;
  bool has_choice_ = false;
  bool has_other_source_ = false;
};

CUCTX_DETAIL_COLD_END
