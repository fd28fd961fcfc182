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
// What a watch does around the driver's calls that make and change execs.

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
  stream_wait,
  device_wait,
  named_device_wait,
  stream_destroy,
  instantiate,
  instantiate_with_params,
  update,
  replace_child,
  edit_kernel,
  edit_node,
  edit_copy,
  exec_destroy,
};

struct driver_call {
  call_role role = call_role::other;
  int stream_at = -1;  ///< Where its parameters hold the stream; -1 for the default one.
  bool per_thread = false;
  /// For a call that begins with a destination, a source or a value, and a count: the bytes of an element.
  std::uint8_t element_bytes = 0;
  bool has_source = false;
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
      CUCTX_DETAIL_ON(stream_wait, cuStreamSynchronize), {"cuCtxSynchronize", call_role::device_wait, -1},
      {"cuCtxSynchronize_v2", call_role::named_device_wait, -1},
      CUCTX_DETAIL_ON(stream_destroy, cuStreamDestroy_v2),
      {"cuGraphInstantiateWithFlags", call_role::instantiate, -1}, {"cuGraphInstantiateWithParams", call_role::instantiate_with_params, -1},
      {"cuGraphExecChildGraphNodeSetParams", call_role::replace_child, -1},
      {"cuGraphExecKernelNodeSetParams_v2", call_role::edit_kernel, -1}, {"cuGraphExecNodeSetParams", call_role::edit_node, -1},
      {"cuGraphExecMemcpyNodeSetParams", call_role::edit_copy, -1}, {"cuGraphExecMemsetNodeSetParams", call_role::edit_copy, -1},
      {"cuGraphExecUpdate_v2", call_role::update, -1}, {"cuGraphExecDestroy", call_role::exec_destroy, -1}};
#undef CUCTX_DETAIL_ON
  // clang-format on
  const std::string_view stem = name.substr(0, name.find("Async")).substr(0, name.find('_'));
  for (const char* linear : {"cuMemcpy", "cuMemcpyHtoD", "cuMemcpyDtoH", "cuMemcpyDtoD"})
    call.has_source = call.has_source || stem == linear;
  call.element_bytes = call.has_source || stem == "cuMemsetD8" ? 1
                       : stem == "cuMemsetD16"                 ? 2
                       : stem == "cuMemsetD32"                 ? 4
                                                               : 0;
  for (const entry& e : known) {
    if (name == e.name) return {e.role, e.stream_at, call.per_thread, call.element_bytes, call.has_source};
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

/// CUDA 13 names the context, and a null one is the current.
inline bool waits_for_device(call_role role, const void* parameters) {
  if (role != call_role::named_device_wait) return role == call_role::device_wait;
  CUcontext named = *static_cast<const CUcontext*>(parameters);
  return named == nullptr || named == current_handle();
}

inline copied_memory memory_of(const driver_call& call, const void* parameters) {
  if (call.element_bytes == 0) return {0, 0, unknown_bytes};
  std::uint64_t given[3];
  std::memcpy(given, parameters, sizeof given);
  return memory_of_copy(given[0], call.has_source ? given[1] : 0, given[2] * call.element_bytes);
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
    return request_for(
        launch_kind::kernel, stream, p.f,
        shape_in(p, call.role != call_role::launch ? std::uint64_t{launch_shape::cooperative} : 0));
  }
  const auto& p = *static_cast<const cuLaunchKernelEx_params*>(parameters);
  if (p.config == nullptr) return request_for(launch_kind::kernel, stream, p.f);
  return request_for(launch_kind::kernel, named_stream(p.config->hStream, call), p.f,
                     configured_shape(*p.config));
}

CUCTX_DETAIL_END

CUCTX_DETAIL_BEGIN

/// The parameters of the calls that edit an exec's node. The last is the child, or points to the new values.
struct node_edit {
  CUgraphExec exec;
  CUgraphNode node;
  void* given;
};

/// A CUgraphNodeParams.
struct any_node {
  CUgraphNodeType type;
  int reserved[3];
  union {
    CUDA_KERNEL_NODE_PARAMS kernel;
    CUgraph child;
    long long whole[30];
  };
};

/// Where a call that replaces a child has the new one; otherwise null.
inline CUgraph* child_in(call_role role, const void* parameters) {
  auto& edit = *static_cast<node_edit*>(const_cast<void*>(parameters));
  if (role == call_role::replace_child) return reinterpret_cast<CUgraph*>(&edit.given);
  auto* node = role == call_role::edit_node ? static_cast<any_node*>(edit.given) : nullptr;
  if (node == nullptr || node->type != CU_GRAPH_NODE_TYPE_GRAPH) return nullptr;
  // Other threads may be reading the program's.
  static thread_local any_node own;
  edit.given = &(own = *node);
  return &own.child;
}

/// Null unless the call is to have a graph's marks.
inline instantiation* enter_graph_call(call_role role, const void* parameters) {
  const auto& edit = *static_cast<const node_edit*>(parameters);
  CUgraph* child = child_in(role, parameters);
  if (role > call_role::update && child == nullptr) return nullptr;
  auto* marked = new instantiation;
  if (role == call_role::instantiate) {
    const auto& p = *static_cast<const cuGraphInstantiateWithFlags_params*>(parameters);
    marked->begin(p.hGraph, p.flags, mode::trace);
  } else if (role == call_role::instantiate_with_params) {
    const auto& p = *static_cast<const cuGraphInstantiateWithParams_params*>(parameters);
    marked->begin(p.hGraph, p.instantiateParams != nullptr ? p.instantiateParams->flags : 0, mode::trace);
  } else if (role == call_role::update) {
    const auto& p = *static_cast<const cuGraphExecUpdate_v2_params*>(parameters);
    marked->begin_update(p.hGraphExec, p.hGraph);
  } else {
    marked->begin_replacement(edit.exec, edit.node, *child);
  }
  return marked;
}

/// Deletes `marked`.
inline void leave_graph_call(call_role role, const void* parameters, instantiation* marked, int status) {
  const auto& edit = *static_cast<const node_edit*>(parameters);
  if (marked != nullptr) {
    const void* exec = edit.exec;
    if (role == call_role::update) {
      CUgraphExecUpdateResultInfo* result =
          static_cast<const cuGraphExecUpdate_v2_params*>(parameters)->resultInfo;
      if (status == cuda_error::update_failure && result != nullptr) {
        result->errorNode = marked->own_node(result->errorNode);
        result->errorFromNode = marked->own_node(result->errorFromNode);
      }
    } else if (role < call_role::update && status == 0) {
      exec = *static_cast<const cuGraphInstantiateWithFlags_params*>(parameters)->phGraphExec;
    }
    marked->end(status == 0 ? exec : nullptr);
    return delete marked;
  }
  if (status != 0 || role <= call_role::replace_child) return;
  if (role == call_role::exec_destroy) return forget_exec(edit.exec);
  const auto* node = static_cast<const any_node*>(edit.given);
  if (role == call_role::edit_copy ||
      (role == call_role::edit_node && node->type != CU_GRAPH_NODE_TYPE_KERNEL)) {
    this_history().copy_edited = this_history().tick();
    return;
  }
  const auto& p =
      role == call_role::edit_node ? node->kernel : *static_cast<const CUDA_KERNEL_NODE_PARAMS*>(edit.given);
  edit_kernel_node(edit.exec, edit.node, kernel_in(p), shape_in(p));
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
      ++this_process().watches;
    }
    ++users_;
    reporters_ += reports ? 1 : 0;
    return {};
  }

  void stop(bool reports) {
    const locked held(lock_);
    reporters_ -= reports ? 1 : 0;
    if (--users_ != 0) return;
    --this_process().watches;
    cupti_.unsubscribe(subscriber_);
  }

  /// Set it before the start, from inside the driver's own.
  bool injected = false;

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
    instantiation* marked;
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
    this_history().tick();
    int devices = 0;
    sees_first_launches_ = injected || driver().cuDeviceGetCount(&devices) != CUDA_SUCCESS;
    all_stubs_matter = true;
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

  /// A macro's own launch has a richer record already. A replay's wrapper may not know its exec.
  static bool is_wrapped(const thread_state& thread) {
    const enclosing_launch& outer = thread.enclosing;
    return outer.order != 0 && outer.kind != launch_kind::expression &&
           (outer.kind != launch_kind::replay || outer.knows_exec);
  }

  struct way : way_in {
    const known_kernel* kernel(context_entry&) const { return pending.kernel; }
  };

  void enter(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    const driver_call& call = calls_[id];
    const bool is_work = call.role >= call_role::launch && call.role <= call_role::copy;
    const bool instantiates =
        call.role == call_role::instantiate || call.role == call_role::instantiate_with_params;
    // Before a context's first launch, loading waits for nothing.
    if (sees_first_launches_ && (is_work || instantiates)) {
      context_entry* context = current_context(thread).entry;
      if (context != nullptr && context->tried_ptx_in != context->id) load_ptx_marker(*context);
    }
    if (is_work) {
      if (!is_wrapped(thread)) open(thread, id, data);
      return;
    }
    // Any other call may make a stream wait, so the next launch needs a first mark.
    this_history().tick();
    if (call.role == call_role::stream_wait) {
      pending.ticket = ticket_for(stream_of(call, data.functionParams));
    } else if (waits_for_device(call.role, data.functionParams)) {
      pending.ticket = ticket_for(nullptr);
    } else if (call.role == call_role::stream_destroy) {
      before_stream_destroy(stream_of(call, data.functionParams));
    } else if (call.role >= call_role::instantiate) {
      pending.marked = enter_graph_call(call.role, data.functionParams);
    }
  }

  void open(thread_state& thread, CUpti_CallbackId id, const CUpti_CallbackData& data) {
    copy_arguments memory;
    launch_request request = pending.request = request_of(calls_[id], data.functionParams);
    if (request.kind == launch_kind::copy)
      request.arguments.written = memory.write(memory_of(calls_[id], data.functionParams));
    pending.kernel = request.kind == launch_kind::kernel ? kernel_named(data.symbolName) : nullptr;
    admit(way(), {request, sites_[id], 0, mode::trace, true}, pending.opened, thread);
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
    } else if (role >= call_role::stream_wait && role <= call_role::named_device_wait) {
      const sync_ticket ticket = std::exchange(pending.ticket, {});
      const bool idle = redeem(ticket, static_cast<cudaError_t>(status)) == cudaSuccess &&
                        waits_for_device(role, data.functionParams) && covers_all_work(ticket);
      context_entry* context = idle ? current_context(thread).entry : nullptr;
      if (context != nullptr && !has_best_marker(*context)) load_ptx_marker(*context);
    } else if (role >= call_role::instantiate) {
      leave_graph_call(role, data.functionParams, std::exchange(pending.marked, nullptr), status);
    }
    if (status == 0 || reporters_ == 0) return;
    if (is_sticky(status)) return report_fault(status, data.functionName);
    if (was_open && pending.request.kind == launch_kind::kernel)
      report_refusal(thread, status, data.functionName, sites_[id], nullptr);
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
    const launch_plan plan{pending.request, where, 0, mode_in_force(thread, mode::trace), true,
                           pending.kernel};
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
  std::atomic<bool> sees_first_launches_{false};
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
