// The little that cuctx knows of the machine code of sm_75 to sm_12x: what accesses memory, what branches,
// and which registers an instruction may change. NVIDIA doesn't document it; it follows nvdisasm's output.
#pragma once

#include "../../model/statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// One number for a register of any bank.
namespace reg {
constexpr unsigned stack_pointer = 1, zero = 255, uniform = 256, predicate = 512, uniform_predicate = 520,
                   count = 528, truth = predicate + 7;
}

/// The low 9 bits. Adding `uniform` to an arithmetic one gives its twin for uniform registers.
namespace op {
// clang-format off
constexpr int uniform = 0x80, move = 0x002, clear = 0x005, select = 0x007, compare = 0x00c, add3 = 0x010, shift_add = 0x011,
    logic = 0x012, funnel_shift = 0x019, multiply_add = 0x024, multiply_wide = 0x025, half_multiply_add = 0x031,
    add = 0x035, vector_add = 0x036, uniform_add_wide = 0x097, uniform_constant = 0x0b9, to_uniform = 0x0ca,
    special = 0x119, call_absolute = 0x143, call = 0x144, branch = 0x147, exit = 0x14d, ret = 0x150,
    breakpoint = 0x15c, load = 0x180, load_global = 0x181, constant = 0x182, load_local = 0x183,
    load_shared = 0x184, store = 0x185, store_global = 0x186, store_local = 0x187, store_shared = 0x188,
    atomic = 0x18a, swap = 0x18b, atomic_shared = 0x18c, swap_shared = 0x18d, reduce = 0x18e,
    real_atomic = 0x1a2, real_atomic_global = 0x1a3, real_reduce = 0x1a6, atomic_global = 0x1a8,
    swap_global = 0x1a9, new_uniform_constant = 0x1ac, copy_to_shared = 0x1ae, old_to_uniform = 0x1c2,
    uniform_special = 0x1c3;
// clang-format on
}  // namespace op

struct instruction {
  static constexpr std::uint64_t bytes = 16;
  static constexpr bool is_known_for(int arch) { return arch >= 75 && arch < 130; }

  std::uint64_t words[2];
  int arch;

  std::uint32_t bits(unsigned at, unsigned count) const {
    const std::uint64_t spill = at < 64 && at + count > 64 ? words[1] << (64 - at) : 0;
    return static_cast<std::uint32_t>((words[at / 64] >> at % 64 | spill) &
                                      ((std::uint64_t{1} << count) - 1));
  }
  bool bit(unsigned at) const { return bits(at, 1) != 0; }
  std::int64_t signed_bits(unsigned at, unsigned count) const {
    return std::int64_t{bits(at, count)} - (std::int64_t{bits(at + count - 1, 1)} << count);
  }

  int code() const { return static_cast<int>(bits(0, 9)); }
  bool is(std::initializer_list<int> codes) const { return is_one_of(code(), codes); }
  /// Says which of its operands is no plain register.
  unsigned form() const { return bits(9, 3); }

  bool is_uniform() const {
    return (code() >= 0x4a && code() < 0x60 && arch >= 120) ||
           (code() >= op::uniform && code() < op::to_uniform) ||
           is({0xcb, op::new_uniform_constant, op::uniform_special});
  }
  bool writes_uniform() const {
    return is_uniform() || is({op::to_uniform, 0xcc, op::old_to_uniform, 0x1c4});
  }
  /// Its code, or that of its twin for plain registers.
  int operation() const {
    return code() >= op::uniform && code() <= 0xa5 && code() != op::uniform_add_wide ? code() - op::uniform
                                                                                     : code();
  }

  unsigned uniform_at(unsigned at) const {
    const unsigned index = bits(at, arch >= 100 ? 8 : 6);
    return index == (arch >= 100 ? 255 : 63) ? reg::zero : reg::uniform + index;
  }
  unsigned register_at(unsigned at) const { return is_uniform() ? uniform_at(at) : bits(at, 8); }
  unsigned predicate_at(unsigned at) const {
    return bits(at, 3) == 7 ? reg::truth
                            : (is_uniform() ? reg::uniform_predicate : reg::predicate) + bits(at, 3);
  }
  unsigned result() const { return writes_uniform() ? uniform_at(16) : bits(16, 8); }

  // A predicate that is read has a fourth bit, which inverts it.
  static constexpr unsigned guard = 12, condition = 87;
  bool is_true(unsigned at) const { return bits(at, 4) == 7; }

  /// Whether the next instruction may follow it.
  bool goes_on() const {
    const bool leaves =
        is({op::exit, op::ret}) || (code() == op::branch && form() == 4 && bits(32, 2) == 0 && !bit(91));
    return !(leaves && is_true(guard) && is_true(condition));
  }
  bool jumps() const { return is({op::branch, op::call}); }
  bool jumps_anywhere() const { return is({0x149, 0x14a, 0x14c}); }
  /// In instructions, from the next one.
  std::int64_t distance() const {
    const std::int64_t upper = signed_bits(34, 30);
    return (arch >= 90 ? upper * 256 + bits(16, 8) : upper) / 4;
  }

  /// 0 if it is no load, store or atomic.
  unsigned access_bytes() const {
    constexpr unsigned char plain[8] = {1, 1, 2, 2, 4, 8, 16, 16};
    if (code() == op::copy_to_shared && arch >= 100) return plain[4 + bits(74, 2)];
    if (code() != op::constant &&
        ((code() >= op::load && code() <= op::store_shared) || code() == op::copy_to_shared))
      return plain[bits(73, 3)];
    if (is({op::real_atomic, op::real_atomic_global, op::real_reduce})) {
      constexpr unsigned char reals[16] = {4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8};
      return reals[bits(73, 4)];
    }
    if (!is_atomic()) return 0;
    constexpr unsigned char before_sm90[8] = {4, 4, 8, 4, 4, 8, 8, 0},
                            from_sm90[8] = {4, 4, 8, 8, 16, 0, 0, 0};
    const bool is_shared = is({op::atomic_shared, op::swap_shared});
    return (arch >= 90 || is_shared ? from_sm90 : before_sm90)[bits(73, 3)];
  }
  bool is_atomic() const {
    return (code() >= op::atomic && code() <= op::reduce) ||
           is({op::real_atomic, op::real_atomic_global, op::real_reduce, op::atomic_global, op::swap_global});
  }
  bool is_store() const { return code() >= op::store && code() <= op::store_shared; }
  /// Whether its warp can't go on for good without the answer.
  bool awaits_answer() const { return access_bytes() != 0 && result_count() != 0 && result() != reg::zero; }

  /// How many registers from `result()` it may write; `reg::count` if it may write any.
  unsigned result_count() const {
    // clang-format off
    if (is_store() || is({0x00b, 0x00c, 0x01c, 0x02a, 0x02d, 0x02e, 0x034, 0x053, 0x08c, 0x09c, 0x102, 0x118,
                          0x11a, 0x11b, 0x11d, 0x141, 0x142, 0x145, 0x146, op::branch, 0x148, op::exit, op::ret,
                          0x156, op::breakpoint, 0x15d, op::reduce, 0x18f, 0x192, op::real_reduce, 0x1ab,
                          op::copy_to_shared, 0x1af}))
      return 0;
    if (access_bytes() != 0) return (access_bytes() + 3) / 4;
    if (is({op::constant, op::uniform_constant, op::new_uniform_constant}))
      return bits(73, 3) <= 4 ? 1 : bits(73, 3) == 5 ? 2 : 4;
    if (operation() == op::move) return arch >= 100 && (bit(80) || form() == 2) ? 2 : 1;
    if (operation() == op::select || is({0x017, 0x085})) return arch >= 120 ? 2 : 1;
    if (code() == op::add) return arch >= 120 && bit(73) ? 2 : 1;
    if (is({op::clear, op::multiply_wide, 0x028, 0x029, 0x02b, op::uniform_add_wide, 0x0a5, 0x0cb, 0x110, 0x111,
            0x112, 0x113, 0x14e}))
      return 2;
    return is({0x003, 0x006, 0x008, 0x009, 0x00f, 0x010, 0x011, 0x012, 0x013, 0x016, 0x019, 0x01a, 0x020, 0x021,
               0x023, 0x024, 0x027, 0x030, 0x031, 0x032, 0x033, 0x036, 0x03e, 0x045, 0x046, 0x048, 0x04a, 0x051,
               0x055, 0x056, 0x05a, 0x086, 0x090, 0x091, 0x092, 0x096, 0x099, 0x09a, 0x0a4, 0x0bd, 0x0bf, 0x0ca,
               0x0cc, 0x100, 0x101, 0x104, 0x105, 0x106, 0x107, 0x108, 0x109, 0x119, 0x155, 0x189, 0x1a1, 0x1aa,
               0x1c2, 0x1c3, 0x1c4}) ? 1 : reg::count;
    // clang-format on
  }

  /// How many of the predicates at bits 81 and 84 it may write.
  unsigned predicate_count() const {
    // clang-format off
    if (is({0x00b, 0x00c, 0x00f, 0x010, 0x017, 0x01c, 0x02a, 0x034, 0x046, 0x048, 0x04a, 0x053, 0x085, 0x08c, 0x090,
            0x097, 0x09c}))
      return 2;
    return is({0x006, 0x011, 0x012, 0x024, 0x025, 0x027, 0x086, 0x091, 0x092, 0x0a4, 0x0a5, 0x0bd, 0x0ca, 0x100,
               0x102, 0x189, 0x1a1, 0x1aa, 0x1c2, op::load_global}) ||
           (code() == op::add && arch >= 120) || (is_atomic() && result_count() != 0) ? 1 : 0;
    // clang-format on
  }

  bool may_write(unsigned r) const {
    if (r == reg::zero || r == reg::truth) return false;
    const unsigned count = result_count();
    if (count == reg::count) return true;
    if (r < reg::predicate) return result() != reg::zero && r - result() < count;
    const unsigned predicates = predicate_count();
    return (predicates >= 1 && r == predicate_at(81)) || (predicates == 2 && r == predicate_at(84));
  }
};

/// What an instruction computes with.
struct machine_operand {
  enum class type : std::uint8_t { in_register, immediate, constant, unknown };

  type kind;
  std::uint32_t number;  ///< The register, the value, or the offset in constant bank 0.
  bool is_negated;

  /// The upper half of a pair.
  machine_operand upper() const {
    if (kind == type::immediate) return {kind, 0 - (number >> 31U), is_negated};
    const bool is_zero = kind == type::in_register && number == reg::zero;
    return {kind, is_zero ? number : number + (kind == type::constant ? 4 : 1), is_negated};
  }
};

/// The first, second or third, from 0. Only the slot at bit 32 holds anything but a register.
inline machine_operand operand_of(const instruction& i, int which) {
  using type = machine_operand::type;
  if (which == 0) return {type::in_register, i.register_at(24), i.bit(72)};
  const unsigned form = i.form();
  if ((which == 1) == (form == 2 || form == 3 || form == 7))
    return {type::in_register, i.register_at(64), i.bit(75)};
  if (form == 2 || form == 4) return {type::immediate, i.bits(32, 32), false};
  if (form == 3 || form == 5)
    return {i.bits(54, 5) == 0 && !i.bit(91) ? type::constant : type::unknown, i.bits(38, 16), i.bit(63)};
  return {type::in_register, form == 1 ? i.register_at(32) : i.uniform_at(32), i.bit(63)};
}

/// What a load of a constant reads, unless its offset is in a register or it is narrower than a word.
inline machine_operand constant_of(const instruction& i) {
  const bool is_new = i.code() == op::new_uniform_constant;
  const bool is_fixed = i.code() == op::uniform_constant
                            ? i.form() == 5 && !i.bit(91)
                            : i.register_at(24) == reg::zero && i.form() == (is_new ? 3 : 5);
  const bool is_plain = is_fixed && i.bits(54, 5) == 0 && i.bits(73, 3) >= 4;
  return {is_plain ? machine_operand::type::constant : machine_operand::type::unknown,
          is_new ? i.bits(37, 17) : i.bits(38, 16), false};
}

/// How a load, a store or an atomic forms its address: `base * scale + uniform + offset`.
struct addressing {
  memory_space space = memory_space::global;
  bool is_generic = false;  ///< The address decides the space.
  bool is_known = true;
  unsigned base = reg::zero;  ///< A pair for global and generic addresses.
  unsigned scale = 1;
  unsigned uniform = reg::zero;
  std::int64_t offset = 0;
};

inline addressing addressing_of(const instruction& i) {
  addressing a;
  a.base = i.bits(24, 8);
  a.offset = i.signed_bits(40, 24);
  if (i.is({op::load_local, op::store_local})) a.space = memory_space::local;
  if (i.is({op::load_shared, op::store_shared, op::atomic_shared, op::swap_shared})) {
    a.space = memory_space::shared;
    a.scale = i.bits(78, 2) == 0 ? 1 : 2U << i.bits(78, 2);
  }
  if (a.space != memory_space::global) {
    if (i.bit(91)) a.uniform = i.uniform_at(i.is({op::load_local, op::load_shared}) ? 32 : 64);
    return a;
  }
  a.is_generic = i.is({op::load, op::store, op::atomic, op::swap, op::real_atomic});
  // The uniform register is a part of the address, unless it is a descriptor of the cache's policy.
  a.is_known = !i.bit(91) || (i.arch >= 80 && (i.is_atomic() ? i.bit(71) || i.arch >= 100 : i.bit(76)));
  if (i.is({op::load, op::store}) && !i.bit(91)) a.offset = i.signed_bits(32, 32);
  if (i.code() == op::copy_to_shared) a.offset = i.signed_bits(32, 12);
  if (i.is_atomic() && i.bit(91) && i.arch >= 100) a.offset = i.signed_bits(40, 23);
  return a;
}

CUCTX_DETAIL_COLD_END
