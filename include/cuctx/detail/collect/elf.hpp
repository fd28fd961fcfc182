// Reads 64-bit little-endian ELF. The file may be anything, so every offset is checked before it is used.
#pragma once

#include "../base/platform.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A part of a file or of memory.
class byte_range {
 public:
  byte_range() = default;
  explicit byte_range(const platform::input_file& file) : file_(&file), size_(file.size()) {}
  explicit byte_range(std::string_view memory) : memory_(memory.data()), size_(memory.size()) {}

  std::uint64_t size() const { return size_; }
  bool has(std::uint64_t offset, std::uint64_t count) const {
    return offset <= size_ && count <= size_ - offset;
  }

  /// Empty if it doesn't lie inside.
  byte_range part(std::uint64_t offset, std::uint64_t count) const {
    byte_range inner = *this;
    inner.start_ += has(offset, count) ? offset : 0;
    inner.size_ = has(offset, count) ? count : 0;
    return inner;
  }

  bool read(std::uint64_t offset, void* to, std::size_t count) const {
    if (!has(offset, count)) return false;
    if (file_ != nullptr) return file_->read(start_ + offset, to, count);
    if (memory_ != nullptr && count != 0) std::memcpy(to, memory_ + start_ + offset, count);
    return true;
  }
  template <class T>
  bool read(std::uint64_t offset, T& to) const {
    return read(offset, &to, sizeof to);
  }

  /// Up to `most` bytes from `offset`.
  std::string text(std::uint64_t offset, std::uint64_t most) const {
    std::string bytes(offset > size_ ? 0 : size_ - offset < most ? size_ - offset : most, '\0');
    return read(offset, bytes.data(), bytes.size()) ? bytes : std::string();
  }
  std::string c_string(std::uint64_t offset, std::uint64_t most = 4096) const {
    return text(offset, most).c_str();
  }

 private:
  const platform::input_file* file_ = nullptr;
  const char* memory_ = nullptr;
  std::uint64_t start_ = 0;
  std::uint64_t size_ = 0;
};

struct elf_header {
  unsigned char identity[16];
  std::uint16_t type, machine;
  std::uint32_t version;
  std::uint64_t entry, segments_at, sections_at;
  std::uint32_t flags;
  std::uint16_t header_bytes, segment_bytes, segment_count, section_bytes, section_count, names_index;
};

struct elf_section {
  enum kind : std::uint32_t { symbols = 2, dynamic = 6, no_bits = 8 };

  std::uint32_t name, type;
  std::uint64_t flags, address, offset, size;
  std::uint32_t link, info;
  std::uint64_t alignment, entry_bytes;
};

struct elf_symbol {
  std::uint32_t name;
  std::uint8_t info, other;
  std::uint16_t section;
  std::uint64_t value, size;
};

struct elf_needs {
  std::vector<std::string> libraries;
  std::string rpath;
  std::string runpath;
};

class elf_file {
 public:
  static constexpr std::uint16_t cuda_machine = 190;

  /// The table of sections is kept in memory, and a sparse file can claim any count.
  explicit elf_file(byte_range bytes, std::uint64_t most_sections = 1 << 20) : bytes_(bytes) {
    error_ = read_sections(most_sections);
  }

  /// Null if the file could be read.
  const char* error() const { return error_; }
  const elf_header& header() const { return header_; }

  const std::vector<elf_section>& sections() const { return sections_; }
  std::string_view name_of(std::size_t index) const {
    return sections_[index].name < names_.size() ? names_.c_str() + sections_[index].name : "";
  }

  byte_range content(std::size_t index) const {
    if (index >= sections_.size() || sections_[index].type == elf_section::no_bits) return {};
    return bytes_.part(sections_[index].offset, sections_[index].size);
  }

  const elf_section* find(std::string_view name) const {
    for (const elf_section& section : sections_) {
      if (section.name < names_.size() && names_.compare(section.name, name.size(), name) == 0 &&
          names_[section.name + name.size()] == '\0')
        return &section;
    }
    return nullptr;
  }

  byte_range content(std::string_view name) const {
    const elf_section* section = find(name);
    return section != nullptr ? content(static_cast<std::size_t>(section - sections_.data())) : byte_range();
  }

  elf_needs needs() const {
    elf_needs found;
    const elf_section* dynamic = find(".dynamic");
    const byte_range entries = content(".dynamic");
    const byte_range strings = dynamic != nullptr ? content(dynamic->link) : byte_range();
    std::uint64_t entry[2] = {};
    std::uint64_t rpath_at = ~0ULL;
    std::uint64_t runpath_at = ~0ULL;
    for (std::uint64_t at = 0; at < 65536 && entries.read(at, entry) && entry[0] != 0; at += sizeof entry) {
      if (entry[0] == 1) found.libraries.push_back(strings.c_string(entry[1]));
      if (entry[0] == 15) rpath_at = entry[1];
      if (entry[0] == 29) runpath_at = entry[1];
    }
    // A list of folders can be far longer than a name.
    found.rpath = strings.c_string(rpath_at, 1 << 18);
    found.runpath = strings.c_string(runpath_at, 1 << 18);
    return found;
  }

 private:
  const char* read_sections(std::uint64_t most_sections) {
    const std::string magic = bytes_.text(0, 8);
    if (magic.empty()) return "it is empty";
    if (magic == "!<arch>\n")
      return "it is a static archive: name one of its objects, or the program that links it";
    if (magic.compare(0, 2, "#!") == 0)
      return "it is a script: name the program or the library that holds the kernels";
    if (magic.compare(0, 4, "\177ELF") != 0) return "it is not an ELF program, library or object file";
    if (!bytes_.read(0, header_)) return "it is truncated";
    if (header_.identity[4] != 2 || header_.identity[5] != 1)
      return "it is not a 64-bit little-endian ELF file";
    if (header_.sections_at == 0) return "its section table was stripped";
    if (header_.section_bytes != sizeof(elf_section)) return "its ELF header is damaged";
    // Counts past 16 bits are kept in the first section.
    elf_section first{};
    if (!bytes_.read(header_.sections_at, first)) return "it is truncated";
    const std::uint64_t count = header_.section_count != 0 ? header_.section_count : first.size;
    if (count > (bytes_.size() - header_.sections_at) / sizeof first) return "it is truncated";
    if (count > most_sections) return "its ELF header claims too many sections";
    sections_.resize(count);
    if (!bytes_.read(header_.sections_at, sections_.data(), count * sizeof first)) return "it is truncated";
    for (const elf_section& section : sections_) {
      const bool stored =
          section.type != 0 && section.type != elf_section::no_bits && header_.machine != cuda_machine;
      if (stored && !bytes_.has(section.offset, section.size)) return "it is truncated";
    }
    names_ = content(header_.names_index != 0xffff ? header_.names_index : first.link).text(0, 64 << 20);
    return names_.empty() ? "its ELF header is damaged" : nullptr;
  }

  byte_range bytes_;
  elf_header header_{};
  std::vector<elf_section> sections_;
  std::string names_;
  const char* error_;
};

CUCTX_DETAIL_COLD_END
