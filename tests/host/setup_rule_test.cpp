// Set-ups that need other drivers or cards, on stated evidence.
#include <cuctx/detail/diagnose/hints.hpp>

#include "support/reports.hpp"

using namespace test;
using target = cuctx::code_target;

namespace {

/// One healthy card, a CUDA 12.1 program, and a call that failed with `code`.
struct setup {
  setup() {
    m.runtime_version = 12010;
    m.driver.path = m.driver.real_path = "/usr/lib/libcuda.so.1";
    m.driver.cuda_version = 12020;
    m.driver.release = m.driver.kernel_release = "535.104.05";
    m.system.device_files = 1;
    m.gpus.push_back({0, "NVIDIA GeForce RTX 3090", 86, 0, true, true, true, {}});
  }
  void built_for(const std::vector<target>& targets) {
    m.binaries.assign(1, {});
    m.binaries[0].path = "app";
    m.binaries[0].uses_cuda = true;
    m.binaries[0].code.push_back({targets, 1});
  }
  /// With code 0, an audit.
  std::vector<cuctx::hint> hints(int code) const {
    cuctx::evidence e;
    e.occasion = code == 0 ? cuctx::occasion::audit : cuctx::occasion::failure;
    e.status = cuctx::detail::name_status("cuda", code);
    e.machine = m;
    return cuctx::detail::explain(e);
  }

  cuctx::machine_info m;
};

target sass(int arch, const char* suffix = "") { return {target::type::sass, arch, suffix, 0}; }
target ptx(int arch, int version) { return {target::type::ptx, arch, "", version}; }

}  // namespace

TEST_CASE_FIXTURE(setup, "arch-mismatch: an sm_86 card, and code for sm_37 to sm_70") {
  built_for({sass(37), sass(50), sass(60), sass(70)});
  const std::string said = hint_text(hints(0), "arch-mismatch");
  for (const char* part :
       {"proven", "is sm_86", "sm_37, sm_50, sm_60, sm_70", "-gencode arch=compute_86,code=sm_86",
        "-DCMAKE_CUDA_ARCHITECTURES=86", "TORCH_CUDA_ARCH_LIST=\"8.6\""}) {
    CHECK_MESSAGE(has(said, part), said);
  }
  for (const target& runs : {sass(80), ptx(70, 80)}) {
    built_for({sass(60), runs});
    CHECK(hints(0).empty());
  }
}

TEST_CASE_FIXTURE(setup, "arch-mismatch: an sm_35 card that this toolkit can't target") {
  m.gpus[0].arch = 35;
  built_for({sass(37), sass(50), ptx(50, 80)});
  CHECK(has(hint_text(hints(209), "arch-mismatch"),
            "CUDA 12.1 can no longer target sm_35; CUDA 11.8 is the last that can"));
}

TEST_CASE_FIXTURE(setup, "arch-mismatch: a and f targets run only where they may") {
  m.gpus[0].arch = 103;
  built_for({sass(100, "f")});
  CHECK(hints(0).empty());
  built_for({sass(100, "a")});
  CHECK(has(hint_text(hints(0), "arch-mismatch"), "sm_100a runs only on sm_100"));
}

TEST_CASE_FIXTURE(setup, "ptx-too-new and driver-too-old") {
  built_for({ptx(80, 87)});
  CHECK(has(hint_text(hints(222), "ptx-too-new"), "from CUDA 12.8"));
  built_for({ptx(80, 82)});
  m.runtime_version = 12080;
  CHECK(hints(0).empty());
  m.runtime_version = 13000;
  CHECK(hint_list(hints(35)) == "driver-too-old:proven");
  CHECK(has(hints(35).at(0).fix, "580 or later"));
}

TEST_CASE_FIXTURE(setup, "a vGPU with mixed toolkits gets both hints, and neither is proven") {
  CHECK(hints(801).empty());
  m.gpus[0] = {0, "GRID T4-16Q", 75, 0, false, false, false, {}};
  m.toolkits.push_back({"PATH", "/usr/bin/nvcc", "/usr", 10010, false});
  CHECK(hint_list(hints(801)) == "vgpu-limit:likely mixed-libraries:possible");
  CHECK(has(hint_text(hints(801), "vgpu-limit"), "lacks managed memory"));
  CHECK(has(hint_text(hints(801), "mixed-libraries"),
            "runtime is CUDA 12.1; nvcc on PATH is CUDA 10.1 (/usr/bin/nvcc)"));
  CHECK(hints(2).size() == 1);
}

TEST_CASE_FIXTURE(setup, "driver-mismatch: a compatibility library, and a Jetson's container") {
  m.driver.real_path = "/usr/local/cuda/compat/libcuda.so.550.54.15";
  m.driver.release = "550.54.15";
  CHECK(has(hint_text(hints(804), "driver-mismatch"), "forward-compatibility library"));
  CHECK(hint_list(hints(803)) == "driver-mismatch:proven");
  CHECK(hints(0).empty());
  m.system.in_container = true;
  m.system.host_l4t = m.system.container_l4t = 35;
  CHECK(hints(0).empty());
  m.system.container_l4t = 36;
  CHECK(has(hint_text(hints(35), "driver-mismatch"),
            "built for JetPack 6 (L4T R36), but the Jetson that hosts it runs JetPack 5"));
}

TEST_CASE_FIXTURE(setup, "fabric-manager") {
  m.system.nvswitches = 4;
  CHECK(hint_list(hints(802)) == "fabric-manager:likely");
  CHECK(hints(0).empty());
}

TEST_CASE_FIXTURE(setup, "no-driver and stub-driver need their evidence") {
  CHECK(hints(35).empty());
  CHECK(hints(34).empty());
  m.driver.status = 34;
  CHECK(hint_list(hints(34)) == "stub-driver:proven");
  m.driver.path.clear();
  CHECK(hint_list(hints(35)) == "no-driver:proven");
}
