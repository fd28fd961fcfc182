// The shape, stream and attributes of a launch.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/request.hpp"
#include "tensor.hpp"

CUCTX_BEGIN

class launch_config {
 public:
  /// With no stream, the launch goes where `<<<grid, block>>>` would send it.
  launch_config(detail::dimensions grid, detail::dimensions block, detail::integer shared_bytes = 0,
                detail::stream_type stream = no_stream())
      : shape_(detail::shape_of(grid, block, shared_bytes)), stream_(stream) {}

  launch_config cluster(detail::dimensions blocks) const {
    launch_config copy = with(detail::launch_shape::clustered);
    copy.shape_.cluster = blocks;
    return copy;
  }
  launch_config cooperative() const { return with(detail::launch_shape::cooperative); }
  /// Programmatic dependent launch: the kernel may start before the one ahead of it has ended.
  launch_config dependent() const { return with(detail::launch_shape::dependent); }
  /// A dependent launch comes next, so cuctx must put no mark between the two.
  launch_config primary() const { return with(detail::launch_shape::primary); }

  launch_config on(detail::stream_type other) const {
    launch_config copy = *this;
    copy.stream_ = other;
    return copy;
  }

  const detail::launch_shape& shape() const { return shape_; }
  detail::stream_type stream() const { return has_stream() ? stream_ : nullptr; }
  /// Whether a stream was given, even the null one.
  bool has_stream() const { return stream_ != no_stream(); }

 private:
  static detail::stream_type no_stream() { return reinterpret_cast<detail::stream_type>(~std::uintptr_t{0}); }

  launch_config with(detail::launch_shape::flag flag) const {
    launch_config copy = *this;
    copy.shape_.flags |= flag;
    return copy;
  }

  detail::launch_shape shape_;
  detail::stream_type stream_;
};

CUCTX_END

#include "detail/entry/definitions.hpp"
