// A callable of the program's, kept as two plain pointers.
#pragma once

#include <utility>

#include "../base/runtime.hpp"

CUCTX_DETAIL_TYPES_BEGIN

/// Kept for the life of the process, since another thread may be calling it when it is replaced.
template <class Result, class Argument>
struct callback {
  Result (*invoke)(void*, const Argument&);
  void* target;

  template <class Callable>
  static callback to(Callable callable) {
    return {
        [](void* f, const Argument& argument) -> Result { return (*static_cast<Callable*>(f))(argument); },
        new Callable(std::move(callable))};
  }
};

CUCTX_DETAIL_TYPES_END
