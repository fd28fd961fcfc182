// Describes an array in memory for reports and checks. It owns nothing but its own description.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/tensor.hpp"
#include "dtype.hpp"

CUCTX_BEGIN

/// Specialize this to use a tensor type of your own in scopes and as a launch argument:
///   static cuctx::tensor describe(std::string_view name, const T&);
template <class T, class>
struct tensor_traits {};

class tensor {
 public:
  static constexpr int host = -1;

  /// Strides count elements. Without them the tensor is row-major.
  template <class T>
  CUCTX_DETAIL_INLINE tensor(detail::label name, const T* data, const detail::sizes& shape)
      : tensor(name, data, dtype_of<std::remove_cv_t<T>>::value, shape) {
    head_.element_bytes = static_cast<std::uint32_t>(detail::layout_of<T>::bytes);
  }
  template <class T>
  CUCTX_DETAIL_INLINE tensor(detail::label name, const T* data, const detail::sizes& shape,
                             const detail::sizes& strides)
      : tensor(name, data, shape) {
    set_strides(strides);
  }
  CUCTX_DETAIL_INLINE tensor(detail::label name, const volatile void* data, dtype type,
                             const detail::sizes& shape)
      : name_(name),
        head_{const_cast<const void*>(data),
              0,
              static_cast<std::uint32_t>(size_of(type)),
              0,
              static_cast<std::int32_t>(shape.count),
              -2,
              type,
              0} {
    for (std::size_t i = 0; i < shape.count && i < detail::max_rank; ++i) shape_[i] = shape.values[i];
  }
  CUCTX_DETAIL_INLINE tensor(detail::label name, const volatile void* data, dtype type,
                             const detail::sizes& shape, const detail::sizes& strides)
      : tensor(name, data, type, shape) {
    set_strides(strides);
  }

  /// Names a tensor of an adapted type.
  template <class T, class = decltype(&tensor_traits<T>::describe)>
  tensor(detail::label name, const T& adapted) : tensor(tensor_traits<T>::describe(name, adapted)) {}

  /// Declarations: `sync` mode checks them before each launch that receives the tensor.
  tensor contiguous() const { return with(detail::tensor_head::contiguous); }
  tensor finite() const { return with(detail::tensor_head::finite); }
  /// From 0 to `bound - 1`.
  tensor indices_below(detail::integer bound) const {
    tensor copy = with(detail::tensor_head::indices);
    copy.head_.indices_below = bound.value;
    copy.details_.low = 0;
    return copy;
  }
  /// From `low` to `high - 1`.
  CUCTX_DETAIL_INLINE tensor indices_in(detail::integer low, detail::integer high) const {
    if (low.value > high.value) detail::reject(name_, "indices_in(low, high) needs low <= high");
    tensor copy = indices_below(high).with_details();
    copy.details_.low = low.value;
    return copy;
  }
  /// Allows one more value outside the range of indices, such as padding; at most four.
  CUCTX_DETAIL_INLINE tensor ignoring(detail::integer value) const {
    tensor copy = with_details();
    detail::index_details& details = copy.details_;
    for (std::uint64_t i = 0; i < details.ignored_count; ++i) {
      if (details.ignored[i] == value.value) return copy;
    }
    if (details.ignored_count == detail::max_ignored)
      detail::reject(name_, "ignoring() takes at most 4 values");
    details.ignored[details.ignored_count++] = value.value;
    return copy;
  }
  /// Its start, and that of each row that follows a gap.
  CUCTX_DETAIL_INLINE tensor aligned(detail::integer bytes) const {
    if (bytes.value < 1 || bytes.value > INT32_MAX)
      detail::reject(name_, "aligned() takes 1 to 2^31 - 1 bytes");
    tensor copy = with(detail::tensor_head::declared);
    copy.head_.alignment = static_cast<std::uint32_t>(bytes.value);
    return copy;
  }

  /// For adapters: the owner knows the dtype and the device (an index, or `tensor::host`), so a launch that
  /// can't use the tensor is refused in every mode.
  tensor& owned_by_framework(int device) {
    head_.device = static_cast<std::int16_t>(device);
    head_.flags |= detail::tensor_head::from_framework;
    return *this;
  }

 private:
  friend struct detail::tensor_access;

  tensor with(detail::tensor_head::flag flag) const {
    tensor copy = *this;
    copy.head_.flags |= flag;
    copy.head_.flags |= detail::tensor_head::declared;
    return copy;
  }
  tensor with_details() const {
    tensor copy = with(detail::tensor_head::detailed);
    if ((head_.flags & detail::tensor_head::detailed) == 0) copy.details_ = {};
    return copy;
  }
  CUCTX_DETAIL_INLINE void set_strides(const detail::sizes& strides) {
    if (strides.count != static_cast<std::size_t>(head_.rank)) {
      detail::reject(name_, "a tensor needs one stride for each dimension of its shape");
    }
    head_.flags |= detail::tensor_head::strided;
    for (std::size_t i = 0; i < strides.count && i < detail::max_rank; ++i) strides_[i] = strides.values[i];
  }

  detail::short_text<detail::max_name_bytes> name_;
  detail::tensor_head head_;
  std::int64_t shape_[detail::max_rank];
  std::int64_t strides_[detail::max_rank];
  detail::index_details details_;
};

CUCTX_END

#include "detail/entry/definitions.hpp"
