// A named value for a scope: a number, a pointer, a string, or anything that fmt can format.
#pragma once
#include "detail/base/enter.hpp"

#include "describe.hpp"
#include "detail/capture/items.hpp"
#include "tensor.hpp"

CUCTX_BEGIN

/// Strings are copied: up to 63 bytes of the name and 255 of the value.
template <class Name, class T>
CUCTX_DETAIL_INLINE auto value(const Name& name, const T& given) {
  using kept_name =
      std::conditional_t<std::is_array_v<Name>, detail::label, detail::short_text<detail::max_name_bytes>>;
  if constexpr (detail::is_kept_as_text<T>()) {
    return detail::named<kept_name, detail::kept_text>{kept_name(name), detail::keep_text(given)};
  } else {
    return detail::named<kept_name, std::decay_t<const T>>{kept_name(name), given};
  }
}

CUCTX_END

#include "detail/entry/definitions.hpp"
