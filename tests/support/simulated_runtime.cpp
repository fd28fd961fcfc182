#include "simulated_runtime.hpp"

namespace {

test::simulated_driver* gpu = nullptr;
std::map<const void*, const char*> symbols;
thread_local cudaError_t last_error = cudaSuccess;

cudaError_t kept(int status) {
  if (status != 0) last_error = static_cast<cudaError_t>(status);
  return static_cast<cudaError_t>(status);
}

cudaError_t launch_kernel(dim3 block, void** arguments, cudaStream_t stream) {
  const CUresult status = gpu->launch_kernel(stream, block.x * block.y * block.z, arguments);
  return status == CUDA_ERROR_INVALID_VALUE ? kept(cudaErrorInvalidConfiguration) : kept(status);
}

}  // namespace

test::simulated_driver& test::simulated_runtime::start() {
  gpu = &simulated_driver::start();
  gpu->renew(gpu->default_stream);
  return *gpu;
}

void test::simulated_runtime::add_kernel(const void* host_function, const char* symbol) {
  symbols[host_function] = symbol;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
#define WRAP(name, ...)                              \
  extern "C" cudaError_t __real_##name(__VA_ARGS__); \
  extern "C" cudaError_t __wrap_##name(__VA_ARGS__)

WRAP(cudaPeekAtLastError, void) { return gpu != nullptr ? last_error : __real_cudaPeekAtLastError(); }

WRAP(cudaGetLastError, void) {
  return gpu != nullptr ? std::exchange(last_error, cudaSuccess) : __real_cudaGetLastError();
}

WRAP(cudaGetFuncBySymbol, cudaFunction_t* function, const void* host_function) {
  if (gpu == nullptr) return __real_cudaGetFuncBySymbol(function, host_function);
  const auto found = symbols.find(host_function);
  if (found == symbols.end()) return kept(cudaErrorInvalidDeviceFunction);
  *function = reinterpret_cast<cudaFunction_t>(const_cast<char*>(found->second));
  return cudaSuccess;
}

WRAP(cudaLaunchKernel, const void* function, dim3 grid, dim3 block, void** arguments, size_t shared,
     cudaStream_t stream) {
  if (gpu == nullptr) return __real_cudaLaunchKernel(function, grid, block, arguments, shared, stream);
  return launch_kernel(block, arguments, stream);
}

WRAP(cudaLaunchKernelExC, const cudaLaunchConfig_t* config, const void* function, void** arguments) {
  if (gpu == nullptr) return __real_cudaLaunchKernelExC(config, function, arguments);
  return launch_kernel(config->blockDim, arguments, config->stream);
}

WRAP(cudaStreamSynchronize, cudaStream_t stream) {
  return gpu != nullptr ? kept(gpu->synchronize(stream)) : __real_cudaStreamSynchronize(stream);
}

WRAP(cudaGraphInstantiateWithFlags, cudaGraphExec_t* exec, cudaGraph_t graph, unsigned long long flags) {
  if (gpu == nullptr) return __real_cudaGraphInstantiateWithFlags(exec, graph, flags);
  *exec = gpu->execs.emplace_back(test::simulated_graph::of(graph)).handle();
  return cudaSuccess;
}

WRAP(cudaGraphExecDestroy, cudaGraphExec_t exec) {
  return gpu != nullptr ? cudaSuccess : __real_cudaGraphExecDestroy(exec);
}

WRAP(cudaGraphLaunch, cudaGraphExec_t exec, cudaStream_t stream) {
  if (gpu == nullptr) return __real_cudaGraphLaunch(exec, stream);
  const std::lock_guard held(gpu->lock);
  for (const test::operation& node : test::simulated_exec::of(exec).work)
    test::simulated_driver::stream_of(stream).queue->push_back(node);
  return kept(gpu->fault);
}
// NOLINTEND(bugprone-reserved-identifier)
