// Lists the places in a dump at which an exception is noted.
#pragma once

#include <algorithm>
#include <tuple>

#include "core.hpp"
#include "instruction.hpp"
#include "modules.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The debugger's numbers, and one for a trap, which has none.
namespace exception_code {
constexpr std::uint32_t thread_stack = 2, illegal_instruction = 4, out_of_range = 5, misaligned = 6,
                        address_space = 7, invalid_pc = 8, hardware_stack = 9, device_address = 10,
                        assertion = 12, illegal_address = 14, absent_block = 17, cluster_range = 18,
                        warp_stack = 35, trap = 0x10000;
}

struct exception_meaning {
  const char* name;
  int status;
};

inline exception_meaning meaning_of_exception(std::uint32_t code) {
  using namespace exception_code;
  switch (code) {
    case device_address:
    case illegal_address: return {"illegal-address", cuda_error::illegal_address};
    case out_of_range: return {"out-of-range-address", cuda_error::illegal_address};
    case misaligned: return {"misaligned-address", cuda_error::misaligned_address};
    case address_space: return {"invalid-address-space", cuda_error::invalid_address_space};
    case absent_block:
    case cluster_range: return {"cluster-address", cuda_error::launch_failure};
    case thread_stack:
    case warp_stack: return {"stack-overflow", cuda_error::illegal_address};
    case hardware_stack: return {"stack-overflow", cuda_error::stack_error};
    case illegal_instruction: return {"illegal-instruction", cuda_error::illegal_instruction};
    case invalid_pc: return {"invalid-pc", cuda_error::invalid_pc};
    case assertion: return {"assertion", cuda_error::assertion};
    case trap: return {"trap", cuda_error::launch_failure};
    default: return {"other", cuda_error::launch_failure};
  }
}

/// A warp with an exception, or a multiprocessor whose warp is gone.
struct stop {
  std::uint32_t exception = 0;
  std::uint64_t pc = 0;  ///< Of the instruction that raised it; 0 if not known.
  bool has_warp = false;
  row_of_dump<dumped_block> block{};
  row_of_dump<dumped_warp> warp{};
};

class stop_search {
 public:
  stop_search(core_dump& dump, loaded_modules& modules, const row_of_dump<dumped_device>& device)
      : dump_(dump), modules_(modules), arch_(static_cast<int>(device.major % 100 * 10 + device.minor % 10)) {
    for (const auto& unit : dump.rows<dumped_multiprocessor>(dump_part::multiprocessors, device.at))
      add(unit);
    if (stops.empty()) stops.swap(traps_);
    const auto key = [](const stop& s) {
      const std::uint32_t* index = s.block.index;
      return std::make_tuple(!s.has_warp, s.block.grid, index[2], index[1], index[0], s.warp.at.index);
    };
    std::sort(stops.begin(), stops.end(), [&](const stop& a, const stop& b) { return key(a) < key(b); });
  }

  int arch() const { return arch_; }

  /// By launch and block.
  std::vector<stop> stops;

 private:
  void add(const row_of_dump<dumped_multiprocessor>& unit) {
    const std::uint64_t pc = unit.has_error_pc != 0 ? unit.error_pc : 0;
    bool is_explained = unit.exception == 0;
    for (const auto& block : dump_.rows<dumped_block>(dump_part::blocks, unit.at)) {
      for (const auto& warp : dump_.rows<dumped_warp>(dump_part::warps, block.at)) {
        stop found{0, warp.has_error_pc != 0 ? warp.error_pc : 0, true, block, warp};
        std::uint64_t active_pc = 0;
        for (const auto& thread : dump_.rows<dumped_thread>(dump_part::threads, warp.at)) {
          if (found.exception == 0) found.exception = thread.exception;
          if ((warp.active >> thread.lane % 32 & 1U) != 0) active_pc = thread.pc;
        }
        if (found.exception == 0 && found.pc != 0) found.exception = unit.exception;
        if (found.exception == 0 && stops.empty()) look_for_trap(found, active_pc);
        // A warp that has taken the place of the guilty one gets its exception, but not its address.
        if (found.exception == 0 || (pc != 0 && found.pc == 0)) continue;
        is_explained = is_explained || found.pc == pc;
        stops.push_back(found);
      }
    }
    if (!is_explained) stops.push_back({unit.exception, pc});
  }

  /// A warp that has trapped stands at that instruction or at the next.
  void look_for_trap(stop found, std::uint64_t pc) {
    if (found.warp.is_broken == 0 || !instruction::is_known_for(arch_)) return;
    const loaded_code code = modules_.code_at(pc);
    for (const std::uint64_t place : {pc, pc - instruction::bytes}) {
      instruction i{{}, arch_};
      if (!code.bytes.read(place - code.start, i.words) || i.code() != op::breakpoint) continue;
      found.exception = exception_code::trap;
      found.pc = place;
      return traps_.push_back(found);
    }
  }

  core_dump& dump_;
  loaded_modules& modules_;
  int arch_;
  std::vector<stop> traps_;
};

CUCTX_DETAIL_COLD_END
