// Stand-ins for the runtime's allocations, frees, copies and memsets.
#pragma once

#include "support.hpp"

CUCTX_DETAIL_BEGIN

std::uint64_t allocation_bytes(const void* address) noexcept;
void after_allocation(const void* address, std::size_t bytes) noexcept;
void after_free(const void* address, std::uint64_t bytes, bool stream_ordered) noexcept;

/// Any `T**`, as the runtime's allocation templates take.
struct out_pointer {
  template <class T>
  out_pointer(T** typed)
      : to(static_cast<void**>(const_cast<void*>(static_cast<const volatile void*>(typed)))) {}
  template <class T, std::enable_if_t<std::is_convertible_v<T, void**>, int> = 0>
  out_pointer(T&& convertible) : to(convertible) {}  // NOLINT(bugprone-forwarding-reference-overload)

  cudaError_t allocated(cudaError_t status, const char* signature, std::size_t size) const {
    if (status == cudaSuccess) after_allocation(*to, size);
    return noted(status, signature, size);
  }

  void** to;
};

template <class Free>
cudaError_t freeing(void* address, bool stream_ordered, Free free) {
  const std::uint64_t bytes = allocation_bytes(address);
  const cudaError_t status = free();
  if (status == cudaSuccess) after_free(address, bytes, stream_ordered);
  return status;
}

/// The bytes from the start of the first row to the end of the last.
constexpr std::size_t pitched_bytes(std::size_t pitch, std::size_t width, std::size_t height) {
  return height != 0 ? (height - 1) * pitch + width : 0;
}

CUCTX_DETAIL_END

CUCTX_DETAIL_STAND_INS_BEGIN

// clang-format off
CUCTX_DETAIL_FORWARD(cudaMalloc, (out_pointer p, size_t size),
  p.allocated(::cudaMalloc(p.to, size), "cudaMalloc size", size));
CUCTX_DETAIL_FORWARD(cudaMallocManaged, (out_pointer p, size_t size, unsigned flags = cudaMemAttachGlobal),
  p.allocated(::cudaMallocManaged(p.to, size, flags), "cudaMallocManaged size", size));
CUCTX_DETAIL_FORWARD(cudaMallocHost, (out_pointer p, size_t size, unsigned flags = 0),
  p.allocated(::cudaMallocHost(p.to, size, flags), "cudaMallocHost size", size));
CUCTX_DETAIL_FORWARD(cudaHostAlloc, (out_pointer p, size_t size, unsigned flags),
  p.allocated(::cudaHostAlloc(p.to, size, flags), "cudaHostAlloc size", size));
CUCTX_DETAIL_STAND_IN(cudaMallocAsync,
  cudaError_t operator()(out_pointer p, size_t size, cudaStream_t stream) const {
    return p.allocated(::cudaMallocAsync(p.to, size, stream), "cudaMallocAsync size", size);
  }
  cudaError_t operator()(out_pointer p, size_t size, cudaMemPool_t pool, cudaStream_t stream) const {
    return p.allocated(::cudaMallocAsync(p.to, size, pool, stream), "cudaMallocAsync size", size);
  });

CUCTX_DETAIL_FORWARD(cudaFree, (void* p),
  noted(freeing(p, false, [&] { return ::cudaFree(p); }), "cudaFree devPtr", p));
CUCTX_DETAIL_FORWARD(cudaFreeHost, (void* p),
  noted(freeing(p, false, [&] { return ::cudaFreeHost(p); }), "cudaFreeHost ptr", p));
CUCTX_DETAIL_FORWARD(cudaFreeAsync, (void* p, cudaStream_t stream),
  noted(freeing(p, true, [&] { return ::cudaFreeAsync(p, stream); }), "cudaFreeAsync devPtr stream", p, stream));

// Only a copy from the device to the host is sure to have waited for its stream.
CUCTX_DETAIL_STAND_IN(cudaMemcpy,
  cudaError_t operator()(void* dst, const void* src, size_t count, cudaMemcpyKind kind) const {
    const bool waits = kind == cudaMemcpyDeviceToHost && count != 0;
    const cudaError_t status = recorded_copy(explicit_stream(nullptr), dst, src, count, [&] {
      const sync_ticket ticket = waits ? begin_sync(explicit_stream(nullptr)) : sync_ticket{};
      return end_sync(ticket, ::cudaMemcpy(dst, src, count, kind));
    });
    return noted(status, "cudaMemcpy dst src count kind", dst, src, count, kind);
  });
CUCTX_DETAIL_FORWARD(cudaMemcpyAsync, (void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream = nullptr),
  noted(recorded_copy(explicit_stream(stream), dst, src, count, [&] { return ::cudaMemcpyAsync(dst, src, count, kind, stream); }),
        "cudaMemcpyAsync dst src count kind stream", dst, src, count, kind, stream));
CUCTX_DETAIL_FORWARD(cudaMemset, (void* p, int value, size_t count),
  noted(recorded_copy(explicit_stream(nullptr), p, nullptr, count, [&] { return ::cudaMemset(p, value, count); }),
        "cudaMemset devPtr value count", p, value, count));
CUCTX_DETAIL_FORWARD(cudaMemsetAsync, (void* p, int value, size_t count, cudaStream_t stream = nullptr),
  noted(recorded_copy(explicit_stream(stream), p, nullptr, count, [&] { return ::cudaMemsetAsync(p, value, count, stream); }),
        "cudaMemsetAsync devPtr value count stream", p, value, count, stream));
CUCTX_DETAIL_FORWARD(cudaMemcpyPeerAsync, (void* dst, int to, const void* src, int from, size_t count, cudaStream_t stream = nullptr),
  recorded_copy(explicit_stream(stream), dst, src, count, [&] { return ::cudaMemcpyPeerAsync(dst, to, src, from, count, stream); }));
CUCTX_DETAIL_FORWARD(cudaMemcpy2DAsync, (void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height, cudaMemcpyKind kind, cudaStream_t stream = nullptr),
  recorded_copy(explicit_stream(stream), dst, src, pitched_bytes(dpitch < spitch ? dpitch : spitch, width, height),
                [&] { return ::cudaMemcpy2DAsync(dst, dpitch, src, spitch, width, height, kind, stream); }));
CUCTX_DETAIL_FORWARD(cudaMemset2DAsync, (void* p, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream = nullptr),
  recorded_copy(explicit_stream(stream), p, nullptr, pitched_bytes(pitch, width, height),
                [&] { return ::cudaMemset2DAsync(p, pitch, value, width, height, stream); }));
CUCTX_DETAIL_FORWARD(cudaMemcpy3DAsync, (const cudaMemcpy3DParms* p, cudaStream_t stream = nullptr),
  recorded_copy(explicit_stream(stream), nullptr, nullptr, unknown_bytes, [&] { return ::cudaMemcpy3DAsync(p, stream); }));

#if defined(__CUDACC__)
// The real ones are templates, and an object takes no template arguments. These win where the symbol isn't const.
namespace overloads {
template <class Symbol>
cudaError_t cudaMemcpyToSymbolAsync(Symbol& symbol, const void* src, size_t count, size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t stream = nullptr) {
  return recorded_copy(explicit_stream(stream), nullptr, src, count,
                       [&] { return ::cudaMemcpyToSymbolAsync<Symbol>(symbol, src, count, offset, kind, stream); });
}
template <class Symbol>
cudaError_t cudaMemcpyFromSymbolAsync(void* dst, Symbol& symbol, size_t count, size_t offset = 0, cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t stream = nullptr) {
  return recorded_copy(explicit_stream(stream), dst, nullptr, count,
                       [&] { return ::cudaMemcpyFromSymbolAsync<Symbol>(dst, symbol, count, offset, kind, stream); });
}
}  // namespace overloads
#endif

#define CUCTX_DETAIL_USE_MEMORY \
  CUCTX_DETAIL_USE(cudaMalloc) CUCTX_DETAIL_USE(cudaMallocManaged) CUCTX_DETAIL_USE(cudaMallocHost) \
  CUCTX_DETAIL_USE(cudaHostAlloc) CUCTX_DETAIL_USE(cudaMallocAsync) CUCTX_DETAIL_USE(cudaFree) \
  CUCTX_DETAIL_USE(cudaFreeHost) CUCTX_DETAIL_USE(cudaFreeAsync) CUCTX_DETAIL_USE(cudaMemcpy) \
  CUCTX_DETAIL_USE(cudaMemcpyAsync) CUCTX_DETAIL_USE(cudaMemset) CUCTX_DETAIL_USE(cudaMemsetAsync) \
  CUCTX_DETAIL_USE(cudaMemcpyPeerAsync) CUCTX_DETAIL_USE(cudaMemcpy2DAsync) \
  CUCTX_DETAIL_USE(cudaMemset2DAsync) CUCTX_DETAIL_USE(cudaMemcpy3DAsync)
// clang-format on

CUCTX_DETAIL_STAND_INS_END
