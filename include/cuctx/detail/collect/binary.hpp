// The GPU code inside a file. The file is only read: never loaded, never run.
//
// A file holds one fat binary for each module: a header, then one entry for each target.
#pragma once

#include "cubin.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct fatbin_header {
  static constexpr std::uint32_t expected_magic = 0xba55ed50;

  std::uint32_t magic;
  std::uint16_t version, header_bytes;
  std::uint64_t body_bytes;
};

struct fatbin_entry {
  enum kind_code : std::uint16_t { ptx = 1, sass = 2, lto = 8 };
  enum flag : std::uint64_t { arch_specific = 1U << 20U, family_specific = 1U << 21U };

  std::uint16_t kind, format;
  std::uint32_t header_bytes;
  std::uint64_t body_bytes;
  std::uint32_t compressed_bytes, options_at;
  std::uint16_t minor, major;
  std::uint32_t arch, name_at, name_bytes;
  std::uint64_t flags;
};

struct reading_plan {
  double deadline = 0;              ///< On the monotonic clock; 0 for none.
  int inspect_arch = 0;             ///< Also look into the machine code that runs on this architecture.
  kernel_search* search = nullptr;  ///< In place of the usual look.
};

inline void add_module(binary_info& binary, std::vector<code_target> targets) {
  if (targets.empty()) return;
  for (code_group& group : binary.code) {
    bool same = group.targets.size() == targets.size();
    for (std::size_t i = 0; same && i < targets.size(); ++i) {
      same = !comes_before(group.targets[i], targets[i]) && !comes_before(targets[i], group.targets[i]);
    }
    if (!same) continue;
    ++group.modules;
    return;
  }
  binary.code.push_back({std::move(targets), 1});
}

inline bool read_module(byte_range body, const reading_plan& plan, binary_info& binary) {
  std::vector<code_target> targets;
  fatbin_entry entry{};
  for (std::uint64_t at = 0; at < body.size(); at += entry.header_bytes + entry.body_bytes) {
    if (!body.read(at, entry) || entry.header_bytes < sizeof entry ||
        !body.has(at + entry.header_bytes, entry.body_bytes))
      return false;
    if (entry.kind != fatbin_entry::ptx && entry.kind != fatbin_entry::sass &&
        entry.kind != fatbin_entry::lto)
      continue;
    if (entry.arch > 9999 || targets.size() > 256) return false;
    code_target target;
    target.kind = entry.kind == fatbin_entry::sass  ? code_target::type::sass
                  : entry.kind == fatbin_entry::ptx ? code_target::type::ptx
                                                    : code_target::type::lto;
    target.arch = static_cast<int>(entry.arch);
    target.suffix = (entry.flags & fatbin_entry::arch_specific) != 0     ? "a"
                    : (entry.flags & fatbin_entry::family_specific) != 0 ? "f"
                                                                         : "";
    if (entry.kind == fatbin_entry::ptx) target.ptx_version = entry.major * 10 + entry.minor;
    add_target(targets, target);
    if (entry.kind != fatbin_entry::sass) continue;
    const byte_range cubin = body.part(at + entry.header_bytes, entry.body_bytes);
    if (binary.cuda_version == 0 && binary.code.empty()) binary.cuda_version = cubin_toolkit(cubin);
    if (plan.inspect_arch != 0 && runs_on(target, plan.inspect_arch))
      plan.search != nullptr ? search_cubin(cubin, *plan.search)
                             : inspect_cubin(cubin, plan.inspect_arch, binary);
  }
  add_module(binary, std::move(targets));
  return true;
}

inline bool read_fatbins(byte_range section, const reading_plan& plan, binary_info& binary) {
  fatbin_header header{};
  for (std::uint64_t at = 0; section.read(at, header);) {
    if (plan.deadline != 0 && platform::monotonic_seconds() > plan.deadline) return binary.code_cut = true;
    // The linker pads between modules.
    if (header.magic == 0) {
      const std::size_t zeros = section.text(at, 4096).find_first_not_of('\0');
      at += zeros == std::string::npos ? 4096 : zeros < 4 ? 4 : zeros / 4 * 4;
      continue;
    }
    if (header.magic != fatbin_header::expected_magic || header.header_bytes < sizeof header) return false;
    at += header.header_bytes;
    if (!section.has(at, header.body_bytes) ||
        !read_module(section.part(at, header.body_bytes), plan, binary))
      return false;
    at += header.body_bytes;
  }
  return true;
}

/// CUDA 13 moved the architecture from the low byte of the flags to the next one.
inline code_target cubin_target(const elf_file& cubin) {
  const elf_header& header = cubin.header();
  const bool is_new = header.identity[8] >= 8;
  code_target target;
  target.arch = static_cast<int>((is_new ? header.flags >> 8U : header.flags) & 255U);
  const bool specific =
      is_new ? contains(cubin.content(".note.nv.tkinfo").text(0, 4096), words("sm_{}a", target.arch))
             : (header.flags & 0x800U) != 0;
  target.suffix = specific ? "a" : "";
  return target;
}

struct binary_file {
  binary_info info;
  elf_needs needs;
};

inline binary_file parse_binary(byte_range bytes, const reading_plan& plan = {}) {
  binary_file file;
  binary_info& binary = file.info;
  byte_range code = bytes;
  std::uint32_t magic = 0;
  if (!bytes.read(0, magic) || magic != fatbin_header::expected_magic) {
    const elf_file elf(bytes);
    if (elf.error() != nullptr) {
      binary.error = elf.error();
      return file;
    }
    if (elf.header().machine == elf_file::cuda_machine) {
      add_module(binary, {cubin_target(elf)});
    } else if (elf.header().machine != platform::elf_machine) {
      binary.error = "it was built for another kind of processor";
      return file;
    }
    file.needs = elf.needs();
    binary.is_program = elf.find(".interp") != nullptr;
    code = elf.content(elf.find(".nv_fatbin") != nullptr ? ".nv_fatbin" : "__nv_relfatbin");
    // The static runtime leaves no trace among the needed libraries.
    if (code.size() == 0)
      binary.uses_cuda = contains(elf.content(".rodata").text(0, plan.deadline != 0 ? 0 : 8 << 20),
                                  "cudaErrorCudartUnloading");
  } else if (bytes.size() < sizeof(fatbin_header)) {
    binary.error = "it is truncated";
  }
  if (!read_fatbins(code, plan, binary)) {
    binary.code.clear();
    binary.error = "its GPU code is truncated or damaged";
  }
  binary.uses_cuda = binary.uses_cuda || !binary.code.empty();
  for (const std::string& name : file.needs.libraries) {
    binary.uses_cuda = binary.uses_cuda || is_cuda_library(name) || contains(name, "_cuda");
    if (binary.cuda_version == 0) binary.cuda_version = cuda_major_of_library(name) * 1000;
  }
  for (const code_group& group : binary.code) {
    for (const code_target& target : group.targets) {
      if (binary.cuda_version == 0) binary.cuda_version = cuda_for_ptx(target.ptx_version);
    }
  }
  return file;
}

inline binary_file read_binary(const std::string& path, const reading_plan& plan = {}) {
  const platform::input_file input(path);
  binary_file file = parse_binary(byte_range(input), plan);
  file.info.path = path;
  if (!input.error().empty()) file.info.error = input.error();
  return file;
}

/// It is `found` only if the whole file was read in time.
inline kernel_search search_kernel(const std::string& path, std::string_view kernel, int arch) {
  kernel_search search{kernel};
  const binary_info binary = read_binary(path, {platform::monotonic_seconds() + 0.05, arch, &search}).info;
  search.found = search.found && !binary.code_cut && binary.error.empty();
  return search;
}

CUCTX_DETAIL_COLD_END
