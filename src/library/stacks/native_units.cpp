#include "native_units.hpp"

#include <cuctx/detail/collect/dump/lines.hpp>
#include <optional>

using namespace cuctx::detail;

namespace {

/// The offset in .debug_info of the unit that covers `address`.
std::optional<std::uint64_t> unit_at(const elf_file& elf, std::uint64_t address) {
  const std::string table = elf.content(".debug_aranges").text(0, 256 << 20);
  for (byte_cursor sets(table); sets.has_more();) {
    byte_cursor set(sets.take(sets.fixed<std::uint32_t>()));
    set.take(2);  // The version.
    const auto unit = set.fixed<std::uint32_t>();
    set.take(6);  // Two sizes, and padding.
    while (set.has_more()) {
      const auto start = set.fixed<std::uint64_t>();
      const auto length = set.fixed<std::uint64_t>();
      // Code that the linker dropped stays at address 0.
      if (start != 0 && address - start < length) return unit;
    }
  }
  return {};
}

struct attribute {
  enum : std::uint64_t { line_table = 0x10, folder = 0x1b, producer = 0x25 };
  enum : std::uint64_t {
    address = 1,
    data2 = 5,
    data4,
    data8,
    text,
    data1 = 0xb,
    in_strings = 0xe,
    section_offset = 0x17,
    in_line_strings = 0x1f,
    constant = 0x21
  };

  explicit attribute(byte_cursor& in) : name(in.varying()), form(in.varying()) {
    if (form == constant) in.varying(true);
  }

  std::uint64_t name, form;
};

/// The attributes of the entries that begin with `code`.
std::vector<attribute> attributes_for(std::string_view abbreviations, std::uint64_t code) {
  byte_cursor in(abbreviations);
  for (std::uint64_t found = 0; (found = in.varying()) != 0;) {
    in.varying();  // The tag.
    in.take(1);    // Whether it has children.
    std::vector<attribute> attributes;
    for (attribute next(in); next.name != 0; next = attribute(in)) attributes.push_back(next);
    if (found == code) return attributes;
  }
  return {};
}

/// Empty for a number. Nothing for a form that GCC doesn't write for a unit.
std::optional<std::string> value_of(const elf_file& elf, std::uint64_t form, byte_cursor& in) {
  switch (form) {
    case attribute::text: return std::string(in.c_string());
    case attribute::in_strings: return elf.content(".debug_str").c_string(in.fixed<std::uint32_t>());
    case attribute::in_line_strings:
      return elf.content(".debug_line_str").c_string(in.fixed<std::uint32_t>());
    case attribute::data1: return in.take(1), "";
    case attribute::data2: return in.take(2), "";
    case attribute::data4:
    case attribute::section_offset: return in.take(4), "";
    case attribute::data8:
    case attribute::address: return in.take(8), "";
    case attribute::constant: return "";
    default: return {};
  }
}

struct unit_info {
  std::string folder;
  std::string producer;  ///< The compiler and its flags.
  std::optional<std::uint32_t> line_table;
};

unit_info read_unit(const elf_file& elf, std::uint64_t offset) {
  for (const char* name :
       {".debug_aranges", ".debug_info", ".debug_abbrev", ".debug_str", ".debug_line", ".debug_line_str"}) {
    const elf_section* section = elf.find(name);
    if (section != nullptr && (section->flags & SHF_COMPRESSED) != 0) return {};
  }
  const std::optional<std::uint64_t> unit = unit_at(elf, offset);
  if (!unit) return {};

  const std::string start = elf.content(".debug_info").text(*unit, 16 << 10);
  byte_cursor in(start);
  in.take(4);  // The length.
  const bool is_dwarf5 = in.fixed<std::uint16_t>() >= 5;
  in.take(is_dwarf5 ? 2 : 0);  // The unit's type and the size of an address.
  const std::string abbreviations = elf.content(".debug_abbrev").text(in.fixed<std::uint32_t>(), 1 << 20);
  in.take(is_dwarf5 ? 0 : 1);
  unit_info info;
  for (const attribute& a : attributes_for(abbreviations, in.varying())) {
    if (a.name == attribute::line_table) info.line_table = byte_cursor(in).fixed<std::uint32_t>();
    std::optional<std::string> value = value_of(elf, a.form, in);
    if (!value || in.has_failed()) break;
    if (a.name == attribute::folder) info.folder = *value;
    if (a.name == attribute::producer) info.producer = *value;
  }
  return info;
}

}  // namespace

std::string library::build_folder_at(const binary_file& file, std::uint64_t offset) {
  const platform::input_file input(file.lasting_path());
  return read_unit(elf_file(byte_range(input)), offset).folder;
}

void library::add_missing_line(const binary_file& file, std::uint64_t offset, native_frame& frame) {
  const platform::input_file input(file.lasting_path());
  const elf_file elf{byte_range(input)};
  const unit_info unit = read_unit(elf, offset);
  const std::size_t level = unit.producer.rfind(" -O");
  const bool has_flags = unit.producer.find(" -g") != std::string::npos;
  if (!unit.line_table || !has_flags || (level != std::string::npos && unit.producer[level + 3] != '0'))
    return;
  const byte_range tables = elf.content(".debug_line");
  std::uint32_t length = 0;
  tables.read(*unit.line_table, length);
  const std::string table = tables.text(*unit.line_table + sizeof length, length);
  const auto lines = line_unit(table, elf.content(".debug_line_str")).lines_at(offset);
  if (lines.empty()) return;
  frame.file = lines[0].file;
  frame.line = lines[0].line;
}
