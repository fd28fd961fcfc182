// What a thread's registers held at the access, though the dump has them from later. A load often overwrites
// its own address, so what is gone is computed again from the instructions before it.
#pragma once

#include "arithmetic.hpp"
#include "core.hpp"
#include "flow.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// One thread, as the dump has it.
struct stopped_thread {
  byte_range registers, predicates, uniform_registers, uniform_predicates, parameters;
  dumped_grid grid;
  dumped_block block;
  dumped_thread thread;
};

class thread_at_access final : machine_inputs {
 public:
  thread_at_access(const stopped_thread& stopped, const control_flow& code, std::size_t access,
                   const stretch& since)
      : stopped_(stopped), code_(code), access_(access), since_(since), at_(access) {}

  /// Whether its predicates let it make the access.
  std::optional<bool> takes_part() {
    const instruction& i = code_[access_];
    is_known_ = true;
    const bool result =
        holds(i, instruction::guard) && (i.code() != op::copy_to_shared || holds(i, instruction::condition));
    return is_known_ ? std::optional<bool>(result) : std::nullopt;
  }

  std::optional<std::uint64_t> address(const addressing& a) {
    is_known_ = a.is_known;
    std::uint64_t sum = checked(a.base) * a.scale + checked(a.uniform);
    if (a.space == memory_space::global && a.base != reg::zero) sum += checked(a.base + 1) << 32U;
    sum += static_cast<std::uint64_t>(a.offset);
    if (!is_known_) return {};
    return a.space == memory_space::global ? sum : sum & 0xffffffffU;
  }

 private:
  static constexpr int most_steps = 4096;
  static constexpr int most_depth = 24;

  /// Where a register has survived and can be computed too, the two must agree.
  std::uint64_t checked(unsigned r) {
    const std::uint32_t value = in_register(r);
    if (!is_known_ || r == reg::zero) return value;
    const bool agrees = computed(r) == value || !is_known_;
    is_known_ = agrees;
    return value;
  }

  std::uint32_t unknown() override {
    is_known_ = false;
    return 0;
  }

  std::uint32_t word(const byte_range& bytes, std::uint64_t offset) {
    std::uint32_t value = 0;
    return bytes.read(offset, value) ? value : unknown();
  }

  std::uint32_t in_register(unsigned r) override {
    if (r == reg::zero || r == reg::truth) return r == reg::truth ? 1 : 0;
    bool survives = since_.changed[r] == 0;
    for (std::size_t at = at_; at < access_ && survives; ++at) survives = !code_[at].may_write(r);
    if (!survives) return computed(r);
    const std::uint64_t number = r;
    if (r < reg::uniform) return word(stopped_.registers, 4 * number);
    if (r < reg::predicate) return word(stopped_.uniform_registers, 4 * (number - reg::uniform));
    if (r < reg::uniform_predicate) return word(stopped_.predicates, 4 * (number - reg::predicate));
    return word(stopped_.uniform_predicates, 4 * (number - reg::uniform_predicate));
  }

  /// From the last instruction that wrote it, if that lies in the same straight run.
  std::uint32_t computed(unsigned r) {
    if (depth_ == most_depth) return unknown();
    const std::size_t reader = at_;
    ++depth_;
    std::optional<std::uint32_t> value;
    while (!value && is_known_ && code_.continues_block(at_) && ++steps_ < most_steps) {
      const instruction& writer = code_[--at_];
      if (!writer.may_write(r) || !holds(writer, instruction::guard)) continue;
      value = writer.result_count() != reg::count ? calculation(writer, *this).result_in(r) : unknown();
    }
    --depth_;
    at_ = reader;
    return value ? *value : unknown();
  }

  std::uint32_t constant(std::uint32_t offset) override {
    const dumped_grid& grid = stopped_.grid;
    if (offset >= grid.parameters_at) return word(stopped_.parameters, offset - grid.parameters_at);
    // Up to sm_90, the bank begins with the launch's shape.
    if (code_[access_].arch >= 100 || offset >= 24) return unknown();
    return offset < 12 ? grid.block[offset / 4] : grid.grid[offset / 4 - 3];
  }

  std::uint32_t special(unsigned number) override {
    constexpr unsigned thread_x = 0x21, block_x = 0x25;
    if (number - thread_x < 3) return stopped_.thread.index[number - thread_x];
    return number - block_x < 3 ? stopped_.block.index[number - block_x] : unknown();
  }

  const stopped_thread& stopped_;
  const control_flow& code_;
  std::size_t access_;
  const stretch& since_;
  std::size_t at_;  // Values are those just before this instruction.
  bool is_known_ = true;
  int depth_ = 0;
  int steps_ = 0;
};

CUCTX_DETAIL_COLD_END
