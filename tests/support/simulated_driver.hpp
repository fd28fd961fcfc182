// A driver whose streams are queues that a test advances by hand. It serves the tests of the history's logic,
// and never stands in for a GPU test.
#pragma once

#include <atomic>
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/record/admit.hpp>
#include <cuctx/detail/report/incident.hpp>
#include <cuctx/detail/report/mailbox.hpp>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "simulated_graphs.hpp"

namespace test {

namespace detail = cuctx::detail;

/// Its address is its handle. A new `id` makes it a new stream with a reused handle.
struct simulated_stream {
  std::uint64_t id = 0;
  std::deque<operation>* queue = nullptr;
  simulated_graph* capture = nullptr;
  CUgraphNode last_captured = nullptr;

  CUstream handle() { return reinterpret_cast<CUstream>(this); }
};

class simulated_driver {
 public:
  /// Starts a new context, as a reset does. Call it before cuctx makes its first driver call.
  static simulated_driver& start(int device = 0) {
    static auto& only = *new simulated_driver;
    only.device_ = device;
    only.context_ids_[device] = ++only.last_id_;
    instance_ = &only;
    detail::resolve_driver(nullptr, find);
    return only;
  }

  void set_device(int device) { device_ = device; }

  void renew(simulated_stream& stream) {
    const std::lock_guard held(lock);
    stream = {++last_id_, &queues.emplace_back(), nullptr, nullptr};
  }

  simulated_graph& begin_capture(simulated_stream& stream) {
    renew(stream);
    return *(stream.capture = &graphs.emplace_back());
  }

  /// Gives the current context a marker kernel that can be a dependent launch.
  void load_marker() {
    detail::context_entry* entry = detail::current_context(detail::this_thread()).entry;
    if (entry == nullptr) std::abort();
    detail::context_entry& context = *entry;
    context.from_ptx.plain = context.from_ptx.dependent = reinterpret_cast<CUfunction>(this);
    context.from_ptx.context_id = context.id.load();
  }

  void enqueue(simulated_stream& stream, int kernel) {
    const std::lock_guard held(lock);
    if (stream.capture == nullptr) return stream.queue->push_back({nullptr, 0, kernel});
    simulated_node& added = stream.capture->add_kernel(kernel);
    if (stream.last_captured != nullptr)
      stream.capture->link(simulated_node::of(stream.last_captured), added);
    stream.last_captured = added.handle();
  }

  /// The running kernel lets the marker after it start.
  static void release_dependents(const std::deque<operation>& queue) {
    *queue.at(1).released = queue.at(1).value;
  }

  /// Completes the queue's first operation; false if it has none.
  bool advance(std::deque<operation>& queue) {
    const std::lock_guard held(lock);
    if (queue.empty()) return false;
    if (queue.front().mark != nullptr)
      __atomic_store_n(queue.front().mark, queue.front().value, __ATOMIC_RELEASE);
    queue.pop_front();
    return true;
  }

  /// Runs all that lies before the kernel, which is then running.
  void advance_to(std::deque<operation>& queue, int kernel) {
    while (!queue.empty() && queue.front().kernel != kernel) advance(queue);
  }

  /// Runs the queue to its end, or to the kernel that faults. Returns the sticky error, if there is one.
  CUresult synchronize(CUstream stream) {
    std::deque<operation>& queue = *stream_of(stream).queue;
    while (fault == CUDA_SUCCESS && !reaches_fault(queue) && advance(queue)) {
    }
    return fault;
  }

  /// A kernel's first argument is an int: its number in the queue.
  CUresult launch_kernel(CUstream stream, unsigned threads, void** arguments) {
    if (fault != CUDA_SUCCESS) return fault;
    if (threads > 1024) return CUDA_ERROR_INVALID_VALUE;
    enqueue(stream_of(stream), *static_cast<const int*>(arguments[0]));
    return CUDA_SUCCESS;
  }

  static simulated_stream& stream_of(CUstream handle) {
    return handle == nullptr || handle == CU_STREAM_LEGACY ? instance_->default_stream
                                                           : *reinterpret_cast<simulated_stream*>(handle);
  }

  std::mutex lock;
  std::deque<std::deque<operation>> queues;
  std::deque<simulated_graph> graphs;
  std::deque<simulated_exec> execs;
  bool has_write_value = true;
  simulated_stream default_stream;  ///< Renew it before use.
  std::optional<int> faulting_kernel;
  std::atomic<CUresult> fault{CUDA_SUCCESS};

 private:
  bool reaches_fault(const std::deque<operation>& queue) {
    const std::lock_guard held(lock);
    if (!queue.empty() && queue.front().kernel == faulting_kernel) fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return fault != CUDA_SUCCESS;
  }

  static CUresult store(CUstream stream, CUdeviceptr address, std::uint32_t value) {
    return push(stream, {reinterpret_cast<std::uint32_t*>(address), value, -1});
  }

  static CUresult push(CUstream stream, operation mark) {
    const std::lock_guard held(instance_->lock);
    if (stream_of(stream).capture != nullptr) std::abort();
    stream_of(stream).queue->push_back(mark);
    return CUDA_SUCCESS;
  }

  template <class T, class Value>
  static CUresult answer(T* to, Value value) {
    *to = static_cast<T>(value);
    return CUDA_SUCCESS;
  }

  static void* find(void*, const char* name) {
    const auto entry = [](auto function) { return reinterpret_cast<void*>(+function); };
    static const std::map<std::string, void*> functions = {
        {"cuInit", entry([](unsigned) { return CUDA_SUCCESS; })},
        {"cuCtxGetId", entry([](CUcontext, unsigned long long* id) {
           if (instance_->fault != CUDA_SUCCESS) return instance_->fault.load();
           return answer(id, instance_->context_ids_[instance_->device_]);
         })},
        {"cuCtxGetCurrent", entry([](CUcontext* handle) {
           return answer(handle, static_cast<void*>(&instance_->context_ids_[instance_->device_]));
         })},
        {"cuCtxGetDevice", entry([](CUdevice* device) { return answer(device, instance_->device_); })},
        {"cuDeviceGetCount", entry([](int* count) { return answer(count, 2); })},
        // It knows no allocation, and so leaves the answers at zero.
        {"cuPointerGetAttributes",
         entry([](unsigned, CUpointer_attribute*, void**, CUdeviceptr) { return CUDA_SUCCESS; })},
        {"cuMemHostRegister_v2", entry([](void*, std::size_t, unsigned) { return CUDA_SUCCESS; })},
        {"cuMemHostGetDevicePointer_v2", entry([](CUdeviceptr* address, void* host, unsigned) {
           return answer(address, reinterpret_cast<std::uintptr_t>(host));
         })},
        {"cuStreamIsCapturing", entry([](CUstream stream, CUstreamCaptureStatus* status) {
           if (instance_->fault != CUDA_SUCCESS) return instance_->fault.load();
           return answer(status, stream_of(stream).capture != nullptr);
         })},
        {"cuStreamGetId", entry([](CUstream stream, unsigned long long* id) {
           if (stream_of(stream).capture != nullptr) std::abort();
           if (instance_->fault != CUDA_SUCCESS) return instance_->fault.load();
           return answer(id, stream_of(stream).id);
         })},
        {"cuStreamWriteValue32_v2",
         entry([](CUstream stream, CUdeviceptr address, std::uint32_t value, unsigned) {
           return instance_->has_write_value ? store(stream, address, value) : CUDA_ERROR_NOT_SUPPORTED;
         })},
        {"cuMemsetD32Async", entry([](CUdeviceptr address, unsigned value, std::size_t, CUstream stream) {
           return store(stream, address, value);
         })},
        {"cuStreamSynchronize", entry([](CUstream stream) { return instance_->synchronize(stream); })},
        {"cuLaunchKernel", entry([](CUfunction, unsigned, unsigned, unsigned, unsigned x, unsigned y,
                                    unsigned z, unsigned, CUstream stream, void** arguments, void**) {
           return instance_->launch_kernel(stream, x * y * z, arguments);
         })},
        // A function's handle is the address of its symbol.
        {"cuFuncGetName", entry([](const char** symbol, CUfunction function) {
           return answer(symbol, reinterpret_cast<const char*>(function));
         })},
        {"cuStreamGetCaptureInfo_v2",
         entry([](CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                  const CUgraphNode** nodes, std::size_t* count) {
           const simulated_stream& captured = stream_of(stream);
           *graph = captured.capture->handle();
           *nodes = &captured.last_captured;
           *count = captured.last_captured != nullptr ? 1 : 0;
           answer(id, captured.id);
           return answer(status, 1);
         })},
        {"cuLaunchKernelEx", entry([](const CUlaunchConfig* config, CUfunction, void** arguments, void**) {
           return push(config->hStream, operation::of_marker(arguments));
         })},
    };
    static const std::map<std::string, void*> of_graphs = simulated_graph_functions();
    return functions.count(name) != 0   ? functions.at(name)
           : of_graphs.count(name) != 0 ? of_graphs.at(name)
                                        : nullptr;
  }

  static inline simulated_driver* instance_ = nullptr;
  int device_ = 0;
  std::uint64_t context_ids_[2] = {};
  std::uint64_t last_id_ = 0;
};

/// The number of a launch travels as its line.
inline detail::open_launch open(simulated_stream& stream, int number, cuctx::mode m = cuctx::mode::trace,
                                std::uint64_t flags = 0, cuctx::launch_kind kind = cuctx::launch_kind::kernel,
                                detail::thread_state& thread = detail::this_thread()) {
  detail::launch_request request = detail::request_for(kind, stream.handle());
  request.shape.flags = flags;
  detail::site* where = detail::site_of(CUCTX_DETAIL_SITE_TEXT("kernel<<<1, 1>>>()"));
  detail::open_launch opened;
  detail::admit(detail::way_in(), {request, where, number, m}, opened, thread);
  if (opened.thread == nullptr) std::abort();
  // It would point to this copy.
  thread.enclosing.lacking_arguments = nullptr;
  return opened;  // NOLINT(clang-analyzer-core.StackAddressEscape)
}

inline void launch(simulated_driver& gpu, simulated_stream& stream, int number,
                   cuctx::mode m = cuctx::mode::trace, std::uint64_t flags = 0) {
  const detail::open_launch opened = open(stream, number, m, flags);
  gpu.enqueue(stream, number);
  detail::close_bracket(opened, detail::ending::enqueued);
}

inline cuctx::blame_info judge_now(std::uint64_t devices = detail::all_devices) {
  detail::incident now;
  now.why = cuctx::occasion::state;
  now.devices = devices;
  return detail::investigate(now)->blame;
}

/// The report that this error would get now. It is forgotten, so that the next one is made anew.
inline cuctx::report as_if_faulted(cudaError_t code = cudaErrorIllegalAddress) {
  const cuctx::report r = *detail::investigate(detail::incident_at("", 0, "a test", nullptr, code));
  detail::this_mailbox().failed.faults.count = 0;
  return r;
}

/// "exact 3", "candidates 1 2", "outside".
inline std::string summary(const cuctx::blame_info& blame) {
  std::string text = name_of(blame.verdict);
  for (const cuctx::launch_info& launch : blame.launches) text += " " + std::to_string(launch.line);
  return text;
}

}  // namespace test
