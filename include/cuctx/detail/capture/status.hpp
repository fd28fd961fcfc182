// Tells success from failure for each status type, without including any library's header.
#pragma once

#include <type_traits>

#include "../base/kinds.hpp"
#include "../base/runtime.hpp"
#include "../base/status_codes.hpp"

CUCTX_BEGIN
template <class T, class = void>
struct status_traits;
CUCTX_END

CUCTX_DETAIL_TYPES_BEGIN

template <class T, class = void>
constexpr bool has_status_traits = false;
template <class T>
constexpr bool has_status_traits<T, std::void_t<decltype(status_traits<T>::library)>> = true;

/// These are unscoped enums, which can't be declared ahead. They are known by the name the compiler prints.
template <class Status>
constexpr const char* nvidia_library() {
  if constexpr (std::is_same_v<Status, error_type>) {
    return "cuda";
  } else if constexpr (std::is_enum_v<Status>) {
    constexpr const char* libraries[][2] = {
        {"cudaError_enum", "driver"},     {"CUresult", "driver"},
        {"cublasStatus_t", "cublas"},     {"cudnnStatus_t", "cudnn"},
        {"cufftResult_t", "cufft"},       {"cufftResult", "cufft"},
        {"curandStatus", "curand"},       {"curandStatus_t", "curand"},
        {"cusolverStatus_t", "cusolver"}, {"cusparseStatus_t", "cusparse"},
        {"nvrtcResult", "nvrtc"},         {"ncclResult_t", "nccl"},
        {"hipblasStatus_t", "hipblas"},   {"hipsparseStatus_t", "hipsparse"},
        {"hipfftResult_t", "hipfft"},     {"hiprandStatus", "hiprand"},
        {"hiprtcResult", "hiprtc"}};
    std::string_view name = __PRETTY_FUNCTION__;
    name.remove_prefix(name.find("Status = ") + 9);
    name = name.substr(0, name.find_first_of(";]"));
    for (const auto& library : libraries) {
      if (name == library[0]) return library[1];
    }
    return nullptr;
  } else {
    return nullptr;
  }
}

/// The libraries whose calls enqueue work.
constexpr int working_libraries = 6;

/// From 0; -1 for any other status.
template <class Status>
constexpr int working_library() {
  constexpr const char* names[working_libraries] = {"cublas",   "cudnn",    "cufft",
                                                    "cusolver", "cusparse", "nccl"};
  constexpr const char* own = nvidia_library<Status>();
  for (int i = 0; own != nullptr && i < working_libraries; ++i) {
    if (same_text(own, names[i])) return i;
  }
  return -1;
}

template <class T>
constexpr bool is_status = has_status_traits<T> || nvidia_library<T>() != nullptr;

template <class Status>
CUCTX_DETAIL_INLINE bool succeeded(const Status& status) {
  if constexpr (has_status_traits<Status>) {
    return status_traits<Status>::ok(status);
  } else {
    // A non-blocking communicator answers every call so.
    constexpr bool is_nccl = same_text(nvidia_library<Status>(), "nccl");
    return static_cast<int>(status) == 0 || (is_nccl && static_cast<int>(status) == nccl_in_progress);
  }
}

/// A failed status. An empty name or message is looked up by the code.
struct status_view {
  std::string_view library;
  int code;
  std::string_view name;
  std::string_view message;
};

enum class on_failure : std::uint8_t { throw_error, abort, warn, yield };

// A macro, so that each file keeps the choice of its own flags.
#if CUCTX_DETAIL_EXCEPTIONS
#define CUCTX_DETAIL_RAISE throw_error
#else
#define CUCTX_DETAIL_RAISE abort
#endif

struct no_status {};

template <class T>
struct outcome {
  T status;
};

/// The built-in comma serves void expressions; this one keeps a status and drops any other value.
template <class T>
CUCTX_DETAIL_INLINE auto operator,([[maybe_unused]] T&& result, no_status) {
  if constexpr (is_status<std::decay_t<T>>) {
    return outcome<std::decay_t<T>>{static_cast<T&&>(result)};
  } else {
    return outcome<no_status>{};
  }
}

CUCTX_DETAIL_TYPES_END
