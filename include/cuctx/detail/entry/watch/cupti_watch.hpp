// Tells the watcher of the driver's calls through CUPTI's callbacks, which can begin at any time.
#pragma once

#include "cupti_library.hpp"
#include "watcher.hpp"

CUCTX_DETAIL_BEGIN

/// One for each library, and never destroyed.
class cupti_watch {
 public:
  /// Returns why it can't watch, or nothing. Watches nest.
  static std::string start(bool reports) {
    if (is_interposed()) return {};
    if (const dump_keeper* dump = this_process().dump; dump != nullptr && dump->obstacle() == nullptr)
      return "CUPTI and the dump exclude each other; `cuctx run --dump` watches without CUPTI";
    keep_stacks();
    cupti_watch& w = only();
    const locked held(w.lock_);
    if (w.users_ == 0) {
      const own_work mine;
      if (std::string problem = w.subscribe(); !problem.empty()) return problem;
    }
    ++w.users_;
    watcher::only().reporters += reports ? 1 : 0;
    return {};
  }

  static void stop(bool reports) {
    if (this_process().interposed) return;
    attempt([] { watcher::only().report_unseen_fault("the end of the watch"); });
    cupti_watch& w = only();
    const locked held(w.lock_);
    watcher::only().reporters -= reports ? 1 : 0;
    if (--w.users_ != 0) return;
    --this_process().watches;
    w.cupti_.unsubscribe(w.subscriber_);
  }

 private:
  static constexpr CUpti_CallbackId most_calls = 2048;

  static cupti_watch& only() {
    // A static's guard would be a lock around the loader's search for CUPTI.
    static std::atomic<cupti_watch*> instance{nullptr};
    cupti_watch* known = instance;
    if (known != nullptr) return *known;
    platform::pin_library(reinterpret_cast<const void*>(&callback));
    auto* made = new cupti_watch;
    if (instance.compare_exchange_strong(known, made)) return *made;
    delete made;
    return *known;
  }

  /// Under `cuctx run`, all is watched from the moment that the driver is loaded.
  static bool is_interposed() {
    driver();
    return this_process().interposed;
  }

  /// The code that reads stacks is in libcuctx.so.
  static void keep_stacks() {
    if (this_process().stacks != nullptr) return;
    if (void* keep = platform::symbol_in(platform::open_library("libcuctx.so"), "cuctx_detail_keep_stacks"))
      reinterpret_cast<void (*)()>(keep)();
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
    int devices = 0;
    watcher::only().sees_first_launches = driver().cuDeviceGetCount(&devices) != CUDA_SUCCESS;
    watcher::begin();
    for (CUpti_CallbackId id = 1; id < most_calls; ++id) {
      const char* name = nullptr;
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr) {
        calls_[id] = describe_export(name);
        if (calls_[id].role != call_role::ignored && calls_[id].role != call_role::lookup)
          cupti_.enable(1, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API, id);
      }
      // The runtime refuses some launches, such as those with no code for the device, before the driver sees
      // them.
      if (cupti_.name_of_callback(CUPTI_CB_DOMAIN_RUNTIME_API, id, &name) == CUPTI_SUCCESS &&
          name != nullptr && starts_with(name, "cudaLaunchKernel_")) {
        runtime_launch_ = describe_export(name);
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
    const auto& w = *static_cast<const cupti_watch*>(self);
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    attempt([&] {
      domain == CUPTI_CB_DOMAIN_RUNTIME_API ? w.hear_runtime(thread, call) : hear(thread, w.calls_[id], call);
    });
  }

  static void hear(thread_state& thread, const driver_call& function, const CUpti_CallbackData& data) {
    static thread_local std::uintptr_t arguments[most_read_arguments];
    static thread_local pending_call pending;
    // CUPTI gives the arguments as the members of a struct.
    auto* members = static_cast<char*>(const_cast<void*>(data.functionParams));
    const bool enters = data.callbackSite == CUPTI_API_ENTER;
    // A watch may begin in the middle of a call.
    if (enters || pending.call.function != &function) {
      pending = {};
      pending.call = {&function, arguments};
      for (std::size_t i = 0, at = 0; function.parameters[i] != '\0'; ++i) {
        const std::size_t bytes = function.parameters[i] == 'w' ? 4 : 8;
        at = (at + bytes - 1) / bytes * bytes;
        std::memcpy(&arguments[i], members + at, bytes);
        at += bytes;
      }
    }
    if (!enters) {
      const auto* status = static_cast<const CUresult*>(data.functionReturnValue);
      watcher::only().leave(thread, pending, status != nullptr ? static_cast<int>(*status) : 0);
      pending.call.function = nullptr;
      return;
    }
    pending.symbol = is_work(function.role) && function.role < call_role::replay ? data.symbolName : nullptr;
    watcher::only().enter(thread, pending);
    if (pending.marked != nullptr && function.role >= call_role::replace_child)
      std::memcpy(members + 2 * sizeof(void*), &arguments[2], sizeof(void*));
  }

  void hear_runtime(thread_state& thread, const CUpti_CallbackData& data) const {
    watcher& w = watcher::only();
    if (data.callbackSite == CUPTI_API_ENTER || w.reporters == 0) return;
    const int status = *static_cast<const cudaError_t*>(data.functionReturnValue);
    if (is_sticky(status)) return w.report_fault(status, runtime_launch_.name());
    if (status == 0) return;
    const auto& p = *static_cast<const cudaLaunchKernel_v7000_params*>(data.functionParams);
    w.report_refusal(thread, status, runtime_launch_,
                     request_for(launch_kind::kernel, p.stream != nullptr ? p.stream : cudaStreamLegacy,
                                 nullptr, shape_of(p.gridDim, p.blockDim, p.sharedMem)),
                     kernel_named(data.symbolName), p.func);
  }

  cupti_library cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  platform::mutex lock_;
  int users_ = 0;
  driver_call calls_[most_calls];
  driver_call runtime_launch_;
};

CUCTX_DETAIL_END
