// A call other than a launch failed.
#pragma once

#include "../base/source_text.hpp"
#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// An argument of the call that failed by itself; else null.
inline const argument_info* call_argument(const evidence& e, std::string_view name) {
  if (e.blame.verdict != verdict::call) return nullptr;
  for (const argument_info& argument : e.noticed.arguments) {
    if (argument.value.name == name) return &argument;
  }
  return nullptr;
}

/// Whether the error is known to be the intercepted function's own. In a longer expression that function may
/// have failed harmlessly, and a check of no status yields whatever error was left pending.
inline bool returned_by_function(const evidence& e) {
  return !e.stale && !e.noticed.function.empty() && sole_callee(e.noticed.expression) == e.noticed.function;
}

inline confidence proven_if(bool shown, const evidence& e) {
  return shown && returned_by_function(e) ? confidence::proven : confidence::likely;
}

inline finding negative_size(const evidence& e) {
  const argument_info* size = call_argument(e, "size");
  if (size == nullptr) size = call_argument(e, "count");
  if (size == nullptr || size->value.integer() >= 0 ||
      (cuda_code(e) != cuda_error::invalid_value && cuda_code(e) != cuda_error::out_of_memory))
    return {};
  return found(proven_if(true, e), "negative-size",
               words("{} was given {} bytes, which is {} as a signed number.", e.noticed.function,
                     size->value.bits, size->value.integer()),
               "An `int` product wraps past 2147483647. Compute it in 64 bits, from the first factor on: "
               "`size_t(rows) * columns * sizeof(T)`.");
}

inline finding lacks_memory(const evidence& e) {
  if (e.sticky || e.stale || !is_out_of_memory(e.status) || negative_size(e)) return {};
  const argument_info* size = call_argument(e, "size");
  const std::string asked = size != nullptr
                                ? words("{} asked for {}", e.noticed.function, byte_size(size->value.bits))
                                : "An allocation failed";
  if (contains(e.noticed.function, "Host")) {
    return likely("out-of-memory", asked + " of pinned host memory.",
                  "Pin less at a time, or raise the host's limit: see `free -h` and `ulimit -l`.");
  }
  if (!e.device || !e.device->free_bytes)
    return likely("out-of-memory", asked + ".", "`nvidia-smi` shows who holds the device's memory.");
  const std::uint64_t available = *e.device->free_bytes;
  const std::uint64_t wanted = size != nullptr ? size->value.bits : 0;
  // A pool has memory and limits of its own, and managed memory may exceed the device's.
  const bool pooled = contains(e.noticed.function, "Async");
  const char* fix =
      "Use a smaller batch, or free memory first. `nvidia-smi` shows other processes; a caching "
      "allocator keeps what it has freed (`torch.cuda.empty_cache()`).";
  if (wanted > e.device->total_bytes) {
    fix = "That is more than the whole device has: check how the size is computed, or split the work.";
  } else if (pooled && wanted <= available) {
    fix = "The device has room, so look at the pool: its `maxSize`, and the device that it belongs to.";
  }
  return found(proven_if(wanted > available && !pooled && !contains(e.noticed.function, "Managed"), e),
               "out-of-memory",
               words("{}, and cuda:{} has {} free of {}.", asked, e.device->index, byte_size(available),
                     byte_size(e.device->total_bytes)),
               fix);
}

/// Tries `test` on each pointer of a copy or a memset that CUDA found invalid.
inline finding first_in_copy(const evidence& e,
                             finding (*test)(const evidence&, const argument_info&, std::uint64_t)) {
  const argument_info* count = call_argument(e, "count");
  if (count == nullptr || count->value.integer() <= 0 ||
      (cuda_code(e) != cuda_error::invalid_value && cuda_code(e) != cuda_error::invalid_direction))
    return {};
  for (const char* name : {"dst", "src", "devPtr"}) {
    const argument_info* pointer = call_argument(e, name);
    if (finding h = pointer != nullptr ? test(e, *pointer, count->value.bits) : std::nullopt) return h;
  }
  return {};
}

inline finding copy_out_of_range(const evidence& e) {
  return first_in_copy(
      e, [](const evidence& all, const argument_info& pointer, std::uint64_t count) -> finding {
        const memory_info& memory = pointer.memory;
        const std::uint64_t offset = pointer.value.bits - memory.base;
        if (!is_allocation(memory) || memory.bytes == 0 || memory.freed || offset > memory.bytes ||
            count <= memory.bytes - offset)
          return {};
        const bool pinned = memory.kind == memory_info::type::pinned;
        const bool whole = !pinned && !memory.virtual_range;
        return found(
            proven_if(whole && offset < memory.bytes, all), "copy-out-of-range",
            words("{} bytes at offset {} of {} don't fit {} of {} bytes: they end {} past it.", count, offset,
                  pointer.value.name, whole ? "its allocation" : range_phrase(memory), memory.bytes,
                  offset + count - memory.bytes),
            words("Use at most {} bytes there, or allocate {}. {}", memory.bytes - offset, offset + count,
                  pinned ? "If the buffer is larger, register all of it in one call: a copy must lie in one "
                           "registered range, or in none."
                         : "The count is in bytes, and pointer arithmetic in elements."));
      });
}

inline finding copy_direction(const evidence& e) {
  return first_in_copy(e, [](const evidence& all, const argument_info& pointer, std::uint64_t) -> finding {
    constexpr const char* kinds[] = {"HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice"};
    const argument_info* kind = call_argument(all, "kind");
    if (kind == nullptr || kind->value.bits > 3) return {};
    const bool wants_device = (kind->value.bits & (pointer.value.name == "dst" ? 1U : 2U)) != 0;
    if (pointer.memory.kind != (wants_device ? memory_info::type::host : memory_info::type::device))
      return {};
    // CUDA often forgives a device pointer on the host's side, so then another cause comes first.
    if (!wants_device && copy_out_of_range(all)) return {};
    return likely("copy-direction",
                  words("The kind is cudaMemcpy{}, but {} ({}) is {} memory.", kinds[kind->value.bits],
                        pointer.value.name, hex(pointer.value.bits), memory_phrase(pointer.memory)),
                  "The destination comes first. Swap the pointers, or pass `cudaMemcpyDefault`, which "
                  "takes the direction from them.");
  });
}

inline finding copy_without_memory(const evidence& e) {
  return first_in_copy(e, [](const evidence& all, const argument_info& pointer, std::uint64_t) -> finding {
    const std::string subject = words("{} of {}", pointer.value.name, all.noticed.function);
    if (pointer.memory.kind == memory_info::type::null) {
      return likely("null-pointer", words("{} is {}.", subject, hex(pointer.value.bits)),
                    "Allocate it first, and check that allocation.");
    }
    if (!pointer.memory.freed || pointer.memory.kind == memory_info::type::host) return {};
    return likely(
        "freed-pointer",
        words("{} was freed at {}.", subject, place(pointer.memory.freed->file, pointer.memory.freed->line)),
        "Keep the memory, or the object that owns it, alive until after this call.");
  });
}

inline finding invalid_free(const evidence& e) {
  const argument_info* pointer = call_argument(e, e.noticed.function == "cudaFreeHost" ? "ptr" : "devPtr");
  if (pointer == nullptr || !starts_with(e.noticed.function, "cudaFree") ||
      cuda_code(e) != cuda_error::invalid_value)
    return {};
  const memory_info& memory = pointer->memory;
  const std::uint64_t address = pointer->value.bits;
  const auto say = [&](confidence level, const std::string& facts, const char* fix) {
    return found(level, "invalid-free", hex(address) + " " + facts + ".", fix);
  };
  const char* once = "Free it once: give it one owner, and set the pointer to null afterwards.";
  // Addresses are reused, so only one that is allocated now proves anything.
  if (memory.freed) {
    return say(confidence::likely,
               words("{} already freed at {}, unless unwrapped calls have reused the address since",
                     address == memory.freed->address ? "was" : "lies in memory that was",
                     place(memory.freed->file, memory.freed->line)),
               once);
  }
  if (memory.kind == memory_info::type::host) {
    return say(confidence::likely, "is ordinary host memory, and none of CUDA's",
               "If `malloc` or `new` gave it, release it with `free` or `delete`.");
  }
  const bool pinned = memory.kind == memory_info::type::pinned;
  const bool frees_pinned = e.noticed.function == "cudaFreeHost";
  const bool inside = holds(memory, address) && address != memory.base;
  if (pinned && frees_pinned) {
    return say(confidence::likely,
               words("is {}pinned memory, but no live allocation of `cudaMallocHost` starts there",
                     inside ? words("{} bytes into ", address - memory.base) : ""),
               "Free the pointer that the allocation returned, and only once. Memory from `cudaHostRegister` "
               "takes `cudaHostUnregister`.");
  }
  if (!is_allocation(memory) || borders(memory, address)) {
    if (memory.kind == memory_info::type::unknown) return {};
    return say(confidence::likely, "lies in no allocation: it was freed before, or never allocated", once);
  }
  if (pinned != frees_pinned) {
    return say(
        confidence::likely, words("is {} memory", memory_phrase(memory)),
        pinned ? "Use `cudaFreeHost`, or `cudaHostUnregister` if it was registered." : "Use `cudaFree`.");
  }
  if (!inside) return {};
  return say(proven_if(true, e),
             words("starts no live allocation: it is {} bytes into the memory at {}", address - memory.base,
                   hex(memory.base)),
             "Free the pointer that the allocation returned, and only once. Memory from a caching allocator "
             "goes back to that allocator.");
}

/// "DeviceScan", from "cub::DeviceScan::ExclusiveSum(...)", with or without the namespace; else nothing.
inline std::string_view cub_algorithm_in(std::string_view expression) {
  const std::string_view callee = expression.substr(0, expression.find('('));
  const std::string_view owner = last_name(callee.substr(0, callee.rfind("::", callee.find('<'))));
  return contains(callee, "::") && starts_with(owner, "Device") && owner != "Device" ? owner
                                                                                     : std::string_view();
}

inline finding invalid_device(const evidence& e) {
  if (cuda_code(e) != cuda_error::invalid_device || !e.device || e.stale) return {};
  if (!cub_algorithm_in(e.noticed.expression).empty()) {
    return likely(
        "stale-error",
        "CUB gives this error when an earlier unchecked call has left one pending, and clears that one.",
        "Check the calls and launches before this one.");
  }
  const argument_info* asked = call_argument(e, "device");
  const int count = e.device->count;
  if (asked != nullptr && asked->value.integer() >= 0 && asked->value.integer() < count) return {};
  return found(proven_if(asked != nullptr, e), "invalid-device",
               words("{}, and this process sees {}, counted from 0.",
                     asked != nullptr ? words("Device {} was asked for", asked->value.integer())
                                      : "The device doesn't exist",
                     counted(magnitude(count), "device", "devices")),
               words("Use an index below {}, such as the local rank. CUDA_VISIBLE_DEVICES numbers the "
                     "devices that it lists from 0 again.",
                     count));
}

inline finding stale_error(const evidence& e) {
  if (!e.stale) return {};
  return likely(
      "stale-error",
      words("{} was already pending: an earlier unchecked call on this thread left it, and this "
            "launch had no part in it.",
            e.status.name),
      "Wrap the calls and launches before this one in CUCTX_CHECK. After an error that is expected, "
      "call `cudaGetLastError()` to clear it.");
}

inline finding earlier_fault(const evidence& e) {
  if (!e.fault && !e.first_noticed) return {};
  for (const launch_info& suspect : e.blame.launches) {
    // A library's call can fail by its own fault.
    if (!e.first_noticed && suspect.line != 0 && suspect.line == e.noticed.line &&
        suspect.file == e.noticed.file)
      return {};
  }
  const std::string fault = (e.fault ? *e.fault : e.status).name;
  const std::string when =
      !e.first_noticed ? "before this call"
      : e.first_noticed->file.empty()
          ? "and " + e.first_noticed->expression + " reported that first"
          : "and that was first reported at " + place(e.first_noticed->file, e.first_noticed->line);
  return likely(
      "earlier-fault", words("The GPU had faulted with {} {}. Every call fails from then on.", fault, when),
      "Fix that fault, not this call. Work that fails after it may be sound, and pass in a new process.");
}

/// Whether the noticed expression is one call that cuctx made or watched, and not a check's text.
inline bool is_direct_call(const call_info& call) {
  if (!call.stack.empty()) return starts_with(call.expression, "cu");
  return starts_with(call.expression, call.file.empty() ? "cu" : "cuctx::synchronize");
}

/// The call that gave a check its error, as far as the check's text tells. `article` is "A" or "a".
inline std::string failed_call_phrase(const call_info& call, const char* article) {
  const std::string where = call.file.empty() ? "" : " at " + place(call.file, call.line);
  if (!call.function.empty()) return call.function + where;
  const std::string_view callee = sole_callee(call.expression);
  if (contains(callee, "LastError") || contains(callee, "CHECK_LAUNCH"))
    return words("{} call before the check{}", article, where);
  if (starts_with(callee, "cuda") || is_direct_call(call)) return call.expression + where;
  return words("{} call in or before {}{}", article, call.expression, where);
}

inline finding capture_violation(const evidence& e) {
  const int code = cuda_code(e);
  if (code < cuda_error::capture_unsupported || code > cuda_error::capture_wrong_thread) return {};
  // The arguments of `<<<>>>` may leave an error too, but this one is sure to befall the default stream.
  const launch_info* launch = e.blame.launches.empty() ? nullptr : e.blame.launches.data();
  const bool launched = launch != nullptr && launch->kind == launch_kind::kernel && launch->stream == 1 &&
                        code == cuda_error::capture_implicit;
  const bool own = !e.stale && (launched || returned_by_function(e) || is_direct_call(e.noticed));
  const std::string subject = e.stale    ? "An unchecked call"
                              : launched ? "The launch of " + launch_phrase(*launch)
                                         : failed_call_phrase(e.noticed, "A");
  const auto say = [&](bool sure, const std::string& facts, const char* fix) {
    return found(sure ? confidence::proven : confidence::likely, "capture-violation", facts, fix);
  };
  const char* move =
      "Move allocations, synchronizations and blocking copies out of the capture, or use `cudaMallocAsync` "
      "and `cudaMemcpyAsync` on its stream. "
      "If another thread is capturing, have it use `cudaStreamCaptureModeThreadLocal`.";
  if (code == cuda_error::capture_unsupported)
    return say(own, subject + " isn't allowed while a graph is being captured.", move);
  if (code == cuda_error::capture_invalidated && e.broke_capture)
    return say(false, "The capture was broken earlier, by " + failed_call_phrase(*e.broke_capture, "a") + ".",
               move);
  if (code == cuda_error::capture_invalidated)
    return say(false,
               "An earlier call broke the capture. It wasn't wrapped: with CUCTX_CHECK around it, it fails "
               "at its own line.",
               move);
  if (code == cuda_error::capture_unjoined) {
    return say(own, "A stream that was forked from the capture wasn't joined back.",
               "Before ending the capture, record an event on each forked stream, and have the first stream "
               "wait for it with `cudaStreamWaitEvent`.");
  }
  if (code == cuda_error::capture_implicit) {
    return say(own,
               subject + " uses the default stream, which would wait for a stream that is being captured.",
               "Pass the captured stream to it, or create that stream with `cudaStreamNonBlocking`.");
  }
  if (code == cuda_error::capture_unmatched || code == cuda_error::capture_wrong_thread)
    return say(own, subject + " ends a capture that began on another stream or thread.",
               "End the capture where it began.");
  return say(own, subject + " ties the capture to work or an event outside it.",
             "Inside a capture, wait only for events that were recorded in it, and don't query them.");
}

inline finding runtime_unloaded(const evidence& e) {
  if (cuda_code(e) != cuda_error::unloading) return {};
  return likely("shutdown",
                "The process is exiting, and CUDA was shut down before this call, as happens in a static "
                "object's destructor.",
                "Release it before `main` returns, or never: the driver frees everything at exit. In a "
                "destructor, this error is safe to ignore.");
}

CUCTX_DETAIL_COLD_END
