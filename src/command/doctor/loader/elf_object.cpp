#include "elf_object.hpp"

#include <elf.h>

#include <cuctx/detail/collect/elf.hpp>

using namespace cuctx::detail;

namespace command {

namespace {

constexpr std::uint64_t most_dynamic_entries = 65536;
constexpr std::uint64_t longest_run_path = 1 << 20;

std::string run_path_at(const byte_range& strings, std::uint64_t at) {
  std::string text = strings.c_string(at);
  return text.size() < 4096 ? text : strings.text(at, longest_run_path).c_str();
}

}  // namespace

elf_object::elf_object(std::string file) : path(std::move(file)) {
  const char* trouble = read();
  if (trouble == nullptr) return;
  condition = state::broken;
  problem = trouble;
  needed.clear();
  entries_.clear();
}

const char* elf_object::read() {
  if (access(path.c_str(), R_OK) != 0) return nullptr;
  const platform::input_file input(path);
  if (!input.error().empty()) return "it is not a regular file";
  const byte_range bytes(input);
  size_ = bytes.size();
  Elf64_Ehdr header{};
  if (!bytes.read(0, header)) return "it is too short for a library";
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return "it is not an ELF file";
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != platform::elf_machine) return nullptr;
  if (header.e_type != ET_DYN && header.e_type != ET_EXEC) return "it is not a shared library";

  byte_range dynamic;
  for (std::uint64_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr part{};
    if (!bytes.read(header.e_phoff + index * sizeof part, part)) return "it is truncated";
    if (part.p_type == PT_INTERP) interpreter = bytes.c_string(part.p_offset);
    if (part.p_type == PT_DYNAMIC) dynamic = bytes.part(part.p_offset, part.p_filesz);
    if (part.p_type != PT_LOAD || part.p_filesz == 0) continue;
    if (!bytes.has(part.p_offset, part.p_filesz)) return "it is truncated";
    segments_.push_back({part.p_vaddr, part.p_offset, part.p_filesz});
  }

  std::vector<std::uint64_t> names;
  Elf64_Dyn one{};
  for (std::uint64_t index = 0; dynamic.read(index * sizeof one, one) && one.d_tag != DT_NULL; ++index) {
    if (index == most_dynamic_entries) return "its dynamic section has over 65536 entries";
    entries_[one.d_tag] = one.d_un.d_val;
    if (one.d_tag == DT_NEEDED) names.push_back(one.d_un.d_val);
  }
  const byte_range strings = bytes.part(offset_of(entry(DT_STRTAB)), entry(DT_STRSZ));
  for (const std::uint64_t at : names) {
    needed.push_back(strings.c_string(at));
    if (needed.back().empty()) return "its dynamic section is damaged";
  }
  has_runpath = entries_.count(DT_RUNPATH) != 0;
  if (entry(DT_SONAME) != 0) soname = strings.c_string(entry(DT_SONAME));
  if (has_runpath) runpath = run_path_at(strings, entry(DT_RUNPATH));
  if (!has_runpath && entry(DT_RPATH) != 0) rpath = run_path_at(strings, entry(DT_RPATH));
  is_program = header.e_type == ET_EXEC || (entry(DT_FLAGS_1) & DF_1_PIE) != 0;
  binds_now = entries_.count(DT_BIND_NOW) != 0 || (entry(DT_FLAGS) & DF_BIND_NOW) != 0 ||
              (entry(DT_FLAGS_1) & DF_1_NOW) != 0;
  skips_system_folders = (entry(DT_FLAGS_1) & DF_1_NODEFLIB) != 0;
  condition = state::loadable;
  return nullptr;
}

std::uint64_t elf_object::offset_of(std::uint64_t address) const {
  for (const segment& part : segments_) {
    if (address >= part.address && address - part.address < part.bytes)
      return part.offset + (address - part.address);
  }
  return size_;
}

std::uint64_t elf_object::entry(std::int64_t tag) const {
  const auto found = entries_.find(tag);
  return found != entries_.end() ? found->second : 0;
}

const elf_object& object_at(const std::string& path) {
  static std::map<std::pair<dev_t, ino_t>, elf_object> known;
  struct stat facts{};
  // All that is absent shares one object.
  const bool exists = stat(path.c_str(), &facts) == 0;
  return known.try_emplace({facts.st_dev, facts.st_ino}, exists ? path : "").first->second;
}

}  // namespace command
