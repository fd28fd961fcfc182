// A libcuda.so.1 with no GPU, for the tests of `cuctx run`. Its one stream runs each operation at once. After
// a fault it takes work and runs none, until a wait returns the error. With OLD_DRIVER it names no handle.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr int invalid_value = 1, not_found = 500, illegal_address = 700;
constexpr unsigned faulting_grid = 13;

/// A module's image is the sizes of the parameters of its kernels, as text.
struct function {
  std::string name;
  std::vector<std::size_t> sizes;
};

bool has_faulted = false;
int context = 0;

int launch(unsigned x, unsigned y) {
  if (y > 65535) return invalid_value;
  has_faulted = has_faulted || x == faulting_grid;
  return 0;
}

template <class T, class Value>
int answer(T* to, Value value) {
  *to = static_cast<T>(value);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned) {
  if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
    if (void* start = dlsym(dlopen(path, RTLD_LAZY), "InitializeInjection"))
      reinterpret_cast<int (*)()>(start)();
  }
  return 0;
}
int cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("DRIVER_VERSION");
  return answer(version, chosen != nullptr ? std::strtol(chosen, nullptr, 10) : 13000);
}
int cuCtxGetId(void*, std::uint64_t* id) { return answer(id, 1); }
int cuCtxGetCurrent(void** handle) { return answer(handle, &context); }
int cuCtxGetDevice(int* device) { return answer(device, 0); }
int cuDeviceGetCount(int* count) { return answer(count, 1); }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int max_grid_y = 6, reads_pageable_memory = 88, mps = 133;
  return answer(value, attribute == max_grid_y                                  ? 65535
                       : attribute == reads_pageable_memory || attribute == mps ? 0
                                                                                : 1024);
}
int cuStreamCreate(void** stream, unsigned) { return answer(stream, &context); }
int cuStreamIsCapturing(void*, int* status) { return answer(status, 0); }
int cuStreamGetId(void* stream, std::uint64_t* id) {
  return answer(id, reinterpret_cast<std::uintptr_t>(stream));
}
int cuMemHostRegister_v2(void*, std::size_t, unsigned) { return 0; }
int cuMemHostGetDevicePointer_v2(void** address, void* host, unsigned) { return answer(address, host); }
int cuPointerGetAttributes(unsigned, int*, void**, void*) { return 0; }
int cuStreamWriteValue32_v2(void*, std::uint32_t* word, std::uint32_t value, unsigned) {
  return has_faulted ? 0 : answer(word, value);
}
int cuStreamQuery(void*) { return has_faulted ? illegal_address : 0; }
int cuCtxSynchronize() { return has_faulted ? illegal_address : 0; }

int cuModuleLoadData(const char** module, const char* image) {
  return std::strstr(image, ".version") != nullptr ? not_found : answer(module, image);
}
/// Like the real one after an unload, it gives the same handle again.
int cuModuleGetFunction(function** handle, const char* module, const char* name) {
  static function handles[2];
  function& made = handles[std::strstr(name, "other") != nullptr ? 1 : 0] = {name, {}};
  std::istringstream sizes(module);
  for (std::size_t size = 0; sizes >> size;) made.sizes.push_back(size);
  return answer(handle, &made);
}
#if !defined(OLD_DRIVER)
int cuFuncGetName(const char** name, const function* f) { return answer(name, f->name.c_str()); }
int cuFuncGetParamInfo(const function* f, std::size_t place, std::size_t* offset, std::size_t* size) {
  if (place >= f->sizes.size()) return invalid_value;
  *offset = 0;
  for (std::size_t i = 0; i <= place; ++i) {
    const std::size_t alignment = f->sizes[i] < 8 ? f->sizes[i] : 8;
    *offset = (*offset + (i != 0 ? f->sizes[i - 1] : 0) + alignment - 1) / alignment * alignment;
  }
  return answer(size, f->sizes[place]);
}
#endif

int cuLaunchKernel(void*, unsigned x, unsigned y) { return launch(x, y); }
int cuLaunchKernel_ptsz(void*, unsigned x, unsigned y) { return launch(x, y); }
int cuMemcpyWithAttributesAsync(void*, void*, std::size_t bytes) {
  return launch(static_cast<unsigned>(bytes), 1);
}

// Of a later CUDA.
int cuLaunchKernel_v2(unsigned x) { return launch(x, 1); }
int cuStreamRunProgram(unsigned x) { return launch(x, 1); }
int cuPrintArguments(long a, double b, long c, long d, long e, long f, long g, long h, float i, long j,
                     long k, long l, long m, long n, long o, long p, long q, long r) {
  std::printf("%ld %g %ld %ld %ld %ld %ld %ld %g %ld %ld %ld %ld %ld %ld %ld %ld %ld\n", a, b, c, d, e, f, g,
              h, static_cast<double>(i), j, k, l, m, n, o, p, q, r);
  return 801;
}
int cudbgVersion = 7;

int cuGetProcAddress(const char* name, void** found, int version, std::uint64_t flags) {
  std::string symbol = name;
  if (symbol == "cuGetProcAddress" && version >= 12000) symbol += "_v2";
  if (symbol == "cuLaunchKernel") symbol += version >= 99000 ? "_v2" : flags == 2 ? "_ptsz" : "";
  Dl_info own{};
  dladdr(&context, &own);
  void* handle = dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  *found = dlsym(handle, symbol.c_str());
  dlclose(handle);
  return *found != nullptr ? 0 : not_found;
}
int cuGetProcAddress_v2(const char* name, void** found, int version, std::uint64_t flags, int*) {
  return cuGetProcAddress(name, found, version, flags);
}
}
// NOLINTEND(readability-identifier-naming)
