// A call other than a launch failed.
#pragma once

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

inline const argument_info* byte_count(const evidence& e) {
  const argument_info* size = call_argument(e, "size");
  return size != nullptr ? size : call_argument(e, "count");
}

inline finding negative_size(const evidence& e) {
  const argument_info* size = byte_count(e);
  if (size == nullptr || size->value.integer() >= 0 ||
      (cuda_code(e) != cuda_error::invalid_value && cuda_code(e) != cuda_error::out_of_memory))
    return {};
  return proven("negative-size",
                words("{} was given {} bytes, which is {} as a signed number.", e.noticed.function,
                      size->value.bits, size->value.integer()),
                "An `int` product wraps past 2147483647. Compute it in 64 bits, from the first factor on: "
                "`size_t(rows) * columns * sizeof(T)`.");
}

inline finding lacks_memory(const evidence& e) {
  if (e.sticky || e.stale || !is_out_of_memory(e.status) || negative_size(e)) return {};
  const argument_info* size = byte_count(e);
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
  return found(
      wanted > available && !contains(e.noticed.function, "Managed") ? confidence::proven
                                                                     : confidence::likely,
      "out-of-memory",
      words("{}, and cuda:{} has {} free of {}.", asked, e.device->index, byte_size(available),
            byte_size(e.device->total_bytes)),
      wanted > e.device->total_bytes
          ? "That is more than the whole device has: check how the size is computed, or split the work."
          : "Use a smaller batch, or free memory first. `nvidia-smi` shows other processes; a caching "
            "allocator keeps what it has freed "
            "(`torch.cuda.empty_cache()`).");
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
  return first_in_copy(e, [](const evidence&, const argument_info& pointer, std::uint64_t count) -> finding {
    const memory_info& memory = pointer.memory;
    const std::uint64_t offset = pointer.value.bits - memory.base;
    if (!is_allocation(memory) || memory.bytes == 0 || memory.freed || offset > memory.bytes ||
        count <= memory.bytes - offset)
      return {};
    return found(
        offset < memory.bytes ? confidence::proven : confidence::likely, "copy-out-of-range",
        words("{} bytes at offset {} of {} don't fit its allocation of {} bytes: they end {} past it.", count,
              offset, pointer.value.name, memory.bytes, offset + count - memory.bytes),
        words("Use at most {} bytes there, or allocate {}. The count is in bytes, and pointer arithmetic "
              "in elements.",
              memory.bytes - offset, offset + count));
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
  if (memory.freed && memory.kind != memory_info::type::host) {
    return say(confidence::proven, "was already freed at " + place(memory.freed->file, memory.freed->line),
               once);
  }
  if (memory.kind == memory_info::type::host) {
    return say(confidence::proven, "is ordinary host memory, which CUDA didn't allocate",
               "Release it as it was allocated, with `free` or `delete`.");
  }
  if (!is_allocation(memory) || !holds(memory, address)) {
    if (memory.kind == memory_info::type::unknown) return {};
    return say(confidence::likely, "lies in no allocation: it was freed before, or never allocated", once);
  }
  if (address != memory.base) {
    return say(confidence::proven,
               words("is {} bytes into the allocation at {}", address - memory.base, hex(memory.base)),
               "Free the pointer that the allocation returned. Memory from a caching allocator goes back to "
               "that allocator.");
  }
  const bool pinned = memory.kind == memory_info::type::pinned;
  if (pinned == (e.noticed.function == "cudaFreeHost")) return {};
  return say(confidence::likely, words("is {} memory", memory_phrase(memory)),
             pinned ? "Use `cudaFreeHost`." : "Use `cudaFree`.");
}

inline finding invalid_device(const evidence& e) {
  if (cuda_code(e) != cuda_error::invalid_device || !e.device || e.stale) return {};
  const argument_info* asked = call_argument(e, "device");
  const int count = e.device->count;
  if (asked != nullptr && asked->value.integer() >= 0 && asked->value.integer() < count) return {};
  return found(asked != nullptr ? confidence::proven : confidence::likely, "invalid-device",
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
  const std::string fault = (e.fault ? *e.fault : e.status).name;
  const std::string when =
      !e.first_noticed ? "before this call"
      : e.first_noticed->file.empty()
          ? "and " + e.first_noticed->expression + " reported that first"
          : "and that was first reported at " + place(e.first_noticed->file, e.first_noticed->line);
  return likely(
      "earlier-fault", words("The GPU had faulted with {} {}. Every call fails from then on.", fault, when),
      "Mend that fault, not this call. Work that fails after it may be sound, and pass in a new process.");
}

inline finding capture_violation(const evidence& e) {
  const int code = cuda_code(e);
  if (code < cuda_error::capture_unsupported || code > cuda_error::capture_wrong_thread) return {};
  const auto named = [](const call_info& call) {
    return (call.function.empty() ? call.expression : call.function) + " at " + place(call.file, call.line);
  };
  const bool own = !e.stale && !contains(e.noticed.expression, "GetLastError") &&
                   !contains(e.noticed.expression, "CHECK_LAUNCH");
  const std::string subject = own ? named(e.noticed) : "An unchecked call";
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
    return say(false, "The capture was broken earlier, by " + named(*e.broke_capture) + ".", move);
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
