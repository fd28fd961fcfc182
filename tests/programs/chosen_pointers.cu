// Kernels that choose the pointer of their last access. They are only compiled.
__device__ float fallback[4096];

extern "C" {
__global__ void only_first(float* a, const int* ids, int n) {
  for (int i = 0; i < n; ++i) a[ids[i] + threadIdx.x] = 1;
}
__global__ void first_or_null(float* a, unsigned n) {
  float* p = threadIdx.x < n ? a : nullptr;
  // Or the compiler would leave out the store through null.
  asm("" : "+l"(p));
  p[threadIdx.x] = 1;
}
__global__ void first_or_variable(float* a, int f, int k) { (f != 0 ? a : fallback)[k + threadIdx.x] = 1; }
__global__ void first_or_loaded(float* a, float* const* rows) {
  (a != nullptr ? a : rows[0])[threadIdx.x] = 1;
}
__global__ void first_or_second(float* a, float* b, const int* m, int n, int f) {
  float* p = a + threadIdx.x;
  if (m[threadIdx.x] != 0) p = b + m[threadIdx.x + n];
  if (p[0] > 1) p[f] = 2;
}
}
