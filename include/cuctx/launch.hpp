// A launch whose arguments cuctx can see.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/arguments.hpp"
#include "error.hpp"
#include "launch_config.hpp"
#include "mode.hpp"
#include "status.hpp"
#include "value.hpp"

CUCTX_DETAIL_BEGIN

inline namespace CUCTX_DETAIL_STREAM_NAMESPACE {

template <class... Parameters, class... Given>
void launch(call&& current, void (*kernel)(Parameters...), const launch_config& config, Given&&... given) {
  static_assert(sizeof...(Parameters) == sizeof...(Given),
                "CUCTX_LAUNCH needs every argument; for default ones, use CUCTX_CHECK(kernel<<<...>>>(...))");
  argument_writer out(current.site.enabled || (may_be_vouched<std::decay_t<Given>> || ...));
  // Braces evaluate in order, and the converted values last to the end of this statement.
  launch_converted(current, reinterpret_cast<const void*>(kernel), config.shape(),
                   explicit_stream(config.stream()), out,
                   argument_addresses<sizeof...(Given)>{
                       {address_of(out.pass<Parameters>(
                            {}, static_cast<bound_as<Parameters, Given>>(static_cast<Given&&>(given))))...,
                        nullptr}});
}

template <class... Given>
void launch(const call&, kernel_with_its_template_arguments_or_else_use_CUCTX_CHECK_with_chevrons, anything,
            Given&&...) {
  explain_launch_syntax<Given...>();
}

}  // namespace CUCTX_DETAIL_STREAM_NAMESPACE

CUCTX_DETAIL_END

/// `CUCTX_LAUNCH(kernel, {grid, block, shared_bytes, stream}, arguments...)`
#define CUCTX_LAUNCH(...) \
  ::cuctx::detail::launch(CUCTX_DETAIL_CALL(CUCTX_DETAIL_RAISE, #__VA_ARGS__), __VA_ARGS__)

#include "detail/entry/definitions.hpp"
