// Status types of the program's own. Those of CUDA and its libraries are known already.
#pragma once
#include "detail/base/enter.hpp"

#include <string>

#include "detail/capture/status.hpp"

CUCTX_BEGIN

/// Specialize this to check a status type of your own:
///   static constexpr const char* library;
///   static bool ok(const T&);
///   static int code(const T&);
///   static std::string name(const T&);
///   static std::string message(const T&);
template <class T, class>
struct status_traits {};

CUCTX_END

#include "detail/base/leave.hpp"
