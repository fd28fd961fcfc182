// What a record keeps of its call stack. All of it is interned, and never freed.
#pragma once

#include <vector>

#include "counts.hpp"
#include "python_stack.hpp"

namespace library {

struct python_path {
  std::vector<const python_place*> places;
  bool is_cut;
  bool is_in_pytest;
};

/// The `parts` of a `kept_stack`.
struct CUCTX_DETAIL_LOCAL stack_parts {
  const python_path* python;
  const python_path* backward_caller;
  const native_path* native;
  const launch_count* count;
  const detail::site* test;
  python_modules modules;
};

/// Whether a report may show some of its frames under those of Python. It reads files.
bool has_binary_with_own_lines(const native_path& path);

/// Fills in the launch's stack and all that follows from it.
void describe_stack(const stack_parts& parts, std::uint64_t occurrence, cuctx::launch_info& launch);

}  // namespace library
