// Finds an instruction's source line in a .debug_line: DWARF 2 to 4, with NVIDIA's opcode for inlining, and
// DWARF 5 as GCC writes it.
#pragma once

#include "../elf.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Reads forward. Past the end it gives zeros, and has failed.
class byte_cursor {
 public:
  explicit byte_cursor(std::string_view bytes) : rest_(bytes) {}

  bool has_more() const { return !rest_.empty(); }
  bool has_failed() const { return has_failed_; }

  std::string_view take(std::uint64_t count) {
    has_failed_ = has_failed_ || count > rest_.size();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class Number>
  Number fixed() {
    Number number = 0;
    take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }
  /// LEB128. A signed one comes in two's complement.
  std::uint64_t varying(bool is_signed = false) {
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = fixed<std::uint8_t>();
      number |= (byte & 0x7fU) << shift;
      if (byte >= 0x80) continue;
      return is_signed && byte >= 0x40 && shift < 57 ? number | ~std::uint64_t{0} << (shift + 7) : number;
    }
    has_failed_ = true;
    return 0;
  }
  std::string_view c_string() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }

 private:
  std::string_view rest_;
  bool has_failed_ = false;
};

struct source_line_at {
  std::string file;
  int line = 0;
  std::uint64_t file_bytes = 0;  ///< When it was compiled; 0 if the compiler didn't say.
};

/// One unit of the table: a list of files, and a program that makes rows.
class line_unit {
 public:
  static constexpr std::size_t most_inlined = 64;

  /// `names` is the .debug_line_str.
  explicit line_unit(std::string_view bytes, byte_range names = {}) : in_(bytes), names_(names) {}

  /// Innermost first; empty if the unit doesn't cover `address`.
  std::vector<source_line_at> lines_at(std::uint64_t address) {
    if (!read_header()) return {};
    while (in_.has_more() && !in_.has_failed()) {
      if (!step()) continue;
      // Code that was never loaded stays at address 0.
      const bool covers = !rows_.empty() && rows_[0].address != 0 && rows_[0].address <= address &&
                          address < now_.address && !in_.has_failed();
      if (covers) return chain_at(address);
      rows_.clear();
      now_ = {};
    }
    return {};
  }

 private:
  struct row {
    std::uint64_t address = 0, file = 1, line = 1;
    std::uint64_t caller = 0;  // The row at which it was inlined, counted from 1 in its sequence.
  };
  struct file_entry {
    std::string name;
    std::uint64_t folder, bytes;
  };

  bool read_header() {
    const auto version = in_.fixed<std::uint16_t>();
    in_.take(version == 5 ? 2 : 0);  // The sizes of an address and a segment.
    byte_cursor header(in_.take(in_.fixed<std::uint32_t>()));
    instruction_bytes_ = header.fixed<std::uint8_t>();
    header.take(version >= 4 ? 2 : 1);
    line_base_ = static_cast<std::uint64_t>(std::int64_t{header.fixed<std::int8_t>()});
    line_range_ = header.fixed<std::uint8_t>();
    first_special_ = header.fixed<std::uint8_t>();
    operand_counts_ = header.take(first_special_ - 1U);
    if (line_range_ == 0 || version < 2 || version > 5) return false;
    if (version == 5) return read_entries(header, folders_) && read_entries(header, files_);
    for (std::string_view name; !(name = header.c_string()).empty();)
      folders_.push_back({std::string(name), 0, 0});
    for (std::string_view name; !(name = header.c_string()).empty();) {
      const std::uint64_t folder = header.varying();
      header.varying();
      files_.push_back({std::string(name), folder, header.varying()});
    }
    return !header.has_failed();
  }

  /// DWARF 5 counts from 0, where it has the unit's own folder and file. Those are left out, as before it.
  bool read_entries(byte_cursor& header, std::vector<file_entry>& entries) const {
    constexpr std::string_view name_alone = "\x01\x1f", with_folder = "\x01\x1f\x02\x0f";
    const std::string_view format = header.take(2ULL * header.fixed<std::uint8_t>());
    if (format != name_alone && format != with_folder) return false;
    const std::uint64_t count = header.varying();
    for (std::uint64_t i = 0; i < count && !header.has_failed(); ++i) {
      file_entry entry{names_.c_string(header.fixed<std::uint32_t>()), 0, 0};
      if (format == with_folder) entry.folder = header.varying();
      if (i != 0) entries.push_back(std::move(entry));
    }
    return !header.has_failed();
  }

  /// True at the end of a sequence.
  bool step() {
    enum : std::uint8_t { extended, copy, advance, advance_line, set_file, add_constant = 8, advance_fixed };
    const unsigned code = in_.fixed<std::uint8_t>();
    if (code >= first_special_) {
      now_.address += (code - first_special_) / line_range_ * instruction_bytes_;
      now_.line += line_base_ + (code - first_special_) % line_range_;
      rows_.push_back(now_);
      return false;
    }
    switch (code) {
      case extended: return step_extended(byte_cursor(in_.take(in_.varying())));
      case copy: rows_.push_back(now_); break;
      case advance: now_.address += in_.varying() * instruction_bytes_; break;
      case advance_line: now_.line += in_.varying(true); break;
      case set_file: now_.file = in_.varying(); break;
      case add_constant: now_.address += (255U - first_special_) / line_range_ * instruction_bytes_; break;
      case advance_fixed: now_.address += in_.fixed<std::uint16_t>(); break;
      default:
        for (auto left = static_cast<unsigned char>(operand_counts_[code - 1]); left > 0; --left)
          in_.varying();
    }
    return false;
  }

  bool step_extended(byte_cursor operation) {
    enum : std::uint8_t { end_sequence = 1, set_address, set_caller = 0x90 };
    const auto code = operation.fixed<std::uint8_t>();
    if (code == set_address) now_.address = operation.fixed<std::uint64_t>();
    if (code == set_caller) now_.caller = operation.varying();
    return code == end_sequence;
  }

  /// Of several rows at one address, the earlier ones are its callers.
  std::vector<source_line_at> chain_at(std::uint64_t address) const {
    std::uint64_t number = 0;
    while (number < rows_.size() && rows_[number].address <= address) ++number;
    std::vector<source_line_at> chain;
    while (number != 0 && chain.size() < most_inlined) {
      const row& found = rows_[number - 1];
      if (found.file - 1 >= files_.size() || found.line - 1 >= 0x7fffffff) break;
      const file_entry& file = files_[found.file - 1];
      const bool in_folder = file.folder - 1 < folders_.size() && file.name[0] != '/';
      const std::string path =
          in_folder ? words("{}/{}", folders_[file.folder - 1].name, file.name) : file.name;
      chain.push_back({path.substr(0, 4096), static_cast<int>(found.line), file.bytes});
      number = found.caller < number ? found.caller : 0;
    }
    return chain;
  }

  byte_cursor in_;
  byte_range names_;
  std::uint64_t instruction_bytes_ = 0, line_base_ = 0, line_range_ = 0, first_special_ = 0;
  std::string_view operand_counts_;
  std::vector<file_entry> folders_, files_;
  row now_;
  std::vector<row> rows_;
};

/// The line of the instruction at `address`, then those at which it was inlined.
inline std::vector<source_line_at> lines_in_table(std::string_view table, std::uint64_t address) {
  for (byte_cursor units(table); units.has_more();) {
    std::vector<source_line_at> chain = line_unit(units.take(units.fixed<std::uint32_t>())).lines_at(address);
    if (!chain.empty()) return chain;
  }
  return {};
}

CUCTX_DETAIL_COLD_END
