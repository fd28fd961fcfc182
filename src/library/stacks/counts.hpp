// How often each stack has launched each kernel.
#pragma once

#include <cuctx/cuctx.hpp>
#include <cuctx/detail/record/process.hpp>
#include <vector>

#include "native_stack.hpp"

namespace library {

namespace detail = cuctx::detail;

struct python_path;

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

/// Null past the memory cap.
launch_count* count_of(const launch_count::key& key, std::uint64_t digest);

/// Counts one more launch, and returns its number.
std::uint64_t count_launch(launch_count& count);

/// The counts of the same kernel from other stacks.
std::vector<const launch_count*> counts_beside(const launch_count& own);

/// A compiler copies calls, as when it unrolls a loop, and each copy is counted apart. Returns 0 if the
/// copies took turns, so that their counts at the launch aren't known.
std::uint64_t with_copies(const launch_count& own, std::uint64_t occurrence, detail::moment order,
                          bool (*is_same_path)(const python_path*, const python_path*));

}  // namespace library
