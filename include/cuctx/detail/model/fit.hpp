// Which GPU code runs on which device.
#pragma once

#include "machine.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// "sm_90a", "compute_80" or "lto_90", as nvcc's -gencode names them.
inline std::string target_name(const code_target& target) {
  constexpr const char* prefixes[] = {"sm_", "compute_", "lto_"};
  return prefixes[static_cast<int>(target.kind)] + words("{}", target.arch) + target.suffix;
}

/// Machine code runs on later devices of its major version, and PTX on all later ones. A suffix narrows both.
/// A Tegra shares machine code with no other GPU.
inline bool runs_on(const code_target& target, int arch) {
  if (target.kind == code_target::type::lto || target.arch > arch) return false;
  if (target.suffix == "a") return target.arch == arch;
  if (target.kind == code_target::type::ptx && target.suffix.empty()) return true;
  return is_tegra(target.arch) || is_tegra(arch) ? target.arch == arch : target.arch / 10 == arch / 10;
}

/// A binary's modules, counted by how they would run on one device.
struct code_fit {
  int native = 0;
  int compiled_at_load = 0;
  int ptx_too_new = 0;
  int none = 0;
  int newest_ptx = 0;  ///< Among those that are too new.
  int unknown = 0;     ///< Nothing that was read runs, but not all was read.
  int packed = 0;      ///< Of the others, those whose compression is newer than the driver,
  int packed_for = 0;  ///< and the newest of that.

  int usable() const { return native + compiled_at_load; }
  int all() const { return usable() + ptx_too_new + none + unknown; }
};

inline code_fit fit_of(const machine_info& m, const binary_info& binary, int arch) {
  const bool ignores_sass = is_switched_on(m, "CUDA_FORCE_PTX_JIT");
  const bool ignores_ptx = is_switched_on(m, "CUDA_DISABLE_PTX_JIT");
  code_fit fit;
  for (const code_group& group : binary.code) {
    bool native = false;
    bool compiles = false;
    int too_new = 0;
    int sass_packing = 0;
    int ptx_packing = 0;
    for (const code_target& target : group.targets) {
      if (!runs_on(target, arch)) continue;
      if (target.kind == code_target::type::sass) {
        native = !ignores_sass;
        sass_packing = target.packed_for;
      } else if (!ignores_ptx) {
        ptx_packing = target.packed_for;
        const bool known =
            m.driver.cuda_version == 0 || cuda_for_ptx(target.ptx_version) <= m.driver.cuda_version;
        compiles = compiles || known;
        if (!known) too_new = target.ptx_version;
      }
    }
    (native             ? fit.native
     : compiles         ? fit.compiled_at_load
     : group.has_unread ? fit.unknown
     : too_new != 0     ? fit.ptx_too_new
                        : fit.none) += group.modules;
    if (!native && !compiles && too_new > fit.newest_ptx) fit.newest_ptx = too_new;
    const int packing = native ? sass_packing : ptx_packing;
    if (m.driver.cuda_version == 0 || packing <= m.driver.cuda_version) continue;
    fit.packed += group.modules;
    if (packing > fit.packed_for) fit.packed_for = packing;
  }
  return fit;
}

inline bool comes_before(const code_target& a, const code_target& b) {
  if (a.kind != b.kind) return a.kind < b.kind;
  if (a.arch != b.arch) return a.arch < b.arch;
  if (a.suffix != b.suffix) return a.suffix < b.suffix;
  return a.ptx_version != b.ptx_version ? a.ptx_version < b.ptx_version : a.packed_for < b.packed_for;
}

/// Keeps `targets` sorted and free of repeats.
inline void add_target(std::vector<code_target>& targets, const code_target& target) {
  auto at = targets.begin();
  while (at != targets.end() && comes_before(*at, target)) ++at;
  if (at == targets.end() || comes_before(target, *at)) targets.insert(at, target);
}

inline std::vector<std::string> target_names(const binary_info& binary, code_target::type kind) {
  std::vector<code_target> targets;
  for (const code_group& group : binary.code) {
    for (const code_target& target : group.targets) {
      if (target.kind == kind) add_target(targets, target);
    }
  }
  std::vector<std::string> names;
  for (const code_target& target : targets) add_once(names, target_name(target));
  return names;
}

/// "machine code for sm_70, sm_80 and no PTX".
inline std::string code_phrase(const binary_info& binary) {
  const std::string sass = joined(target_names(binary, code_target::type::sass));
  const std::string ptx = joined(target_names(binary, code_target::type::ptx));
  const std::string lto = joined(target_names(binary, code_target::type::lto));
  return (sass.empty() ? "no machine code" : "machine code for " + sass) +
         (ptx.empty() ? " and no PTX" : " and PTX for " + ptx) + (lto.empty() ? "" : ", and unlinked " + lto);
}

/// Whether `code` is all that there is to know of its GPU code.
inline bool is_wholly_read(const binary_info& binary) {
  return !binary.code_cut && binary.not_understood.empty();
}

/// Whether some module would have to run by code that wasn't read.
inline bool rests_on_unread_code(const machine_info& m) {
  const gpu_info* gpu = current_gpu(m);
  for (const binary_info& binary : m.binaries) {
    if (gpu != nullptr && fit_of(m, binary, gpu->arch).unknown != 0) return true;
  }
  return false;
}

/// "not wholly understood: it has Tile IR".
inline std::string unread_phrase(const binary_info& binary) {
  return "not wholly understood: it has " + joined(binary.not_understood);
}

/// The word in `text` that points to instructions of an `a` target, or nothing. The device's own come first.
inline std::string arch_specific_word(const std::string& text, int arch) {
  const std::string lower = lower_case(text);
  const char* named =
      arch == 90 ? "wgmma,arch conditional,tcgen05" : "tcgen05,wgmma,sm_90a,sm90a,arch conditional";
  for (const std::string& word :
       split(words("sm_{}a,sm{}a,sm{},{},setmaxnreg", arch, arch, arch, named), ',')) {
    const std::size_t at = lower.find(word);
    if (at != std::string::npos) return text.substr(at, word.size());
  }
  return {};
}

/// The only GPUs that have what such a word names, if `arch` is none of them; else null.
inline const char* other_owner_of(const std::string& word, int arch) {
  const std::string lower = lower_case(word);
  if (lower == "tcgen05")
    return arch / 10 == 10 || arch / 10 == 11 ? nullptr : "the sm_100 and sm_110 families";
  return arch != 90 && (lower == "wgmma" || contains(lower, "90a")) ? "sm_90" : nullptr;
}

CUCTX_DETAIL_COLD_END
