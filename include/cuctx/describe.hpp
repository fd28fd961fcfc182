// Makes the fields of a parameter struct visible to reports and rules.
#pragma once
#include "detail/base/enter.hpp"

#include "detail/capture/fields.hpp"

/// Use it in the struct's namespace or the global one, before the first launch. Takes up to 250 fields, and
/// adds those of a described base. A type with a comma needs parentheses.
#define CUCTX_DESCRIBE(type, ...) CUCTX_DETAIL_DESCRIBE((class CuctxSink), type, __VA_ARGS__)

/// The same for a class template: `CUCTX_DESCRIBE_TEMPLATE((class T, int N), (tile<T, N>), data, pitch)`.
#define CUCTX_DESCRIBE_TEMPLATE(parameters, type, ...) \
  CUCTX_DETAIL_DESCRIBE((CUCTX_DETAIL_BARE(parameters), class CuctxSink), type, __VA_ARGS__)

#include "detail/base/leave.hpp"
