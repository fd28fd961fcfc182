// Other ways of building: libraries of their own, the fallback, CUCTX_DISABLE, and the adapters.
#include <thrust/device_vector.h>

#include <cuctx/adapters/mdspan.hpp>
#include <cuctx/adapters/thrust.hpp>
#if __has_include(<cuda/std/mdspan>)
#include <cuda/std/mdspan>
#endif

#include "support/plugin.hpp"
#include "support/work.cuh"

using namespace test;

TEST_CASE("a fault launched in one library and noticed in another names the launch, after an unload too") {
  need_gpu();
  const plugin first("first");
  const plugin second("second");
  const plugin foreign("foreign");
  for (const plugin* p : {&first, &second, &foreign}) p->launch(1);
  CHECK(second.notice().empty());
  first.launch(-7);
  cudaDeviceSynchronize();
  first.unload();
  const std::string json = second.notice();
  CHECK(json_at(json, "/blame/verdict") == R"("exact")");
  CHECK(json_at(json, "/blame/launches/0/kernel") == R"("plugin_kernel")");
  CHECK(json_at(json, "/blame/launches/0/scopes/0/values/index") == "-7");
  CHECK(json_at(json, "/assertion/values/index") == "-7");
  CHECK(json_at(foreign.notice(), "/blame/verdict") == R"("outside")");
}

TEST_CASE("a kernel of another library isn't taken for the one that had its address before") {
  need_gpu_unstarted();
  CHECK(has(run("./reload_kernels").output, "faulted  kernel_of_second<<<"));
}

TEST_CASE("the fallback and CUCTX_DISABLE launch and check") {
  need_gpu_unstarted();
  const std::string fallback = run("./built_fallback").output;
  CHECK(has(fallback, "total 3"));
  CHECK(has(fallback, "assertion `s.amount > 0` failed"));
  const std::string disabled = run("./built_disable").output;
  CHECK(has(disabled, "total 3"));
  CHECK(has(disabled, R"("scopes": [])"));
  CHECK(has(disabled, "no assertion"));
}

TEST_CASE("a launch in the steady state neither allocates nor locks") {
  need_gpu_unstarted();
  const std::string output = run("./count_calls").output;
  const auto counts = [&](const std::string& title) {
    const std::size_t start = output.find(title) + title.size();
    return output.substr(start, output.find('\n', start) - start);
  };
  CHECK(counts("warming up: ") != counts("bare: "));
  CHECK(has(counts("bare: "), "0 allocations"));
  CHECK(counts("trace: ") == counts("bare: "));
  CHECK(counts("record: ") == counts("bare: "));
}

TEST_CASE("Thrust's vectors and mdspans are tensors") {
  need_gpu();
  thrust::device_vector<float> values(1024, 1);
  thrust::device_vector<float> sums(1);
  CUCTX_LAUNCH(kernels::reduce<float>, {1, kernels::reduce_threads}, values, sums, 1024, fault::none);
  CHECK(sums[0] == 1024.0F);
#if __has_include(<cuda/std/mdspan>)
  const cuda::std::mdspan<float, cuda::std::dextents<int, 2>, cuda::std::layout_left> view(
      values.data().get(), 32, 32);
  const std::string json =
      report_of([&] { CUCTX_LAUNCH(kernels::reduce<float>, {0, 1}, view, sums, 32, fault::none); }).json();
  CHECK(json_at(json, "/blame/launches/0/tensors/0/strides") == "[1,32]");
  CHECK(json_at(json, "/blame/launches/0/tensors/1/name") == R"("sums")");
#endif
}
