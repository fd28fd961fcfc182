#include <algorithm>
#include <cstdio>
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/report/incident.hpp>

#include "../commands.hpp"
#include "binaries.hpp"
#include "python/audit.hpp"
#include "targets.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

void audit_binaries(const std::vector<binary_info>& binaries, findings& found) {
  std::vector<std::string> without_cuda;
  bool uses_cuda = false;
  for (const binary_info& binary : binaries) {
    uses_cuda = audit_binary(binary, found) || uses_cuda;
    if (binary.error.empty()) without_cuda.push_back(binary.path);
  }
  if (!uses_cuda && !without_cuda.empty())
    found.hints.push_back(built_without_cuda(without_cuda, confidence::likely));
}

/// The driver, the devices and the toolkits, and the rules that programs share with the doctor.
report audit_machine(findings& found) {
  machine_info files;
  files.binaries.swap(found.binaries);
  files.libraries.swap(found.libraries);
  incident audit;
  audit.why = occasion::audit;
  audit.machine = &files;
  return *investigate(audit);
}

report audit_all(const targets& named, bool has_arguments, findings& found) {
  for (const std::string& gap : named.gaps) found.add_gap(gap);
  audit_binaries(named.binaries, found);
  report r = audit_machine(found);
  if (!r.machine) return r;
  machine_info& machine = *r.machine;
  for (const python_target& target : named.pythons) {
    python_audit audit(target.python, machine, found);
    for (const std::string& path : target.paths) audit.audit_path(path);
    if (target.is_whole) audit.audit_everything();
    audit.finish();
  }
  // With no file, those rules speak of what the toolkit would build. Packages bring their own CUDA.
  const auto is_about_toolkit = [&](const hint& h) {
    return has_arguments && named.binaries.empty() && h.confidence == confidence::possible &&
           (h.id == "driver-too-old" || h.id == "mixed-libraries");
  };
  r.hints.erase(std::remove_if(r.hints.begin(), r.hints.end(), is_about_toolkit), r.hints.end());
  r.hints.insert(r.hints.end(), found.hints.begin(), found.hints.end());
  std::stable_sort(r.hints.begin(), r.hints.end(),
                   [](const hint& a, const hint& b) { return a.confidence < b.confidence; });
  machine.binaries.insert(machine.binaries.end(), found.binaries.begin(), found.binaries.end());
  machine.libraries.insert(machine.libraries.end(), found.libraries.begin(), found.libraries.end());
  machine.can_run = machine.can_run && (r.hints.empty() || r.hints[0].confidence == confidence::possible);
  return r;
}

}  // namespace

int doctor(const arguments& given) {
  const auto [as_json, names, exit_code] = parse_arguments("doctor", "--json", given);
  if (exit_code) return *exit_code;
  try {
    const targets named = find_targets(names);
    bool all_read = true;
    for (const binary_info& binary : named.binaries) {
      if (!binary.error.empty()) say(words("{} can't be read: {}", binary.path, binary.error));
      all_read = all_read && binary.error.empty();
    }
    findings found;
    const report r = audit_all(named, !names.empty(), found);
    if (all_read || as_json || names.size() > 1)
      std::puts((as_json ? audit_json(r, found.details) : audit_text(r, found.details)).c_str());
    return !all_read ? bad_input : passed(r) ? 0 : 1;
  } catch (const std::bad_alloc&) {
    say("there is too little memory to read these files");
    return bad_input;
  }
}

}  // namespace command
