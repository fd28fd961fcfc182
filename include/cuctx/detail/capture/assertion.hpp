// How a failed device assertion reaches the host: through pinned memory, which outlives the fault.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include "device_file.hpp"
#include "numbers.hpp"

CUCTX_BEGIN
namespace CUCTX_DETAIL_LOCAL detail {

/// Where there is no channel.
struct plain_assertion {
  const char* condition;
  const char* file;
  int line;

  template <class... Values>
  CUCTX_DETAIL_EVERYWHERE void operator()(const Values&...) const {
    printf("%s:%d: assertion `%s` failed\n", file, line, condition);
#if defined(__CUDA_ARCH__)
    __trap();
#else
    abort();
#endif
  }
};

#if !defined(CUCTX_FALLBACK)

/// One for each context.
struct assertion_channel {
  static constexpr int max_values = 16;

  unsigned claimed;
  unsigned published;
  int line;
  int value_count;  // May exceed max_values.
  uint3 place[4];   // blockIdx, threadIdx, gridDim, blockDim
  number values[max_values];
  char condition[512];
  char names[512];
  char file[512];
  char function[128];
};

#if defined(__CUDACC__)

template <class File>
struct assertion_registration {
  assertion_registration() noexcept;
  static assertion_registration instance;
};

template <class File>
assertion_registration<File> assertion_registration<File>::instance;

// The host compiler never sees the bodies of kernels, but it does instantiate the device variables that they
// use. Naming the registration in the variable's type thus registers just the files that assert.
template <class File>
struct assertion_link {
  template <assertion_registration<File>*>
  struct needs {};
  using registration = needs<&assertion_registration<File>::instance>;

  assertion_channel* channel;
  unsigned claimed;
};

template <class File>
__device__ assertion_link<File> assertion_link_of;

template <class File>
assertion_registration<File>::assertion_registration() noexcept {
  file_of<File>::value.assertions = &assertion_link_of<File>;
  all_stubs_matter = true;
}

template <int Room>
__device__ void copy_to_host(char (&to)[Room], const char* text) {
  int size = 0;
#pragma unroll 1
  for (; size < Room - 1 && text[size] != '\0'; ++size) to[size] = text[size];
  if (text[size] != '\0') to[size - 1] = to[size - 2] = to[size - 3] = '.';
  to[size] = '\0';
}

#endif

struct assertion_site {
  const char* condition;
  const char* names;
  const char* file;
  const char* function;
  int line;
};

#if defined(__CUDA_ARCH__)

template <item>
using bits_of = std::uint64_t;

// All arrives in registers: a stack frame would slow the kernel that never fails.
template <class File, item... Kinds>
__device__ __noinline__ void publish_assertion(const char* condition, const char* names, const char* file,
                                               const char* function, int line, bits_of<Kinds>... values) {
  assertion_link<File>& link = assertion_link_of<File>;
  assertion_channel* to = link.channel;
  // The claim in device memory keeps a million failing threads off the bus; the other settles it among files.
  if (atomicCAS(&link.claimed, 0U, 1U) == 0 && (to == nullptr || atomicCAS(&to->claimed, 0U, 1U) == 0)) {
    if (to != nullptr) {
      copy_to_host(to->condition, condition);
      copy_to_host(to->names, names);
      copy_to_host(to->file, file);
      copy_to_host(to->function, function);
      to->line = line;
      to->value_count = sizeof...(Kinds);
      [[maybe_unused]] int count = 0;
      ((count < assertion_channel::max_values ? static_cast<void>(to->values[count++] = {Kinds, values})
                                              : void()),
       ...);
      to->place[0] = blockIdx;
      to->place[1] = threadIdx;
      to->place[2] = gridDim;
      to->place[3] = blockDim;
      __threadfence_system();
      *static_cast<volatile unsigned*>(&to->published) = 1;
      __threadfence_system();
    }
    __assert_fail(condition, file, static_cast<unsigned>(line), function);
  }
  // To fault now would stop the first thread before it has published. Its assertion ends this wait.
  constexpr long long patience_cycles = 4'000'000'000;
  for (const long long start = clock64(); clock64() - start < patience_cycles;) {
#if __CUDA_ARCH__ >= 700
    __nanosleep(100'000);
#endif
  }
  __trap();
}

#endif

template <class File>
struct failed_assertion : assertion_site {
  template <class... Values>
  CUCTX_DETAIL_EVERYWHERE CUCTX_DETAIL_INLINE void operator()(
      [[maybe_unused]] const Values&... values) const {
#if defined(__CUDA_ARCH__)
    publish_assertion<File, std::is_array_v<Values> ? item::pointer : item_kind<Values>...>(
        condition, names, file, function, line, number_of(values).bits...);
    __builtin_unreachable();
#else
#if defined(__CUDACC__)
    static_cast<void>(&assertion_link_of<File>);
#endif
    std::fprintf(stderr, "%s:%d: %s: assertion `%s` failed on the host\n", file, line, function, condition);
    std::abort();
#endif
  }
};

#endif

}  // namespace CUCTX_DETAIL_LOCAL detail
CUCTX_END
