// What cuctx adds to each file that nvcc compiles: the kernel that writes a mark, and a hook in its launches.
//
// Loading CUDA code waits for every running kernel, which could deadlock the program. What lies in the module
// of the program's own kernel needs no load that the kernel doesn't need.
#pragma once

#include <atomic>
#include <cstdint>

#include "../base/default_mode.hpp"
#include "../base/runtime.hpp"

CUCTX_BEGIN
namespace CUCTX_DETAIL_LOCAL detail {

constexpr int max_contexts = 64;

struct device_file {
  void (*marker)(unsigned*, unsigned, unsigned*);
  const void* marker_address;
  const void* assertions;  // Its link to the channel of assertions; null if it has none.
  device_file* next;
  mode default_mode;
  std::atomic<bool> unloaded;
  std::atomic<void*> library;                         // The driver's handle of its module, once asked for.
  std::atomic<std::uint64_t> ready_in[max_contexts];  // The id of each context that has loaded it.
};

/// Those of this library, newest first. Files register while the loader holds its lock, so this has none.
inline std::atomic<device_file*> device_files{nullptr};

/// Told of each `<<<>>>` launch of a kernel of those files.
inline std::atomic<void (*)(device_file&, const char* stub, dim3 grid, dim3 block)> stub_listener{nullptr};

/// Whether unwrapped launches matter to it: for a watch, or for assertions.
inline std::atomic<bool> all_stubs_matter{false};

#if defined(__CUDACC__) && !defined(CUCTX_FALLBACK)

namespace {  // NOLINT(misc-anonymous-namespace-in-header): each file needs a type of its own.
struct this_file {};
}  // namespace

// As a programmatic dependent it holds up no hardware queue. It lets its own dependents start as soon as the
// kernel before it does, which keeps the program's overlap, and says so in `released`.
template <class File>
__global__ void cuctx_mark(unsigned* mark, unsigned value, unsigned* released) {
  if (released != nullptr) *static_cast<volatile unsigned*>(released) = value;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
  *static_cast<volatile unsigned*>(mark) = value;
}

// CUDA loads each kernel at its first launch, but one whose address is taken along with its module.
template <class File>
__device__ void (*address_of_marker)(unsigned*, unsigned, unsigned*) = cuctx_mark<File>;

template <class File>
struct file_of {
  static inline device_file value{cuctx_mark<File>,
                                  static_cast<const void*>(&address_of_marker<File>),
                                  nullptr,
                                  nullptr,
                                  CUCTX_DETAIL_MODE,
                                  {},
                                  {},
                                  {}};

  file_of() noexcept {
    while (!device_files.compare_exchange_weak(value.next, &value)) {
    }
  }
  ~file_of() { value.unloaded = true; }
};

#if !defined(CUCTX_DISABLE)
static const file_of<this_file> this_files_registration;
#endif

#endif

}  // namespace CUCTX_DETAIL_LOCAL detail
CUCTX_END

#if defined(__NVCC__) && defined(__CUDACC__) && !defined(CUCTX_FALLBACK) && !defined(CUCTX_DISABLE)
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*);

/// For each kernel, nvcc writes a stub that has the kernel's symbol in its name, and that calls the function
/// above just before the launch. This overload suits that call better.
[[maybe_unused]] static inline cudaError_t __cudaPopCallConfiguration(
    dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream, const char* stub = __builtin_FUNCTION()) {
  const cudaError_t status = __cudaPopCallConfiguration(grid, block, shared, static_cast<void*>(stream));
  const auto listener = ::cuctx::detail::stub_listener.load(std::memory_order_relaxed);
  if (listener != nullptr && status == cudaSuccess)
    listener(::cuctx::detail::file_of<::cuctx::detail::this_file>::value, stub, *grid, *block);
  return status;
}
// NOLINTEND(bugprone-reserved-identifier)
#endif
