// The driver is absent, is no driver, or doesn't suit the program or the kernel module.
#pragma once

#include "../../model/machine.hpp"
#include "../rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::string how_to_get_a_driver(const machine_info& m) {
  const system_info& system = m.system;
  if (!m.driver.other_path.empty()) {
    return words("A driver is installed at {}, off the library path: {}.", m.driver.other_path,
                 put_on_library_path(folder_of(m.driver.other_path)));
  }
  if (system.in_container) {
    const std::string runtime = system.host_l4t != 0 ? "--runtime nvidia" : "--gpus all";
    return words(
        "Start the container with `docker run {} ...`, on a host that has an NVIDIA GPU, its driver and the "
        "NVIDIA Container Toolkit. Don't install a driver in the image.",
        runtime);
  }
  if (system.in_wsl) return "Install NVIDIA's driver in Windows, not in WSL, and run `wsl --shutdown` there.";
  if (system.pci_gpus == 0 && system.host_l4t == 0)
    return "Run this on a machine that has an NVIDIA GPU and its driver.";
  return "Install the NVIDIA driver (on Ubuntu, `sudo ubuntu-drivers install`), reboot, and check with "
         "`nvidia-smi`. "
         "The CUDA Toolkit and pip wheels don't include it.";
}

inline std::string hardware_phrase(const machine_info& m) {
  std::string facts;
  if (m.system.in_container) facts += " This is a container.";
  if (m.system.pci_gpus == 0 && !m.system.in_wsl && m.system.host_l4t == 0)
    facts += " The PCI bus shows no NVIDIA GPU.";
  if (m.system.pci_gpus > 0) {
    facts += " The PCI bus shows " +
             counted(static_cast<std::uint64_t>(m.system.pci_gpus), "NVIDIA GPU.", "NVIDIA GPUs.");
  }
  if (m.system.has_nouveau) facts += " The nouveau module is loaded, which keeps NVIDIA's out.";
  return facts;
}

// With no driver at all, the runtime says that the driver is too old.
inline finding no_driver(const evidence& e) {
  const int code = setup_code(e);
  if (code != cuda_error::insufficient_driver && code != cuda_error::no_device) return {};
  const machine_info& m = *e.machine;
  if (m.driver.path.empty()) {
    const std::string reason =
        m.driver.load_error.empty() ? "libcuda.so.1 can't be loaded" : m.driver.load_error;
    return proven("no-driver", words("There is no NVIDIA driver to load ({}).{}", reason, hardware_phrase(m)),
                  how_to_get_a_driver(m));
  }
  // WSL and Jetson reach their GPU through other files.
  if (code != cuda_error::no_device || m.system.device_files != 0 || m.system.in_wsl ||
      m.system.host_l4t != 0)
    return {};
  const bool needs_module = !m.system.in_container && m.system.pci_gpus != 0;
  machine_info bare;
  bare.system = m.system;
  return likely(
      "no-driver",
      words("The driver's library is at {}, but there is no device file such as /dev/nvidia0.{}",
            m.driver.path, hardware_phrase(m)),
      needs_module
          ? "Load the kernel module with `sudo modprobe nvidia`. If that fails, `sudo dmesg | grep -i "
            "nvidia` says why: often a new kernel, or Secure Boot."
          : how_to_get_a_driver(bare));
}

inline finding stub_driver(const evidence& e) {
  const int code = setup_code(e);
  if (code != cuda_error::stub_library && code != cuda_error::insufficient_driver) return {};
  const machine_info& m = *e.machine;
  // The code may come from a second library, opened by its path beside a real driver.
  if (m.driver.path.empty() || m.driver.status != cuda_error::stub_library) return {};
  const std::string link =
      m.driver.real_path != m.driver.path ? " (a link to " + m.driver.real_path + ")" : "";
  const std::string next = m.driver.other_path.empty()
                               ? " No real driver was found either. " + how_to_get_a_driver(m)
                               : " The real driver is " + m.driver.other_path + ".";
  return proven("stub-driver",
                words("The driver that was loaded, {}{}, is the toolkit's stub: it is for linking only, and "
                      "runs nothing.",
                      m.driver.path, link),
                stop_loading(m, m.driver.path) + next);
}

/// In WSL, only the library that Windows lends reaches the GPU. Unlike Linux's, its name has no release.
inline bool hides_windows_driver(const machine_info& m) {
  const driver_info& driver = m.driver;
  return m.system.in_wsl && m.gpus.empty() && !starts_with(driver.real_path, "/usr/lib/wsl/") &&
         !is_one_of(driver.status, {0, cuda_error::not_initialized, cuda_error::stub_library}) &&
         (!driver.release.empty() ||
          (!m.system.in_container && starts_with(driver.other_path, "/usr/lib/wsl/")));
}

inline finding linux_driver_in_wsl(const evidence& e) {
  if (!e.machine || !hides_windows_driver(*e.machine)) return {};
  const machine_info& m = *e.machine;
  std::string fix =
      contains(m.driver.real_path, "/compat") ? stop_loading(m, m.driver.path)
      : m.system.in_container
          ? "Remove the driver packages from the image: the container runtime brings Windows' driver."
          : "Remove the Linux driver (`dpkg -S " + shell_word(m.driver.real_path) +
                "` names its package), then run `sudo ldconfig`. "
                "Install `cuda-toolkit` there, never `cuda` or `cuda-drivers`.";
  if (starts_with(m.driver.other_path, "/usr/lib/wsl/")) {
    fix += " Until then: " + put_on_library_path(folder_of(m.driver.other_path)) + ".";
  } else if (!m.system.in_container) {
    fix += " Install NVIDIA's driver in Windows, and run `wsl --shutdown` there.";
  }
  return likely(
      "driver-mismatch",
      words("This is WSL, where only Windows' driver reaches the GPU, but a Linux driver was loaded: {}.",
            m.driver.real_path),
      fix);
}

/// The newest CUDA version that the program needs, and who needs it.
struct cuda_need {
  int version = 0;
  std::string who;
  confidence level = confidence::proven;
  bool minor_unknown = false;
};

inline cuda_need newest_need(const evidence& e) {
  const machine_info& m = *e.machine;
  // A runtime may be loaded and never called.
  if (!m.runtime_path.empty())
    return {m.runtime_version, "This process, through " + m.runtime_path + ",", confidence::likely,
            m.runtime_minor_unknown};
  if (m.runtime_version != 0) return {m.runtime_version, "This program", confidence::proven};
  cuda_need need;
  for (const library_info& library : m.libraries) {
    const int version =
        library_stem(library.name) == "libcudart" ? cuda_major_of_library(library.name) * 1000 : 0;
    if (m.is_of_process && version > need.version)
      need = {version, "A part of this process, through " + library.path + ",", confidence::likely, true};
  }
  for (const binary_info& binary : m.binaries) {
    // A file may bring a forward-compatible driver of its own, which shows only when it runs.
    if (binary.cuda_version > need.version)
      need = {binary.cuda_version, binary.path, confidence::likely, binary.minor_unknown};
  }
  if (m.is_of_process || !m.binaries.empty() || m.toolkits.empty()) return need;
  return {m.toolkits[0].cuda_version, "What " + m.toolkits[0].path + " builds", confidence::possible};
}

// A driver runs every runtime of its own major version, except for calls that were added after it.
inline finding driver_too_old(const evidence& e) {
  const int code = setup_code(e);
  if (!e.machine ||
      (!is_audit(e) && code != cuda_error::insufficient_driver && code != cuda_error::needs_newer_driver))
    return {};
  const machine_info& m = *e.machine;
  const int has = m.driver.cuda_version;
  if (has == 0 || m.driver.status == cuda_error::stub_library || hides_windows_driver(m)) return {};
  const cuda_need need = newest_need(e);
  const int wanted = code == cuda_error::needs_newer_driver ? need.version : major_of(need.version) * 1000;
  if (has >= wanted) return {};
  std::string fix =
      words("Update the {}driver to {}, or use a build for CUDA {}.",
            std::string(m.system.in_wsl         ? "Windows "
                        : m.system.in_container ? "host's "
                                                : ""),
            driver_for(wanted),
            code == cuda_error::needs_newer_driver ? version_phrase(has) : words("{}", major_of(has)));
  if (m.system.host_l4t != 0) {
    fix = words(
        "On a Jetson the driver comes with JetPack: upgrade the host's JetPack, or use a build for CUDA {}.",
        version_phrase(has));
  }
  for (const gpu_info& gpu : m.gpus) {
    if (gpu.arch >= 50) continue;
    fix = words("Drivers after 470 don't support {} (sm_{}), so use a build for CUDA {} or older.",
                gpu_phrase(gpu), gpu.arch, version_phrase(last_toolkit_for(gpu.arch)));
  }
  return found(
      need.level, "driver-too-old",
      words("{} uses CUDA {}, but {} supports only CUDA {}.", need.who,
            version_phrase(need.version, need.minor_unknown), driver_phrase(m.driver), version_phrase(has)),
      fix);
}

inline std::string l4t_phrase(int l4t, const std::string& release) {
  return jetpack_of(l4t) != 0 ? words("JetPack {} (L4T {})", jetpack_of(l4t), release) : "L4T " + release;
}

// A Jetson's containers borrow the host's driver, which serves only its own JetPack.
inline finding jetpack_mismatch(const evidence& e) {
  const machine_info& m = *e.machine;
  const int host = m.system.host_l4t;
  if (host == 0 || !m.system.in_container) return {};
  std::string built_for;
  if (m.system.container_l4t > host + (m.system.may_be_next_l4t ? 1 : 0)) {
    built_for = l4t_phrase(m.system.container_l4t, words("R{}", m.system.container_l4t));
  } else if (const int need = newest_need(e).version;
             m.driver.cuda_version != 0 && major_of(need) > major_of(m.driver.cuda_version)) {
    built_for = words("CUDA {}, of a later JetPack", major_of(need));
  } else {
    return {};
  }
  return found(setup_code(e) != 0 ? confidence::likely : confidence::possible, "driver-mismatch",
               words("This container was built for {}, but the Jetson that hosts it runs {}.", built_for,
                     l4t_phrase(host, host_l4t_phrase(m.system))),
               words("Use an image tagged r{}.x, to match `cat /etc/nv_tegra_release` on the host, or "
                     "upgrade the host's "
                     "JetPack.",
                     host));
}

inline finding driver_mismatch(const evidence& e) {
  if (!e.machine) return {};
  const int code = setup_code(e);
  const bool refused = code == cuda_error::driver_mismatch || code == cuda_error::compat_not_supported;
  if (refused || is_audit(e) ||
      is_one_of(code, {cuda_error::insufficient_driver, cuda_error::no_device, cuda_error::not_supported,
                       cuda_error::unknown})) {
    if (finding jetson = jetpack_mismatch(e)) return jetson;
  }
  if (!refused) return {};
  const machine_info& m = *e.machine;
  const driver_info& driver = m.driver;
  const bool known = !driver.release.empty() && !driver.kernel_release.empty();
  const bool differ = known && driver.release != driver.kernel_release;
  std::string facts = differ ? words("The driver's library {} is release {}, but the kernel module is {}.",
                                     driver.path, driver.release, driver.kernel_release)
                             : words("The kernel module refused the driver's library {}.", driver.path);
  std::string fix =
      m.system.in_container
          ? "Remove the driver packages from the image: the container runtime brings the host's."
          : "Reboot, so that the module of the updated driver is loaded. If it persists, reinstall the "
            "driver.";
  if (contains(driver.real_path, "/compat")) {
    facts += code == cuda_error::compat_not_supported
                 ? " It is a forward-compatibility library, which this GPU doesn't support."
                 : " It is a forward-compatibility library, which serves only certain older modules.";
    fix = stop_loading(m, driver.path) + " If the program then needs a newer driver, update the host's.";
  }
  return found(differ ? confidence::proven : confidence::likely, "driver-mismatch", facts, fix);
}

inline finding fabric_manager(const evidence& e) {
  if (setup_code(e) == cuda_error::fabric_not_ready) {
    return likely("fabric-manager",
                  "Fabric Manager was still probing the GPUs' links when the driver stopped waiting.",
                  "Try again, or raise CUDA_FABRIC_INIT_TIMEOUT_MS. If it persists, see `journalctl -u "
                  "nvidia-fabricmanager` on the host.");
  }
  if (setup_code(e) != cuda_error::system_not_ready) return {};
  const machine_info& m = *e.machine;
  const std::string& release = m.driver.kernel_release.empty() ? m.driver.release : m.driver.kernel_release;
  const std::string switches =
      m.system.nvswitches != 0
          ? "This machine has " +
                counted(static_cast<std::uint64_t>(m.system.nvswitches), "NVSwitch", "NVSwitches")
          : "No NVSwitch is visible from here, but an HGX or DGX host has them";
  return found(
      m.system.nvswitches != 0 ? confidence::likely : confidence::possible, "fabric-manager",
      switches + ", and CUDA can't start until Fabric Manager has set them up.",
      words("On the host, run `sudo systemctl enable --now nvidia-fabricmanager`. Its version must equal the "
            "driver's{}; `journalctl -u nvidia-fabricmanager` says why it stopped.",
            release.empty() ? release : ", " + release));
}

CUCTX_DETAIL_COLD_END
