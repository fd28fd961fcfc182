// Captured launches by the driver, whose kernels can share a name or a handle, and pack their arguments.
#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cuctx/detail/record/captures.hpp>

#include "support/work.cuh"

using namespace test;

#define DRIVER(name) \
  reinterpret_cast<decltype(&::name)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), CUCTX_DETAIL_QUOTE(name)))

namespace {

/// The kernel `store`, which writes through the last of its parameters.
struct loaded {
  explicit loaded(int parameters) {
    std::string ptx = ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry store(";
    for (int i = 1; i < parameters; ++i) ptx += ".param .u64 unused" + std::to_string(i) + ", ";
    ptx += ".param .u64 to) { .reg .u64 a; ld.param.u64 a, [to]; st.global.u32 [a], 1; ret; }";
    CUCTX_CHECK(DRIVER(cuModuleLoadData)(&module, ptx.c_str()));
    CUCTX_CHECK(DRIVER(cuModuleGetFunction)(&function, module, "store"));
  }

  CUmodule module = nullptr;
  CUfunction function = nullptr;
};

struct driver_capture {
  driver_capture() { CUCTX_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed)); }

  /// Each of the kernel's parameters gets `to`, but the first of several is null.
  void launch(CUfunction function, int* to, bool is_checked, bool is_packed = false) const {
    std::array<int*, 2> buffer{nullptr, to};
    std::size_t size = sizeof buffer;
    void* packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, static_cast<void*>(buffer.data()),
                      CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    std::array<void*, 40> each{};
    each.fill(static_cast<void*>(&to));
    each[0] = static_cast<void*>(buffer.data());
    void** arguments = is_packed ? nullptr : each.data();
    void** extra = is_packed ? packed : nullptr;
    if (is_checked) {
      CUCTX_CHECK(cuLaunchKernel(function, one, one, one, 1, 1, 1, 0, stream, arguments, extra));
    } else {
      CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, extra) == CUDA_SUCCESS);
    }
  }

  cudaGraphExec_t exec_of_clone() const {
    cudaGraph_t graph = nullptr;
    cudaGraph_t clone = nullptr;
    cudaGraphExec_t exec = nullptr;
    CUCTX_CHECK(cudaStreamEndCapture(stream, &graph));
    CUCTX_CHECK(cudaGraphClone(&clone, graph));
    CUCTX_CHECK(cudaGraphInstantiate(&exec, clone));
    return exec;
  }

  static const unsigned one = 1;  // It has no definition, so no reference can bind to it.
  cudaStream_t stream = new_stream();
};

/// A checked launch, and then one that faults and differs only in its last argument.
cuctx::report fault_beside_twin(bool is_checked, bool is_packed) {
  int* good = device_array<int>(1);
  int* stray = stray_address();
  const loaded shorter(1);
  const loaded kernel(2);
  cuctx::synchronize();
  const driver_capture earlier;
  earlier.launch(shorter.function, good, true);
  earlier.exec_of_clone();
  const driver_capture capture;
  for (const int index : {1, 2}) {
    CUCTX_SCOPE("layer", index);
    capture.launch(kernel.function, index == 1 ? good : stray, index == 1 || is_checked, is_packed);
  }
  cudaGraphExec_t exec = capture.exec_of_clone();
  return fault_of([&] { CUCTX_CHECK(cudaGraphLaunch(exec, capture.stream)); });
}

}  // namespace

TEST_CASE("a node doesn't take the launch of a namesake's other arguments") {
  need_gpu();
  const cuctx::report r = fault_beside_twin(false, false);
  CHECK(verdict_of(r) == "exact");
  CHECK(blamed(r) == -1);
}

TEST_CASE("a node doesn't take the launch of other packed arguments") {
  need_gpu();
  const cuctx::report r = fault_beside_twin(false, true);
  CHECK(verdict_of(r) == "exact");
  CHECK(blamed(r) == -1);
}

TEST_CASE("a node finds its launch by its packed arguments") {
  need_gpu();
  CHECK(blamed(fault_beside_twin(true, true)) == 2);
}

TEST_CASE("a kernel's handle may be reused within a capture") {
  need_gpu();
  int* word = device_array<int>(1);
  void* arguments[] = {static_cast<void*>(&word)};
  const CUDA_KERNEL_NODE_PARAMS kept{loaded(1).function, 1,       1,       1,      1, 1, 1, 0,
                                     arguments,          nullptr, nullptr, nullptr};
  const driver_capture capture;
  for (int i = 0; i < 200; ++i) {
    const loaded passing(i % 2 == 0 ? 40 : 1);
    capture.launch(passing.function, word, true);
    CUCTX_CHECK(DRIVER(cuGraphKernelNodeSetParams)(
        cuctx::detail::capture_point_of(capture.stream).only_dependency, &kept));
    CUCTX_CHECK(DRIVER(cuModuleUnload)(passing.module));
  }
  CUCTX_CHECK(cudaGraphLaunch(capture.exec_of_clone(), capture.stream));
  cuctx::synchronize();
  CHECK(read_back(word) == 1);
}
