// The machine's facts. It mirrors detail/render/machine_json.hpp and ../doctor/findings.cpp.
#include <algorithm>
#include <cuctx/detail/model/versions.hpp>

#include "read.hpp"

using namespace cuctx;
using namespace cuctx::detail;
using command::json_value;

namespace {

constexpr std::size_t most_parts = 65536;

int read_version(const json_value& saved) { return leading_version(saved.text()); }

/// 90 for "sm_90a", whose suffix stays in `name`.
int take_number_after(std::string_view& name, std::string_view prefix, const json_value& saved) {
  name = starts_with(name, prefix) ? name.substr(prefix.size()) : std::string_view();
  const int number = take_number(name);
  if (number < 0) saved.reject(words("doesn't begin with {} and a number", prefix));
  return number;
}

int number_after(std::string_view prefix, const json_value& saved) {
  const std::string text = saved.text();
  std::string_view rest = text;
  return saved ? take_number_after(rest, prefix, saved) : 0;
}

driver_info read_driver(const json_value& saved) {
  driver_info driver;
  driver.path = saved["path"].text();
  driver.cuda_version = read_version(saved["cuda_version"]);
  driver.release = saved["release"].text();
  driver.kernel_release = saved["kernel_release"].text();
  driver.status_name = saved["status"].text();
  // The file has only its name.
  if (!driver.status_name.empty() && driver.status_name != "CUDA_SUCCESS")
    driver.status = cuda_error::unknown;
  return driver;
}

gpu_info read_gpu(const json_value& saved) {
  gpu_info gpu;
  gpu.index = saved["index"].small_integer();
  gpu.name = saved.needed("name").text();
  gpu.arch = number_after("sm_", saved["arch"]);
  gpu.total_bytes = saved["total_bytes"].natural();
  const std::string outcome = saved["trial"].text();
  if (outcome.empty()) return gpu;
  trial_info& trial = gpu.trial.emplace();
  if (outcome == "passed") return gpu;
  trial.status_name = outcome;
  // The released version didn't save it.
  trial.failed_step = saved["failed_step"] ? saved["failed_step"].text() : "one of its steps";
  return gpu;
}

/// The file has the targets of all its modules together.
binary_info read_binary(const json_value& saved) {
  binary_info binary;
  binary.path = saved.needed("path").text();
  binary.error = saved["error"].text();
  binary.is_dependency = saved["is_dependency"].flag();
  binary.cuda_version = read_version(saved["cuda_version"]);
  binary.minor_unknown = saved["may_be_later"].flag();
  binary.not_understood = saved["not_wholly_understood"].texts();
  binary.code_cut = saved["code_cut"].flag();
  code_group all;
  all.modules = std::clamp(saved["modules"].small_integer(), 0, 1 << 30);
  const auto add = [&](const char* key, std::string_view prefix, code_target::type kind) {
    for (const json_value& one : saved[key].items(256)) {
      const std::string name = one.text();
      std::string_view suffix = name;
      const int arch = take_number_after(suffix, prefix, one);
      all.targets.push_back({kind, arch, std::string(suffix), 0});
    }
  };
  add("sass", "sm_", code_target::type::sass);
  add("ptx", "compute_", code_target::type::ptx);
  add("lto", "lto_", code_target::type::lto);
  if (all.modules != 0 || !all.targets.empty()) binary.code.push_back(std::move(all));
  return binary;
}

/// The file has the verdict, and not the modules that it rests on.
void add_unread_code(machine_info& m) {
  if (!m.gpus.empty()) m.current_device = m.gpus[0].index;
  for (binary_info& binary : m.binaries) {
    if (binary.code.empty()) continue;
    code_group& unread = binary.code.emplace_back();
    unread.modules = 1;
    unread.has_unread = true;
    return;
  }
}

std::vector<command::package_summary> read_packages(const json_value& saved) {
  std::vector<command::package_summary> packages;
  for (const json_value& one : saved.items(most_parts))
    packages.push_back(
        {one.needed("name").text(), one["version"].text(), one["path"].text(), one["build"].text()});
  return packages;
}

}  // namespace

command::audit_details command::read_audit_details(const json_value& saved) {
  audit_details details{{}, saved["not_checked"].texts(), saved["has_gaps"].flag()};
  for (const json_value& one : saved["python"].items(most_parts)) {
    details.pythons.push_back({one["interpreter"].text(), one["version"].text(),
                               read_packages(one["packages"]), read_packages(one["nvidia_wheels"])});
  }
  return details;
}

machine_info command::read_machine(const json_value& saved) {
  machine_info m;
  m.can_run = saved["can_run"].flag();
  m.runtime_version = read_version(saved["runtime_version"]);
  m.runtime_minor_unknown = !contains(saved["runtime_version"].text(), ".");
  m.driver = read_driver(saved["driver"]);
  m.system.in_container = saved["in_container"].flag();
  m.system.host_l4t = number_after("R", saved["jetson_linux"]);
  m.system.may_be_next_l4t = contains(saved["jetson_linux"].text(), " or ");
  for (const json_value& gpu : saved["gpus"].items(most_parts)) m.gpus.push_back(read_gpu(gpu));
  for (const json_value& binary : saved["binaries"].items(most_parts))
    m.binaries.push_back(read_binary(binary));
  if (saved["rests_on_unread_code"].flag()) add_unread_code(m);
  for (const json_value& one : saved["libraries"].items(most_parts)) {
    library_info& library = m.libraries.emplace_back();
    library.name = one.needed("name").text();
    library.path = one["path"].text();
    library.needed_by = one["needed_by"].text();
    library.installed = one["installed"].texts();
  }
  for (const json_value& one : saved["toolkits"].items(most_parts)) {
    toolkit_info& toolkit = m.toolkits.emplace_back();
    toolkit.source = one.needed("source").text();
    toolkit.path = one["path"].text();
    toolkit.cuda_version = read_version(one["cuda_version"]);
  }
  for (const json_value& one : saved["variables"].members())
    m.variables.push_back({std::string(one.key()), one.text()});
  return m;
}
