// Waiting for the GPU, with or without a deadline.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/request.hpp"
#include "detail/capture/status.hpp"
#include "error.hpp"
#include "state.hpp"

CUCTX_DETAIL_BEGIN
/// A null deadline is none.
void wait_for(bool whole_device, stream_type stream, const double* seconds, caller from, on_failure policy);
void set_all_wrapped(stream_type stream, bool wrapped) noexcept;
CUCTX_DETAIL_END

CUCTX_DETAIL_API_BEGIN
inline namespace CUCTX_DETAIL_STREAM_NAMESPACE {

/// Waits for the current device, and throws if its work failed.
CUCTX_DETAIL_INLINE void synchronize(detail::caller from = detail::caller::here()) {
  detail::wait_for(true, nullptr, nullptr, from, detail::on_failure::CUCTX_DETAIL_RAISE);
}

CUCTX_DETAIL_INLINE void synchronize(detail::stream_type stream,
                                     detail::caller from = detail::caller::here()) {
  detail::wait_for(false, detail::explicit_stream(stream), nullptr, from,
                   detail::on_failure::CUCTX_DETAIL_RAISE);
}

/// Also throws when the time is up, naming the launch that began and has not ended. That launch runs on.
template <class Count, class Period>
CUCTX_DETAIL_INLINE void synchronize(detail::stream_type stream, std::chrono::duration<Count, Period> timeout,
                                     detail::caller from = detail::caller::here()) {
  const double seconds = std::chrono::duration<double>(timeout).count();
  detail::wait_for(false, detail::explicit_stream(stream), &seconds, from,
                   detail::on_failure::CUCTX_DETAIL_RAISE);
}

/// Promises that all work on `stream` is wrapped, which saves the mark before each launch. A fault in
/// unwrapped work there is then blamed on the next wrapped launch; reports state the promise.
CUCTX_DETAIL_INLINE void assume_all_wrapped(detail::stream_type stream, bool wrapped = true) noexcept {
  detail::set_all_wrapped(detail::explicit_stream(stream), wrapped);
}

}  // namespace CUCTX_DETAIL_STREAM_NAMESPACE
CUCTX_DETAIL_API_END

#include "detail/entry/definitions.hpp"
