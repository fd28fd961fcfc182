// A libcuda.so.1 for the doctor's tests: one GPU that passes the trial. GPU_ARCH and DRIVER_VERSION describe
// it.
#include <stdio.h>
#include <stdlib.h>

static int setting(const char* name, int usual) {
  const char* text = getenv(name);
  return text != NULL ? (int)strtol(text, NULL, 10) : usual;
}

static int answer(int* to, int value) {
  *to = value;
  return 0;
}

int cuDriverGetVersion(int* version) { return answer(version, setting("DRIVER_VERSION", 13000)); }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuCtxGetDevice(int* device) { return answer(device, 0); }
int cuMemcpyDtoH_v2(int* result) { return answer(result, 42); }
int cuDeviceGetName(char* name, int room) { return snprintf(name, (size_t)room, "Stand-in") < 0; }

int cuDeviceGetAttribute(int* value, int attribute) {
  enum { major = 75, minor = 76 };
  const int arch = setting("GPU_ARCH", 90);
  return answer(value, attribute == major ? arch / 10 : attribute == minor ? arch % 10 : 1);
}

#define SUCCEEDS(name) \
  int name(void) { return 0; }
SUCCEEDS(cuInit)
SUCCEEDS(cuDeviceTotalMem_v2)
SUCCEEDS(cuDevicePrimaryCtxRetain)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuMemAlloc_v2)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cuLaunchKernel)
