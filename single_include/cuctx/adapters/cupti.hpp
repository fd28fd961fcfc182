// Generated from include/cuctx by tools/single_header.py: don't edit.
// SPDX-License-Identifier: MIT
#pragma once
// Records and marks the launches that nobody wrapped. It needs CUPTI's headers to compile, and finds its
// library at run time.

#include <cstdio>
#include <string>

#include "../cuctx.hpp"

CUCTX_BEGIN

/// While it lives, every launch, copy and memset in the process is recorded with the scopes of its thread. If
/// CUPTI is missing or taken, it says so in one line on stderr and does nothing.
class watch {
 public:
  /// With `report_errors`, the handler also gets the first fault and the first refused launch, whoever
  /// catches them.
  enum option : std::uint8_t { record_only, report_errors };

  CUCTX_DETAIL_LOCAL explicit watch(option chosen = record_only);
  CUCTX_DETAIL_LOCAL ~watch();
  watch(const watch&) = delete;
  watch& operator=(const watch&) = delete;

  bool active() const { return watcher_ != nullptr; }

 private:
  bool reports_;
  void* watcher_ = nullptr;
};

CUCTX_END

#if !defined(__CUDA_ARCH__) && !defined(CUCTX_FALLBACK)
// Each public header begins with this and ends with leave.hpp. In between, the program's macros that have the
// names of functions and template parameters are hidden, and CUCTX_DETAIL_NESTED is defined.
#if !defined(CUCTX_DETAIL_NESTED)
#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#pragma push_macro("B")
#undef B
#pragma push_macro("C")
#undef C
#pragma push_macro("F")
#undef F
#pragma push_macro("N")
#undef N
#pragma push_macro("P")
#undef P
#pragma push_macro("R")
#undef R
#pragma push_macro("S")
#undef S
#pragma push_macro("T")
#undef T
#pragma push_macro("U")
#undef U
#pragma push_macro("V")
#undef V
#endif
#pragma push_macro("CUCTX_DETAIL_NESTED")
#define CUCTX_DETAIL_NESTED

// The CUPTI callbacks that give every launch, copy and memset a record and marks.

// Finds CUPTI at run time: first the one that the program has loaded, since a process can have only one.

#include <cupti.h>


CUCTX_DETAIL_COLD_BEGIN

inline void* open_cupti() {
  std::vector<std::string> folders;
  platform::mappings all;
  for (platform::mapping mapping; all.next(mapping);) {
    const std::string name = base_name(mapping.path);
    if (library_stem(name) == "libcupti") return platform::open_library(mapping.path);
    if (!is_cuda_library(name) || library_stem(name) == "libcuda" || library_stem(name) == "libnvidia")
      continue;
    // Wheels put it beside the program's other CUDA libraries, or in a sister folder.
    add_once(folders, folder_of(mapping.path) + "/");
    add_once(folders, folder_of(mapping.path) + "/../../cuda_cupti/lib/");
  }
  folders.emplace_back();
  for (const std::string& root : {variable_or_empty("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    for (const char* folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"}) {
      if (!root.empty()) folders.push_back(root + folder);
    }
  }
  // A CUPTI that is newer than the driver refuses to start.
  const int newest = major_of(driver_version() != 0 ? driver_version() : CUDART_VERSION);
  for (const std::string& folder : folders) {
    for (int major = newest; major >= 12; --major) {
      if (void* library = platform::open_library(words("{}libcupti.so.{}", folder, major).c_str()))
        return library;
    }
  }
  return nullptr;
}

struct cupti_library {
  void* library = open_cupti();

#define CUCTX_DETAIL_CUPTI(member, name) \
  decltype(&name) member = reinterpret_cast<decltype(&name)>(platform::symbol_in(library, #name))
  CUCTX_DETAIL_CUPTI(subscribe, cuptiSubscribe);
  CUCTX_DETAIL_CUPTI(unsubscribe, cuptiUnsubscribe);
  CUCTX_DETAIL_CUPTI(enable, cuptiEnableCallback);
  CUCTX_DETAIL_CUPTI(name_of_callback, cuptiGetCallbackName);
  CUCTX_DETAIL_CUPTI(name_of_result, cuptiGetResultString);
#undef CUCTX_DETAIL_CUPTI

  bool usable() const {
    return subscribe != nullptr && unsubscribe != nullptr && enable != nullptr &&
           name_of_callback != nullptr && name_of_result != nullptr;
  }
};

CUCTX_DETAIL_COLD_END
// What each driver function means to a watch.

#include <cupti.h>


CUCTX_DETAIL_BEGIN

enum class call_role : std::uint8_t {
  other,    ///< Only its status matters.
  ignored,  ///< Called too often to be worth a callback.
  launch,
  cooperative_launch,
  configured_launch,
  replay,
  copy,
  holds_stream,  ///< Makes the stream wait, so that the next launch needs a first mark.
  stream_wait,
  device_wait,
  stream_destroy,
  instantiate,
  update,
  exec_destroy,
};

struct driver_call {
  call_role role = call_role::other;
  int stream_at = -1;  ///< Where its parameters hold the stream; -1 for the default one.
  bool per_thread = false;
};

inline driver_call classify_call(std::string_view name) {
  driver_call call;
  call.per_thread = contains(name, "_ptsz") || contains(name, "_ptds");
  name = name.substr(0, name.find("_pt"));
  struct entry {
    const char* name;
    call_role role;
    int stream_at;
  };
  // clang-format off
#define CUCTX_DETAIL_ON(role, function) {#function, call_role::role, static_cast<int>(offsetof(function##_params, hStream))}
  constexpr entry known[] = {
      CUCTX_DETAIL_ON(launch, cuLaunchKernel), CUCTX_DETAIL_ON(cooperative_launch, cuLaunchCooperativeKernel),
      {"cuLaunchKernelEx", call_role::configured_launch, -1}, CUCTX_DETAIL_ON(replay, cuGraphLaunch),
      CUCTX_DETAIL_ON(copy, cuMemcpyAsync), CUCTX_DETAIL_ON(copy, cuMemcpyHtoDAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpyDtoHAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpyDtoDAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpyHtoAAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpyAtoHAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpy2DAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpy3DAsync_v2),
      CUCTX_DETAIL_ON(copy, cuMemcpyPeerAsync), CUCTX_DETAIL_ON(copy, cuMemcpy3DPeerAsync),
      CUCTX_DETAIL_ON(copy, cuMemsetD8Async), CUCTX_DETAIL_ON(copy, cuMemsetD16Async),
      CUCTX_DETAIL_ON(copy, cuMemsetD32Async), CUCTX_DETAIL_ON(copy, cuMemsetD2D8Async),
      CUCTX_DETAIL_ON(copy, cuMemsetD2D16Async), CUCTX_DETAIL_ON(copy, cuMemsetD2D32Async),
#if CUDA_VERSION >= 12080
      CUCTX_DETAIL_ON(copy, cuMemcpyBatchAsync), CUCTX_DETAIL_ON(copy, cuMemcpy3DBatchAsync),
#endif
#if CUDA_VERSION >= 13000
      CUCTX_DETAIL_ON(copy, cuMemcpyBatchAsync_v2), CUCTX_DETAIL_ON(copy, cuMemcpy3DBatchAsync_v2),
#endif
      CUCTX_DETAIL_ON(holds_stream, cuStreamWaitEvent), CUCTX_DETAIL_ON(holds_stream, cuLaunchHostFunc),
      CUCTX_DETAIL_ON(holds_stream, cuStreamAddCallback), {"cuStreamWaitValue32_v2", call_role::holds_stream, 0},
      {"cuStreamWaitValue64_v2", call_role::holds_stream, 0}, {"cuStreamBatchMemOp_v2", call_role::holds_stream, 0},
      CUCTX_DETAIL_ON(stream_wait, cuStreamSynchronize), {"cuCtxSynchronize", call_role::device_wait, -1},
      CUCTX_DETAIL_ON(stream_destroy, cuStreamDestroy_v2),
      {"cuGraphInstantiateWithFlags", call_role::instantiate, -1}, {"cuGraphInstantiateWithParams", call_role::instantiate, -1},
      {"cuGraphExecUpdate_v2", call_role::update, -1}, {"cuGraphExecDestroy", call_role::exec_destroy, -1}};
#undef CUCTX_DETAIL_ON
  // clang-format on
  for (const entry& e : known) {
    if (name == e.name) return {e.role, e.stream_at, call.per_thread};
  }
  if ((starts_with(name, "cuMemcpy") || starts_with(name, "cuMemset")) && !contains(name, "Async"))
    call.role = call_role::copy;
  for (const char* prefix :
       {"cuCtxGet", "cuCtxSetCurrent", "cuCtxPush", "cuCtxPop", "cuDevice", "cuDriver", "cuGet", "cuFunc",
        "cuKernel", "cuOccupancy", "cuPointer", "cuStreamGet", "cuStreamIsCapturing", "cuStreamWriteValue",
        "cuTensorMap", "cuThreadExchange", "cuLogs"}) {
    if (starts_with(name, prefix)) call.role = call_role::ignored;
  }
  return call;
}

inline CUstream named_stream(CUstream stream, const driver_call& call) {
  return stream != nullptr ? stream : call.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

inline CUstream stream_of(const driver_call& call, const void* parameters) {
  const char* at = static_cast<const char*>(parameters) + (call.stream_at >= 0 ? call.stream_at : 0);
  return named_stream(call.stream_at >= 0 ? *reinterpret_cast<const CUstream*>(at) : nullptr, call);
}

template <class Launch>
launch_shape shape_in(const Launch& l, bool cooperative = false) {
  return shape_of({l.gridDimX, l.gridDimY, l.gridDimZ}, {l.blockDimX, l.blockDimY, l.blockDimZ},
                  l.sharedMemBytes, cooperative ? std::uint64_t{launch_shape::cooperative} : 0);
}

inline launch_request request_of(const driver_call& call, const void* parameters) {
  CUstream stream = stream_of(call, parameters);
  if (call.role == call_role::copy) return request_for(launch_kind::copy, stream);
  if (call.role == call_role::replay)
    return request_for(launch_kind::replay, stream,
                       static_cast<const cuGraphLaunch_params*>(parameters)->hGraph);
  if (call.role != call_role::configured_launch) {
    // The cooperative launch's parameters begin alike.
    const auto& p = *static_cast<const cuLaunchKernel_params*>(parameters);
    return request_for(launch_kind::kernel, stream, p.f, shape_in(p, call.role != call_role::launch));
  }
  const auto& p = *static_cast<const cuLaunchKernelEx_params*>(parameters);
  if (p.config == nullptr) return request_for(launch_kind::kernel, stream, p.f);
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  const launch_shape shape = with_attributes(
      shape_in(*p.config), reinterpret_cast<const cudaLaunchAttribute*>(p.config->attrs), p.config->numAttrs);
  return request_for(launch_kind::kernel, named_stream(p.config->hStream, call), p.f, shape);
}

CUCTX_DETAIL_END
// Kernels as the driver knows them, for launches that no copy of the runtime in reach can resolve.


CUCTX_DETAIL_BEGIN

/// Keyed by the name itself: a handle or a string may be reused once its module is unloaded.
inline const known_kernel* kernel_named(const char* symbol) {
  static kernel_table table;
  if (symbol == nullptr) return nullptr;
  const auto* key = reinterpret_cast<const void*>(std::hash<std::string_view>()(symbol));
  if (const known_kernel* known = table.find(key)) return known;
  return table.add(key,
                   [&](known_kernel& kernel) { kernel.name = readable_kernel(platform::demangled(symbol)); });
}

/// `handle` is a function, or a kernel that belongs to no context.
inline CUfunction function_behind(const void* handle) {
  auto* function = static_cast<CUfunction>(const_cast<void*>(handle));
  if (handle == nullptr || attributes_of(function).known) return function;
  return driver().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(function)) == CUDA_SUCCESS
             ? function
             : nullptr;
}

/// The marker kernel of capture/marker.hpp. The blanks are its target and its wait.
inline constexpr const char* marker_ptx = R"ptx(
.version 7.8
.target {}
.address_size 64
.visible .entry cuctx_mark(.param .u64 mark, .param .u32 value, .param .u64 cursor, .param .u32 position) {
  .reg .b64 to, also_to;
  .reg .b32 first, second;
  .reg .pred twice;
  ld.param.u64 to, [mark];
  ld.param.u32 first, [value];
  ld.param.u64 also_to, [cursor];
  ld.param.u32 second, [position];
  setp.ne.u64 twice, also_to, 0;
  {}
  st.volatile.global.u32 [to], first;
  @twice st.volatile.global.u32 [also_to], second;
  ret;
}
)ptx";

/// Loaded at a context's first watched call, when it is least likely to have to wait for a kernel. Threads
/// that race here each load a copy.
inline const loaded_marker* watch_marker(const context_entry& context) {
  static loaded_marker markers[max_contexts];
  loaded_marker& marker = markers[context.index];
  if (CUCTX_DETAIL_UNLIKELY(marker.context_id.load() != context.id.load())) {
    const relaxed_capture relaxed;
    const bool waits = driver_version() >= 12030 &&
                       device_attribute(context.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9;
    const std::string ptx = words(marker_ptx, waits ? "sm_90" : "sm_50", waits ? "griddepcontrol.wait;" : "");
    CUmodule code = nullptr;
    CUfunction function = nullptr;
    if (driver().cuModuleLoadData(&code, ptx.c_str()) == CUDA_SUCCESS)
      driver().cuModuleGetFunction(&function, code, "cuctx_mark");
    marker.dependent = waits;
    marker.function = function;
    marker.context_id = context.id.load();
  }
  return marker.function.load() != nullptr ? &marker : nullptr;
}

CUCTX_DETAIL_END

CUCTX_DETAIL_BEGIN

/// One for each library, and never destroyed: a callback may be running on another thread when a watch ends.
class watcher {
 public:
  static watcher& only() {
    // A static's guard would be a lock around the loader's search for CUPTI.
    static std::atomic<watcher*> instance{nullptr};
    watcher* known = instance;
    if (known != nullptr) return *known;
    platform::pin_library(reinterpret_cast<const void*>(&callback));
    auto* made = new watcher;
    if (instance.compare_exchange_strong(known, made)) return *made;
    delete made;
    return *known;
  }

  /// Returns why it can't watch, or nothing. Watches nest.
  std::string start(bool reports) {
    const locked held(lock_);
    if (users_ == 0) {
      const own_work mine;
      if (std::string problem = subscribe(); !problem.empty()) return problem;
    }
    ++users_;
    reporters_ += reports ? 1 : 0;
    return {};
  }

  void stop(bool reports) {
    const locked held(lock_);
    reporters_ -= reports ? 1 : 0;
    if (--users_ == 0) cupti_.unsubscribe(subscriber_);
  }

  /// For a fault that only ignored calls have returned.
  void report_unseen_fault(const char* noticer) {
    if (reporters_ == 0 || has_fault_report_ || !probe_once()) return;
    if (const shared_report r = fault_noticed_by(incident_at("", 0, noticer, nullptr))) call_handler(*r);
    fault_is_out_ = true;
  }

 private:
  static constexpr CUpti_CallbackId most_calls = 2048;

  /// A call between its two callbacks.
  struct pending_call {
    bool is_open;
    launch_request request;
    const known_kernel* kernel;
    open_launch opened;
    sync_ticket ticket;
  };
  static inline thread_local pending_call pending{};

  bool probe_once() {
    const own_work mine;
    return probe_contexts(this_history()).fault != 0 && !has_fault_report_.exchange(true);
  }

  std::string subscribe() {
    if (!cupti_.usable()) return "CUPTI was not found; put the folder of libcupti.so on LD_LIBRARY_PATH";
    const CUptiResult result = cupti_.subscribe(&subscriber_, callback, this);
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
      return "a profiler or another watch has CUPTI";
    if (result != CUPTI_SUCCESS) {
      const char* name = "an unknown error";
      cupti_.name_of_result(result, &name);
      return words("CUPTI answered {}", name);
    }
    number_ = ++this_process().watches;
    for (CUpti_CallbackId id = 1; id < most_calls; ++id) {
      const char* name = nullptr;
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr) {
        calls_[id] = classify_call(name);
        sites_[id] = site_with_text(
            words("\x1f{}", std::string_view(name).substr(0, std::string_view(name).find('_'))));
        if (calls_[id].role != call_role::ignored)
          cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
      }
      // The runtime refuses some launches, such as those with no code for the device, before the driver sees
      // them.
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_RUNTIME_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr && starts_with(name, "cudaLaunchKernel_")) {
        cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_RUNTIME_API, id);
      }
    }
    return {};
  }

  static void CUPTIAPI callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const void* data) {
    thread_state& thread = this_thread();
    if (thread.own_work != 0 || id >= most_calls) return;
    const own_work mine(thread);
    watcher& w = *static_cast<watcher*>(self);
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    attempt([&] {
      if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) return w.runtime_launch(thread, call);
      call.callbackSite == CUPTI_API_ENTER ? w.enter(thread, id, call) : w.leave(thread, id, call);
    });
  }

  /// A macro's own launch has a richer record already.
  static bool is_wrapped(const thread_state& thread) {
    return thread.enclosing.order != 0 && thread.enclosing.kind != launch_kind::expression;
  }

  struct way : way_in {
    const known_kernel* kernel(context_entry&) const { return pending.kernel; }
    const loaded_marker* marker(const launch_plan&, const context_entry& context, stream_use) const {
      return watch_marker(context);
    }
  };

  void enter(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    const driver_call& call = calls_[id];
    if (call.role >= call_role::launch && call.role <= call_role::copy) {
      if (!is_wrapped(thread)) open(thread, id, data);
    } else if (call.role == call_role::holds_stream) {
      if (lane* l = existing_lane(stream_of(call, data.functionParams))) l->watched_by = 0;
    } else if (call.role == call_role::stream_wait || call.role == call_role::device_wait) {
      pending.ticket =
          ticket_for(call.role == call_role::stream_wait ? stream_of(call, data.functionParams) : nullptr);
    } else if (call.role == call_role::stream_destroy) {
      before_stream_destroy(stream_of(call, data.functionParams));
    }
  }

  void open(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    pending.request = request_of(calls_[id], data.functionParams);
    pending.kernel = pending.request.kind == launch_kind::kernel ? kernel_named(data.symbolName) : nullptr;
    admit(way(), {pending.request, sites_[id], 0, mode::trace, number_}, pending.opened, thread);
    pending.is_open = pending.opened.thread != nullptr;
  }

  void leave(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    const call_role role = calls_[id].role;
    int status = data.functionReturnValue != nullptr
                     ? static_cast<int>(*static_cast<const CUresult*>(data.functionReturnValue))
                     : 0;
    const bool was_open =
        role >= call_role::launch && role <= call_role::copy && std::exchange(pending.is_open, false);
    if (was_open) {
      // A blocking copy may have run, and failed, before it returned.
      const bool refused = status != 0 && !(role == call_role::copy && is_sticky(status));
      const cudaError_t waited = close_bracket(pending.opened, refused ? ending::refused : ending::enqueued);
      if (status == 0) status = waited;
    } else if (role == call_role::stream_wait || role == call_role::device_wait) {
      redeem(std::exchange(pending.ticket, {}), static_cast<cudaError_t>(status));
    } else if (status == 0) {
      follow_graph(role, data.functionParams);
    }
    if (status == 0 || reporters_ == 0) return;
    if (is_sticky(status)) return report_fault(status, data.functionName);
    if (was_open && pending.request.kind == launch_kind::kernel)
      report_refusal(thread, status, data.functionName, sites_[id], nullptr);
  }

  static void follow_graph(call_role role, const void* parameters) {
    if (role == call_role::instantiate) {
      const auto& p = *static_cast<const cuGraphInstantiateWithFlags_params*>(parameters);
      after_graph_change(*p.phGraphExec, p.hGraph);
    } else if (role == call_role::update) {
      const auto& p = *static_cast<const cuGraphExecUpdate_v2_params*>(parameters);
      after_graph_change(p.hGraphExec, p.hGraph);
    } else if (role == call_role::exec_destroy) {
      after_graph_change(static_cast<const cuGraphExecDestroy_params*>(parameters)->hGraphExec, nullptr);
    }
  }

  void runtime_launch(thread_state& thread, const CUpti_CallbackData& data) {
    if (data.callbackSite == CUPTI_API_ENTER || reporters_ == 0) return;
    const int status = *static_cast<const cudaError_t*>(data.functionReturnValue);
    if (is_sticky(status)) return report_fault(status, data.functionName);
    if (status == 0 || has_refusal_report_ || is_wrapped(thread)) return;
    const auto& p = *static_cast<const cudaLaunchKernel_v7000_params*>(data.functionParams);
    pending.request = request_for(launch_kind::kernel, p.stream != nullptr ? p.stream : cudaStreamLegacy,
                                  nullptr, shape_of(p.gridDim, p.blockDim, p.sharedMem));
    pending.kernel = kernel_named(data.symbolName);
    report_refusal(thread, status, data.functionName,
                   site_with_text("\x1f"
                                  "a kernel"),
                   p.func);
  }

  static incident noticed_by(std::string_view function, int status, const void* code) {
    return incident_at("", 0, function.substr(0, function.find('_')), code, status);
  }

  void report_fault(int status, const char* function) {
    if (has_fault_report_.exchange(true)) {
      // A thread that gets the error may end the process, as NCCL's watchdog does, so it waits for the
      // report.
      for (int tries = 0; tries < 5000 && !fault_is_out_; ++tries) platform::sleep_for(0.001);
    } else {
      report_incident(noticed_by(function, status, nullptr), on_failure::warn);
    }
    fault_is_out_ = true;
  }

  /// A launch that ran out of memory is retried by its framework, and one at exit matters to nobody.
  void report_refusal(thread_state& thread, int status, const char* function, site* where, const void* code) {
    if (status == cudaErrorMemoryAllocation || status == cudaErrorCudartUnloading ||
        has_refusal_report_.exchange(true))
      return;
    const relaxed_capture relaxed;
    const launch_plan plan{pending.request, where,         0, mode_in_force(thread, mode::trace),
                           number_,         pending.kernel};
    incident i = noticed_by(function, status, code);
    i.launch = &plan;
    i.function = function_behind(pending.request.function);
    report_incident(i, on_failure::warn);
  }

  cupti_library cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  platform::mutex lock_;
  int users_ = 0;
  std::atomic<int> reporters_{0};
  std::atomic<std::uint32_t> number_{0};
  std::atomic<bool> has_fault_report_{false};
  std::atomic<bool> fault_is_out_{false};
  std::atomic<bool> has_refusal_report_{false};
  driver_call calls_[most_calls];
  site* sites_[most_calls] = {};
};

CUCTX_DETAIL_END

// Undoes enter.hpp.
#pragma pop_macro("CUCTX_DETAIL_NESTED")
#if !defined(CUCTX_DETAIL_NESTED)
#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("B")
#pragma pop_macro("C")
#pragma pop_macro("F")
#pragma pop_macro("N")
#pragma pop_macro("P")
#pragma pop_macro("R")
#pragma pop_macro("S")
#pragma pop_macro("T")
#pragma pop_macro("U")
#pragma pop_macro("V")
#endif
#endif

CUCTX_BEGIN

#if defined(__CUDA_ARCH__) || defined(CUCTX_FALLBACK)
inline watch::watch(option chosen) : reports_(chosen == report_errors) {
  std::fputs("cuctx: kernels won't be watched: that needs CUDA 12 or later on Linux\n", stderr);
}
inline watch::~watch() = default;
#else
inline watch::watch(option chosen) : reports_(chosen == report_errors) {
  const std::string problem = detail::watcher::only().start(reports_);
  if (problem.empty()) watcher_ = &detail::watcher::only();
  if (!active()) detail::say("kernels won't be watched: " + problem);
}

inline watch::~watch() {
  auto* started = static_cast<detail::watcher*>(watcher_);
  if (started == nullptr) return;
  detail::attempt([&] { started->report_unseen_fault("the end of the watch"); });
  started->stop(reports_);
}
#endif

CUCTX_END
