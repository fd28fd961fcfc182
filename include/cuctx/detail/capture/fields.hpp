// Walks the fields of a described struct.
#pragma once

#include <type_traits>
#include <utility>

#include "../base/config.hpp"

/// Brings the global namespace into argument-dependent lookup, so that a struct can be described there too.
struct cuctx_describe_tag {};

CUCTX_DETAIL_TYPES_BEGIN

struct field_sink {
  template <class T>
  void operator()(const char*, const T&);
};

template <class T, class = void>
constexpr bool is_described = false;
template <class T>
constexpr bool is_described<
    T, std::void_t<decltype(cuctx_describe(cuctx_describe_tag{}, std::declval<const T*>(), field_sink{}))>> =
    true;

CUCTX_DETAIL_TYPES_END

// The preprocessor has no recursion. Each field leaves a deferred call for the next one, which one of the
// nested rescans picks up; the `()` after the last field selects the step that ends the walk.
#define CUCTX_DETAIL_FIELDS(field, next, ...) \
  cuctx_sink(#field, cuctx_struct->field);    \
  CUCTX_DETAIL_STEP_FOR(next) CUCTX_DETAIL_NOTHING()()(next, __VA_ARGS__)
#define CUCTX_DETAIL_STEP_FOR(next) CUCTX_DETAIL_SECOND_OF(CUCTX_DETAIL_AT_END next, CUCTX_DETAIL_GO_ON, ~)
#define CUCTX_DETAIL_AT_END() ~, CUCTX_DETAIL_STOP
#define CUCTX_DETAIL_GO_ON() CUCTX_DETAIL_FIELDS
#define CUCTX_DETAIL_STOP() CUCTX_DETAIL_NOTHING
#define CUCTX_DETAIL_NOTHING(...)
#define CUCTX_DETAIL_SECOND_OF(...) CUCTX_DETAIL_SECOND(__VA_ARGS__)
#define CUCTX_DETAIL_SECOND(first, second, ...) second
#define CUCTX_DETAIL_SCAN_1(...) __VA_ARGS__
#define CUCTX_DETAIL_SCAN_4(...) \
  CUCTX_DETAIL_SCAN_1(CUCTX_DETAIL_SCAN_1(CUCTX_DETAIL_SCAN_1(CUCTX_DETAIL_SCAN_1(__VA_ARGS__))))
#define CUCTX_DETAIL_SCAN_16(...) \
  CUCTX_DETAIL_SCAN_4(CUCTX_DETAIL_SCAN_4(CUCTX_DETAIL_SCAN_4(CUCTX_DETAIL_SCAN_4(__VA_ARGS__))))
#define CUCTX_DETAIL_SCAN_64(...) \
  CUCTX_DETAIL_SCAN_16(CUCTX_DETAIL_SCAN_16(CUCTX_DETAIL_SCAN_16(CUCTX_DETAIL_SCAN_16(__VA_ARGS__))))
#define CUCTX_DETAIL_SCAN_256(...) \
  CUCTX_DETAIL_SCAN_64(CUCTX_DETAIL_SCAN_64(CUCTX_DETAIL_SCAN_64(__VA_ARGS__)))
