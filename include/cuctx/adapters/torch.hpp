// `at::Tensor` in scopes and as a launch argument.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <string_view>

#include "torch_launch.hpp"

#if defined(CUCTX_DETAIL_HIP)
#include <c10/hip/HIPStream.h>
#else
#include <c10/cuda/CUDAStream.h>
#endif

CUCTX_BEGIN

template <>
struct tensor_traits<at::Tensor> {
  static tensor describe(std::string_view name, const at::Tensor& t) {
    const bool is_plain =
        t.defined() && !t.is_nested() && t.layout() == at::kStrided && !t.is_meta() && t.has_storage();
    return is_plain ? with_memory(name, t) : without_memory(name, t);
  }

 private:
  // A function of its own, so that its result isn't copied.
  static tensor with_memory(std::string_view name, const at::Tensor& t) {
    tensor described(name, t.data_ptr(), detail::torch_dtype(t.scalar_type()), t.sizes(), t.strides());
    described.owned_by_framework(t.is_cuda() ? t.get_device() : tensor::host);
    return described;
  }

  /// Sparse, nested and meta tensors have no plain memory, so a launch refuses them as null.
  static tensor without_memory(std::string_view name, const at::Tensor& t) {
    if (!t.defined()) return detail::no_tensor(name);
    const dtype type = detail::torch_dtype(t.scalar_type());
    if (t.is_nested()) return tensor(name, nullptr, type, {t.numel()}).owned_by_framework(tensor::host);
    return tensor(name, nullptr, type, t.sizes()).owned_by_framework(tensor::host);
  }
};

/// What `packed_accessor32` and `packed_accessor64` give.
template <class Element, std::size_t Rank, template <class> class Pointers, class Index>
struct tensor_traits<at::GenericPackedTensorAccessor<Element, Rank, Pointers, Index>> {
  static tensor describe(std::string_view name,
                         const at::GenericPackedTensorAccessor<Element, Rank, Pointers, Index>& accessor) {
    detail::sizes shape{};
    detail::sizes strides{};
    for (Index d = 0; d < static_cast<Index>(Rank); ++d) {
      shape.append(accessor.size(d));
      strides.append(accessor.stride(d));
    }
    const Element* data = accessor.data();
    return {name, data, shape, strides};
  }
};

namespace detail {

/// A tensor's sizes or strides.
template <>
inline constexpr bool is_host_list<c10::IntArrayRef> = true;

class aten_place {
 public:
  explicit aten_place(int device) {
    if (device >= 0) guard_.reset_device(c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(device)));
  }
#if defined(CUCTX_DETAIL_HIP)
  stream_type stream() const { return c10::hip::getCurrentHIPStream().stream(); }
#else
  stream_type stream() const { return torch_stream(c10::cuda::getCurrentCUDAStream().stream()); }
#endif

 private:
  c10::OptionalDeviceGuard guard_;
};

}  // namespace detail

CUCTX_END

#undef CUCTX_DETAIL_TORCH_PLACE
#define CUCTX_DETAIL_TORCH_PLACE aten_place
