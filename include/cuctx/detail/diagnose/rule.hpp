// What every rule is made of.
#pragma once

#include "../model/operands.hpp"
#include "../model/statuses.hpp"

CUCTX_DETAIL_COLD_BEGIN

using rule = std::optional<hint> (*)(const evidence&);

inline std::optional<hint> found(confidence level, const char* id, std::string facts, std::string fix) {
  return hint{id, level, std::move(facts), std::move(fix)};
}

CUCTX_DETAIL_COLD_END
