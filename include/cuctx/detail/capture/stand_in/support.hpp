// What the stand-ins are made of, and what they tell the history.
//
// They are objects because an object turns off argument-dependent lookup, which would find the real function
// as well. Under `--default-stream per-thread`, CUDA's macros rename a stand-in along with its function.
#pragma once

#include "../call.hpp"

CUCTX_DETAIL_BEGIN

/// A synchronization covers the launches that were issued before it began. A null stream is the device.
struct sync_ticket {
  std::uint64_t time;
  std::atomic<std::uint64_t>* watermark;  // Null if it covers nothing.
};
sync_ticket begin_sync(cudaStream_t stream) noexcept;
cudaError_t end_sync(const sync_ticket& ticket, cudaError_t status) noexcept;

template <class... Values>
CUCTX_DETAIL_INLINE cudaError_t noted(cudaError_t status, const char* signature, Values... values) {
  if (CUCTX_DETAIL_UNLIKELY(status != cudaSuccess) && innermost_call != nullptr) {
    innermost_call->note(signature, {number_of(values)...});
  }
  return status;
}

template <class... Parameters>
using runtime_function = cudaError_t (*)(Parameters...);

struct only_function {
  template <class... Parameters>
  static auto of(runtime_function<Parameters...> function) {
    return function;
  }
};

/// A call of CUDA's, with its arguments.
struct real_call {
  template <class Make>
  real_call(Make&& make)  // NOLINT(bugprone-forwarding-reference-overload)
      : invoke([](void* f) { return static_cast<cudaError_t>((*static_cast<std::decay_t<Make>*>(f))()); }),
        closure(&make) {}
  cudaError_t operator()() const { return invoke(closure); }

  cudaError_t (*invoke)(void*);
  void* closure;
};

inline cudaError_t recorded(const launch_request& request, const real_call& enqueue) {
  if (innermost_call == nullptr) return enqueue();
  return innermost_call->around(request, enqueue.invoke, enqueue.closure);
}

cudaError_t recorded_copy(cudaStream_t stream, const void* to, const void* from, std::size_t bytes,
                          const real_call& enqueue, std::uint64_t flags = 0);

/// Adds the runtime's or the driver's launch attributes, which are laid out alike.
inline launch_shape with_attributes(launch_shape shape, const cudaLaunchAttribute* given, unsigned count) {
  for (unsigned i = 0; given != nullptr && i < count; ++i) {
    cudaLaunchAttribute one;
    std::memcpy(&one, given + i, sizeof one);
    const cudaLaunchAttributeValue& value = one.val;
    if (one.id == cudaLaunchAttributeCooperative && value.cooperative != 0)
      shape.flags |= launch_shape::cooperative;
    if (one.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
        value.programmaticStreamSerializationAllowed != 0)
      shape.flags |= launch_shape::dependent;
    if (one.id != cudaLaunchAttributeClusterDimension) continue;
    shape.flags |= launch_shape::clustered;
    shape.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
  }
  return shape;
}

CUCTX_DETAIL_END

// clang-format off
#define CUCTX_DETAIL_STAND_INS_BEGIN CUCTX_DETAIL_BEGIN inline namespace CUCTX_DETAIL_STREAM_NAMESPACE { namespace stand_in {
#define CUCTX_DETAIL_STAND_INS_END } } CUCTX_DETAIL_END
// clang-format on

// Defines the object `name`; the rest of the arguments are the members of its type. Where the program wants a
// pointer to the function, it gets the real one.
#define CUCTX_DETAIL_STAND_IN(name, ...)               \
  struct name##_type {                                 \
    __VA_ARGS__                                        \
    template <class... Parameters>                     \
    operator runtime_function<Parameters...>() const { \
      return ::name;                                   \
    }                                                  \
    template <class Pick = only_function>              \
    auto operator&() const {                           \
      return Pick::of(::name);                         \
    }                                                  \
  };                                                   \
  [[maybe_unused]] inline constexpr name##_type name {}
#define CUCTX_DETAIL_FORWARD(name, parameters, ...) \
  CUCTX_DETAIL_STAND_IN(name, cudaError_t operator() parameters const { return __VA_ARGS__; })
#define CUCTX_DETAIL_USE(name) using ::cuctx::detail::stand_in::name;
#define CUCTX_DETAIL_USE_OVERLOADS using namespace ::cuctx::detail::stand_in::overloads;
