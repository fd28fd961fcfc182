// What every rule is made of.
#pragma once

#include "../model/operands.hpp"
#include "../model/statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

using finding = std::optional<hint>;
using rule = finding (*)(const evidence&);

inline finding found(confidence level, const char* id, const word& facts, const word& fix) {
  return hint{id, level, std::string(facts.text), std::string(fix.text)};
}
inline finding proven(const char* id, const word& facts, const word& fix) {
  return found(confidence::proven, id, facts, fix);
}
inline finding likely(const char* id, const word& facts, const word& fix) {
  return found(confidence::likely, id, facts, fix);
}
inline finding possible(const char* id, const word& facts, const word& fix) {
  return found(confidence::possible, id, facts, fix);
}

constexpr confidence at_most(confidence limit, confidence level) { return level < limit ? limit : level; }

/// What `memory.bytes` measures. Pinned memory may be a registered part of a larger buffer.
inline const char* range_phrase(const memory_info& memory) {
  if (memory.kind == memory_info::type::pinned) return "a pinned range";
  return memory.virtual_range ? "a mapped range" : "an allocation";
}

/// One launch under examination, before it is made or after a fault.
struct suspect_launch {
  suspect_launch(const evidence& all, const launch_info& one)
      : e(all), launch(one), operands(operands_of(one)) {}

  bool checking() const { return e.occasion == occasion::before_launch; }
  /// A copy may use the host's memory and any device's, at any alignment.
  bool copies() const { return launch.kind == launch_kind::copy; }
  /// Whether a stray address could be what went wrong.
  bool address_matters() const {
    return checking() || cuda_code(e) == cuda_error::illegal_address ||
           cuda_code(e) == cuda_error::invalid_address_space;
  }

  /// Bad arguments prove misuse before a launch, but never that they caused a fault.
  confidence weigh(confidence level, const operand* o = nullptr) const {
    if (o != nullptr && o->link == operand::tie::in_scope) return confidence::possible;
    const bool direct =
        checking() && !launch.captured() && (o == nullptr || o->link == operand::tie::argument);
    return direct ? level : at_most(confidence::likely, level);
  }

  const evidence& e;
  const launch_info& launch;
  std::vector<operand> operands;
};

using operand_rule = finding (*)(const suspect_launch&, const operand&);
using argument_rule = finding (*)(const suspect_launch&);

CUCTX_DETAIL_COLD_END
