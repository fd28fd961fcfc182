// Formatted messages, and formatters for reports, hints and tensors. A program that uses them needs fmt's
// library, or FMT_HEADER_ONLY.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/fmt.hpp"
#include "report.hpp"
#include "tensor.hpp"

CUCTX_DETAIL_BEGIN
std::string text_of(const report& r);
std::string text_of(const hint& h);
std::string text_of(const tensor_info& described);
std::string text_of(const tensor& described);
CUCTX_DETAIL_END

CUCTX_DETAIL_API_BEGIN
/// `cuctx::message("shard {} of {}", i, n)`: up to 255 bytes, as an item of a scope or as its name.
template <class... Args>
#if defined(CUCTX_DETAIL_FMT)
detail::formatted message(fmt::format_string<Args...> pattern, Args&&... args) {
#else
detail::formatted message(const char* pattern, Args&&... args) {
#endif
#if defined(CUCTX_DETAIL_FMT) && FMT_VERSION >= 100000
  return detail::format_short(pattern.get(), args...);
#else
  return detail::format_short(pattern, args...);
#endif
}
CUCTX_DETAIL_API_END

#if defined(CUCTX_DETAIL_FMT)
/// Each takes a string's specification with fixed numbers, such as `{:>30}`.
template <class Shown>
struct fmt::formatter<
    Shown, char,
    std::enable_if_t<std::is_same_v<Shown, cuctx::report> || std::is_same_v<Shown, cuctx::hint> ||
                     std::is_same_v<Shown, cuctx::tensor_info> || std::is_same_v<Shown, cuctx::tensor>>> {
  template <class Context>
  constexpr auto parse(Context& context) {
    auto end = context.begin();
    while (end != context.end() && *end != '}') ++end;
    specification = {context.begin(), static_cast<std::size_t>(end - context.begin())};
    return end;
  }

  template <class Context>
  auto format(const Shown& shown, Context& context) const {
    const std::string text = cuctx::detail::text_of(shown);
    // A std::string here would instantiate its formatter before <fmt/format.h> has specialized it.
    const fmt::string_view view(text.data(), text.size());
    return fmt::vformat_to(context.out(), "{:" + std::string(specification) + "}",
                           fmt::make_format_args(view));
  }

  std::string_view specification;
};
#endif

#include "detail/entry/definitions.hpp"
