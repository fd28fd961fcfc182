// One launch under examination, before it is made or after a fault.
#pragma once

#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr confidence at_most(confidence limit, confidence level) { return level < limit ? limit : level; }

struct suspect_launch {
  suspect_launch(const evidence& all, const launch_info& one)
      : e(all), launch(one), operands(operands_of(one)) {}

  bool checking() const { return e.occasion == occasion::before_launch; }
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

using operand_rule = std::optional<hint> (*)(const suspect_launch&, const operand&);
using argument_rule = std::optional<hint> (*)(const suspect_launch&);

CUCTX_DETAIL_COLD_END
