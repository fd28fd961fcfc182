// The GPU code in a binary doesn't suit the device or the driver.
#pragma once

#include "../../model/fit.hpp"
#include "../rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::string build_flags(int arch, const char* suffix) {
  const std::string name = words("{}", arch) + suffix;
  const std::string dotted = words("{}.{}", arch / 10, arch % 10) + suffix;
  return words(
      "nvcc `-gencode arch=compute_{},code=sm_{}`, CMake `-DCMAKE_CUDA_ARCHITECTURES={}`, or for PyTorch "
      "`TORCH_CUDA_ARCH_LIST=\"{}\"`",
      name, name, name, dotted);
}

/// How to get code for `arch`, which may take another toolkit than the one at hand.
inline std::string rebuild_for(const machine_info& m, const binary_info& binary, int arch) {
  int toolkit = binary.cuda_version != 0 ? binary.cuda_version : m.runtime_version;
  if (toolkit == 0 && !m.toolkits.empty()) toolkit = m.toolkits[0].cuda_version;
  const int first = first_toolkit_for(arch);
  const int last = last_toolkit_for(arch);
  std::string how = words("Rebuild for sm_{}", arch);
  if (last != 0 && toolkit > last) {
    how = words(
        "CUDA {} can no longer target sm_{}; CUDA {} is the last that can. Rebuild with that",
        version_phrase(toolkit, binary.cuda_version != 0 ? binary.minor_unknown : m.runtime_minor_unknown),
        arch, version_phrase(last));
  } else if (last != 0) {
    how += words(" (CUDA {} is the last that can)", version_phrase(last));
  } else if (toolkit < first) {
    how += words(", which takes CUDA {} or later", version_phrase(first));
  }
  how += ": " + build_flags(arch, "") + ".";
  if (is_from_wheel(binary.path)) {
    how += words(
        " This file came in a wheel, which no local toolkit changes: install a build that lists sm_{}, or "
        "build the package from source.",
        arch);
  }
  return how;
}

/// Code that would run on `arch` but for the rule that a Tegra shares none; or null.
inline const code_target* tegra_miss(const binary_info& binary, int arch) {
  for (const code_group& group : binary.code) {
    for (const code_target& target : group.targets) {
      const bool is_kin = target.arch / 10 == arch / 10 || (target.arch == 101 && arch == 110);
      if (is_kin && target.arch < arch && target.kind == code_target::type::sass && target.suffix != "a" &&
          !runs_on(target, arch))
        return &target;
    }
  }
  return nullptr;
}

/// How surely the `lacking` modules of a binary are what stops the program.
inline confidence weight_of(const evidence& e, const binary_info& binary, const gpu_info& gpu,
                            const code_fit& fit) {
  const bool whole = fit.usable() == 0 && !binary.code_cut && fit.unknown == 0;
  if (!is_audit(e)) {
    // Only a refused launch shows that the kernel is one of this binary's.
    const bool own = !e.stale && !e.blame.launches.empty() && e.blame.launches[0].kind == launch_kind::kernel;
    return whole && own && is_wholly_read(binary) ? confidence::proven : confidence::likely;
  }
  // Libraries often hold extra modules for one architecture, and choose among them at run time.
  if (!whole || gpu.index != e.machine->current_device) return confidence::possible;
  for (const gpu_info& other : e.machine->gpus) {
    if (fit_of(*e.machine, binary, other.arch).usable() != 0) return confidence::likely;
  }
  // NVIDIA promises nothing here, but JetPack 7.2 has been seen to run sm_80 code on Orin.
  if (is_tegra(gpu.arch) && tegra_miss(binary, gpu.arch) != nullptr)
    return e.machine->system.host_l4t >= 39 ? confidence::possible : confidence::likely;
  return binary.is_dependency || !is_wholly_read(binary) ? confidence::likely : confidence::proven;
}

/// The binary and device that fit worst.
struct misfit {
  const binary_info* binary = nullptr;
  const gpu_info* gpu = nullptr;
  code_fit fit;
  confidence level = confidence::possible;
};

inline misfit worst_misfit(const evidence& e, int code_fit::* lacking) {
  misfit worst;
  for (const binary_info& binary : e.machine->binaries) {
    for (const gpu_info& gpu : e.machine->gpus) {
      if (!is_audit(e) && gpu.index != e.machine->current_device) continue;
      const code_fit fit = fit_of(*e.machine, binary, gpu.arch);
      if (fit.*lacking == 0) continue;
      // Where most modules run, the rest are extras or the linker's empty stub: nothing to warn of.
      if (is_audit(e) && fit.*lacking <= fit.usable()) continue;
      const confidence level = weight_of(e, binary, gpu, fit);
      if (worst.binary == nullptr || level < worst.level) worst = {&binary, &gpu, fit, level};
    }
  }
  return worst;
}

/// The reason why code that looks close enough doesn't run, if there is one.
inline std::string near_miss_phrase(const binary_info& binary, int arch) {
  if (const code_target* target = tegra_miss(binary, arch)) {
    return words(" sm_{} is a Tegra's GPU, which shares machine code with no other.",
                 is_tegra(arch) ? arch : target->arch);
  }
  bool all_newer = true;
  for (const code_group& group : binary.code) {
    for (const code_target& target : group.targets) {
      if (target.arch <= arch) all_newer = false;
      if (target.suffix.empty() || target.arch > arch || runs_on(target, arch)) continue;
      return words(" {} runs only on sm_{}{}.", target_name(target), target.arch,
                   std::string(target.suffix == "f" ? " and its family" : ""));
    }
  }
  return all_newer ? " Code never runs on a device older than its target."
                   : " Machine code runs only within its own major version.";
}

inline finding arch_mismatch(const evidence& e) {
  if (!e.machine || (!is_audit(e) && cuda_code(e) != cuda_error::no_kernel_image)) return {};
  const machine_info& m = *e.machine;
  misfit worst = worst_misfit(e, &code_fit::none);
  if (worst.binary == nullptr) worst = worst_misfit(e, &code_fit::unknown);
  if (worst.binary == nullptr) {
    const gpu_info* gpu = current_gpu(m);
    if (is_audit(e) || gpu == nullptr) return {};
    std::string facts = words("{} is sm_{}, and the kernel has no code for it.", gpu_phrase(*gpu), gpu->arch);
    if (!m.binaries.empty() && !m.binaries[0].code.empty() && is_wholly_read(m.binaries[0])) {
      facts += words(" {} has, so the kernel is in another library or module.", m.binaries[0].path);
    }
    return likely("arch-mismatch", facts,
                  "`cuctx doctor FILE` lists the architectures in the file that holds the kernel. " +
                      rebuild_for(m, {}, gpu->arch));
  }
  const binary_info& binary = *worst.binary;
  const int arch = worst.gpu->arch;
  std::string facts = words("{} is sm_{}, but ", gpu_phrase(*worst.gpu), arch);
  if (worst.fit.none == worst.fit.all()) {
    facts += words("{} holds {}.", binary.path, code_phrase(binary));
  } else if (worst.fit.none == 0) {
    facts += words("what could be read of {} shows {}.", binary.path, code_phrase(binary));
  } else {
    facts += words("{} of the {} modules in {} have no code for it; together they hold {}.", worst.fit.none,
                   worst.fit.all(), binary.path, code_phrase(binary));
  }
  if (binary.code_cut) facts += " Only the first part of the file was read.";
  if (!binary.not_understood.empty()) facts += " The file is " + unread_phrase(binary) + ".";
  if (fit_of({}, binary, arch).none < worst.fit.none) {
    const std::string name =
        is_switched_on(m, "CUDA_FORCE_PTX_JIT") ? "CUDA_FORCE_PTX_JIT" : "CUDA_DISABLE_PTX_JIT";
    return found(worst.level, "arch-mismatch", facts + words(" {}=1 hides the code that would run.", name),
                 words("Run `unset {}`.", name));
  }
  if (worst.fit.none == worst.fit.all()) facts += near_miss_phrase(binary, arch);
  return found(worst.level, "arch-mismatch", facts, rebuild_for(m, binary, arch));
}

// Minor-version compatibility covers machine code only: the driver's compiler knows no PTX newer than itself.
inline finding ptx_too_new(const evidence& e) {
  if (!e.machine || (!is_audit(e) && cuda_code(e) != cuda_error::unsupported_ptx)) return {};
  const machine_info& m = *e.machine;
  const std::string limit =
      words("{} compiles PTX up to CUDA {}", driver_phrase(m.driver), version_phrase(m.driver.cuda_version));
  const misfit worst = worst_misfit(e, &code_fit::ptx_too_new);
  if (worst.binary == nullptr) {
    if (is_audit(e) || m.driver.cuda_version == 0) return {};
    return likely(
        "ptx-too-new", "The PTX came from a newer compiler, and " + limit + ".",
        words("Make the PTX with nvcc or NVRTC {} or older, load machine code instead, or update the driver.",
              version_phrase(m.driver.cuda_version)));
  }
  const int ptx = worst.fit.newest_ptx;
  const int arch = worst.gpu->arch;
  return found(worst.level, "ptx-too-new",
               words("For {} (sm_{}), {} has only PTX {}.{}, from CUDA {}, and {}.", gpu_phrase(*worst.gpu),
                     arch, worst.binary->path, ptx / 10, ptx % 10, version_phrase(cuda_for_ptx(ptx)), limit),
               words("Build machine code, which the driver needn't compile: {}. Or update the driver to {}.",
                     build_flags(arch, ""), driver_for(cuda_for_ptx(ptx))));
}

// Minor-version compatibility doesn't cover the ways to compress code. When `--concat` works isn't
// documented.
inline finding packing_too_new(const evidence& e) {
  const int code = cuda_code(e);
  if (!e.machine || (!is_audit(e) && !is_one_of(code, {cuda_error::invalid_image, cuda_error::loader_too_old,
                                                       cuda_error::no_kernel_image})))
    return {};
  const machine_info& m = *e.machine;
  const int has = m.driver.cuda_version;
  if (has == 0) return {};
  const std::string limit = words("{} supports only CUDA {}.", driver_phrase(m.driver), version_phrase(has));
  const gpu_info* gpu = current_gpu(m);
  finding worst;
  for (const binary_info& binary : m.binaries) {
    // With another major version, the runtime's own need is the greater.
    if (gpu == nullptr || major_of(binary.cuda_version) > major_of(has)) continue;
    const code_fit fit = fit_of(m, binary, gpu->arch);
    const bool is_joined = fit.packed_for == first_with_concat;
    if (fit.packed == 0 || (code == cuda_error::no_kernel_image && !is_joined)) continue;
    const bool is_likely = !is_audit(e) || (!is_joined && fit.packed * 2 > fit.all());
    if (worst && !is_likely) continue;
    const char* option = is_joined ? "--concat" : "--compress-mode";
    worst =
        found(is_likely ? confidence::likely : confidence::possible, "driver-too-old",
              words("The code for sm_{} in {} is compressed as by {} CUDA {}, but {}", gpu->arch, binary.path,
                    std::string(is_joined ? "`nvcc --concat`, which came with"
                                          : "`nvcc --compress-mode=size`, which takes a driver for"),
                    version_phrase(fit.packed_for), limit),
              words("Update the driver to {}, or rebuild without `{}`.", driver_for(fit.packed_for), option));
    if (is_likely) break;
  }
  if (worst) return worst;
  if (code == cuda_error::loader_too_old)
    return likely("driver-too-old", "The code is packed in a way that is newer than the driver, and " + limit,
                  "Update the driver, or rebuild with an older toolkit.");
  if (code != cuda_error::invalid_image || has >= first_with_zstd) return {};
  return possible(
      "driver-too-old",
      "Code that was built with `nvcc --compress-mode=size` gives this error before CUDA 12.4, and " + limit,
      "`cuctx doctor FILE` tells if the file that holds the kernel was. Then update the driver to " +
          driver_for(first_with_zstd) + ".");
}

/// What, in the fault itself, suggests that the kernel wanted an `a` target: the place of `word`.
inline std::string arch_specific_clue(const evidence& e, int arch, std::string& word) {
  // A failed assertion that speaks of something else is the whole explanation.
  if (e.assertion) {
    word = arch_specific_word(e.assertion->condition, arch);
    return "The assertion";
  }
  for (const launch_info& launch : e.blame.launches) {
    word = arch_specific_word(launch.kernel, arch);
    if (!word.empty()) return "The name of " + launch_phrase(launch);
  }
  return {};
}

// Built for the plain target, such a kernel compiles to a trap or an assertion. Any kernel may trap, so the
// rule wants a clue as well.
inline finding arch_specific_target(const evidence& e) {
  if (!e.machine || !stopped_itself(cuda_code(e)) || e.machine->binaries.empty()) return {};
  const gpu_info* gpu = current_gpu(*e.machine);
  const binary_info& binary = e.machine->binaries[0];
  if (gpu == nullptr || gpu->arch < 90 || binary.code.empty()) return {};
  bool has_target = false;
  for (const code_group& group : binary.code) {
    for (const code_target& target : group.targets)
      has_target = has_target || (!target.suffix.empty() && runs_on(target, gpu->arch));
  }
  std::string word;
  std::string clue = arch_specific_clue(e, gpu->arch, word);
  const confidence level =
      word.empty() || !is_wholly_read(binary) ? confidence::possible : confidence::likely;
  if (word.empty()) {
    if (e.assertion || has_target || binary.arch_specific_text.empty()) return {};
    clue = "The device code";
    word = binary.arch_specific_text;
  }
  clue += words(" mentions `{}`", word);
  if (const char* owner = other_owner_of(word, gpu->arch)) {
    return found(
        level, "arch-specific-target",
        words("{}, which is for {} only, and {} is sm_{}.", clue, owner, gpu_phrase(*gpu), gpu->arch),
        words("No build flag helps: choose a kernel that was written for sm_{}.", gpu->arch));
  }
  if (has_target) return {};
  return found(
      level, "arch-specific-target",
      words("{}, but {} holds {}, with nothing for sm_{}a. Kernels that need that target's instructions "
            "stop like this when built without it.",
            clue, binary.path, code_phrase(binary), gpu->arch),
      words("Rebuild for sm_{}a: {}.", gpu->arch, build_flags(gpu->arch, "a")));
}

CUCTX_DETAIL_COLD_END
