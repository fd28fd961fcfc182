#include "native_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace library {
namespace {

file_stamp stamp_from(const struct stat& status) {
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

}  // namespace

file_stamp stamp_of(const char* path) noexcept {
  struct stat status;
  return stat(path, &status) == 0 ? stamp_from(status) : file_stamp{};
}

std::string_view build_id_in(std::string_view notes, const ElfW(Phdr) & segment) noexcept {
  const std::size_t alignment = segment.p_align == 8 ? 8 : 4;
  const auto aligned = [&](std::size_t size) { return (size + alignment - 1) / alignment * alignment; };
  ElfW(Nhdr) note;
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = aligned(sizeof note + note.n_namesz);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID &&
        notes.substr(sizeof note, note.n_namesz) == std::string_view("GNU\0", 4))
      return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min(notes.size(), aligned(start + note.n_descsz)));
  }
  return {};
}

template <class Item>
std::vector<Item> binary_file::read(std::uint64_t offset, std::uint64_t count) const {
  constexpr std::uint64_t most_bytes = 256 << 20;
  if (count > most_bytes / sizeof(Item)) return {};
  std::vector<Item> items(count);
  const std::size_t bytes = count * sizeof(Item);
  if (pread(descriptor_, items.data(), bytes, static_cast<off_t>(offset)) != static_cast<ssize_t>(bytes))
    return {};
  return items;
}

binary_file::binary_file(const char* path) : descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (pread(descriptor_, &header_, sizeof header_, 0) != sizeof header_ ||
      std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0)
    header_ = {};
}

binary_file::~binary_file() {
  if (descriptor_ >= 0) close(descriptor_);
}

file_stamp binary_file::stamp() const {
  struct stat status;
  return fstat(descriptor_, &status) == 0 ? stamp_from(status) : file_stamp{};
}

std::string binary_file::build_id() const {
  for (const auto& segment : read<ElfW(Phdr)>(header_.e_phoff, header_.e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto notes = read<char>(segment.p_offset, segment.p_filesz);
    const std::string_view found = build_id_in({notes.data(), notes.size()}, segment);
    if (!found.empty()) return std::string(found);
  }
  return {};
}

// dladdr reads the same table, but only of a loaded library, and its answer dangles if another thread unloads
// that.
std::string binary_file::exported_name(std::uint64_t offset) const {
  constexpr std::uint64_t longest_name = 64 << 10;
  const auto sections = read<ElfW(Shdr)>(header_.e_shoff, header_.e_shnum);
  for (const auto& table : sections) {
    if (table.sh_type != SHT_DYNSYM || table.sh_link >= sections.size()) continue;
    const auto& names = sections[table.sh_link];
    for (const auto& symbol : read<ElfW(Sym)>(table.sh_offset, table.sh_size / sizeof(ElfW(Sym)))) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
          offset - symbol.st_value >= symbol.st_size || symbol.st_name >= names.sh_size)
        continue;
      const auto text = read<char>(names.sh_offset + symbol.st_name,
                                   std::min<std::uint64_t>(names.sh_size - symbol.st_name, longest_name));
      return {text.begin(), std::find(text.begin(), text.end(), '\0')};
    }
  }
  return {};
}

}  // namespace library
