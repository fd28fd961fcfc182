#include "fixtures.hpp"

#include <cstdlib>
#include <cuctx/detail/report/pipeline.hpp>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "replay.hpp"

using cuctx::detail::inquiry;
using nlohmann::json;

namespace {

template <class T>
void put(json& out, const char* key, const T& value) {
  out[key] = value;
}
template <class T>
void put(json& out, const char* key, const std::optional<T>& value) {
  if (value) out[key] = *value;
}
template <class T>
void get(const json& in, const char* key, T& value) {
  if (in.contains(key)) in[key].get_to(value);
}
template <class T>
void get(const json& in, const char* key, std::optional<T>& value) {
  if (in.contains(key)) value = in[key].get<T>();
}

// JSON has no NaN or infinity.
void put(json& out, const char* key, const double& value) { out[key] = std::to_string(value); }
void get(const json& in, const char* key, double& value) {
  if (in.contains(key)) value = std::stod(in[key].get<std::string>());
}

}  // namespace

// Members at their default are left out.
#define PUT(member) put(out, #member, from.member);
#define GET(member) get(in, #member, to.member);
#define MEMBERS(type, ...)                                        \
  static json all_members(const type& from) {                     \
    json out = json::object();                                    \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(PUT, __VA_ARGS__))   \
    return out;                                                   \
  }                                                               \
  static void to_json(json& out, const type& from) {              \
    out = all_members(from);                                      \
    const json defaults = all_members(type{});                    \
    for (const auto& item : defaults.items()) {                   \
      if (out[item.key()] == item.value()) out.erase(item.key()); \
    }                                                             \
  }                                                               \
  static void from_json(const json& in, type& to) {               \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(GET, __VA_ARGS__))   \
  }

CUCTX_BEGIN
MEMBERS(code_target, kind, arch, suffix, ptx_version, packed_for)
MEMBERS(code_group, targets, modules, has_unread)
MEMBERS(binary_info, path, error, is_dependency, is_program, uses_cuda, cuda_version, code, code_cut,
        recursive_kernels, arch_specific_text, not_understood, minor_unknown)
MEMBERS(library_info, name, path, needed_by, needed_at_start, installed)
MEMBERS(toolkit_info, source, path, root, cuda_version, lacks_nvtools_ext)
MEMBERS(driver_info, path, real_path, load_error, other_path, cuda_version, release, kernel_release, status,
        status_name)
MEMBERS(trial_info, status, status_name, failed_step)
MEMBERS(gpu_info, index, name, arch, total_bytes, has_managed_memory, has_memory_pools, has_virtual_memory,
        trial)
MEMBERS(system_info, in_container, in_wsl, has_nouveau, pci_gpus, nvswitches, device_files, host_l4t,
        container_l4t, forked_from, parent_uses_cuda, may_be_next_l4t)
MEMBERS(variable_info, name, value)
MEMBERS(machine_info, can_run, runtime_version, current_device, driver, system, gpus, binaries, libraries,
        toolkits, variables, is_of_process, runtime_path, runtime_minor_unknown)
MEMBERS(named_value, name, kind, bits, real, text)
MEMBERS(free_info, file, line, address, bytes, order, stream_ordered)
MEMBERS(memory_info, kind, device, base, bytes, virtual_range, reachable, freed, origin, origin_bytes,
        unwrapped)
MEMBERS(inner_address, offset, address, memory)
MEMBERS(bad_element, position, value)
MEMBERS(tensor_info, name, type, element_bytes, address, shape, strides, rank, device, from_framework,
        must_be_contiguous, must_be_finite, must_align_to, indices_below, indices_from, ignored, memory,
        scanned, bad)
MEMBERS(scope_info, name, file, line, values, tensors, items_cut)
MEMBERS(parameter_info, kind, element, bytes, alignment)
MEMBERS(argument_info, value, parameter, given_bytes, tensor, memory, place, is_field, is_closure,
        addresses_cut, may_hold_own_copy, addresses)
MEMBERS(kernel_info, registers, max_threads, static_shared, max_dynamic_shared, local_bytes, ptx_version,
        binary_version, required_cluster, allows_large_clusters, uses_dynamic_shared, resident_blocks)
MEMBERS(frame_info, is_python, file, line, column, function, source, library, folded, binary, offset)
MEMBERS(launch_info, kind, kernel, expression, file, line, device, stream, order, graph, launch_mode, state,
        grid, block, cluster, shared_bytes, cooperative, dependent, attributes, arguments, tensors, scopes,
        arguments_cut, scopes_cut, declarations_cut, stack, occurrence, backward_node, test, generated)
MEMBERS(call_info, file, line, expression, function, arguments, scopes, scopes_cut, message, stack, is_macro)
MEMBERS(status_info, library, code, name, message)
MEMBERS(stream_info, device, stream, graph, done, running, not_started, unmarked, last_done, next)
MEMBERS(blame_info, verdict, assumptions, launches, after, before, replay, streams, launches_lost,
        launches_since)
MEMBERS(assertion_info, condition, file, line, function, block, thread, grid_size, block_size, values)
MEMBERS(device_info, index, count, name, major, minor, multiprocessors, max_grid, max_block, max_threads,
        registers_per_block, max_shared, max_shared_opt_in, reads_pageable_memory, has_watchdog, total_bytes,
        free_bytes, stack_limit)
CUCTX_END

CUCTX_DETAIL_BEGIN
MEMBERS(observed_launch, order, parent, stream, device, kind, watched, is_library, is_past, issued, marks,
        mark, settled, released, ends_late, dependent, needs_room, blocks, shape, intact, cannot_assert,
        replays, covered, step, edited, is_twin)
MEMBERS(observed_stream, id, launches, done_and_omitted, lost, lost_until, graph, cursor, gap, is_capture,
        found)
MEMBERS(observed_history, streams, orders, lost, has_unknown_replays, lost_captured, shares_gpu, is_bypassed,
        multiprocessors)
MEMBERS(question, is_fault, stream_id, order)
MEMBERS(inquiry, occasion, status, sticky, fault, stale, lacks_context, noticed, first_noticed, blame,
        assertion, device, broke_capture, waited_seconds, driver_log, machine, seen, asked, checks,
        has_marked_execs)
CUCTX_DETAIL_END

namespace {

/// Where the history decides the blame, the saved blame serves only to look a launch's details up.
class saved_witness final : public cuctx::detail::witness {
 public:
  explicit saved_witness(const inquiry& saved) : saved_(saved) {}

  cuctx::detail::shared_report observe(inquiry& q) override {
    q = saved_;
    q.program = "./program";
    if (q.consults_history()) q.blame = {};
    return {};
  }

  void describe(const cuctx::detail::observed_launch& launch, cuctx::launch_info& into) override {
    const auto take = [&](const std::optional<cuctx::launch_info>& known) {
      if (known && known->order == launch.order) into = *known;
    };
    const cuctx::blame_info& blame = saved_.blame;
    for (const cuctx::stream_info& stream : blame.streams) take(stream.last_done), take(stream.next);
    take(blame.after), take(blame.before), take(blame.replay);
    for (const cuctx::launch_info& known : blame.launches) take(known);
  }

  void probe(inquiry&) override {}
  cuctx::detail::shared_report conclude(const cuctx::detail::shared_report&) override { return {}; }

 private:
  const inquiry& saved_;
};

}  // namespace

namespace test {

void save_next_evidence(const std::string& name) {
  const char* folder = std::getenv("CUCTX_TEST_SAVE_EVIDENCE");
  if (folder == nullptr) return;
  cuctx::add_rule(
      [path = std::string(folder) + "/" + name + ".json", saved = false](const cuctx::evidence& e) mutable {
        if (std::exchange(saved, true)) return std::optional<cuctx::hint>();
        std::string text = json(static_cast<const inquiry&>(e)).dump(1);
        const std::string source = std::filesystem::path(CUCTX_TEST_SOURCE_DIR).parent_path();
        for (const std::string& root : {std::string(CUCTX_TEST_BINARY_DIR) + "/", source + "/"}) {
          for (std::size_t at = 0; (at = text.find(root)) != std::string::npos;) text.erase(at, root.size());
        }
        std::ofstream(path) << text << '\n';
        return std::optional<cuctx::hint>();
      });
}

inquiry load_evidence(const std::string& path) { return json::parse(std::ifstream(path)).get<inquiry>(); }

cuctx::report replay(const inquiry& saved) {
  saved_witness source(saved);
  const cuctx::detail::shared_report made = cuctx::detail::run_pipeline(source);
  return made ? *made : cuctx::report{};
}

bool is_json(const std::string& text) { return json::accept(text); }

std::string json_at(const std::string& text, const std::string& pointer) {
  const json whole = json::parse(text);
  const json::json_pointer place(pointer);
  return whole.contains(place) ? whole[place].dump() : "";
}

}  // namespace test
