// The places where a program can add to cuctx: the handler, its own rules, and checks turned off.
#pragma once
#include "detail/base/enter.hpp"

#include <string_view>
#include <type_traits>

#include "detail/capture/callback.hpp"
#include "evidence.hpp"

CUCTX_DETAIL_BEGIN
void install_handler(callback<void, report> handler);
void install_rule(callback<std::optional<hint>, evidence> added);
CUCTX_DETAIL_END

CUCTX_DETAIL_API_BEGIN

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the process keeps each callback.

/// The handler gets the reports that aren't thrown: from CUCTX_WARN, from the watchdog, and before the abort
/// in a build without exceptions. The default one prints to stderr; `nullptr` brings it back.
template <class Handler>
void set_handler(Handler handler) {
  if constexpr (std::is_null_pointer_v<Handler>) {
    detail::install_handler({});
  } else {
    if constexpr (std::is_pointer_v<Handler>) {
      if (handler == nullptr) return detail::install_handler({});
    }
    detail::install_handler(detail::callback<void, report>::to(std::move(handler)));
  }
}

/// Adds a rule, `std::optional<cuctx::hint>(const cuctx::evidence&)`, that runs for every report. Threads
/// that fail together run their rules, and the handler, at the same time.
template <class Rule>
void add_rule(Rule rule) {
  detail::install_rule(detail::callback<std::optional<hint>, evidence>::to(std::move(rule)));
}

// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

/// Turns off one of the checks that `sync` mode makes before a launch. Throws if `id` names none.
CUCTX_DETAIL_LOCAL void skip_check(std::string_view id);

CUCTX_DETAIL_API_END

#include "detail/entry/definitions.hpp"
