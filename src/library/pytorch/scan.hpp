// A fault loses the device's memory, so a small kernel looks for a bad index just before PyTorch's own does.
#pragma once

#include <vector>

#include "scan_plan.hpp"

namespace library {

struct bad_value {
  scan_plan plan;
  std::uint64_t position;
  std::int64_t bits;
};

/// From now on, the watch of this library scans ahead of the launches that it knows.
void scan_launches();

/// The first in each tensor of the launch with this `launch_info::order`.
std::vector<bad_value> bad_values_of(std::uint64_t order);

}  // namespace library
