// The macros that wrap a call or an existing launch.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/intercept.hpp"
#include "error.hpp"
#include "format.hpp"
#include "launch_config.hpp"
#include "mode.hpp"
#include "status.hpp"

// The call object is made before the expression runs: C++17 evaluates `object.function(arguments)` in order.
#define CUCTX_DETAIL_FINISH(policy, text, ...) \
  CUCTX_DETAIL_CALL(policy, text).finish(((__VA_ARGS__), ::cuctx::detail::no_status{}))

#define CUCTX_DETAIL_FINISH_SAYING(policy, text, expression, ...) \
  CUCTX_DETAIL_CALL(policy, text)                                 \
      .saying([&] { return ::cuctx::message(__VA_ARGS__); })      \
      .finish(((expression), ::cuctx::detail::no_status{}))

// The stand-ins for CUDA's functions need a block to be declared in.
// clang-format off
#if defined(CUCTX_FALLBACK)
#define CUCTX_DETAIL_STATEMENT(...) static_cast<void>(__VA_ARGS__)
#define CUCTX_DETAIL_VALUE(...) (__VA_ARGS__)
#else
#define CUCTX_DETAIL_STATEMENT(...) do { CUCTX_DETAIL_INTERCEPT static_cast<void>(__VA_ARGS__); } while (false)
#define CUCTX_DETAIL_VALUE(...) __extension__({ CUCTX_DETAIL_INTERCEPT __VA_ARGS__; })
#endif
// clang-format on

/// Checks a status of any known type, or a `kernel<<<...>>>(...)`, and throws a cuctx::error if it failed.
#define CUCTX_CHECK(...) \
  CUCTX_DETAIL_STATEMENT(CUCTX_DETAIL_FINISH(CUCTX_DETAIL_RAISE, #__VA_ARGS__, __VA_ARGS__))

/// The same, with every name in the expression left as it is.
#define CUCTX_CHECK_RAW(...) \
  static_cast<void>(CUCTX_DETAIL_FINISH(CUCTX_DETAIL_RAISE, #__VA_ARGS__, __VA_ARGS__))

/// Checks the launch just before it, in place of `cudaGetLastError`.
#define CUCTX_CHECK_LAUNCH() \
  static_cast<void>(         \
      CUCTX_DETAIL_FINISH(CUCTX_DETAIL_RAISE, "CUCTX_CHECK_LAUNCH()", CUCTX_DETAIL_RUNTIME(GetLastError)()))

/// Never throws: a failure goes to the handler. For destructors.
#define CUCTX_WARN(...) CUCTX_DETAIL_STATEMENT(CUCTX_DETAIL_FINISH(warn, #__VA_ARGS__, __VA_ARGS__))

/// `CUCTX_CHECK_MSG(cudaMalloc(&p, n), "the cache of layer {}", layer)`. The message is formatted only if the
/// expression fails. An expression with a bare comma, such as a launch, needs parentheses.
#define CUCTX_CHECK_MSG(expression, ...) \
  CUCTX_DETAIL_STATEMENT(CUCTX_DETAIL_FINISH_SAYING(CUCTX_DETAIL_RAISE, #expression, expression, __VA_ARGS__))
#define CUCTX_WARN_MSG(expression, ...) \
  CUCTX_DETAIL_STATEMENT(CUCTX_DETAIL_FINISH_SAYING(warn, #expression, expression, __VA_ARGS__))

/// Yields the status and never throws; cuctx::last_report() has the report. "Not ready" is no failure here,
/// and gets none. Use it inside a function.
#define CUCTX_TRY(...) CUCTX_DETAIL_VALUE(CUCTX_DETAIL_FINISH(yield, #__VA_ARGS__, __VA_ARGS__))

#define CUCTX_DETAIL_ENQUEUE(kind, stream, text, ...)                                       \
  CUCTX_DETAIL_STATEMENT(                                                                   \
      CUCTX_DETAIL_CALL(CUCTX_DETAIL_RAISE, text)                                           \
          .enqueueing(::cuctx::launch_kind::kind, ::cuctx::detail::explicit_stream(stream)) \
          .finish_any(((__VA_ARGS__), ::cuctx::detail::no_status{})))

/// Records and marks any expression that enqueues work on `stream`, and checks its status if it has one.
#define CUCTX_ASYNC(stream, ...) CUCTX_DETAIL_ENQUEUE(expression, stream, #__VA_ARGS__, __VA_ARGS__)

/// The same for an expression that only launches a graph, such as PyTorch's `graph.replay()`.
#define CUCTX_REPLAY(stream, ...) CUCTX_DETAIL_ENQUEUE(replay, stream, #__VA_ARGS__, __VA_ARGS__)

#include "detail/entry/definitions.hpp"
