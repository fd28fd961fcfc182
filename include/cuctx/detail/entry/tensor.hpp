// Defines what tensor.hpp declares.
#pragma once

#include "../base/platform.hpp"
#include "../capture/tensor.hpp"
#include "../model/data.hpp"

CUCTX_DETAIL_COLD_BEGIN

CUCTX_DETAIL_DEFINE void reject(std::string_view subject, const char* problem) {
#if CUCTX_DETAIL_EXCEPTIONS
  throw std::invalid_argument(words("cuctx: {}: {}", printable(subject), problem));
#else
  say(words("{}: {}", subject, problem));
  std::abort();
#endif
}

CUCTX_DETAIL_COLD_END
