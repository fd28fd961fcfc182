// A launch as its caller asks for it.
#pragma once

#include "tensor.hpp"

CUCTX_DETAIL_TYPES_BEGIN

/// A grid, block or cluster as the caller gave it, so that a negative or 64-bit count is seen as such.
struct dimensions {
  dimensions() = default;
  constexpr dimensions(dim3 d) : size{d.x, d.y, d.z} {}
  template <class T, std::enable_if_t<std::is_convertible_v<T, integer>, int> = 0>
  constexpr dimensions(T x) : size{integer(x).value, 1, 1} {}
  constexpr dimensions(integer x, integer y, integer z = 1) : size{x.value, y.value, z.value} {}

  std::int64_t size[3];
};

struct launch_shape {
  /// With `by_driver`, the launch's function is a handle of the driver's.
  enum flag : std::uint64_t { cooperative = 1, dependent = 2, primary = 4, clustered = 8, by_driver = 16 };

  dimensions grid;
  dimensions block;
  dimensions cluster;
  std::int64_t shared_bytes;
  std::uint64_t flags;
};

inline launch_shape shape_of(dimensions grid, dimensions block, integer shared_bytes,
                             std::uint64_t flags = 0) {
  return {grid, block, {0, 0, 0}, shared_bytes.value, flags};
}

inline launch_shape no_shape(std::uint64_t flags) { return shape_of({0, 0, 0}, {0, 0, 0}, 0, flags); }

inline bool fits_dim3(const launch_shape& shape) {
  std::int64_t bits = 0;
  for (int i = 0; i < 3; ++i) bits |= shape.grid.size[i] | shape.block.size[i] | shape.cluster.size[i];
  return static_cast<std::uint64_t>(bits) <= UINT32_MAX;
}

inline dim3 as_dim3(const dimensions& e) {
  return {static_cast<unsigned>(e.size[0]), static_cast<unsigned>(e.size[1]),
          static_cast<unsigned>(e.size[2])};
}

/// The arguments of a launch, and what was noticed of its framework tensors while they were written.
struct argument_bytes {
  static constexpr std::int16_t none = -2;
  static constexpr std::int16_t doubtful = -1;

  const section_head* written;    // Null if the arguments can't be seen.
  std::int16_t framework_device;  // `doubtful` if they need a closer look.
  bool has_wrong_dtype;
  bool has_host_tensor;
  bool has_cut_declaration;
};

/// The size of a copy whose memory isn't known.
constexpr std::size_t unknown_bytes = ~std::size_t{0};

struct launch_request {
  launch_kind kind;
  stream_type stream;    // Null when it isn't known; the default streams have handles of their own.
  const void* function;  // The kernel's host function, or the exec of a replay; may be null.
  launch_shape shape;
  argument_bytes arguments;
};

constexpr bool is_by_driver(const launch_request& request) {
  return (request.shape.flags & launch_shape::by_driver) != 0;
}

inline launch_request request_for(launch_kind kind, stream_type stream, const void* function = nullptr,
                                  const launch_shape& shape = {}) {
  return {kind, stream, function, shape, {nullptr, argument_bytes::none, false, false, false}};
}

inline namespace CUCTX_DETAIL_STREAM_NAMESPACE {
/// The handle that names `stream` in any file, however that was compiled.
inline stream_type explicit_stream(stream_type stream) {
#if defined(CUCTX_DETAIL_HIP)
  return stream;
#elif defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
  return stream != nullptr ? stream : cudaStreamPerThread;
#else
  return stream != nullptr ? stream : cudaStreamLegacy;
#endif
}
}  // namespace CUCTX_DETAIL_STREAM_NAMESPACE

CUCTX_DETAIL_TYPES_END
