// Whether a package suits the GPU and the driver. The rules are those for programs; the words and the fixes
// aren't.
#include <algorithm>
#include <cuctx/detail/diagnose/setup/code_rules.hpp>
#include <cuctx/detail/diagnose/setup/driver_rules.hpp>
#include <tuple>

#include "audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

auto merit_of(const machine_info& m, const binary_info& binary) {
  const gpu_info* gpu = current_gpu(m);
  const code_fit fit = fit_of(m, binary, gpu != nullptr ? gpu->arch : 0);
  const bool suits_driver = major_of(binary.cuda_version) <= major_of(m.driver.cuda_version);
  return std::tuple(fit.all() != 0, suits_driver && fit.usable() * 2 > fit.all(), suits_driver, fit.usable(),
                    fit.all());
}

std::string from_source(const python_audit& audit, const audited_package& package, int arch) {
  const std::string how = words("Install a build of it for sm_{}, or build it from source", arch);
  const bool for_pytorch =
      audit.with_pytorch && (package.owner == nullptr || package.owner->requirement_for("torch"));
  return for_pytorch ? words("{} with `TORCH_CUDA_ARCH_LIST=\"{}.{}\"`.", how, arch / 10, arch % 10)
                     : how + ".";
}

/// PyTorch's own hint speaks for what was built to go with it, since another PyTorch takes other extensions.
void add_unless_pytorchs(python_audit& audit, const audited_package& package, const hint& added) {
  const std::vector<hint>& hints = audit.found.hints;
  const bool follows =
      !package.is_pytorch && package.owner != nullptr && package.owner->requirement_for("torch");
  const auto is_pytorchs_like = [&](const hint& one) {
    return one.id == added.id && starts_with(one.evidence, "PyTorch ");
  };
  if (!follows || package.is_named || std::none_of(hints.begin(), hints.end(), is_pytorchs_like))
    audit.add_hint(added);
}

void check_driver(python_audit& audit, const audited_package& package, const evidence& e) {
  finding old = driver_too_old(e);
  if (!old) return;
  const int version = e.machine->binaries[0].cuda_version;
  const std::string& path = e.machine->binaries[0].path;
  if (starts_with(old->evidence, path)) old->evidence.replace(0, path.size(), package.label);
  if (!package.other_build.empty() && audit.machine.system.host_l4t == 0) {
    old->fix = words("{} Or update the {}driver to {}.", package.other_build,
                     audit.machine.system.in_wsl         ? "Windows "
                     : audit.machine.system.in_container ? "host's "
                                                         : "",
                     driver_for(major_of(version) * 1000));
  }
  add_unless_pytorchs(audit, package, *old);
}

void check_code(python_audit& audit, const audited_package& package, const evidence& e, confidence most) {
  for (finding newer : {ptx_too_new(e), packing_too_new(e)}) {
    if (!newer) continue;
    newer->confidence = at_most(most, newer->confidence);
    newer->evidence = words("{}: {}", package.label, newer->evidence);
    audit.add_hint(*newer);
  }
  finding mismatch = arch_mismatch(e);
  if (!mismatch) return;
  const misfit worst = worst_misfit(e, &code_fit::none);
  if (worst.gpu == nullptr) return audit.add_hint(*mismatch);
  const bool is_current = worst.gpu->index == audit.machine.current_device;
  // A few modules that come from other projects don't make a framework run.
  if (is_current && worst.fit.none * 10 >= worst.fit.all() * 9 &&
      mismatch->confidence == confidence::possible && worst.fit.usable() != 0)
    mismatch->confidence = confidence::likely;
  mismatch->confidence = at_most(most, mismatch->confidence);
  const bool is_mostly = mismatch->confidence != confidence::possible || !is_current;
  mismatch->evidence = words("{} {} code for {} GPU. {}", package.label, is_mostly ? "has no" : "may lack",
                             is_current ? "your" : "one", mismatch->evidence);
  if (!contains(mismatch->fix, "`unset "))
    mismatch->fix = is_current && !package.other_build.empty() ? package.other_build
                                                               : from_source(audit, package, worst.gpu->arch);
  add_unless_pytorchs(audit, package, *mismatch);
}

}  // namespace

// The order prefers the newest major version, and within one the build that most releases have.
int cuda_to_install(const machine_info& machine) {
  const gpu_info* gpu = current_gpu(machine);
  const int arch = gpu != nullptr ? gpu->arch : 90;
  const int first = first_toolkit_for(arch) == 0 && arch > 90 ? 13000 : first_toolkit_for(arch);
  for (const auto& [version, oldest_arch] :
       {std::pair(13000, 75), {12060, 50}, {12080, 75}, {12090, 75}, {11080, 37}}) {
    const bool suits_driver =
        machine.driver.cuda_version == 0 || major_of(version) <= major_of(machine.driver.cuda_version);
    if (suits_driver && first <= version && arch >= oldest_arch) return version;
  }
  return 0;
}

void audit_gpu_fit(python_audit& audit, const audited_package& package,
                   const std::vector<binary_info>& binaries, confidence most) {
  if (binaries.empty()) return;
  binary_info best =
      *std::max_element(binaries.begin(), binaries.end(), [&](const binary_info& a, const binary_info& b) {
        return merit_of(audit.machine, a) < merit_of(audit.machine, b);
      });
  if (!best.error.empty()) audit.found.add_gap(words("the GPU code of {}: {}", best.path, best.error));
  if (package.cuda_version != 0) {
    best.cuda_version = package.cuda_version;
    best.minor_unknown = !package.is_pytorch;
  }
  if (!best.code.empty() && audit.is_first(visit::binary, best.path)) {
    audit.found.binaries.push_back(best);
    audit.found.binaries.back().is_dependency = !package.is_named && !package.is_pytorch;
  }

  evidence e;
  e.occasion = occasion::audit;
  e.machine = audit.machine;
  e.machine->binaries = {best};
  check_driver(audit, package, e);
  check_code(audit, package, e, most);

  const gpu_info* gpu = current_gpu(audit.machine);
  if (gpu == nullptr || fit_of(audit.machine, best, gpu->arch).usable() == 0) return;
  std::vector<std::string> misfits;
  for (const binary_info& one : binaries) {
    if (!one.code.empty() && fit_of(audit.machine, one, gpu->arch).usable() == 0 &&
        variant_name(one.path) != variant_name(best.path))
      add_once(misfits, base_name(one.path));
  }
  if (!misfits.empty())
    audit.found.add_gap(words("whether {} needs its parts with no code for sm_{}: {}", package.label,
                              gpu->arch, first_few(misfits, 3, ", ")));
}

}  // namespace command
