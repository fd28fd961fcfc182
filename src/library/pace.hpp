// Tells from a stream's marks whether the GPU or the host sets its pace.
#pragma once

#include <cuctx/detail/record/lanes.hpp>

namespace library {

class CUCTX_DETAIL_LOCAL pace {
  using moment = cuctx::detail::moment;

 public:
  /// After each launch that has an end mark.
  void follow(const cuctx::detail::lane& l, const cuctx::detail::slot& newest) {
    if (launches_++ % launches_between_looks != 0) return;
    // A reset may give the stream another lane.
    const bool is_known = lane_ == &l;
    const bool has_ended =
        is_known && (read_mark(l, *sample_) == cuctx::detail::mark_state::ended || is_settled(l, *sample_));
    kept_up_ = has_ended && is_sample_new_ ? kept_up_ + 1 : 0;
    credit_ = kept_up_ >= looks_that_are_long ? looks_of_credit : credit_ != 0 ? credit_ - 1 : 0;
    if (has_ended) ended_ = sampled_;
    is_sample_new_ = has_ended || !is_known;
    if (is_sample_new_) lane_ = &l, sample_ = &newest, sampled_ = newest.head.order;
  }

  /// If the GPU has kept up for long, a queue that follows is likely to be one part of a step, and to shrink
  /// again.
  bool is_the_hosts() const { return kept_up_ != 0 || credit_ != 0; }

  /// Whether CUDA's queue, of about a thousand places, is far from full. A call takes up to three of them,
  /// except the one at `large`.
  bool has_short_queue(moment now, moment large) const { return ended_ > large && now - ended_ < most_calls; }

 private:
  static constexpr unsigned launches_between_looks = 8, looks_that_are_long = 8, looks_of_credit = 128;
  static constexpr moment most_calls = 192;

  const cuctx::detail::lane* lane_ = nullptr;
  const cuctx::detail::slot* sample_ = nullptr;
  moment sampled_ = 0;
  moment ended_ = 0;  // The order of a launch that has ended.
  bool is_sample_new_ = false;
  unsigned launches_ = 0, kept_up_ = 0, credit_ = 0;
};

}  // namespace library
