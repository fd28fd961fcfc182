// Finds out what lies behind each pointer in the evidence.
#pragma once

#include "../base/source_text.hpp"
#include "../model/operands.hpp"
#include "../model/statuses.hpp"
#include "../record/process.hpp"
#include "addresses.hpp"
#include "device.hpp"
#include "strays.hpp"

CUCTX_DETAIL_COLD_BEGIN

class memory_survey {
 public:
  memory_survey(const evidence& e, history& h) : evidence_(e), history_(h) {}

  void fill(launch_info& launch) {
    fill(launch.arguments, launch.device);
    for (tensor_info& tensor : launch.tensors) fill(tensor, launch.device);
    for (scope_info& scope : launch.scopes) {
      for (tensor_info& tensor : scope.tensors) {
        // Reading the address space is slow, and a CPU tensor that is only in scope refuses no launch.
        const bool bystander = checking() && receiver_of(launch, tensor) == nullptr;
        if (!bystander || is_allocation(ask_address(tensor.address))) fill(tensor, launch.device);
      }
    }
    if (evidence_.sticky) find_origins(launch);
  }

  void fill(call_info& call) {
    fill(call.arguments, -1);
    if (checking()) return;
    std::uint64_t count = 0;
    for (const argument_info& argument : call.arguments) {
      if (argument.value.name == "count" && argument.value.bits < saturated) count = argument.value.bits;
    }
    for (argument_info& argument : call.arguments) {
      memory_info& memory = argument.memory;
      const std::uint64_t address = argument.value.bits;
      follow_mapped_pages(memory, address, {0, count});
      // CUDA carves small pinned allocations out of one block, and still knows a freed one as a part of it.
      if (call.function != "cudaFreeHost" || memory.kind != memory_info::type::pinned) continue;
      find_free(memory, address);
      if (memory.freed && memory.freed->address != address) memory.freed.reset();
    }
    for (scope_info& scope : call.scopes) {
      for (tensor_info& tensor : scope.tensors) fill(tensor, -1);
    }
  }

  /// As `device` sees it, or with -1 the current one.
  const memory_info& at(std::uint64_t address, int device) {
    if (device < 0 && evidence_.device) device = evidence_.device->index;
    cache_entry& entry = cache_[address % cache_size];
    if (entry.memory.kind == memory_info::type::unknown || entry.address != address ||
        entry.device != device) {
      entry = {address, device, classify(address, device)};
    }
    return entry.memory;
  }

 private:
  struct cache_entry {
    std::uint64_t address = 0;
    int device = 0;
    memory_info memory;
  };
  static constexpr std::size_t cache_size = 31;

  bool checking() const { return evidence_.occasion == occasion::before_launch; }

  void fill(std::vector<argument_info>& arguments, int device) {
    for (argument_info& argument : arguments) {
      fill_inner(argument.addresses, device);
      if (argument.value.kind != named_value::type::pointer) continue;
      argument.memory = at(argument.value.bits, device);
      // A reverse loop ends one element before its buffer.
      if (argument.memory.kind == memory_info::type::unmapped && !argument.memory.freed) {
        const std::uint64_t next = argument.value.bits + argument.parameter.bytes;
        const memory_info following = ask_address(next);
        if (is_allocation(following) && following.base == next) argument.memory = following;
      }
    }
  }

  /// Most such words are numbers or padding. Before a launch, reading the address space would be too slow.
  void fill_inner(std::vector<inner_address>& words, int device) {
    std::size_t kept = 0;
    for (const inner_address& word : words) {
      if (checking() && !is_allocation(ask_address(word.address))) continue;
      const memory_info& memory = at(word.address, device);
      if (is_allocation(memory) || memory.kind == memory_info::type::host || memory.freed)
        words[kept++] = {word.offset, word.address, memory};
    }
    keep_first(words, kept);
  }

  void fill(tensor_info& tensor, int device) {
    tensor.memory = at(tensor.address, device);
    const tensor_reach reach = reach_of(tensor);
    follow_mapped_pages(tensor.memory, tensor.address, reach);
    follow_pinned_ranges(tensor.memory, tensor.address, reach);
    if (tensor.device != tensor_info::device_unknown) return;
    const memory_info::type kind = tensor.memory.kind;
    if (kind == memory_info::type::host || kind == memory_info::type::pinned) {
      tensor.device = tensor_info::on_host;
    } else if (is_allocation(tensor.memory)) {
      tensor.device = tensor.memory.device;
    }
  }

  memory_info classify(std::uint64_t address, int device) {
    memory_info memory;
    if (address < null_bytes) {
      memory.kind = memory_info::type::null;
      memory.reachable = false;
      return memory;
    }
    memory = ask_address(address);
    if (memory.kind == memory_info::type::unmapped) {
      const memory_info before = ask_address(address - 1);
      if (is_allocation(before) && before.bytes != 0) {
        memory = before;
        memory.bytes = address - memory.base;
      } else {
        find_in_address_space(memory, address);
      }
      find_free(memory, address);
    }
    if (memory.kind == memory_info::type::unmapped) memory.reachable = false;
    if (memory.kind == memory_info::type::host) {
      memory.reachable = device_attribute(device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0;
    }
    if (memory.kind == memory_info::type::device && device >= 0 && memory.device != device) {
      memory.reachable = peer_reaches(device, memory.device, address);
    }
    return memory;
  }

  /// To CUDA, host memory and freed device memory look the same. Only the first is readable.
  void find_in_address_space(memory_info& memory, std::uint64_t address) {
    if (!has_read_ranges_) read_ranges();
    if (ranges_.empty()) memory.kind = memory_info::type::unknown;
    std::size_t low = 0;
    for (std::size_t high = ranges_.size(); low < high;) {
      const std::size_t middle = (low + high) / 2;
      if (ranges_[middle].end <= address) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (low == ranges_.size() || address < ranges_[low].begin) return;
    const platform::mapping& mapping = ranges_[low];
    memory.kind = memory_info::type::host;
    memory.base = mapping.begin;
    memory.bytes = mapping.end - mapping.begin;
  }

  void read_ranges() {
    has_read_ranges_ = true;
    platform::mappings all;
    for (platform::mapping m; all.next(m);) {
      // The driver keeps the pages of small managed allocations mapped after they are freed.
      if (m.readable && !starts_with(m.path, "/dev/nvidia")) ranges_.push_back(m);
    }
  }

  void find_free(memory_info& memory, std::uint64_t address) const {
    free_record freed{};
    {
      const locked held(history_.lock);
      for (const free_record& one : history_.frees) {
        if (address == one.address || address - one.address < one.bytes) freed = one;
      }
    }
    if (freed.where == nullptr) return;
    launch_info call;
    if (freed.keeper != nullptr)
      attempt([&] { freed.keeper->describe({{}, freed.keeper, {freed.stack}, 0}, call); });
    if (call.file.empty()) call.file = file_part(freed.where->text()), call.line = freed.line;
    memory.freed.emplace() = {call.file,   call.line,   freed.address,
                              freed.bytes, freed.order, freed.stream_ordered};
  }

  /// Whether peer access is on can be asked only for the current device.
  bool peer_reaches(int device, int owner, std::uint64_t address) const {
    if (evidence_.device && evidence_.device->index == device) {
      CUdeviceptr usable = 0;
      const CUresult answer =
          driver().cuPointerGetAttribute(&usable, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
      if (answer == CUDA_SUCCESS || answer == CUDA_ERROR_INVALID_VALUE) return usable != 0;
    }
    int possible = 1;
    return driver().cuDeviceCanAccessPeer(&possible, device, owner) != CUDA_SUCCESS || possible != 0;
  }

  const evidence& evidence_;
  history& history_;
  std::vector<platform::mapping> ranges_;  // The readable ones. Their paths are gone.
  bool has_read_ranges_ = false;
  cache_entry cache_[cache_size];
};

/// Call it after `e.device` is set.
inline void collect_memory(evidence& e, history& h) {
  const relaxed_capture relaxed;
  memory_survey survey(e, h);
  for (launch_info& launch : e.blame.launches) survey.fill(launch);
  for (std::optional<launch_info>* launch : {&e.blame.after, &e.blame.before, &e.blame.replay}) {
    if (*launch) survey.fill(**launch);
  }
  survey.fill(e.noticed);

  std::size_t available = 0;
  std::size_t total = 0;
  if (e.device && e.status.code != 0 && is_out_of_memory(e.status) &&
      driver().cuMemGetInfo(&available, &total) == CUDA_SUCCESS) {
    e.device->free_bytes = available;
  }
}

CUCTX_DETAIL_COLD_END
