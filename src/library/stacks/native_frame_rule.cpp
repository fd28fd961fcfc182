#include "native_frame_rule.hpp"

#include <cstring>
#include <iterator>
#include <string_view>

namespace library {

struct unwind_bases {
  void* text;
  void* data;
  void* function;
};
// libgcc exports it, but has it in no header.
extern "C" const void* _Unwind_Find_FDE(void*, unwind_bases*);  // NOLINT(bugprone-reserved-identifier)

namespace {

using ending = frame_rule::ending;
using keeping = frame_rule::keeping;

/// DWARF's numbers for the registers of x86-64.
enum column : std::uint64_t { frame_pointer = 6, stack_pointer = 7, return_address = 16 };

/// DW_CFA_*. The last three have an operand in their low six bits.
enum instruction : std::uint8_t {
  nop = 0x00,
  advance_loc1 = 0x02,
  advance_loc2 = 0x03,
  advance_loc4 = 0x04,
  offset_extended = 0x05,
  restore_extended = 0x06,
  undefined = 0x07,
  same_value = 0x08,
  in_register = 0x09,
  remember_state = 0x0a,
  restore_state = 0x0b,
  def_cfa = 0x0c,
  def_cfa_register = 0x0d,
  def_cfa_offset = 0x0e,
  def_cfa_expression = 0x0f,
  expression = 0x10,
  offset_extended_sf = 0x11,
  args_size = 0x2e,
  advance_loc = 0x40,
  offset = 0x80,
  restore = 0xc0,
};

/// One entry of .eh_frame, after its length.
class entry_reader {
 public:
  explicit entry_reader(const void* entry) : at(static_cast<const char*>(entry)) {
    const auto length = fixed<std::uint32_t>();
    end = at + length;
  }

  template <class Number>
  Number fixed() {
    Number number;
    std::memcpy(&number, at, sizeof number);
    at += sizeof number;
    return number;
  }

  /// LEB128.
  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      if (shift < 64) value |= std::uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return value;
    }
  }

  std::int64_t signed_number() {
    const char* start = at;
    std::uint64_t value = number();
    const auto bits = 7 * (at - start);
    if (bits < 64 && (at[-1] & 0x40) != 0) value |= UINT64_MAX << bits;
    return static_cast<std::int64_t>(value);
  }

  /// False for an encoding that compilers don't use.
  bool skip_pointer(std::uint8_t encoding) {
    const int form = encoding & 7;
    at += form == 3 ? 4 : 8;
    return (form == 0 || form == 3 || form == 4) && (encoding & 0x70) <= 0x10;
  }

  /// False for any other expression than the frame pointer plus `offset`, with DW_OP_deref if `is_read`.
  bool frame_pointer_plus(std::int64_t& offset, bool is_read) {
    constexpr std::uint8_t breg0 = 0x70, deref = 0x06;
    const std::uint64_t length = number();
    const char* after = at + length;
    if (length < 2 || fixed<std::uint8_t>() != breg0 + frame_pointer) return false;
    offset = signed_number();
    return (!is_read || (at < after && fixed<std::uint8_t>() == deref)) && at == after;
  }

  const char* at;
  const char* end;
};

struct register_rule {
  enum { untouched, saved, saved_at_frame_pointer, lost, elsewhere } state = untouched;
  std::int64_t offset = 0;
};

struct row {
  std::uint64_t base = 0;
  std::int64_t base_offset = 0;
  bool is_stored = false;  ///< Then `stored_offset` counts in place of those two.
  std::int64_t stored_offset = 0;
  register_rule registers[return_address + 1];
};

/// Follows the instructions up to one call, and gives up at any that it doesn't know, such as the
/// expressions of a signal's frame.
class interpreter {
 public:
  interpreter(std::uint64_t target, std::int64_t data_factor) : target_(target), data_factor_(data_factor) {}

  bool run(entry_reader common, entry_reader own) {
    if (!run(common)) return false;
    initial_ = now_;
    return run(own);
  }

  frame_rule rule() const {
    const register_rule& back = now_.registers[return_address];
    if (back.state == register_rule::lost) return {ending::outermost};
    if (back.state != register_rule::saved || back.offset != -8 ||
        now_.registers[stack_pointer].state != register_rule::untouched ||
        (!now_.is_stored && now_.base != stack_pointer && now_.base != frame_pointer))
      return {};
    const register_rule& pointer = now_.registers[frame_pointer];
    frame_rule found{now_.base == stack_pointer ? ending::from_stack_pointer : ending::from_frame_pointer,
                     now_.base_offset, keeping::unknown, pointer.offset};
    if (now_.is_stored) found = {ending::stored, now_.stored_offset, keeping::unknown, pointer.offset};
    if (now_.is_stored && pointer.state == register_rule::saved_at_frame_pointer)
      found.frame_pointer = keeping::saved_at_frame_pointer;
    if (pointer.state == register_rule::untouched) found.frame_pointer = keeping::untouched;
    if (pointer.state == register_rule::saved) found.frame_pointer = keeping::saved;
    return found;
  }

 private:
  bool run(entry_reader& in) {
    while (in.at < in.end && place_ < target_)
      if (!step(in)) return false;
    return true;
  }

  bool step(entry_reader& in) {
    const auto code = in.fixed<std::uint8_t>();
    const std::uint64_t operand = code & 0x3fu;
    switch (code >= advance_loc ? code & 0xc0 : code) {
      case nop: break;
      case args_size: in.number(); break;
      case advance_loc: place_ += operand; break;
      case advance_loc1: place_ += in.fixed<std::uint8_t>(); break;
      case advance_loc2: place_ += in.fixed<std::uint16_t>(); break;
      case advance_loc4: place_ += in.fixed<std::uint32_t>(); break;
      case offset: save(operand, in, false); break;
      case offset_extended: save(in.number(), in, false); break;
      case offset_extended_sf: save(in.number(), in, true); break;
      case restore: return reset(operand);
      case restore_extended: return reset(in.number());
      case undefined: set(in.number(), {register_rule::lost}); break;
      case same_value: set(in.number(), {}); break;
      case in_register:
        set(in.number(), {register_rule::elsewhere});
        in.number();
        break;
      case expression: return save_at_frame_pointer(in);
      case def_cfa_expression: return now_.is_stored = in.frame_pointer_plus(now_.stored_offset, true);
      case def_cfa: set_base(in.number()); [[fallthrough]];
      case def_cfa_offset: now_.base_offset = static_cast<std::int64_t>(in.number()); break;
      case def_cfa_register: set_base(in.number()); break;
      case remember_state:
        if (depth_ == std::size(remembered_)) return false;
        remembered_[depth_++] = now_;
        break;
      case restore_state:
        if (depth_ == 0) return false;
        now_ = remembered_[--depth_];
        break;
      default: return false;
    }
    return true;
  }

  void set(std::uint64_t index, register_rule rule) {
    if (index <= return_address) now_.registers[index] = rule;
  }

  void set_base(std::uint64_t index) {
    now_.base = index;
    now_.is_stored = false;
  }

  bool save_at_frame_pointer(entry_reader& in) {
    const std::uint64_t index = in.number();
    register_rule rule{register_rule::saved_at_frame_pointer};
    if (!in.frame_pointer_plus(rule.offset, false)) return false;
    set(index, rule);
    return true;
  }

  void save(std::uint64_t index, entry_reader& in, bool is_signed) {
    const std::int64_t steps = is_signed ? in.signed_number() : static_cast<std::int64_t>(in.number());
    set(index, {register_rule::saved, steps * data_factor_});
  }

  /// DWARF goes back to the register's first rule, and libgcc to none. They must agree.
  bool reset(std::uint64_t index) {
    set(index, {});
    return index > return_address || initial_.registers[index].state == register_rule::untouched;
  }

  std::uint64_t target_;
  std::int64_t data_factor_;
  std::uint64_t place_ = 0;
  row now_;
  row initial_;
  row remembered_[2];
  std::size_t depth_ = 0;
};

}  // namespace

frame_rule rule_at(std::uintptr_t address) noexcept {
  unwind_bases bases{};
  const void* entry = _Unwind_Find_FDE(reinterpret_cast<void*>(address - 1), &bases);
  if (entry == nullptr) return {};
  entry_reader own(entry);
  const char* link = own.at;
  entry_reader common(link - own.fixed<std::uint32_t>());

  if (common.fixed<std::uint32_t>() != 0) return {};
  const auto version = common.fixed<std::uint8_t>();
  const std::string_view extras = common.at;
  common.at += extras.size() + 1;
  if ((version != 1 && version != 3) || extras.substr(0, 1) != "z" || common.number() != 1) return {};
  const std::int64_t data_factor = common.signed_number();
  if (common.number() != return_address) return {};

  common.number();
  std::uint8_t encoding = 0;
  for (const char extra : extras.substr(1)) {
    const auto value = common.fixed<std::uint8_t>();
    if (extra == 'R') encoding = value;
    if (extra == 'P' ? !common.skip_pointer(value) : extra != 'R' && extra != 'L') return {};
  }

  // The function's start, its length, and the place of its exception tables.
  if (!own.skip_pointer(encoding)) return {};
  own.skip_pointer(encoding);
  const std::uint64_t skipped = own.number();
  own.at += skipped;

  interpreter rows(address - reinterpret_cast<std::uintptr_t>(bases.function), data_factor);
  return rows.run(common, own) ? rows.rule() : frame_rule{};
}

}  // namespace library
