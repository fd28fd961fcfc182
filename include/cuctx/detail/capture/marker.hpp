// The one-thread kernel that writes a mark.
//
// Each source file gets its own. Loading a CUDA module waits for every running kernel, which could deadlock
// the program; a marker in the module of the file's own kernels needs no load that they don't need.
#pragma once

#include <atomic>
#include <cstdint>

#include "../base/runtime.hpp"

CUCTX_BEGIN
namespace CUCTX_DETAIL_LOCAL detail {

constexpr int max_contexts = 64;

/// A file's marker as one context has loaded it.
struct loaded_marker {
  std::atomic<std::uint64_t> context_id;  // Written last.
  std::atomic<void*> function;            // Null if the device can't run it.
  std::atomic<bool> dependent;
};

struct file_marker {
  void (*kernel)(unsigned*, unsigned, unsigned*, unsigned);
  loaded_marker* loaded;  // One for each context.
};

#if defined(__CUDACC__) && !defined(CUCTX_FALLBACK)

namespace {  // NOLINT(misc-anonymous-namespace-in-header): each file needs a type of its own.
struct this_file {};
}  // namespace

// It never triggers its dependents by hand: nothing may start until the mark has been stored.
template <class File>
__global__ void cuctx_mark(unsigned* mark, unsigned value, unsigned* cursor, unsigned position) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  *static_cast<volatile unsigned*>(mark) = value;
  if (cursor != nullptr) *static_cast<volatile unsigned*>(cursor) = position;
}

template <class File>
struct marker_of {
  static inline loaded_marker loaded[max_contexts];
  static inline const file_marker value{cuctx_mark<File>, loaded};
};

#define CUCTX_DETAIL_MARKER (&::cuctx::detail::marker_of<::cuctx::detail::this_file>::value)
#else
#define CUCTX_DETAIL_MARKER nullptr
#endif

}  // namespace CUCTX_DETAIL_LOCAL detail
CUCTX_END
