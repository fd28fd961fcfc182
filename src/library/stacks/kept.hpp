// What a record keeps of its call stack. All of it is interned, and never freed.
#pragma once

#include <cuctx/cuctx.hpp>
#include <cuctx/detail/record/process.hpp>
#include <vector>

#include "native_stack.hpp"
#include "python_stack.hpp"

namespace library {

namespace detail = cuctx::detail;

struct python_path {
  std::vector<const python_place*> places;
  bool is_cut;
  bool is_in_pytest;
};

/// The launches of one kernel from one stack.
struct CUCTX_DETAIL_LOCAL launch_count {
  struct key {
    const python_path* python;
    const python_path* backward_caller;
    const native_path* native;  ///< Null if a report shows only Python frames.
    const detail::known_kernel* kernel;
    const detail::site* where;
  } of;
  std::atomic<std::uint64_t> launches{0};
  const launch_count* next_of_kernel = nullptr;
  // On the history's clock.
  detail::moment first = 0;
  std::atomic<detail::moment> last{0};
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

/// The counts of the same kernel from other stacks.
std::vector<const launch_count*> counts_beside(const launch_count& own);

/// Whether a report may show some of its frames under those of Python. It reads files.
bool has_binary_with_own_lines(const native_path& path);

/// Fills in the launch's stack and all that follows from it.
void describe_stack(const stack_parts& parts, std::uint64_t occurrence, cuctx::launch_info& launch);

}  // namespace library
