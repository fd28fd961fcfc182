// The version, the namespaces and the attributes that every other header relies on.
#pragma once

#define CUCTX_VERSION_MAJOR 0
#define CUCTX_VERSION_MINOR 1
#define CUCTX_VERSION_PATCH 0
#define CUCTX_VERSION "0.1.0"

#define CUCTX_DETAIL_QUOTE_TOKENS(...) #__VA_ARGS__
#define CUCTX_DETAIL_QUOTE(...) CUCTX_DETAIL_QUOTE_TOKENS(__VA_ARGS__)
#define CUCTX_DETAIL_JOIN_TOKENS(a, b) a##b
#define CUCTX_DETAIL_JOIN(a, b) CUCTX_DETAIL_JOIN_TOKENS(a, b)

#if defined(__GNUC__)
// Every shared library may carry its own static cudart, with its own last error and kernel table. Code that
// calls the runtime must therefore never be replaced by another library's copy of it.
#define CUCTX_DETAIL_LOCAL [[gnu::visibility("hidden")]]
#define CUCTX_DETAIL_RARE [[ gnu::cold, gnu::noinline CUCTX_DETAIL_NO_OPTIMIZER ]]
#define CUCTX_DETAIL_INLINE [[gnu::always_inline]] inline
#define CUCTX_DETAIL_UNLIKELY(x) __builtin_expect(static_cast<bool>(x), 0)
#else
#define CUCTX_DETAIL_LOCAL
#define CUCTX_DETAIL_RARE
#define CUCTX_DETAIL_INLINE inline
#define CUCTX_DETAIL_UNLIKELY(x) (x)
#endif

#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define CUCTX_DETAIL_EXCEPTIONS 1
#define CUCTX_DETAIL_BY_EXCEPTIONS with_exceptions
#else
#define CUCTX_DETAIL_EXCEPTIONS 0
#define CUCTX_DETAIL_BY_EXCEPTIONS without_exceptions
#endif

// Functions that were built in different ways get different symbols, so the linker never picks among them.
#if defined(CUCTX_SEPARATE) || defined(CUCTX_IMPLEMENTATION)
#define CUCTX_DETAIL_FLAVOR compiled_once
#else
#define CUCTX_DETAIL_FLAVOR CUCTX_DETAIL_BY_EXCEPTIONS
#endif

// Changes with the layout of the public types, so that two versions can share a process.
#if !defined(CUCTX_DETAIL_ABI)
#define CUCTX_DETAIL_ABI abi6
#endif

// Header-only, every file compiles the code that no healthy launch runs. Optimizing it would double the time.
#if defined(CUCTX_SEPARATE) || defined(CUCTX_IMPLEMENTATION) || !defined(__OPTIMIZE__) || defined(__clang__)
#define CUCTX_DETAIL_UNOPTIMIZED
#define CUCTX_DETAIL_OPTIMIZED
#define CUCTX_DETAIL_NO_OPTIMIZER
#else
#define CUCTX_DETAIL_NO_OPTIMIZER , gnu::optimize("O0")
#if defined(__NVCC__)
// nvcc passes the pragma on to g++, with a warning that it doesn't know it.
#define CUCTX_DETAIL_UNOPTIMIZED                                                             \
  _Pragma("nv_diagnostic push") _Pragma("nv_diag_suppress 1675") _Pragma("GCC push_options") \
      _Pragma("GCC optimize(\"O0\")")
#define CUCTX_DETAIL_OPTIMIZED _Pragma("GCC pop_options") _Pragma("nv_diagnostic pop")
#else
#define CUCTX_DETAIL_UNOPTIMIZED _Pragma("GCC push_options") _Pragma("GCC optimize(\"O0\")")
#define CUCTX_DETAIL_OPTIMIZED _Pragma("GCC pop_options")
#endif
#endif

// clang-format off
// A standard template is exported if its arguments are, so a PyTorch extension hides the types as well. But g++
// warns of a class that holds a hidden type, and so those that programs hold stay visible.
#if defined(TORCH_EXTENSION_NAME) && defined(__GNUC__) && !defined(CUCTX_DETAIL_LINKER_HIDES)
#define CUCTX_BEGIN namespace CUCTX_DETAIL_LOCAL cuctx { inline namespace CUCTX_DETAIL_ABI {
namespace cuctx { inline namespace CUCTX_DETAIL_ABI {
#define CUCTX_DETAIL_HELD __attribute__((visibility("default")))
struct CUCTX_DETAIL_HELD report;
class CUCTX_DETAIL_HELD error;
class CUCTX_DETAIL_HELD fatal_error;
class CUCTX_DETAIL_HELD out_of_memory;
class CUCTX_DETAIL_HELD tensor;
class CUCTX_DETAIL_HELD launch_config;
class CUCTX_DETAIL_HELD saved_scopes;
class CUCTX_DETAIL_HELD resumed_scopes;
class CUCTX_DETAIL_HELD mode_guard;
class CUCTX_DETAIL_HELD watchdog;
class CUCTX_DETAIL_HELD watch;
} }
#else
#define CUCTX_DETAIL_HELD
#define CUCTX_BEGIN namespace cuctx { inline namespace CUCTX_DETAIL_ABI {
#endif
#define CUCTX_END } }
// Public functions.
#define CUCTX_DETAIL_API_BEGIN CUCTX_BEGIN inline namespace CUCTX_DETAIL_FLAVOR {
#define CUCTX_DETAIL_API_END } CUCTX_END
// Private types that public ones hold, which are the same in every flavor.
#define CUCTX_DETAIL_TYPES_BEGIN CUCTX_BEGIN namespace detail {
#define CUCTX_DETAIL_TYPES_END } CUCTX_END
// Private code, and the part of it that is cold.
#define CUCTX_DETAIL_BEGIN CUCTX_BEGIN namespace CUCTX_DETAIL_LOCAL detail { inline namespace CUCTX_DETAIL_FLAVOR {
#define CUCTX_DETAIL_END } } CUCTX_END
#define CUCTX_DETAIL_COLD_BEGIN CUCTX_DETAIL_UNOPTIMIZED CUCTX_DETAIL_BEGIN
#define CUCTX_DETAIL_COLD_END CUCTX_DETAIL_END CUCTX_DETAIL_OPTIMIZED
// clang-format on
