// A call of the program's to the driver, read from its arguments.
#pragma once

#include "../../capture/intercept.hpp"
#include "../../record/graph_nodes.hpp"
#include "driver_calls.hpp"

CUCTX_DETAIL_BEGIN

struct made_call {
  const driver_call* function;
  /// The upper half of a narrow one may hold anything. The driver gets what is here after `watcher::enter`.
  std::uintptr_t* arguments;

  call_role role() const { return function->role; }

  template <class T>
  T at(int place) const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(arguments[place]);
    } else {
      return static_cast<T>(arguments[place]);
    }
  }

  CUstream named(CUstream given) const {
    return given != nullptr ? given : function->per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }
  CUstream stream() const {
    return named(function->stream_at >= 0 ? at<CUstream>(function->stream_at) : nullptr);
  }

  /// CUDA 13 names the context, and a null one is the current.
  bool waits_for_device() const {
    if (role() != call_role::device_wait) return false;
    return *function->parameters == '\0' || arguments[0] == 0 || at<CUcontext>(0) == current_handle();
  }

  copied_memory memory() const {
    if (function->element_bytes == 0) return {0, 0, unknown_bytes};
    return memory_of_copy(arguments[0], function->has_source ? arguments[1] : 0,
                          arguments[2] * function->element_bytes);
  }

  launch_request request() const {
    if (role() == call_role::copy) return request_for(launch_kind::copy, stream());
    if (role() == call_role::replay) return request_for(launch_kind::replay, stream(), at<void*>(0));
    if (role() == call_role::configured_launch) {
      const auto* config = at<const CUlaunchConfig*>(0);
      if (config == nullptr) return request_for(launch_kind::kernel, stream(), at<void*>(1));
      return request_for(launch_kind::kernel, named(config->hStream), at<void*>(1),
                         configured_shape(*config));
    }
    const auto size = [&](int place) { return at<unsigned>(place); };
    return request_for(launch_kind::kernel, stream(), at<void*>(0),
                       shape_of({size(1), size(2), size(3)}, {size(4), size(5), size(6)}, size(7),
                                role() != call_role::launch ? std::uint64_t{launch_shape::cooperative} : 0));
  }

  // A launch's two ways to pass arguments.
  void** kernel_arguments() const { return at<void**>(role() == call_role::configured_launch ? 2 : 9); }
  void** kernel_extra() const {
    return role() == call_role::cooperative_launch ? nullptr
                                                   : at<void**>(role() == call_role::launch ? 10 : 3);
  }
};

CUCTX_DETAIL_END
