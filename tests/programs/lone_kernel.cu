// A library that only hands out its kernel. It is built under two names.
__global__ void KERNEL(int* word) { *word = 1; }

extern "C" auto kernel() { return KERNEL; }
