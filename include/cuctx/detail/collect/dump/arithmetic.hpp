// Computes what an integer instruction gave, from what it was given. Only what goes into addresses is here.
#pragma once

#include "instruction.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// What one thread had just before an instruction. A value that isn't known reads as 0, and is remembered.
struct machine_inputs {
  virtual std::uint32_t in_register(unsigned r) = 0;
  virtual std::uint32_t constant(std::uint32_t offset) = 0;
  virtual std::uint32_t special(unsigned number) = 0;
  virtual std::uint32_t unknown() = 0;

  bool holds(const instruction& i, unsigned at) {
    return (in_register(i.predicate_at(at)) != 0) != i.bit(at + 3);
  }
};

class calculation {
 public:
  calculation(const instruction& i, machine_inputs& in) : i_(i), in_(in) {}

  /// `r` is a register or a predicate that the instruction writes.
  std::uint32_t result_in(unsigned r) {
    if (r >= reg::predicate) return i_.operation() == op::compare ? comparison(r) : carry_out();
    const unsigned half = r - i_.result();
    if (i_.is({op::constant, op::uniform_constant, op::new_uniform_constant})) {
      machine_operand source = constant_of(i_);
      source.number += 4 * half;
      return value(source);
    }
    return static_cast<std::uint32_t>(whole() >> (half == 0 ? 0U : 32U));
  }

 private:
  static constexpr unsigned with_carry = 74;

  std::uint32_t value(const machine_operand& o) {
    switch (o.kind) {
      case machine_operand::type::in_register: return in_.in_register(o.number);
      case machine_operand::type::immediate: return o.number;
      case machine_operand::type::constant: return in_.constant(o.number);
      default: return in_.unknown();
    }
  }
  std::uint64_t narrow(int which) { return value(operand_of(i_, which)); }
  std::uint64_t wide(int which) {
    return narrow(which) | std::uint64_t{value(operand_of(i_, which).upper())} << 32U;
  }
  static std::uint64_t extended(std::uint64_t word) { return (word ^ 0x80000000U) - 0x80000000U; }

  /// The upper half of a difference takes the complement: its 1 comes with the carry.
  std::uint64_t term(int which) {
    const std::uint64_t given = narrow(which);
    return !operand_of(i_, which).is_negated ? given : (given ^ 0xffffffffU) + (i_.bit(with_carry) ? 0 : 1);
  }
  std::uint64_t wide_term(int which) {
    return operand_of(i_, which).is_negated ? 0 - wide(which) : wide(which);
  }
  std::uint64_t carry_in(unsigned at) { return i_.bit(with_carry) && in_.holds(i_, at) ? 1 : 0; }

  std::uint32_t carry_out() {
    const bool has_one =
        i_.operation() == op::shift_add || (i_.operation() == op::add3 && i_.bits(84, 3) == 7);
    return !has_one ? in_.unknown() : whole() >> 32U != 0 ? 1 : 0;
  }

  /// That of upper halves takes the result of the lower ones where they are equal.
  std::uint32_t comparison(unsigned r) {
    if (r != i_.predicate_at(81) || i_.arch >= 120 || i_.bits(74, 2) > 1) return in_.unknown();
    const std::uint64_t sign = i_.bit(73) ? 0x80000000U : 0;
    const std::uint64_t a = narrow(0) ^ sign, b = narrow(1) ^ sign;
    const bool holds = i_.bit(72) && a == b ? in_.holds(i_, 68) : i_.bit(a < b ? 76 : a == b ? 77 : 78);
    const bool other = in_.holds(i_, instruction::condition);
    return (i_.bit(74) ? holds || other : holds && other) ? 1 : 0;
  }

  std::uint64_t whole() {
    switch (i_.operation()) {
      case op::move: return i_.result_count() == 1 ? narrow(1) : i_.form() != 2 ? wide(1) : in_.unknown();
      case op::clear: return i_.bits(72, 8) == reg::zero ? 0 : in_.unknown();
      case op::special:
      case op::uniform_special: return in_.special(i_.bits(72, 8));
      case op::select:
        return i_.arch >= 120 ? in_.unknown() : narrow(in_.holds(i_, instruction::condition) ? 0 : 1);
      case op::add3: return term(0) + term(1) + term(2) + carry_in(instruction::condition) + carry_in(77);
      case op::vector_add: return i_.bits(72, 8) == 0 ? narrow(0) + term(1) : in_.unknown();
      case op::uniform_add_wide:
        return i_.bit(with_carry) ? in_.unknown() : wide_term(0) + wide_term(1) + wide_term(2);
      case op::add:
        if (i_.arch < 120) return literal();
        return i_.bit(73) && !i_.bit(with_carry) ? wide_term(0) + wide_term(1) : in_.unknown();
      case op::half_multiply_add: return literal();
      case op::multiply_add: return narrow(0) * narrow(1) + term(2) + carry_in(instruction::condition);
      case op::multiply_wide: return product();
      case op::shift_add: return shifted_sum();
      case op::funnel_shift: return shifted();
      case op::logic: return combined();
      default: return in_.unknown();
    }
  }

  /// The compiler also loads a number as -0 × 0 + a pair of halves.
  std::uint64_t literal() {
    const bool is_literal =
        i_.form() == 2 && i_.bits(24, 8) == reg::zero && i_.bits(64, 8) == reg::zero && i_.bits(72, 16) == 1;
    return is_literal ? i_.bits(32, 32) : in_.unknown();
  }

  std::uint64_t product() {
    if (i_.bit(with_carry) || i_.form() == 2) return in_.unknown();
    return (i_.bit(73) ? extended(narrow(0)) * extended(narrow(1)) : narrow(0) * narrow(1)) + wide_term(2);
  }

  std::uint64_t shifted_sum() {
    if (i_.bit(72)) return in_.unknown();
    const bool is_upper = i_.bit(80);
    const std::uint64_t pair = !is_upper    ? narrow(0)
                               : i_.bit(73) ? extended(narrow(0))
                                            : narrow(0) | narrow(2) << 32U;
    const auto part = static_cast<std::uint32_t>(pair << i_.bits(75, 5) >> (is_upper ? 32U : 0U));
    const bool is_plain = i_.form() == 2 || !operand_of(i_, 1).is_negated;
    return part + (is_plain ? narrow(1) : term(1)) + carry_in(instruction::condition);
  }

  std::uint64_t shifted() {
    const std::uint64_t count = narrow(1);
    if (count >= 32) return in_.unknown();
    const bool is_right = i_.bit(76), is_upper = i_.bit(80), is_signed = !i_.bit(73);
    // Only the halves that reach the result need be known.
    if (!is_right && !is_upper) return narrow(0) << count;
    if (is_right && is_upper) return (is_signed ? extended(narrow(2)) : narrow(2)) >> count;
    const std::uint64_t pair = narrow(0) | narrow(2) << 32U;
    return is_right ? pair >> count : pair << count >> 32U;
  }

  std::uint64_t combined() {
    const std::uint64_t a = narrow(0), b = narrow(1), c = narrow(2);
    std::uint64_t result = 0;
    for (unsigned row = 0; row < 8; ++row) {
      if (i_.bit(72 + row))
        result |= ((row & 4U) != 0 ? a : ~a) & ((row & 2U) != 0 ? b : ~b) & ((row & 1U) != 0 ? c : ~c);
    }
    return result;
  }

  const instruction& i_;
  machine_inputs& in_;
};

CUCTX_DETAIL_COLD_END
