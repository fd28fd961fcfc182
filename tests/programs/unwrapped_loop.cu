// A program that knows nothing of cuctx. Its fourth step faults, at the line that a comment marks.
#include <cstdio>
#include <string>

__global__ void scale(float* values, long at, float factor) { values[at] *= factor; }

namespace {

cudaStream_t stream = nullptr;

void run_step(float* values, long at) {
  scale<<<1, 1, 0, stream>>>(values, 0, 2);
  scale<<<1, 1, 0, stream>>>(values, at, 0.5F);  // the launch
  scale<<<1, 1, 0, stream>>>(values, 1, 2);
}

cudaGraph_t capture_step(float* values, long at) {
  cudaGraph_t graph = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  run_step(values, at);
  cudaStreamEndCapture(stream, &graph);
  return graph;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string form = argc > 1 ? argv[1] : "";
  constexpr long far = 1L << 36;
  float* values = nullptr;
  cudaMalloc(&values, 64);
  if (form == "graph") {
    cudaStreamCreate(&stream);
    cudaGraphExec_t exec = nullptr;
    cudaGraphInstantiateWithFlags(&exec, capture_step(values, far), 0);
    cudaGraphLaunch(exec, stream);  // the replay
  } else if (form == "host") {
    float on_host[2] = {};
    scale<<<1, 1>>>(on_host, 1, 2);
  } else {
    for (int step = 0; step < 6; ++step) {
      cudaMemsetAsync(values, 0, 64, stream);
      run_step(values, step == 3 ? far : 0);  // the step
    }
  }
  int version = 0;
  cudaRuntimeGetVersion(&version);
  std::printf("runtime %d: %s\n", version, cudaGetErrorName(cudaDeviceSynchronize()));
}
