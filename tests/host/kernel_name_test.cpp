// What reports call the kernels of PyTorch 2.11, Numba and CUTLASS.
#include <doctest/doctest.h>

#include <cuctx/detail/base/platform/libraries.hpp>
#include <cuctx/detail/base/source_text.hpp>

using namespace cuctx::detail;

namespace {

std::string shown(const std::string& symbol) {
  const std::string name = readable_kernel(platform::demangled(symbol.c_str()));
  CAPTURE(name);
  CHECK(name.size() <= 140);
  // CUCTX_SYNC looks for it in the name, and compute-sanitizer in the symbol.
  CHECK(!bare_name(name).empty());
  CHECK(contains(symbol, std::to_string(bare_name(name).size()) + bare_name(name)));
  return name;
}

std::string repeated(const char* text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

}  // namespace

TEST_CASE("a generic kernel keeps the function whose lambda it runs") {
  CHECK(
      shown("_ZN2at6native18elementwise_kernelILi128ELi4EZNS0_15gpu_kernel_implIZZZNS0_23direct_copy_kernel_"
            "cudaERNS_18TensorIteratorBaseEENKUlvE1_clEvENKUlvE5_clEvEUlfE_EEvS4_RKT_EUliE_EEviT1_") ==
      "at::native::elementwise_kernel<128, 4, "
      "gpu_kernel_impl<direct_copy_kernel_cuda::{lambda(float)}>::{lambda(int)}>");
  CHECK(shown("_ZN2at6native24index_elementwise_kernelILi128ELi4EZNS0_16gpu_index_kernelIZNS0_17index_kernel_"
              "implINS0_10OpaqueTypeILi16EEEEEvRNS_18TensorIteratorBaseEN3c108ArrayRefIlEESA_EUlPcPKclE_"
              "EEvS7_SA_SA_RKT_bEUliE_EEvlT1_") ==
        "at::native::index_elementwise_kernel<128, 4, "
        "gpu_index_kernel<index_kernel_impl<OpaqueType<16>>::{lambda}>::{lambda}>");
  CHECK(shown("_ZN2at6native27unrolled_elementwise_kernelIZNS0_23direct_copy_kernel_cudaERNS_"
              "18TensorIteratorBaseEEUlN3c1016Float4_e2m1fn_x2EE_"
              "St5arrayIPcLm2EELi4E23TrivialOffsetCalculatorILi1EjESB_NS0_6memory15LoadWithoutCastENSC_"
              "16StoreWithoutCastEEEviT_T0_T2_T3_T4_T5_") ==
        "at::native::unrolled_elementwise_kernel<…direct_copy_kernel_cuda…>");
}

TEST_CASE("a generic kernel keeps its functor") {
  CHECK(contains(shown("_ZN2at6native18elementwise_kernelILi128ELi4EZNS0_22gpu_kernel_impl_nocastINS0_"
                       "13AUnaryFunctorIN3c104HalfES5_S5_NS0_15binary_internal10MulFunctorIfEEEEEEvRNS_"
                       "18TensorIteratorBaseERKT_EUliE_EEviT1_"),
                 "<Half, Half, Half, MulFunctor<float>>"));
  CHECK(contains(
      shown(
          "_ZN2at6native34_scatter_gather_elementwise_kernelILi128ELi8EZNS0_36_cuda_scatter_gather_internal_"
          "kernelILb1EN3c104HalfEiEclINS0_13ReduceMaximumEEEvRNS_14TensorIteratorElllRKT_EUliE_EEviT1_"),
      "operator()<…ReduceMaximum…>"));
  CHECK(contains(shown("_ZN2at6native13reduce_kernelILi128ELi2ENS0_8ReduceOpIN3c107complexIdEENS0_14func_"
                       "wrapper_tIS5_NS0_55_GLOBAL__N__1f2edf9f_22_SparseCsrTensorMath_cu_"
                       "868dd54514ReductionMulOpIS5_EEEEjS5_Li4ELi4EEEEEvT1_"),
                 "<…ReductionMulOp…>"));
}

TEST_CASE("a kernel loses its tags and its return type") {
  const std::string tags =
      "B2v1B96cw51cXTLSUwv1sCUt9Ww0FEw0NRRQPKiLTj0gIGIFp_2b2oLQFEYYkHSQB1OQAk0Bynm21OizQ1K0UoIGvDpQE8oxrNQE_"
      "3dE";
  const char* array = "5ArrayIfLi1E1C7mutable7alignedE";
  // With 40 arrays, the symbol is too long for the demangler.
  for (const int count : {3, 40})
    CHECK(shown("_ZN6cudapy8__main__10vector_add" + tags + repeated(array, count)) ==
          "cudapy::__main__::vector_add");
  CHECK(shown("_ZN8__main__4make12_3clocals_3e4fill" + tags + array) == "__main__::make::fill");
  CHECK(readable_kernel("std::enable_if<!(false), void>::type gemvx::kernel<int>(params)") ==
        "gemvx::kernel<int>");
}

TEST_CASE("a symbol that can't be demangled still gives the kernel's name") {
  const std::string arguments = "I" + repeated("5Shape", 200) + "?";
  CHECK(shown("_ZN7cutlass12_GLOBAL__N_113device_kernel" + arguments) == "cutlass::device_kernel<…>");
  CHECK(shown("_ZL4gemm" + arguments) == "gemm<…>");
  for (const char* odd : {"_Z", "_ZN", "_Z99short", "[abi:", ")", "k)", "triton_poi_fused_0"})
    CHECK(readable_kernel(odd) == (odd[0] == '[' ? "" : odd));
  for (const char* part : {"::{lambda(", ">::{lambda()", "<::", ")", "#", "<"})
    CHECK_NOTHROW(readable_kernel(repeated(part, 150)));
}
