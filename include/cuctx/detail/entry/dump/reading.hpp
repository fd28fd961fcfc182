// Joins the dump to a report: reads it once for each device, and gives it to the judge and the rules.
#pragma once

#include "../../collect/decode.hpp"
#include "../../collect/dump/fault.hpp"
#include "../../collect/memory.hpp"
#include "../../collect/observed.hpp"
#include "../../diagnose/dump/match.hpp"
#include "../../diagnose/dump/site_rules.hpp"
#include "../../diagnose/states.hpp"
#include "trap.hpp"

CUCTX_DETAIL_COLD_BEGIN

class driver_address_map final : public address_map {
 public:
  explicit driver_address_map(int device) : device_(device) {}

  address_state state_of(std::uint64_t address) override {
    if (address < null_bytes || address >> 57U != 0) return address_state::bad;
    const memory_info memory = ask_address(address);
    const bool is_peers = memory.kind == memory_info::type::device && memory.device != device_;
    if (is_allocation(memory) && !is_peers) return address_state::good;
    // The driver knows neither the device's own heap, which lies low, nor the rest of an allocation's page.
    constexpr std::uint64_t page = 2U << 20U;
    const bool may_be_mapped = memory.kind != memory_info::type::unmapped || address >> 40U == 0 ||
                               is_allocation(ask_address(address / page * page)) ||
                               is_usable_host_memory(address);
    return may_be_mapped ? address_state::doubtful : address_state::bad;
  }

 private:
  bool is_usable_host_memory(std::uint64_t address) const {
    char byte = 0;
    return device_attribute(device_, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) != 0 &&
           platform::copy_readable(&byte, reinterpret_cast<const char*>(address), 1) != 0;
  }

  int device_;
};

/// Null if no dump tells of one.
inline const dumped_fault* dumped_fault_on(int device) {
  dump_trap& trap = this_trap();
  if (device < 0 || device >= 64 || trap.begun_at == 0) return nullptr;
  if (const dumped_fault* known = trap.faults[device]) return known;
  const platform::uncancelled whole;
  driver_address_map map(device);
  const auto bus = static_cast<std::uint32_t>(device_attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
  std::optional<dumped_fault> read;
  if (const std::string* path = trap.users_file) {
    const platform::input_file file(*path);
    read = fault_reader(byte_range(file), map, trap.asked_at).read(bus);
  }
  for (std::size_t place = 0; !read && !trap.sink.whole(place).empty(); ++place)
    read = fault_reader(byte_range(trap.sink.whole(place)), map, trap.asked_at).read(bus);
  if (!read) return nullptr;
  // Threads read side by side, since that asks the driver. The first to finish is kept.
  const dumped_fault* first = nullptr;
  const auto* own = new dumped_fault(std::move(*read));
  if (!trap.faults[device].compare_exchange_strong(first, own)) delete own;
  return trap.faults[device];
}

inline const dumped_fault* current_dumped_fault() {
  CUdevice device = -1;
  driver().cuCtxGetDevice(&device);
  return dumped_fault_on(device);
}

/// While it dumps, the driver calls a failed assertion an unspecified failure.
inline int usual_status(int status) {
  const dumped_fault* fault = nullptr;
  if (status == cuda_error::launch_failure) attempt([&] { fault = current_dumped_fault(); });
  return fault != nullptr && fault->status == cuda_error::assertion ? fault->status : status;
}

inline void match_history(observed_history& seen, const std::string& records, const dumped_fault& fault) {
  read_states(seen);
  decoder source;
  for (observed_stream& stream : seen.streams) {
    for (observed_launch& launch : stream.launches) {
      if (launch.state == launch_state::done || launch.state == launch_state::not_started) continue;
      const record_head head = head_of(launch, records);
      const std::string_view symbol = head.kernel != nullptr ? head.kernel->symbol : std::string_view();
      launch_info described;
      if (head.kernel != nullptr) described.kernel = head.kernel->name;
      if (match_kernel(fault, symbol, described) == dump_match::kernel)
        source.decode(head, payload_of(launch, records), described);
      launch.in_dump = match_launch(fault, launch, symbol, described);
    }
  }
  rule_out_other_kinds(seen, this_process().interposed && !seen.is_bypassed);
}

inline void observe_dump(inquiry& q, const std::string& records) {
  const dump_trap& trap = this_trap();
  if (trap.now == dump_trap::stage::armed || trap.now == dump_trap::stage::users_own) {
    const int code = cuda_code(q);
    if (code == cuda_error::launch_failure && (q.assertion || usual_status(code) != code))
      call_it_assertion(q.fault ? *q.fault : q.status);
  }
  const dumped_fault* fault = is_program_fault(cuda_code(q)) ? current_dumped_fault() : nullptr;
  if (fault == nullptr) return;
  q.site.emplace(fault->site);
  constexpr double lateness = 0.25;
  const bool is_store = fault->site.access && fault->site.access->kind != access_info::type::read;
  // A wait is checked in the current context, which need not be the one that it waited for.
  q.seen.may_hide_store = is_store && (!trap.sees_waits || trap.unchecked_at > trap.begun_at - lateness ||
                                       this_history().context_count > 1);
  match_history(q.seen, records, *fault);
}

/// Says why a fault has no site.
inline std::string missing_dump_note() {
  dump_trap& trap = this_trap();
  if (trap.now == dump_trap::stage::waiting)
    return "The dump wasn't armed: this driver didn't ask for its settings.";
  if (!is_dump_armed()) return words("The dump wasn't armed: {}.", trap.obstacle);
  switch (trap.sink.progress()) {
    case dump_sink::state::empty: return "The dump was armed, but the driver wrote none.";
    case dump_sink::state::cut: return "The driver's dump was cut short.";
    case dump_sink::state::too_large:
      return words("The driver's dump was larger than the limit of {}.", byte_size(dump_sink::default_limit));
    case dump_sink::state::out_of_memory: return "There was no memory for the driver's dump.";
    default: return "The driver's dump shows no exception that cuctx can read.";
  }
}

inline void explain_dump(const inquiry& q, report& r) {
  if (!is_program_fault(cuda_code(q))) return;
  const dumped_fault* known = q.site && q.device ? dumped_fault_on(q.device->index) : nullptr;
  if (known == nullptr || !is_dump_armed()) r.notes.push_back(missing_dump_note());
  if (known == nullptr) return;
  dumped_fault fault = *known;
  const relaxed_capture relaxed;
  memory_survey survey(q, this_history());
  if (const std::optional<std::uint64_t> address = fault.any_address())
    fault.memory = survey.at(*address, -1);
  for (address_origin& origin : fault.origins) {
    if (origin.value) origin.memory = survey.at(*origin.value, -1);
  }
  site_rules(q, fault, r.hints).apply();
}

CUCTX_DETAIL_COLD_END
