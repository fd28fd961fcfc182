// A pointer that the launch's device can't use.
#pragma once

#include "extent_rules.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline constexpr const char* null_advice =
    "Allocate it before the launch and check that allocation, or test for null in the kernel.";
inline constexpr const char* device_copy_advice =
    "Copy it to memory from `cudaMalloc`, or allocate it with `cudaMallocManaged` or `cudaMallocHost`.";
inline constexpr const char* keep_alive_advice =
    "Keep the memory, or the object that owns it, alive until the launch has run.";

inline bool from_framework(const operand& o) { return o.tensor != nullptr && o.tensor->from_framework; }

/// Whether the launch has no other way to memory: its other arguments are in plain sight, and hold no
/// address.
inline bool is_only_pointer(const suspect_launch& s, const operand& o) {
  for (const argument_info& argument : s.launch.arguments) {
    const named_value::type kind = argument.value.kind;
    if (&argument != o.argument && (kind == named_value::type::pointer || kind == named_value::type::none))
      return false;
  }
  return s.launch.arguments_cut == 0;
}

// Null is how an optional argument is left out, so it is a cause only where something says that it's needed.
inline finding null_pointer(const suspect_launch& s, const operand& o) {
  if (!s.address_matters() || o.empty() || o.address >= null_bytes) return {};
  const bool needed = !s.checking() && s.e.blame.verdict == verdict::exact && is_only_pointer(s, o);
  if (o.tensor == nullptr && o.address == 0 && (!needed || o.name() == "nullptr" || o.name() == "NULL"))
    return {};
  // A null with a shape is also how an absent optional tensor is often described.
  const bool vouched = from_framework(o) ||
                       (o.tensor != nullptr && !s.checking() && (o.address != 0 || is_only_pointer(s, o)));
  return found(s.weigh(vouched ? confidence::likely : confidence::possible, &o), "null-pointer",
               words("{} is {}.", operand_phrase(o),
                     o.address == 0 ? "null" : hex(o.address) + ", an offset from null"),
               null_advice);
}

inline finding host_pointer(const suspect_launch& s, const operand& o) {
  if (!s.address_matters() || o.empty() || o.memory->kind != memory_info::type::host || o.memory->reachable ||
      s.copies())
    return {};
  return found(s.weigh(from_framework(o) ? confidence::proven : confidence::likely, &o), "host-pointer",
               words("{} is in ordinary host memory ({}), which cuda:{} can't read.", operand_phrase(o),
                     hex(o.address), s.launch.device),
               from_framework(o)
                   ? words("Move it to the GPU: `{}.to(\"cuda:{}\")`.", o.name(), s.launch.device)
                   : device_copy_advice);
}

/// Whether another argument points into the allocation at whose end `o` lies.
inline bool is_end_pointer(const suspect_launch& s, const operand& o) {
  if (o.tensor != nullptr || s.copies() || !borders(*o.memory, o.address)) return false;
  for (const operand& other : s.operands) {
    if (holds(*o.memory, other.address)) return true;
  }
  return !o.memory->freed;
}

inline finding freed_pointer(const suspect_launch& s, const operand& o) {
  const memory_info& memory = *o.memory;
  const bool gone = memory.kind == memory_info::type::unmapped || borders(memory, o.address);
  if (!s.address_matters() || o.empty() || !gone || is_end_pointer(s, o)) return {};
  const finding stray = stray_pointer(s, o);
  if (stray && stray->confidence != confidence::possible) return {};
  const bool replayed = s.launch.captured() && !s.checking();
  const char* fix = replayed ? "A graph keeps the addresses that it captured: keep that memory allocated as "
                               "long as the graph, and copy new inputs into it."
                             : keep_alive_advice;
  // A graph's allocations are mapped only while it runs, and may have had an earlier life in their pool.
  const bool may_be_graphs = s.checking() && s.launch.captured();
  if (memory.freed) {
    const launch_info& issued = s.e.blame.replay && replayed ? *s.e.blame.replay : s.launch;
    const bool known_order = !replayed || s.e.blame.replay;
    if (known_order && memory.freed->order > issued.order) return {};
    const bool doubtful = may_be_graphs && memory.freed->stream_ordered;
    return found(s.weigh(doubtful ? confidence::possible : confidence::likely, &o), "freed-pointer",
                 words("{} ({}) was freed at {}{}.", operand_phrase(o), hex(o.address),
                       place(memory.freed->file, memory.freed->line),
                       !known_order ? ", and the graph still holds it"
                       : replayed   ? ", before the graph was replayed"
                                    : ", before the launch"),
                 fix);
  }
  // The driver doesn't know the device's own heap, which lies low, and a sentinel is no address at all.
  const bool plausible = o.address >> 40U != 0 && o.address >> 56U == 0 && !may_be_graphs;
  return found(s.weigh(plausible ? confidence::likely : confidence::possible, &o), "unmapped-pointer",
               words("Nothing is mapped at {} ({}) now, and cuctx knows of no free.", operand_phrase(o),
                     hex(o.address)),
               words("Check how the address is computed. Or an unwrapped call freed it: CUCTX_CHECK around "
                     "the frees names the line.{}{}",
                     replayed ? " " : "", replayed ? fix : ""));
}

inline finding wrong_device(const suspect_launch& s, const operand& o) {
  if (!s.address_matters() || o.empty() || o.memory->kind != memory_info::type::device ||
      o.memory->reachable || s.copies())
    return {};
  return found(s.weigh(from_framework(o) ? confidence::proven : confidence::likely, &o), "wrong-device",
               words("{} is on cuda:{}, and the launch is on cuda:{}, which has no peer access to it.",
                     operand_phrase(o), o.memory->device, s.launch.device),
               words("Launch on its device with `cudaSetDevice({})` (in PyTorch, a `c10::cuda::CUDAGuard`), "
                     "or copy it to cuda:{}.",
                     o.memory->device, s.launch.device));
}

inline finding out_of_allocation(const suspect_launch& s, const operand& o) {
  if (!s.address_matters() || o.tensor == nullptr || o.empty() || !layout_known(*o.tensor)) return {};
  const memory_info& memory = *o.memory;
  if (!is_allocation(memory) || !holds(memory, o.address) || lies_within_memory(*o.tensor)) return {};
  const tensor_reach reach = reach_of(*o.tensor);
  const std::uint64_t offset = o.address - memory.base;
  const std::string span = reach.below > offset ? words("reaches {} bytes back", reach.below)
                                                : words("spans {} bytes", reach.above);
  // Where the device reads ordinary host memory, a buffer need only be registered in part.
  const bool may_go_on =
      memory.kind == memory_info::type::pinned && s.e.device && s.e.device->reads_pageable_memory;
  return found(
      s.weigh(may_go_on ? confidence::possible : confidence::likely, &o), "out-of-allocation",
      words("{} {} from offset {} of {} of {} bytes.", operand_phrase(o), span, offset, range_phrase(memory),
            memory.bytes),
      words("Allocate {} bytes (a size counts bytes, not elements), or correct the shape and the strides.",
            (reach.below > offset ? reach.below : offset) + reach.above));
}

inline bool may_be_own_copy(const argument_info& holder, const inner_address& word) {
  if (!holder.may_hold_own_copy || word.offset == 0) return false;
  return !holder.is_closure || word.offset + 8 == holder.parameter.bytes;
}

/// The word may be padding, or a pointer that the kernel never follows, so it counts only after a fault.
inline finding unusable_inner_address(const suspect_launch& s) {
  for (const argument_info& holder : s.launch.arguments) {
    for (const inner_address& word : holder.addresses) {
      const memory_info& memory = word.memory;
      const std::string lead = words("The {} {} holds, at byte {},", holder.is_closure ? "closure" : "struct",
                                     holder.value.name, word.offset);
      if (memory.kind == memory_info::type::host && !memory.reachable && !may_be_own_copy(holder, word)) {
        return likely("host-pointer",
                      words("{} a host address ({}), which cuda:{} can't read.", lead, hex(word.address),
                            s.launch.device),
                      holder.is_closure
                          ? "A lambda that uses a member captures `this`: capture `*this`, or copy the "
                            "member to a local variable "
                            "first. Capture nothing by reference, and no pointer to the host's memory."
                      : starts_with(s.launch.kernel, "cub::")
                          ? "Check the workspace, the iterators and the functors that this call was given: "
                            "all must point to memory from `cudaMalloc`."
                          : "Copy what that field points to into memory from `cudaMalloc`, and store that "
                            "address. CUCTX_DESCRIBE "
                            "gives reports the names of the fields.");
      }
      // In a graph, the order of the free and the replay isn't known here.
      if (memory.freed && (memory.freed->order < s.launch.order || s.launch.captured())) {
        return likely("freed-pointer",
                      words("{} an address ({}) that was freed at {}.", lead, hex(word.address),
                            place(memory.freed->file, memory.freed->line)),
                      keep_alive_advice);
      }
      if (memory.kind == memory_info::type::device && !memory.reachable) {
        return likely(
            "wrong-device",
            words("{} an address on cuda:{}, and the launch is on cuda:{}, which has no peer access to it.",
                  lead, memory.device, s.launch.device),
            words("Launch on cuda:{}, or copy the data to cuda:{}.", memory.device, s.launch.device));
      }
    }
  }
  return {};
}

CUCTX_DETAIL_COLD_END
