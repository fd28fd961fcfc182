// Makes the fields of a parameter struct visible to reports and rules.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/fields.hpp"

/// Use it in the struct's namespace or the global one, before the first launch. Takes up to 250 fields.
#define CUCTX_DESCRIBE(type, ...)                                                               \
  template <class CuctxSink>                                                                    \
  void cuctx_describe(::cuctx_describe_tag, const type* cuctx_struct, CuctxSink&& cuctx_sink) { \
    CUCTX_DETAIL_SCAN_256(CUCTX_DETAIL_FIELDS(__VA_ARGS__, (), ~, ~))                           \
  }                                                                                             \
  static_assert(true)

#include "detail/base/leave.hpp"
