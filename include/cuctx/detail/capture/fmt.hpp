// Formats the program's own values. It takes only fmt's light header, and uses fmt as the program has set it
// up: a program that formats nothing needs nothing of fmt at link time.
#pragma once

#include "wire.hpp"

// The fallback needs no fmt, and uses it if the program has included it.
#if !defined(FMT_VERSION) && !defined(CUCTX_FALLBACK)
// fmt's own warnings are not the program's to mend.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wshadow"
#if defined(__NVCC__)
#pragma nv_diagnostic push
#pragma nv_diag_suppress 128, 2417
#endif
// PyTorch's copy refuses to be included under the stable ABI, though it uses nothing of PyTorch.
#pragma push_macro("TORCH_STABLE_ONLY")
#pragma push_macro("TORCH_TARGET_VERSION")
#undef TORCH_STABLE_ONLY
#undef TORCH_TARGET_VERSION

#if __has_include(<fmt/base.h>)
#include <fmt/base.h>
#elif !__has_include(<fmt/core.h>)
#error "cuctx needs fmt 9 or later: apt install libfmt-dev, dnf install fmt-devel or conda install fmt"
#elif defined(__NVCC__) && __cplusplus > 201703L && !defined(FMT_USE_CONSTEXPR)
// fmt 9 turns off constexpr under nvcc, and then needs it in C++20.
#define FMT_USE_CONSTEXPR 1
#include <fmt/core.h>
#if FMT_VERSION < 100000
#undef FMT_USE_CONSTEXPR
#endif
#else
#include <fmt/core.h>
#endif

#pragma pop_macro("TORCH_TARGET_VERSION")
#pragma pop_macro("TORCH_STABLE_ONLY")
#if defined(__NVCC__)
#pragma nv_diagnostic pop
#endif
#pragma GCC diagnostic pop
#endif

#if defined(FMT_VERSION) && FMT_VERSION >= 90000
#define CUCTX_DETAIL_FMT
#elif !defined(CUCTX_FALLBACK)
#error "cuctx needs fmt 9 or later, and the one on the include path is older: put a newer one before it"
#endif

#include "../base/attempt.hpp"

CUCTX_DETAIL_TYPES_BEGIN
struct formatted : short_text<max_text_bytes> {
  using short_text::short_text;
};
CUCTX_DETAIL_TYPES_END

CUCTX_DETAIL_BEGIN

#if defined(CUCTX_DETAIL_FMT)
/// An enum counts only if it has a formatter of its own.
template <class T>
constexpr bool is_formatted() {
  if constexpr (std::is_enum_v<T>) {
    return std::is_constructible_v<fmt::formatter<T>> && !std::is_same_v<T, std::byte>;
  } else if constexpr (std::is_array_v<T> || item_kind<T> != item::opaque) {
    return false;
  } else {
    return fmt::is_formattable<const T&>::value;
  }
}

/// A formatter that throws, or a wrong pattern, costs only the arguments.
template <class... Args>
formatted format_short(fmt::string_view pattern, Args&... args) {
  char text[max_text_bytes + 1];
  std::size_t size = 0;
  const auto write = [&](fmt::string_view with, fmt::format_args values) {
    return attempt([&] { size = fmt::vformat_to_n(&text[0], sizeof text, with, values).size; });
  };
  if (!write(pattern, fmt::make_format_args(args...)))
    write("{} (formatting failed)", fmt::make_format_args(pattern));
  return label(std::string_view(text, size < sizeof text ? size : sizeof text));
}
#else
template <class T>
constexpr bool is_formatted() {
  return false;
}
template <class... Args>
formatted format_short(label pattern, Args&...) {
  return pattern;
}
#endif

CUCTX_DETAIL_END
