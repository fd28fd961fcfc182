// Which of a kernel's parameters an address may have been computed from. It takes only the code, so it works
// when the warp is gone.
#pragma once

#include "flow.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Follows the upper half of the address back through moves and sums. A factor is an index, not a pointer.
class origin_search {
 public:
  origin_search(const control_flow& code, std::size_t access, unsigned base) : code_(code) {
    follow({machine_operand::type::in_register, base + 1, false}, access);
    while (!open_.empty() && ++steps_ < most_steps) {
      const wanted next = open_.back();
      open_.pop_back();
      has_choice_ = has_choice_ || (next.before != 0 && !code_.continues_block(next.before));
      code_.each_predecessor(next.before, [&](std::size_t at) { look_at(at, next.r); });
    }
    // The kernel may have chosen a pointer from memory in a parameter's place.
    if (!open_.empty() || (has_choice_ && has_load_)) offsets.clear();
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

  void look_at(std::size_t at, unsigned r) {
    const instruction& i = code_[at];
    // What cuctx can't read, such as a call or a matrix product, seldom touches a pointer that is in use.
    const bool writes = i.result_count() != reg::count && i.may_write(r);
    if (!writes || !i.is_true(instruction::guard)) follow({machine_operand::type::in_register, r, false}, at);
    if (!writes) return;
    has_choice_ = has_choice_ || i.operation() == op::select || !i.is_true(instruction::guard);
    has_load_ = has_load_ || i.access_bytes() != 0;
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
      case op::new_uniform_constant:
        return follow({constant_of(i).kind, constant_of(i).number + 4 * half, false}, at);
      default: return;
    }
  }

  const control_flow& code_;
  std::vector<std::vector<char>> seen_ = std::vector<std::vector<char>>(reg::predicate);
  std::vector<wanted> open_;
  std::size_t steps_ = 0;
  bool has_choice_ = false;
  bool has_load_ = false;
};

CUCTX_DETAIL_COLD_END
