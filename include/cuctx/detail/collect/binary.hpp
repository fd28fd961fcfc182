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
  enum kind_code : std::uint16_t { ptx = 1, sass = 2, lto = 8, tile = 0x80, concatenated = 0x100 };
  enum flag : std::uint64_t { zstd = 1U << 15U, arch_specific = 1U << 20U, family_specific = 1U << 21U };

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

inline void add_module(binary_info& binary, code_group added) {
  if (added.targets.empty() && !added.has_unread) return;
  for (code_group& group : binary.code) {
    bool same = group.targets.size() == added.targets.size() && group.has_unread == added.has_unread;
    for (std::size_t i = 0; same && i < group.targets.size(); ++i) {
      same = !comes_before(group.targets[i], added.targets[i]) &&
             !comes_before(added.targets[i], group.targets[i]);
    }
    if (!same) continue;
    ++group.modules;
    return;
  }
  added.modules = 1;
  binary.code.push_back(std::move(added));
}

/// False for a kind that is no target.
inline bool read_target(const fatbin_entry& entry, code_target& target) {
  target.kind = entry.kind == fatbin_entry::sass  ? code_target::type::sass
                : entry.kind == fatbin_entry::ptx ? code_target::type::ptx
                                                  : code_target::type::lto;
  target.arch = static_cast<int>(entry.arch);
  target.suffix = (entry.flags & fatbin_entry::arch_specific) != 0     ? "a"
                  : (entry.flags & fatbin_entry::family_specific) != 0 ? "f"
                                                                       : "";
  target.ptx_version = entry.kind == fatbin_entry::ptx ? entry.major * 10 + entry.minor : 0;
  target.packed_for = (entry.flags & fatbin_entry::zstd) != 0 ? first_with_zstd : 0;
  return entry.kind == fatbin_entry::ptx || entry.kind == fatbin_entry::sass ||
         entry.kind == fatbin_entry::lto;
}

/// `nvcc --concat` compresses several entries as one. Its options hold their count and their headers, which
/// differ in length and have the offset of their code in place of that length. False unless all were read.
inline bool read_concatenated(const fatbin_entry& whole, byte_range header,
                              std::vector<code_target>& targets) {
  const std::string options = header.text(whole.options_at, 1 << 16);
  const byte_range index(options);
  std::uint32_t left = 0;
  if (!index.read(0, left) || left == 0 || left > 256) return false;
  fatbin_entry entry{};
  code_target target;
  for (std::uint64_t at = 8, offset = 0; left != 0 && index.read(at, entry); at += 8) {
    if (entry.format != whole.format || entry.header_bytes != offset) continue;
    if (entry.arch > 9999 || !read_target(entry, target)) return false;
    target.packed_for = first_with_concat;
    add_target(targets, target);
    offset += entry.body_bytes;
    at += sizeof entry;
    --left;
  }
  return left == 0;
}

/// Compression hides the note that names the toolkit, but an entry still tells its format. Format 8 came with
/// sm_100, and CUDA 13 took it for the older GPUs too.
inline int least_toolkit(const fatbin_entry& entry) {
  if (entry.kind == fatbin_entry::concatenated) return first_with_concat;
  if (entry.kind != fatbin_entry::sass) return 0;
  if (entry.minor < 8) return (entry.flags & fatbin_entry::zstd) != 0 ? first_with_zstd : 0;
  return entry.arch < 100 ? 13000 : first_toolkit_for(static_cast<int>(entry.arch));
}

inline bool is_late(const reading_plan& plan) {
  return plan.deadline != 0 && platform::monotonic_seconds() > plan.deadline;
}

inline bool read_module(byte_range body, const reading_plan& plan, binary_info& binary) {
  code_group added;
  bool may_name_toolkit = binary.code.empty();
  fatbin_entry entry{};
  for (std::uint64_t at = 0; at < body.size(); at += entry.header_bytes + entry.body_bytes) {
    if (!body.read(at, entry) || entry.header_bytes < sizeof entry ||
        !body.has(at + entry.header_bytes, entry.body_bytes) || added.targets.size() > 256)
      return false;
    if (const int least = least_toolkit(entry);
        least > binary.cuda_version && (binary.cuda_version == 0 || binary.minor_unknown)) {
      binary.cuda_version = least;
      binary.minor_unknown = true;
    }
    code_target target;
    if (!read_target(entry, target)) {
      const bool is_joined = entry.kind == fatbin_entry::concatenated;
      if (!is_joined || !read_concatenated(entry, body.part(at, entry.header_bytes), added.targets))
        added.has_unread = true;
      if (binary.not_understood.size() < 8)
        add_once(binary.not_understood, is_joined ? "entries joined by `nvcc --concat`"
                                        : entry.kind == fatbin_entry::tile
                                            ? "Tile IR"
                                            : words("entries of kind {}", entry.kind));
      continue;
    }
    if (entry.arch > 9999) return false;
    add_target(added.targets, target);
    if (entry.kind != fatbin_entry::sass) continue;
    const byte_range cubin = body.part(at + entry.header_bytes, entry.body_bytes);
    if (const int named = std::exchange(may_name_toolkit, false) ? cubin_toolkit(cubin) : 0) {
      binary.cuda_version = named;
      binary.minor_unknown = false;
    }
    if (plan.inspect_arch == 0 || !runs_on(target, plan.inspect_arch)) continue;
    binary.code_cut = is_late(plan);
    if (binary.code_cut) continue;
    plan.search != nullptr ? search_cubin(cubin, *plan.search)
                           : inspect_cubin(cubin, plan.inspect_arch, binary);
  }
  add_module(binary, std::move(added));
  return true;
}

inline bool read_fatbins(byte_range section, const reading_plan& plan, binary_info& binary) {
  fatbin_header header{};
  for (std::uint64_t at = 0, last_end = 0; section.read(at, header);) {
    // Each module is compared with every group.
    if (is_late(plan) || binary.code.size() > 1024) return binary.code_cut = true;
    // The linker pads between modules.
    if (header.magic == 0 && at - last_end < 64 << 20) {
      const std::size_t zeros = section.text(at, 4096).find_first_not_of('\0');
      at += zeros == std::string::npos ? 4096 : zeros < 4 ? 4 : zeros / 4 * 4;
      continue;
    }
    if (header.magic != fatbin_header::expected_magic || header.header_bytes < sizeof header) return false;
    at += header.header_bytes;
    if (!section.has(at, header.body_bytes) ||
        !read_module(section.part(at, header.body_bytes), plan, binary))
      return false;
    last_end = at += header.body_bytes;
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

/// For a file whose machine code doesn't name its toolkit.
inline void infer_toolkit(binary_file& file) {
  binary_info& binary = file.info;
  int by_ptx = 0;
  for (const code_group& group : binary.code) {
    for (const code_target& target : group.targets) {
      if (by_ptx == 0) by_ptx = cuda_for_ptx(target.ptx_version);
    }
  }
  if (by_ptx != 0 && by_ptx >= binary.cuda_version) {
    binary.cuda_version = by_ptx;
    binary.minor_unknown = false;
  }
  // The runtime that it links to decides which driver it needs.
  for (const std::string& name : file.needs.libraries) {
    const int major = cuda_major_of_library(name);
    if (major == 0) continue;
    if (major == major_of(binary.cuda_version)) return;
    binary.cuda_version = major * 1000;
    binary.minor_unknown = true;
    return;
  }
}

inline binary_file parse_binary(byte_range bytes, const reading_plan& plan = {}) {
  binary_file file;
  binary_info& binary = file.info;
  byte_range code = bytes;
  byte_range constants;
  std::uint32_t magic = 0;
  if (!bytes.read(0, magic) || magic != fatbin_header::expected_magic) {
    const elf_file elf(bytes);
    if (elf.error() != nullptr) {
      binary.error = elf.error();
      return file;
    }
    if (elf.header().machine == elf_file::cuda_machine) {
      add_module(binary, {{cubin_target(elf)}, 1, false});
    } else if (elf.header().machine != platform::elf_machine) {
      binary.error = "it was built for another kind of processor";
      return file;
    }
    file.needs = elf.needs();
    binary.is_program = elf.find(".interp") != nullptr;
    code = elf.content(elf.find(".nv_fatbin") != nullptr ? ".nv_fatbin" : "__nv_relfatbin");
    constants = elf.content(".rodata");
  } else if (bytes.size() < sizeof(fatbin_header)) {
    binary.error = "it is truncated";
  }
  if (!read_fatbins(code, plan, binary)) {
    binary.code.clear();
    binary.error = "its GPU code is truncated or damaged";
  }
  binary.uses_cuda = !binary.code.empty();
  for (const std::string& name : file.needs.libraries)
    binary.uses_cuda = binary.uses_cuda || is_cuda_library(name) || contains(name, "_cuda");
  // The static runtime leaves no trace among the needed libraries, but it names the driver's functions.
  if (plan.deadline == 0 && (code.size() == 0 || (binary.minor_unknown && binary.cuda_version < 13000))) {
    const std::string text = constants.text(0, 8 << 20);
    const bool has_runtime = contains(text, "cudaErrorCudartUnloading");
    binary.uses_cuda = binary.uses_cuda || has_runtime;
    if (has_runtime && code.size() != 0 && contains(text, "cuMemDiscardBatchAsync"))
      binary.cuda_version = 13000;
  }
  if (binary.cuda_version == 0 || binary.minor_unknown) infer_toolkit(file);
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
