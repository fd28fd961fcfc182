// Walks the fields of a described struct.
#pragma once

#include <cstddef>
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

/// A walk of fields is told the derived struct on whose behalf it runs, and what that one lists itself.
struct no_derived {
  using cuctx_described = void;
  static constexpr bool lists(const char*) { return false; }
};

/// Whether `name` is among the `names` that commas part.
constexpr bool is_listed(const char* names, const char* name) {
  for (const char* at = name;; ++names) {
    if (*names == ',' || *names == '\0') {
      if (at != nullptr && *at == '\0') return true;
      if (*names == '\0') return false;
      at = name;
    } else if (at != nullptr && (*names != ' ' || at != name)) {
      at = *at == *names ? at + 1 : nullptr;
    }
  }
}

/// False for `P<float`, which is what the preprocessor makes of `P<float, int>`.
constexpr bool is_whole_type(const char* text) {
  int angles = 0;
  for (; *text != '\0' && *text != '('; ++text) {
    const bool is_operator = *text == '<' && (text[1] == '<' || text[1] == '=');
    angles += is_operator ? 0 : *text == '<' ? 1 : *text == '>' ? -1 : 0;
    if (is_operator) ++text;
  }
  return angles <= 0 || *text == '(';
}

/// With a `Derived`, whether a base of it is.
template <class T, class Derived = no_derived, class = void>
constexpr bool is_described = false;
template <class T, class Derived>
constexpr bool is_described<T, Derived,
                            std::void_t<decltype(cuctx_describe(
                                cuctx_describe_tag{}, std::declval<const T*>(), field_sink{}, Derived{}))>> =
    true;

template <class Derived, class T, class Sink>
CUCTX_DETAIL_INLINE void describe_base([[maybe_unused]] const T* fields, [[maybe_unused]] Sink& sink) {
  if constexpr (is_described<T, Derived>) cuctx_describe(cuctx_describe_tag{}, fields, sink, Derived{});
}

template <class T, class = void>
constexpr std::size_t components_from_w = 3;
template <class T>
constexpr std::size_t components_from_w<T, std::enable_if_t<std::is_same_v<decltype(T::w), decltype(T::x)>>> =
    4;
template <class T, class = void>
constexpr std::size_t components_from_z = 2;
template <class T>
constexpr std::size_t components_from_z<T, std::enable_if_t<std::is_same_v<decltype(T::z), decltype(T::x)>>> =
    components_from_w<T>;
/// How many members a vector type has, such as `dim3` and `float4`; 0 for any other type.
template <class T, class = void>
constexpr std::size_t components_of = 0;
template <class T>
constexpr std::size_t components_of<T, std::enable_if_t<std::is_arithmetic_v<decltype(T::x)> &&
                                                        std::is_same_v<decltype(T::y), decltype(T::x)>>> =
    sizeof(T) == components_from_z<T> * sizeof(decltype(T::x)) ? components_from_z<T> : 0;

CUCTX_DETAIL_TYPES_END

// Takes the parentheses off a type that has them.
#define CUCTX_DETAIL_BARE(...) CUCTX_DETAIL_DROP_MARK(CUCTX_DETAIL_MARK __VA_ARGS__)
#define CUCTX_DETAIL_MARK(...) CUCTX_DETAIL_MARK __VA_ARGS__
#define CUCTX_DETAIL_DROP_MARK(...) CUCTX_DETAIL_PASTE_MARK(__VA_ARGS__)
#define CUCTX_DETAIL_PASTE_MARK(...) CUCTX_DETAIL_NO_##__VA_ARGS__
#define CUCTX_DETAIL_NO_CUCTX_DETAIL_MARK

// A struct's own walk is no candidate when it asks for its base's, so the nearest described base is chosen.
#define CUCTX_DETAIL_DESCRIBE(parameters, type, ...)                                                     \
  static_assert(::cuctx::detail::is_whole_type(#type),                                                   \
                "a type with a comma needs parentheses: CUCTX_DESCRIBE((pair<float, int>), fields...)"); \
  template <CUCTX_DETAIL_BARE(parameters), class CuctxDerived>                                           \
  std::enable_if_t<!std::is_same_v<typename CuctxDerived::cuctx_described, CUCTX_DETAIL_BARE(type)>>     \
  cuctx_describe(::cuctx_describe_tag, const CUCTX_DETAIL_BARE(type) * cuctx_struct,                     \
                 CuctxSink && cuctx_sink, CuctxDerived) {                                                \
    struct cuctx_own {                                                                                   \
      using cuctx_described [[maybe_unused]] = CUCTX_DETAIL_BARE(type);                                  \
      static constexpr bool lists(const char* cuctx_name) {                                              \
        return CuctxDerived::lists(cuctx_name) ||                                                        \
               ::cuctx::detail::is_listed(CUCTX_DETAIL_QUOTE(__VA_ARGS__), cuctx_name);                  \
      }                                                                                                  \
    };                                                                                                   \
    ::cuctx::detail::describe_base<cuctx_own>(cuctx_struct, cuctx_sink);                                 \
    CUCTX_DETAIL_SCAN_256(CUCTX_DETAIL_FIELDS(__VA_ARGS__, (), ~, ~))                                    \
  }                                                                                                      \
  static_assert(true)

// The preprocessor has no recursion. Each field leaves a deferred call for the next one, which one of the
// nested rescans picks up; the `()` after the last field selects the step that ends the walk.
#define CUCTX_DETAIL_FIELDS(field, next, ...)                                          \
  if constexpr (!CuctxDerived::lists(#field)) cuctx_sink(#field, cuctx_struct->field); \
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
