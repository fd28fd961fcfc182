// The `cuctx` command, and the set-up failures that need no GPU.
#include <cuctx/detail/collect/machine.hpp>
#include <random>

#include "support/gpu.hpp"

using namespace test;
using namespace cuctx::detail;

namespace {

const std::string programs = CUCTX_TEST_BINARY_DIR;

void need_no_driver() {
  // Skipped even where GPU tests are required, since there it can never run.
  if (!has(run("./cuctx doctor").output, "driver   none")) std::_Exit(77);
}

/// Builds a shared library in `folder`.
std::string library(const scratch_folder& folder, const std::string& name, const std::string& flags = "") {
  const std::string source =
      folder.write("empty.cpp", "#include <cstdio>\nint loaded = std::puts(\"it was loaded\");");
  std::string path = folder.write(name, "");
  REQUIRE(run(words("c++ -shared -fPIC -Wl,--no-as-needed,-soname,{} {} {} -o {}", base_name(name), source,
                    flags, path))
              .exit_code == 0);
  return path;
}

}  // namespace

TEST_CASE("no-driver: the demo, the audit and the doctor all say so") {
  need_no_driver();
  const child_result demo = run("./demo");
  CHECK(demo.exit_code == 0);
  CHECK(has(demo.output, "in attention {tokens=32768"));
  CHECK(has(demo.output, "[proven] no-driver"));
  CHECK(hint_list(cuctx::audit().hints) == "no-driver:proven");
  CHECK(!cuctx::passed(cuctx::audit()));
  CHECK(run("./cuctx doctor").exit_code == 1);
}

TEST_CASE("stub-driver: the stubs folder is on the library path") {
  const scratch_folder folder;
  std::filesystem::create_symlink(CUCTX_TEST_CUDA_STUB, folder.path + "/libcuda.so.1");
  if (!has(platform::real_path(CUCTX_TEST_CUDA_STUB), "stubs")) skip("the toolkit has no stub");
  for (const char* program : {"./demo", "./cuctx doctor"}) {
    const std::string output = run(words("LD_LIBRARY_PATH={} {}", folder.path, program)).output;
    CHECK(has(output, "[proven] stub-driver"));
    CHECK(!has(output, "no-driver"));
  }
}

TEST_CASE("the doctor lists each target, and never loads the file") {
  const std::string json = run("./cuctx doctor --json ./many_targets").output;
  CHECK(json_at(json, "/machine/binaries/0/sass") == R"(["sm_80","sm_90a"])");
  CHECK(json_at(json, "/machine/binaries/0/ptx") == R"(["compute_80"])");
  const scratch_folder folder;
  const std::string output = run("./cuctx doctor " + library(folder, "libplain.so")).output;
  CHECK(!has(output, "it was loaded"));
  CHECK(has(output, "built-without-cuda"));
}

TEST_CASE("missing-library: the other version is named, and who needs this one") {
  const scratch_folder folder;
  const std::string old = library(folder, "old/libcusparse.so.11");
  const std::string plugin = library(folder, "plugin.so", old + " -Wl,-rpath,'$ORIGIN/lib'");
  library(folder, "lib/libcusparse.so.12");
  const child_result missing = run("./cuctx doctor --json " + plugin);
  CHECK(missing.exit_code == 1);
  CHECK(has(missing.output, "plugin.so needs libcusparse.so.11, which the loader can't find (installed: " +
                                folder.path + "/lib/libcusparse.so.12"));
  CHECK(has(missing.output, "wheel brings its own CUDA runtime"));
  std::filesystem::copy(old, folder.path + "/lib");
  CHECK(!has(run("./cuctx doctor " + plugin).output, "missing-library"));
}

TEST_CASE("mixed-libraries: another toolkit's nvcc is first on the path") {
  const scratch_folder folder;
  folder.write("bin/nvcc", "");
  folder.write("include/cuda_runtime_api.h", "#define CUDART_VERSION  10010\n");
  const std::string clean = "env -i MY_TOKEN=hunter2 LD_LIBRARY_PATH=/home/hunter2/lib ";
  const std::string mixed = run(clean + "PATH=" + folder.path + "/bin ./cuctx doctor ./many_targets").output;
  CHECK(has(mixed, "nvcc on PATH is CUDA 10.1"));
  CHECK(has(mixed, "mixed-libraries"));
  const std::string single = run(clean + "./cuctx doctor --json ./many_targets").output;
  CHECK(!has(single, "mixed-libraries"));
  CHECK(!has(single + mixed, "hunter2"));
}

TEST_CASE("a truncated or foreign file, or a bad option, gets a clear error") {
  const scratch_folder folder;
  const std::string whole = content_of(programs + "/many_targets");
  const std::pair<std::string, const char*> cases[] = {
      {folder.write("cut", whole.substr(0, whole.size() / 2)), "it is truncated"},
      {folder.write("text", "hello"), "not an ELF"},
      {folder.write("empty", ""), "it is empty"},
      {folder.path, "it is a folder"},
      {folder.path + "/absent", "No such file"},
      {"absent_module", "no such file"},
      {"--jsno", "no option"}};
  for (const auto& [argument, message] : cases) {
    const child_result result = run("./cuctx doctor " + argument);
    CHECK(result.exit_code == 2);
    CHECK(has(result.output, message));
  }
}

TEST_CASE("the system is read from its files") {
  const scratch_folder root;
  root.write(".dockerenv", "");
  root.write("proc/sys/kernel/osrelease", "5.10.120-tegra\n");
  root.write("etc/nv_tegra_release", "# R36 (release), REVISION: 2.0");
  root.write("sys/bus/pci/devices/0/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/0/class", "0x068000\n");
  root.write("dev/nvidia0", "");
  root.write("dev/nvidiactl", "");
  const cuctx::system_info system = collect_system(root.path);
  CHECK(std::vector<int>{system.host_l4t, system.container_l4t, system.nvswitches, system.pci_gpus,
                         system.device_files} == std::vector<int>{35, 36, 1, 0, 1});

  root.write("proc/sys/kernel/osrelease", "6.8.12-1021-tegra\n");
  CHECK(collect_system(root.path).may_be_next_l4t);
  root.write("etc/nv_tegra_release", "# R39 (release), REVISION: 2.0");
  CHECK(collect_system(root.path).host_l4t == 39);
  CHECK(!collect_system(root.path).may_be_next_l4t);
}

TEST_CASE("a fat binary's entry of an unknown kind is named, and never dropped") {
  std::string bytes = content_of(CUCTX_TEST_SOURCE_DIR "/fixtures/fatbins/plain-12.1.fatbin");
  // The second is `--concat`, without the list of what it joins.
  for (const std::uint16_t kind : {std::uint16_t{0x400}, std::uint16_t{0x100}}) {
    std::memcpy(&bytes[sizeof(fatbin_header)], &kind, sizeof kind);
    const cuctx::binary_info binary = parse_binary(byte_range(bytes)).info;
    CHECK(binary.uses_cuda);
    CHECK(binary.not_understood.size() == 1);
    CHECK(fit_of({}, binary, 90).unknown == 1);
    CHECK(fit_of({}, binary, 90).none == 0);
  }
}

TEST_CASE("counts and sizes in a file cost little memory and time") {
  const scratch_folder folder;
  elf_header header{};
  REQUIRE(byte_range(content_of(programs + "/many_targets")).read(0, header));
  header.sections_at = sizeof header;
  header.section_count = header.names_index = 0;
  const auto bytes_of = [](const auto& part) {
    return std::string(reinterpret_cast<const char*>(&part), sizeof part);
  };
  const auto sparse = [&](const std::string& start, std::uint64_t size) {
    const std::string path = folder.write("sparse", start);
    std::filesystem::resize_file(path, size);
    return read_binary(path).info.error;
  };
  elf_section first{};
  first.size = 30'000'000;
  CHECK(sparse(bytes_of(header) + bytes_of(first), 2ULL << 30U) == "its ELF header claims too many sections");
  CHECK(sparse(bytes_of(fatbin_header{fatbin_header::expected_magic, 1, 16, 0}), 1ULL << 40U) ==
        "its GPU code is truncated or damaged");

  // More sections than 16 bits count, each named by the same 16 MiB.
  first.size = 100'000;
  header.names_index = 1;
  elf_section names{};
  names.offset = sizeof header + first.size * sizeof first;
  names.size = 16 << 20;
  std::string bytes = bytes_of(header) + bytes_of(first) + bytes_of(names);
  bytes.resize(names.offset);
  bytes.append(names.size, 'x');
  const elf_file elf{byte_range(bytes)};
  CHECK(elf.sections().size() == first.size);
  CHECK(elf.find("x") == nullptr);

  std::string modules;
  for (std::uint32_t arch = 0; arch < 9000; ++arch) {
    modules +=
        bytes_of(fatbin_header{fatbin_header::expected_magic, 1, 16, sizeof(fatbin_entry)}) +
        bytes_of(fatbin_entry{fatbin_entry::ptx, 0, sizeof(fatbin_entry), 0, 0, 0, 0, 8, arch, 0, 0, 0});
  }
  CHECK(parse_binary(byte_range(modules)).info.code_cut);
}

TEST_CASE("recursion is found in the machine code, and only where it is") {
  CHECK(read_binary(programs + "/many_targets", {0, 90}).info.recursive_kernels ==
        std::vector<std::string>{"recursive"});
}

TEST_CASE("the parsers survive seeded damage") {
  std::string bytes = content_of(programs + "/many_targets");
  const std::size_t code = bytes.find("\x50\xed\x55\xba\x01");
  REQUIRE(code != std::string::npos);
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (long round = fuzz_rounds(4000); round > 0; --round) {
    std::vector<std::pair<std::size_t, std::string>> saved;
    for (std::uint64_t edits = 1 + random() % 12; edits > 0; --edits) {
      const std::size_t places[] = {random() % 64, bytes.size() - 8 - random() % 3000, code + random() % 200,
                                    code + random() % 30000};
      const std::uint64_t values[] = {0, ~0ULL, random(), random() % 4096, 1ULL << (random() % 64)};
      const std::size_t at = places[random() % 16 < 4 ? random() % 4 : 3] % (bytes.size() - 8);
      saved.emplace_back(at, bytes.substr(at, 8));
      std::memcpy(&bytes[at], &values[random() % 5], std::size_t{1} << (random() % 4));
    }
    const std::string_view view = std::string_view(bytes).substr(
        round % 5 == 0 ? code : 0, round % 7 == 0 ? random() % bytes.size() : bytes.size());
    const cuctx::binary_info binary = parse_binary(byte_range(view), {0, 90}).info;
    refused += binary.error.empty() ? 0 : 1;
    REQUIRE((binary.error.empty() || binary.code.empty()));
    for (std::size_t i = saved.size(); i-- > 0;) bytes.replace(saved[i].first, 8, saved[i].second);
  }
  CHECK(refused > 100);
}

TEST_CASE("cuctx run passes arguments, exit codes and signals through") {
  CHECK(run("./cuctx run -- printf '[%s]' 'a b' '$HOME' --report").output == "[a b][$HOME][--report]");
  CHECK(run("./cuctx run -- sh -c 'exit 7'").exit_code == 7);
  CHECK(run("exec ./cuctx run -- sh -c 'kill -TERM $$'").signal == SIGTERM);
  CHECK(run("./cuctx run -- ./no-such-program").exit_code == 127);
  CHECK(run("./cuctx run --report").exit_code == 2);
  CHECK(has(run("./cuctx run --report r.json -- sh -c 'cd /; echo $CUCTX_REPORT'").output,
            programs + "/r.json"));
  CHECK(run("CUDA_INJECTION64_PATH=/other.so ./cuctx run -- printenv CUDA_INJECTION64_PATH").output ==
        "/other.so\n");
}
