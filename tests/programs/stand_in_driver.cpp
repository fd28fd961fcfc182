// A libcuda.so.1 with no GPU, for the tests of `cuctx run`. Its one stream runs each operation at once. After
// a fault it takes work and runs none, until a wait returns the error. With OLD_DRIVER it names no handle.
// A grid of 14 fails an assertion, whose line is the variable ASSERTION, one of 15 never ends, and one of 16
// traps. It runs cuctx's scan on the host. If it is told to dump a fault, stand_in_debugger.cpp does that.
// It has the marker kernel only with the variable MARKER.
#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr int invalid_value = 1, out_of_memory = 2, not_initialized = 3, not_found = 500, not_ready = 600,
              illegal_address = 700, assertion = 710, launch_failure = 719;
constexpr unsigned faulting_grid = 13, asserting_grid = 14, endless_grid = 15, trapping_grid = 16;

/// A module's image is the sizes of the parameters of its kernels, as text.
struct function {
  std::string name;
  std::vector<std::size_t> sizes;
};

int fault = 0;
bool is_fault_known = false;
int context = 0;
void* busy_stream = &context;
function scanner{"cuctx_mark_bad_value", {}};
function marker{"cuctx_mark", {}};
bool prints_work = false;
bool markers_lag = false, has_late_marker = false;
/// The device's only allocation lies in the middle.
alignas(4096) char pages[3][4096];
char* const device_memory = pages[1];

bool has_started = false;
const char* dump_file = nullptr;

/// As the real one does, it aborts unless a write fails.
void dump() {
  if (std::getenv("CUDBG_INJECTION_PATH") != nullptr) return;
  void* write = dlsym(dlopen("libcudadebugger.so.1", RTLD_LAZY), "write_dump");
  Dl_info own{};
  dladdr(&context, &own);
  const char* path = std::exchange(dump_file, nullptr);
  if (reinterpret_cast<bool (*)(const char*, const char*)>(write)(path, own.dli_fname)) std::abort();
}

int learn_of_fault() {
  if (fault != 0 && dump_file != nullptr) dump();
  const char* line = std::getenv("ASSERTION");
  if (fault == assertion && !is_fault_known && line != nullptr) std::fprintf(stderr, "%s\n", line);
  is_fault_known = fault != 0;
  return fault;
}

/// The parameter of the kernel in src/library/pytorch/scan.cpp.
struct scan_job {
  const char* address;
  std::uint64_t strides[4];
  std::int64_t least, most, ignored;
  std::int64_t* results;
  std::uint32_t sizes[4], count, bytes, ticket;
};

int scan(const scan_job& job) {
  if (std::getenv("SHOW_SCANS") != nullptr) std::printf("a scan of %u\n", job.count);
  for (std::uint32_t position = 0; position < job.count && fault == 0; ++position) {
    const char* at = job.address;
    for (std::uint32_t d = 0, rest = position; d < 4; rest /= job.sizes[d++])
      at += rest % job.sizes[d] * job.strides[d];
    if (at < device_memory || at + job.bytes > device_memory + sizeof pages[1]) std::abort();
    std::uint64_t bits = 0;
    std::memcpy(&bits, at, job.bytes);
    const std::uint64_t sign = job.bytes > 1 ? std::uint64_t{1} << (8 * job.bytes - 1) : 0;
    const auto value = static_cast<std::int64_t>((bits ^ sign) - sign);
    if ((value >= job.least && value <= job.most) || value == job.ignored) continue;
    job.results[0] = std::int64_t{job.ticket} << 32 | position;
    job.results[1] = value;
    break;
  }
  return 0;
}

int launch(unsigned x, unsigned y) {
  if (y > 65535) return invalid_value;
  if (fault == 0 && x == trapping_grid) fault = launch_failure;
  if (fault == 0) fault = x == faulting_grid ? illegal_address : x == asserting_grid ? assertion : 0;
  return 0;
}

void* or_legacy(void* stream) { return stream != nullptr ? stream : reinterpret_cast<void*>(1); }

void note_work(const char* what, void* stream) {
  if (prints_work) std::printf("work: %s in %zu\n", what, reinterpret_cast<std::size_t>(or_legacy(stream)));
}

struct launch_config {
  unsigned sizes[7];
  void* stream;
};

template <class T, class Value>
int answer(T* to, Value value) {
  *to = static_cast<T>(value);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned) {
  if (!std::exchange(has_started, true) && std::getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION") != nullptr)
    dump_file = std::getenv("CUDA_COREDUMP_FILE");
  if (const char* path = std::getenv("CUDA_INJECTION64_PATH")) {
    dump_file = nullptr;
    if (void* start = dlsym(dlopen(path, RTLD_LAZY), "InitializeInjection"))
      reinterpret_cast<int (*)()>(start)();
  }
  return 0;
}
int cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("DRIVER_VERSION");
  return answer(version, chosen != nullptr ? std::strtol(chosen, nullptr, 10) : 13000);
}
int cuGetErrorString(int status, const char** text) {
  return status == illegal_address ? answer(text, "an illegal memory access was encountered") : invalid_value;
}
int cuCtxGetId(void*, std::uint64_t* id) { return answer(id, 1); }
int cuCtxGetCurrent(void** handle) { return answer(handle, &context); }
int cuDevicePrimaryCtxGetState(int, unsigned*, int* active) {
  return answer(active, std::getenv("MARKER") != nullptr);
}
int cuDevicePrimaryCtxRetain(void** handle, int) { return answer(handle, &context); }
int cuDevicePrimaryCtxReset_v2(int) { return 0; }
int cuCtxGetDevice(int* device) { return answer(device, 0); }
int cuDeviceGetCount(int* count) { return has_started ? answer(count, 1) : not_initialized; }
int cuGetExportTable(void** table, const void*) { return answer(table, &context); }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int max_grid_y = 6, reads_pageable_memory = 88, mps = 133, pci_bus = 33;
  if (const char* bus = attribute == pci_bus ? std::getenv("PCI_BUS") : nullptr)
    return answer(value, std::strtol(bus, nullptr, 10));
  return answer(value, attribute == max_grid_y                                  ? 65535
                       : attribute == reads_pageable_memory || attribute == mps ? 0
                                                                                : 1024);
}
int cuStreamCreate(void** stream, unsigned) { return answer(stream, &context); }
int cuStreamIsCapturing(void*, int* status) { return answer(status, 0) + (is_fault_known ? fault : 0); }
int cuStreamGetId(void* stream, std::uint64_t* id) {
  return answer(id, reinterpret_cast<std::uintptr_t>(stream));
}
int cuMemHostRegister_v2(void*, std::size_t, unsigned) { return 0; }
int cuMemHostGetDevicePointer_v2(void** address, void* host, unsigned) { return answer(address, host); }
int cuPointerGetAttributes(unsigned count, const int* asked, void** answers, const char* address) {
  constexpr int owner = 1, memory_type = 2, ordinal = 9, start = 11, size = 12;
  for (unsigned i = 0; i < count && address >= device_memory && address < device_memory + sizeof pages[1];
       ++i) {
    if (asked[i] == memory_type || asked[i] == ordinal)
      answer(static_cast<int*>(answers[i]), asked[i] == ordinal ? 0 : 2);
    if (asked[i] == owner || asked[i] == start) answer(static_cast<void**>(answers[i]), device_memory);
    if (asked[i] == size) answer(static_cast<std::size_t*>(answers[i]), sizeof pages[1]);
  }
  return 0;
}
int cuMemAlloc_v2(void** address, std::size_t bytes) {
  return bytes > sizeof pages[1] ? out_of_memory : answer(address, device_memory);
}
int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return answer(free, 1024) + answer(total, 1U << 30U);
}
int cuFuncGetAttribute(int* value, int, const function* f) {
  return f == &scanner ? answer(value, 0) : f == &marker ? answer(value, 90) : not_found;
}
int cuStreamGetPriority(void*, int* priority) { return answer(priority, 0) + learn_of_fault(); }
int cuStreamWriteValue32_v2(void* stream, std::uint32_t* word, std::uint32_t value, unsigned) {
  note_work("value", stream);
  return fault != 0 || stream == busy_stream ? 0 : answer(word, value);
}
int cuStreamQuery(void* stream) {
  const bool is_busy = has_late_marker || or_legacy(stream) == busy_stream;
  return fault == 0 && is_busy ? not_ready : learn_of_fault();
}
int cuStreamDestroy_v2(void*) { return 0; }
int cuCtxSynchronize() { return learn_of_fault(); }

int cuModuleLoadData(const char** module, const char* image) {
  return std::strstr(image, "cuctx_mark(") != nullptr && std::getenv("MARKER") == nullptr
             ? not_found
             : answer(module, image);
}
/// Like the real one after an unload, it gives the same handle again.
int cuModuleGetFunction(function** handle, const char* module, const char* name) {
  static function handles[2];
  if (scanner.name == name) return answer(handle, &scanner);
  if (marker.name == name) return answer(handle, &marker);
  function& made = handles[std::strstr(name, "other") != nullptr ? 1 : 0] = {name, {}};
  std::istringstream sizes(module);
  for (std::size_t size = 0; sizes >> size;) made.sizes.push_back(size);
  return answer(handle, &made);
}
int cuKernelGetFunction(void** handle, void* kernel) { return answer(handle, kernel); }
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

int cuLaunchKernel(const function* f, unsigned x, unsigned y, unsigned, unsigned, unsigned, unsigned,
                   unsigned, void* stream, void** arguments) {
  note_work("kernel", stream);
  if (f != &scanner && x == endless_grid) busy_stream = or_legacy(stream);
  return f == &scanner ? scan(*static_cast<const scan_job*>(arguments[0])) : launch(x, y);
}
int cuLaunchKernelEx(const launch_config* config, const function* f, void** arguments) {
  if (f != &marker) return cuLaunchKernel(f, config->sizes[0], 1, 1, 1, 1, 1, 0, config->stream, arguments);
  note_work("marker", config->stream);
  has_late_marker = markers_lag;
  if (fault == 0 && !markers_lag && config->stream != busy_stream)
    **static_cast<std::uint32_t**>(arguments[0]) = *static_cast<std::uint32_t*>(arguments[1]);
  return 0;
}
int cuEventRecord(void*, void* stream) { return note_work("event", stream), 0; }
// Their names make them queries, of which cuctx hears nothing.
int cuGetFaulted() { return answer(&fault, illegal_address); }
int cuGetLaggingMarkers() { return answer(&markers_lag, true); }
int cuGetWorkPrinted() { return answer(&prints_work, true); }
int cuLaunchKernel_ptsz(void*, unsigned x, unsigned y) { return launch(x, y); }
int cuMemcpyWithAttributesAsync(void*, void*, std::size_t bytes, void*, void* stream) {
  if (bytes == endless_grid) busy_stream = stream;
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

// Like PyTorch's operators, these stand between Python and a launch.
using launcher = int (*)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                         void**, void**);
#define OPERATOR(name)                                                                     \
  namespace at::_ops::name {                                                               \
  int call(launcher by, void* f, unsigned x, unsigned y, void* stream, void** arguments) { \
    return by(f, x, y, 1, 1, 1, 1, 0, stream, arguments, nullptr);                         \
  }                                                                                        \
  }
OPERATOR(embedding)
OPERATOR(cross_entropy_loss)
OPERATOR(gather)
OPERATOR(index_Tensor)
OPERATOR(binary_cross_entropy)
OPERATOR(multinomial)
OPERATOR(scaled_dot_product_attention)
// NOLINTEND(readability-identifier-naming)
