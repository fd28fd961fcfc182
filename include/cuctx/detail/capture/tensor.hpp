// How a tensor is given, and how it is written.
#pragma once

#include <initializer_list>

#include "wire.hpp"

CUCTX_BEGIN
class tensor;
template <class T, class = void>
struct tensor_traits;
CUCTX_END

CUCTX_DETAIL_BEGIN
/// Throws std::invalid_argument, or aborts without exceptions.
[[noreturn]] void reject(std::string_view subject, const char* problem);
CUCTX_DETAIL_END

CUCTX_DETAIL_TYPES_BEGIN

/// Takes any integer, with no narrowing warning, and keeps its value.
struct integer {
  template <class T, std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>, int> = 0>
  constexpr integer(T given) : value(static_cast<std::int64_t>(given)) {}
  std::int64_t value;
};

/// A shape or strides: a braced list of integers, or a range. Keeps the first `max_rank` and counts all.
struct sizes {
  CUCTX_DETAIL_INLINE sizes(std::initializer_list<integer> list) {
    for (const integer size : list) append(size);
  }
  template <class Range, class = decltype(integer(*std::begin(std::declval<const Range&>())))>
  CUCTX_DETAIL_INLINE sizes(const Range& range) {
    for (const auto& size : range) append(size);
  }
  CUCTX_DETAIL_INLINE void append(integer size) {
    if (count < max_rank) values[count] = size.value;
    ++count;
  }

  std::int64_t values[max_rank];
  std::size_t count = 0;
};

/// The size and alignment of `T`; both 0 for void and incomplete types.
template <class T, class = void>
struct layout_of {
  static constexpr std::size_t bytes = 0;
  static constexpr std::size_t alignment = 0;
};
template <class T>
struct layout_of<T, std::enable_if_t<std::is_object_v<T>, decltype(void(sizeof(T)))>> {
  static constexpr std::size_t bytes = sizeof(T);
  static constexpr std::size_t alignment = alignof(T);
};

template <class T, class = void>
constexpr bool is_adapted = false;
template <class T>
constexpr bool is_adapted<T, std::void_t<decltype(&tensor_traits<T>::describe)>> = true;

/// Templates, since cuctx::tensor is incomplete here.
struct tensor_access {
  template <class Tensor>
  static const tensor_head& head(const Tensor& t) {
    return t.head_;
  }

  template <class Tensor>
  CUCTX_DETAIL_INLINE static void write(wire_writer& out, const Tensor& t) {
    const auto whole = static_cast<std::size_t>(t.head_.rank);
    const std::size_t rank = whole < max_rank ? whole : max_rank;
    const bool strided = (t.head_.flags & tensor_head::strided) != 0;
    const bool detailed = (t.head_.flags & tensor_head::detailed) != 0;
    // Only here is it sure that no range follows.
    if (CUCTX_DETAIL_UNLIKELY(detailed && (t.head_.flags & tensor_head::indices) == 0))
      reject(t.name_, "ignoring() needs a range: add indices_below() or indices_in()");
    const bool fits =
        out.start(item::tensor, t.name_,
                  sizeof t.head_ + rank * (strided ? 16 : 8) + (detailed ? sizeof t.details_ : 0));
    if ((t.head_.flags & tensor_head::declared) != 0) out.note(fits ? some_written : some_cut);
    if (!fits) return;
    out.bytes(&t.head_, sizeof t.head_);
    for (std::size_t i = 0; i < rank; ++i) out.bytes(&t.shape_[i], 8);
    for (std::size_t i = 0; strided && i < rank; ++i) out.bytes(&t.strides_[i], 8);
    if (detailed) out.bytes(&t.details_, sizeof t.details_);
  }
};

CUCTX_DETAIL_TYPES_END
