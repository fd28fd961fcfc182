// Names the statuses of CUDA and its libraries, with no link to any of them.
#pragma once

#include "status_codes.hpp"
#include "status_names.hpp"
#include "strings.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct status_family {
  const char* library;
  const char* title;
  const char* success;
  const char* prefix;
  const char* names;
};

inline constexpr status_family status_families[] = {
    {"cuda", "CUDA runtime", "cudaSuccess", "cudaError", runtime_statuses},
    {"driver", "CUDA driver", "CUDA_SUCCESS", "CUDA_ERROR_", driver_statuses},
    {"cublas", "cuBLAS", "CUBLAS_STATUS_SUCCESS", "CUBLAS_STATUS_", cublas_statuses},
    {"cudnn", "cuDNN", "CUDNN_STATUS_SUCCESS", "CUDNN_STATUS_", cudnn_statuses},
    {"cufft", "cuFFT", "CUFFT_SUCCESS", "CUFFT_", cufft_statuses},
    {"curand", "cuRAND", "CURAND_STATUS_SUCCESS", "CURAND_STATUS_", curand_statuses},
    {"cusolver", "cuSOLVER", "CUSOLVER_STATUS_SUCCESS", "CUSOLVER_STATUS_", cusolver_statuses},
    {"cusparse", "cuSPARSE", "CUSPARSE_STATUS_SUCCESS", "CUSPARSE_STATUS_", cusparse_statuses},
    {"nvrtc", "NVRTC", "NVRTC_SUCCESS", "NVRTC_ERROR_", nvrtc_statuses},
    {"nccl", "NCCL", "ncclSuccess", "nccl", nccl_statuses},
};

/// "invalid value", from "InvalidValue" or "INVALID_VALUE".
inline std::string spelled_out(std::string_view name) {
  std::string out;
  bool after_lower = false;
  for (const char c : name) {
    const bool upper = c >= 'A' && c <= 'Z';
    if (upper && after_lower) out += ' ';
    out += c == '_' ? ' ' : upper ? static_cast<char>(c - 'A' + 'a') : c;
    after_lower = c >= 'a' && c <= 'z';
  }
  return out;
}

/// The libraries share most names. The ones that don't speak for themselves are explained here.
inline std::string status_meaning(std::string_view name) {
  constexpr const char* meanings[][2] = {
      {"ALLOC_FAILED", "the library could not allocate memory"},
      {"ALLOCATION_FAILED", "the library could not allocate memory"},
      {"MemoryAllocation", "out of memory"},
      {"ARCH_MISMATCH", "the device lacks a feature that the call needs"},
      {"BAD_PARAM", "an argument is invalid"},
      {"COMPILATION", "the source did not compile; nvrtcGetProgramLog has the messages"},
      {"EXEC_FAILED", "the library's work failed to run on the GPU"},
      {"EXECUTION_FAILED", "the library's work failed to run on the GPU"},
      {"MAPPING_ERROR", "an access to GPU memory failed"},
      {"NOT_INITIALIZED", "the library or its handle is not initialized"},
      {"PREEXISTING_FAILURE", "a CUDA error was pending before the call"},
      {"RemoteError", "another rank exited, or the network failed"},
      {"SystemError", "a system call failed; NCCL_DEBUG=WARN names it"},
      {"UnhandledCudaError", "a CUDA call inside NCCL failed; NCCL_DEBUG=WARN names it"},
  };
  for (const auto& meaning : meanings) {
    if (name == meaning[0]) return meaning[1];
  }
  return spelled_out(name);
}

/// The name without its library's prefix; empty for a code that isn't known.
inline std::string_view short_name(const status_family& family, int code) {
  const std::string_view rest = text_after(family.names, words(" {}=", code));
  return rest.substr(0, rest.find(' '));
}

CUCTX_DETAIL_COLD_END
