// Stand-ins for those calls of NVIDIA's libraries whose arguments tell their stream.
//
// No library's header is included: the real functions are found through the types of their arguments, and a
// library's stand-ins are visible only in a file that has included it. They are overloads, which win if any
// argument needs converting, as a `float*` to `const float*` does. A gemm's are objects, which always do. A
// call that none of them gets is recorded by its text.
#pragma once

#include "../fields.hpp"
#include "driver.hpp"

CUCTX_DETAIL_BEGIN

/// Once it has been forwarded, a 0 is no null pointer any more.
template <class Integer>
struct integer_or_null {
  explicit integer_or_null(Integer given) : value(given) {}
  template <class T, std::enable_if_t<std::is_pointer_v<T> || std::is_arithmetic_v<T>, int> = 0>
  operator T() const {
    return as_parameter<T>(value);
  }
  Integer value;
};

template <class T>
using maybe_null =
    std::conditional_t<std::is_integral_v<std::decay_t<T>>, integer_or_null<std::decay_t<T>>, T>;

template <class T>
library_argument argument_of(const T& value) {
  constexpr dtype element = dtype_of<std::remove_cv_t<std::remove_pointer_t<T>>>::value;
  return {number_of(value), static_cast<std::uint32_t>(size_of(element))};
}

/// The library's own answer, or null if it gives none.
template <class Ask>
cudaStream_t stream_from(Ask ask) {
  cudaStream_t stream = nullptr;
  if (static_cast<int>(ask(&stream)) != 0) return nullptr;
  return stream != nullptr ? stream : cudaStreamLegacy;
}

/// Where a call's work goes.
namespace on {

// clang-format off
#define CUCTX_DETAIL_STREAM_OF(library, getter) \
  struct library { \
    static constexpr bool may_mark = true; \
    template <class Handle, class... Rest> \
    static cudaStream_t stream(const Handle& handle, const Rest&...) { return stream_from([&](cudaStream_t* to) { return getter(static_cast<maybe_null<Handle>>(handle), to); }); } \
  };
CUCTX_DETAIL_STREAM_OF(cublas, cublasGetStream_v2)
CUCTX_DETAIL_STREAM_OF(cudnn, cudnnGetStream)
CUCTX_DETAIL_STREAM_OF(cusolver, cusolverDnGetStream)
CUCTX_DETAIL_STREAM_OF(cusparse, cusparseGetStream)
#undef CUCTX_DETAIL_STREAM_OF
// clang-format on

struct last_argument {
  static constexpr bool may_mark = true;
  template <class... Given>
  static cudaStream_t stream(const Given&... given) {
    const std::uint64_t handles[] = {number_of(given).bits...};
    const std::uint64_t last = handles[sizeof...(Given) - 1];
    return last != 0 ? reinterpret_cast<cudaStream_t>(last) : cudaStreamLegacy;
  }
};

/// In a group, the work is enqueued only when that ends, so marks would enclose nothing.
struct nccl : last_argument {
  static constexpr bool may_mark = false;
};

}  // namespace on

/// `signature` is the function's name and those of its parameters, with `-` for one that isn't kept.
template <class Where, class Real, class... Given>
auto library_work(const char* signature, Real real, const Given&... given) {
  const auto make = [&] {
    if constexpr (std::is_invocable_v<Real, const Given&...>) {
      return real(given...);
    } else {
      return real(maybe_null<Given>{given}...);
    }
  };
  call* current = innermost_call;
  if (current == nullptr) return make();
  const library_argument arguments[] = {argument_of(given)...};
  library_call made{signature, arguments, sizeof...(Given), Where::stream(given...), Where::may_mark};
  current->open_library_call(made);
  const auto status = make();
  current->close_library_call(made, succeeded(status));
  return status;
}

template <bool Wanted, class... Given>
using if_scalars = std::enable_if_t<(std::is_scalar_v<std::decay_t<Given>> && ...) == Wanted, int>;

template <class Real>
struct gemm_stand_in {
  template <class... Given, if_scalars<true, Given...> = 0>
  auto operator()(Given... given) const {
    return library_work<on::cublas>(signature, Real(), given...);
  }
  /// An object of the program's must be neither copied nor converted twice.
  template <class... Given, if_scalars<false, Given...> = 0>
  auto operator()(Given&&... given) const {
    if constexpr (std::is_invocable_v<Real, Given&&...>) {
      return Real()(static_cast<Given&&>(given)...);
    } else {
      return Real()(static_cast<maybe_null<Given&&>>(given)...);
    }
  }
  template <class Status, class... Parameters>
  using function = Status (*)(Parameters...);
  template <class Status, class... Parameters>
  operator function<Status, Parameters...>() const {
    return [](Parameters... given) { return Real()(given...); };
  }

  const char* signature;
};

// The program's own conversions happen in here, where they would be warnings that it can't mend.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"

// clang-format off
#define CUCTX_DETAIL_REAL(name) \
  namespace real { struct name##_function { \
    template <class... Given> auto operator()(Given&&... given) const -> decltype(name(static_cast<Given&&>(given)...)) { return name(static_cast<Given&&>(given)...); } \
  }; }
#define CUCTX_DETAIL_LIBRARY_OBJECT(name, parameters) \
  CUCTX_DETAIL_REAL(name) \
  namespace cublas_objects { [[maybe_unused]] inline constexpr gemm_stand_in<real::name##_function> name{#name parameters}; }
#define CUCTX_DETAIL_LIBRARY_OVERLOAD(library, where, name, parameters) \
  CUCTX_DETAIL_REAL(name) \
  namespace library##_overloads { \
    template <class... Given, if_scalars<true, Given...> = 0> \
    auto name(Given... given) -> decltype(real::name##_function()(maybe_null<Given>{given}...)) { return library_work<on::where>(#name parameters, real::name##_function(), given...); } \
  }

#define CUCTX_DETAIL_GEMM " - transa transb m n k - A lda B ldb - C ldc"
#define CUCTX_DETAIL_GEMMS(X, type, version) \
  X(cublas##type##gemm##version, CUCTX_DETAIL_GEMM) \
  X(cublas##type##gemmBatched, " - transa transb m n k - Aarray lda Barray ldb - Carray ldc batchCount") \
  X(cublas##type##gemmStridedBatched, " - transa transb m n k - A lda strideA B ldb strideB - C ldc strideC batchCount")
#define CUCTX_DETAIL_CUBLAS(X) \
  CUCTX_DETAIL_GEMMS(X, S, _v2) CUCTX_DETAIL_GEMMS(X, D, _v2) \
  CUCTX_DETAIL_GEMMS(X, C, _v2) CUCTX_DETAIL_GEMMS(X, Z, _v2) CUCTX_DETAIL_GEMMS(X, H, ) \
  X(cublasSgemmEx, " - transa transb m n k - A Atype lda B Btype ldb - C Ctype ldc") \
  X(cublasGemmEx, " - transa transb m n k - A Atype lda B Btype ldb - C Ctype ldc computeType") \
  X(cublasGemmBatchedEx, " - transa transb m n k - Aarray Atype lda Barray Btype ldb - Carray Ctype ldc batchCount computeType") \
  X(cublasGemmStridedBatchedEx, " - transa transb m n k - A Atype lda strideA B Btype ldb strideB - C Ctype ldc strideC batchCount computeType")

CUCTX_DETAIL_CUBLAS(CUCTX_DETAIL_LIBRARY_OBJECT)
#define CUCTX_DETAIL_ONE(name, parameters) \
  CUCTX_DETAIL_LIBRARY_OVERLOAD(cublas, cublas, cublasS##name, parameters) CUCTX_DETAIL_LIBRARY_OVERLOAD(cublas, cublas, cublasD##name, parameters)
CUCTX_DETAIL_ONE(axpy_v2, " - n - x incx y incy") CUCTX_DETAIL_ONE(scal_v2, " - n - x incx") CUCTX_DETAIL_ONE(copy_v2, " - n x incx y incy")
CUCTX_DETAIL_ONE(dot_v2, " - n x incx y incy") CUCTX_DETAIL_ONE(nrm2_v2, " - n x incx") CUCTX_DETAIL_ONE(asum_v2, " - n x incx")
CUCTX_DETAIL_ONE(gemv_v2, " - trans m n - A lda x incx - y incy")
CUCTX_DETAIL_ONE(geam, "") CUCTX_DETAIL_ONE(ger_v2, "") CUCTX_DETAIL_ONE(syrk_v2, "") CUCTX_DETAIL_ONE(trsm_v2, "")
#undef CUCTX_DETAIL_ONE
#define CUCTX_DETAIL_ONE(name) \
  CUCTX_DETAIL_LIBRARY_OVERLOAD(cusolver, cusolver, cusolverDnS##name, "") CUCTX_DETAIL_LIBRARY_OVERLOAD(cusolver, cusolver, cusolverDnD##name, "")
CUCTX_DETAIL_ONE(getrf) CUCTX_DETAIL_ONE(getrs) CUCTX_DETAIL_ONE(potrf) CUCTX_DETAIL_ONE(potrs) CUCTX_DETAIL_ONE(geqrf) CUCTX_DETAIL_ONE(gesvd) CUCTX_DETAIL_ONE(syevd)
#undef CUCTX_DETAIL_ONE
CUCTX_DETAIL_LIBRARY_OVERLOAD(cublas, last_argument, cublasLtMatmul, " - - - A - B - - C - D - - workspace workspaceSizeInBytes")
#define CUCTX_DETAIL_ONE(name) CUCTX_DETAIL_LIBRARY_OVERLOAD(cudnn, cudnn, cudnn##name, "")
CUCTX_DETAIL_ONE(BackendExecute) CUCTX_DETAIL_ONE(AddTensor) CUCTX_DETAIL_ONE(TransformTensor) CUCTX_DETAIL_ONE(ReduceTensor)
CUCTX_DETAIL_ONE(ConvolutionForward) CUCTX_DETAIL_ONE(ConvolutionBackwardData) CUCTX_DETAIL_ONE(ConvolutionBackwardFilter)
CUCTX_DETAIL_ONE(ConvolutionBackwardBias) CUCTX_DETAIL_ONE(ActivationForward) CUCTX_DETAIL_ONE(ActivationBackward)
CUCTX_DETAIL_ONE(PoolingForward) CUCTX_DETAIL_ONE(PoolingBackward) CUCTX_DETAIL_ONE(SoftmaxForward) CUCTX_DETAIL_ONE(SoftmaxBackward)
#undef CUCTX_DETAIL_ONE
#define CUCTX_DETAIL_ONE(name) CUCTX_DETAIL_LIBRARY_OVERLOAD(cusparse, cusparse, cusparse##name, "")
CUCTX_DETAIL_ONE(SpMV) CUCTX_DETAIL_ONE(SpMM) CUCTX_DETAIL_ONE(SDDMM) CUCTX_DETAIL_ONE(SpSV_solve) CUCTX_DETAIL_ONE(SpSM_solve)
#undef CUCTX_DETAIL_ONE
#define CUCTX_DETAIL_ONE(name, parameters) CUCTX_DETAIL_LIBRARY_OVERLOAD(nccl, nccl, nccl##name, parameters)
CUCTX_DETAIL_ONE(AllReduce, " sendbuff recvbuff count") CUCTX_DETAIL_ONE(AllGather, " sendbuff recvbuff sendcount")
CUCTX_DETAIL_ONE(ReduceScatter, " sendbuff recvbuff recvcount") CUCTX_DETAIL_ONE(Broadcast, "") CUCTX_DETAIL_ONE(Reduce, "")
CUCTX_DETAIL_ONE(Send, " sendbuff count - peer") CUCTX_DETAIL_ONE(Recv, " recvbuff count - peer")
#undef CUCTX_DETAIL_ONE
#undef CUCTX_DETAIL_LIBRARY_OBJECT
#undef CUCTX_DETAIL_LIBRARY_OVERLOAD
#undef CUCTX_DETAIL_REAL

#pragma GCC diagnostic pop

// Gives `use()` if `version` is a macro. A name that is none comes out of the join as one of the five below.
#define CUCTX_DETAIL_IF_INCLUDED(version, use) \
  CUCTX_DETAIL_SECOND_OF(CUCTX_DETAIL_JOIN(CUCTX_DETAIL_NO_, version), use, ~)()
#define CUCTX_DETAIL_NO_CUBLAS_VER_MAJOR ~, CUCTX_DETAIL_NOTHING
#define CUCTX_DETAIL_NO_CUSOLVER_VER_MAJOR ~, CUCTX_DETAIL_NOTHING
#define CUCTX_DETAIL_NO_CUDNN_MAJOR ~, CUCTX_DETAIL_NOTHING
#define CUCTX_DETAIL_NO_CUSPARSE_VER_MAJOR ~, CUCTX_DETAIL_NOTHING
#define CUCTX_DETAIL_NO_NCCL_MAJOR ~, CUCTX_DETAIL_NOTHING

#define CUCTX_DETAIL_USE_OBJECT(name, parameters) using ::cuctx::detail::cublas_objects::name;
#define CUCTX_DETAIL_USE_CUBLAS() CUCTX_DETAIL_CUBLAS(CUCTX_DETAIL_USE_OBJECT) using namespace ::cuctx::detail::cublas_overloads;
#define CUCTX_DETAIL_USE_CUSOLVER() using namespace ::cuctx::detail::cusolver_overloads;
#define CUCTX_DETAIL_USE_CUDNN() using namespace ::cuctx::detail::cudnn_overloads;
#define CUCTX_DETAIL_USE_CUSPARSE() using namespace ::cuctx::detail::cusparse_overloads;
#define CUCTX_DETAIL_USE_NCCL() using namespace ::cuctx::detail::nccl_overloads;
#define CUCTX_DETAIL_USE_LIBRARIES \
  CUCTX_DETAIL_IF_INCLUDED(CUBLAS_VER_MAJOR, CUCTX_DETAIL_USE_CUBLAS) CUCTX_DETAIL_IF_INCLUDED(CUSOLVER_VER_MAJOR, CUCTX_DETAIL_USE_CUSOLVER) \
  CUCTX_DETAIL_IF_INCLUDED(CUDNN_MAJOR, CUCTX_DETAIL_USE_CUDNN) CUCTX_DETAIL_IF_INCLUDED(CUSPARSE_VER_MAJOR, CUCTX_DETAIL_USE_CUSPARSE) \
  CUCTX_DETAIL_IF_INCLUDED(NCCL_MAJOR, CUCTX_DETAIL_USE_NCCL)
    // clang-format on

    CUCTX_DETAIL_END
