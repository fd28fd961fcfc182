// Set-ups that need other drivers or cards, on stated evidence.
#include <cuctx/detail/collect/binary.hpp>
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
  /// Each file holds a trivial kernel, as the compiler of that CUDA version makes it.
  const cuctx::binary_info& built_as(const std::string& name) {
    m.runtime_version = 0;
    m.binaries.assign(
        1, cuctx::detail::read_binary(CUCTX_TEST_SOURCE_DIR "/fixtures/fatbins/" + name + ".fatbin").info);
    REQUIRE(m.binaries[0].error == "");
    return m.binaries[0];
  }
  cuctx::report audit() const {
    cuctx::report r;
    r.occasion = cuctx::occasion::audit;
    r.hints = hints(0);
    r.machine = m;
    r.machine->can_run = r.hints.empty() || r.hints[0].confidence == cuctx::confidence::possible;
    return r;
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
  CHECK(has(hint_text(hints(919), "fabric-manager"), "CUDA_FABRIC_INIT_TIMEOUT_MS"));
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

TEST_CASE_FIXTURE(setup, "arch-mismatch: a Tegra shares machine code with no other GPU") {
  for (const auto& [code, device] : {std::pair{80, 87}, {86, 87}, {70, 72}, {60, 62}, {50, 53}, {100, 101}}) {
    m.gpus[0].arch = device;
    built_for({sass(code)});
    CHECK(hint_list(hints(0)) == "arch-mismatch:likely");
    CHECK(has(hint_text(hints(209), "arch-mismatch"), "sm_" + std::to_string(device) + " is a Tegra's"));
    for (const target& runs : {sass(device), ptx(code, 80)}) {
      built_for({runs});
      CHECK(hints(0).empty());
    }
  }
  for (const auto& [code, device] : {std::pair{87, 89}, {72, 75}, {101, 103}}) {
    m.gpus[0].arch = device;
    built_for({sass(code)});
    CHECK(hint_list(hints(0)) == "arch-mismatch:proven");
    built_for({ptx(code, 80)});
    CHECK(hints(0).empty());
  }
  m.gpus[0].arch = 87;
  m.system.host_l4t = 39;
  built_for({sass(80)});
  CHECK(hint_list(hints(0)) == "arch-mismatch:possible");
}

TEST_CASE_FIXTURE(setup, "arch-mismatch: sm_107 is of the sm_100 family, and takes CUDA 13.4") {
  m.gpus[0].arch = 107;
  built_for({sass(100, "f")});
  CHECK(hints(0).empty());
  built_for({sass(90)});
  CHECK(has(hint_text(hints(0), "arch-mismatch"), "takes CUDA 13.4 or later"));
}

TEST_CASE_FIXTURE(setup, "the targets of nvcc --concat are read, and prove nothing") {
  CHECK(cuctx::detail::code_phrase(built_as("concat-13.5")) ==
        "machine code for sm_80, sm_100f, sm_107 and PTX for compute_80, compute_100f, and unlinked lto_107");
  m.driver.cuda_version = 13050;
  m.gpus[0].arch = 103;
  CHECK(hints(0).empty());
  CHECK(has(audit().text(), "not wholly understood: it has entries joined by `nvcc --concat`"));
  m.driver.cuda_version = 13000;
  CHECK(hint_list(hints(0)) == "driver-too-old:possible");
  CHECK(has(hint_text(hints(227), "driver-too-old"), "rebuild without `--concat`"));
  m.gpus[0].arch = 75;
  CHECK(hint_list(hints(0)) == "arch-mismatch:likely");
}

TEST_CASE_FIXTURE(setup, "Tile IR may run where the machine code doesn't") {
  built_as("tile-13.5");
  m.driver.cuda_version = 13050;
  m.gpus[0].arch = 120;
  CHECK(hint_list(hints(0)) == "arch-mismatch:possible");
  CHECK(has(hint_text(hints(209), "arch-mismatch"), "not wholly understood: it has Tile IR"));
  CHECK(has(audit().text(), "this may run here"));
  CHECK(json_at(audit().json(), "/machine/binaries/0/not_wholly_understood") == R"(["Tile IR"])");
  m.gpus[0].arch = 100;
  CHECK(hints(0).empty());
  CHECK(has(audit().text(), "this can run here"));
}

TEST_CASE_FIXTURE(setup, "driver-too-old: --compress-mode=size") {
  CHECK(built_as("plain-12.1").cuda_version == 12010);
  CHECK(hints(0).empty());
  CHECK(hint_list(hints(200)) == "driver-too-old:possible");

  CHECK(built_as("size-12.9").minor_unknown);
  for (const int code : {0, 200}) {
    CHECK(hint_list(hints(code)) == "driver-too-old:likely");
    CHECK(has(hint_text(hints(code), "driver-too-old"), "Update the driver to 550 or later"));
  }
  m.driver.cuda_version = 12040;
  CHECK(hints(0).empty());
  CHECK(hints(200).empty());

  built_as("size-13.0");
  for (const int driver : {12020, 12080}) {
    m.driver.cuda_version = driver;
    CHECK(has(hint_text(hints(0), "driver-too-old"), "uses CUDA 13, but"));
    CHECK(has(hint_text(hints(0), "driver-too-old"), "580 or later"));
  }
}

TEST_CASE_FIXTURE(setup, "driver-mismatch: a Linux driver inside WSL") {
  m.system.in_wsl = true;
  m.system.device_files = 0;
  m.driver.real_path = "/usr/lib/libcuda.so.535.104.05";
  m.driver.other_path = "/usr/lib/wsl/lib/libcuda.so.1";
  CHECK(hints(0).empty());
  m.gpus.clear();
  m.driver.status = 100;
  CHECK(has(hint_text(hints(0), "driver-mismatch"), "export LD_LIBRARY_PATH=/usr/lib/wsl/lib"));
  m.runtime_version = 13000;
  CHECK(hint_list(hints(35)) == "driver-mismatch:likely");
  m.runtime_version = 12010;
  m.driver.release.clear();
  m.driver.other_path.clear();
  // Windows' own, as WSL and as a container have it.
  for (const char* path : {"/usr/lib/wsl/lib/libcuda.so.1", "/usr/lib/x86_64-linux-gnu/libcuda.so.1"}) {
    m.driver.real_path = path;
    CHECK(hints(100).empty());
  }
}

TEST_CASE_FIXTURE(setup, "a JetPack 7 container suits a host of which only the kernel is known") {
  m.system.in_container = m.system.may_be_next_l4t = true;
  m.system.host_l4t = 38;
  m.system.container_l4t = 39;
  CHECK(hints(0).empty());
  CHECK(has(audit().text(), "L4T R38 or R39"));
  m.system.may_be_next_l4t = false;
  m.system.host_l4t = 36;
  CHECK(has(hint_text(hints(35), "driver-mismatch"), "built for JetPack 7 (L4T R39)"));
}

TEST_CASE_FIXTURE(setup, "an audit says nothing of libnvToolsExt unasked") {
  m.toolkits.push_back({"PATH", "/cuda/bin/nvcc", "/cuda", 12090, true});
  CHECK(has(audit().text(), "nvcc on PATH is CUDA 12.9"));
  CHECK(!has(audit().text(), "nvToolsExt"));
}
