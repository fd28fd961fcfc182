// Includes CUDA's or HIP's runtime, and chooses between the full library and the fallback.
#pragma once

#include "config.hpp"

#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#define CUCTX_DETAIL_HIP
#define CUCTX_DETAIL_RUNTIME(name) ::hip##name
#else
#include <cuda_runtime.h>
#define CUCTX_DETAIL_RUNTIME(name) ::cuda##name
#endif

#if !defined(CUCTX_FALLBACK) && (defined(CUCTX_DETAIL_HIP) || CUDART_VERSION < 12000 || !defined(__linux__))
#define CUCTX_FALLBACK
#endif
#if defined(CUCTX_FALLBACK)
#undef CUCTX_DETAIL_FLAVOR
#define CUCTX_DETAIL_FLAVOR CUCTX_DETAIL_JOIN(fallback_, CUCTX_DETAIL_BY_EXCEPTIONS)
#endif

// Marks a definition in detail/entry/. The fallback is always header-only.
#if defined(CUCTX_IMPLEMENTATION) && !defined(CUCTX_FALLBACK)
#define CUCTX_DETAIL_DEFINE
#else
#define CUCTX_DETAIL_DEFINE inline
#endif

#if defined(__CUDACC__) || defined(__HIP__)
#define CUCTX_DETAIL_EVERYWHERE __host__ __device__
#else
#define CUCTX_DETAIL_EVERYWHERE
#endif

// Stream 0 names a different stream under `--default-stream per-thread`. Code that reads it lives in an
// inline namespace of its own, so that files built either way link together.
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
#define CUCTX_DETAIL_STREAM_NAMESPACE per_thread_stream
#else
#define CUCTX_DETAIL_STREAM_NAMESPACE legacy_stream
#endif

CUCTX_DETAIL_TYPES_BEGIN
using stream_type = CUCTX_DETAIL_RUNTIME(Stream_t);
using error_type = CUCTX_DETAIL_RUNTIME(Error_t);
constexpr error_type no_error = CUCTX_DETAIL_RUNTIME(Success);
CUCTX_DETAIL_TYPES_END
