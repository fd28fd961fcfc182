#include "python_lines.hpp"

#include <cstdint>

namespace library {
namespace {

/// All sums are unsigned, so that a damaged table can't overflow them.
class table_reader {
 public:
  explicit table_reader(std::string_view table) : table_(table) {}

  bool is_at_end() const { return used_ == table_.size(); }
  std::size_t used() const { return used_; }
  unsigned byte() { return is_at_end() ? 0 : static_cast<unsigned char>(table_[used_++]); }

  unsigned number() {
    unsigned value = 0;
    for (unsigned shift = 0; shift < 32; shift += 6) {
      const unsigned part = byte();
      value |= (part & 63) << shift;
      if ((part & 64) == 0) break;
    }
    return value;
  }

  unsigned difference() {
    const unsigned value = number();
    return (value & 1) != 0 ? 0 - (value >> 1) : value >> 1;
  }

 private:
  std::string_view table_;
  std::size_t used_ = 0;
};

int known(unsigned value) { return value <= INT32_MAX ? static_cast<int>(value) : 0; }

/// 3.10, as in CPython's Objects/lnotab_notes.txt: pairs of a length in bytes and a signed step in lines.
python_position find_line(table_reader& table, unsigned line, int instruction) {
  constexpr unsigned no_line = 128;
  if (instruction < 0) return {known(line), 0, 0, 0, instruction};
  for (std::int64_t end = 0; !table.is_at_end();) {
    end += table.byte();
    const unsigned step = table.byte();
    if (step != no_line) line += step < no_line ? step : step - 256;
    if (std::int64_t{instruction} * 2 < end) return {step == no_line ? 0 : known(line), 0, 0, 0, instruction};
  }
  return {0, 0, 0, 0, instruction};
}

/// The forms of an entry since 3.11, as in CPython's InternalDocs/code_objects.md. Those below `one_line` are
/// short.
enum entry_form : unsigned { one_line = 10, no_columns = 13, long_form = 14, no_location = 15 };

python_position read_entry(table_reader& table, unsigned form, unsigned& line) {
  if (form == no_location) return {};
  if (form == no_columns) {
    line += table.difference();
    return {known(line), known(line)};
  }
  if (form == long_form) {
    line += table.difference();
    return {known(line), known(line + table.number()), known(table.number()), known(table.number())};
  }
  if (form >= one_line) {
    line += form - one_line;
    return {known(line), known(line), known(table.byte() + 1), known(table.byte() + 1)};
  }
  const unsigned columns = table.byte();
  const unsigned column = form * 8 + (columns >> 4 & 7) + 1;
  return {known(line), known(line), known(column), known(column + (columns & 15))};
}

python_position find_range(table_reader& table, unsigned line, int instruction) {
  if (instruction < 0) return {known(line), known(line)};
  for (std::int64_t end = 0; !table.is_at_end();) {
    const unsigned head = table.byte();
    const python_position position = read_entry(table, head >> 3 & 15, line);
    end += (head & 7) + 1;
    if (instruction < end) return position;
  }
  return {};
}

}  // namespace

python_table_entry find_python_position(int minor, std::string_view table, int first_line, int instruction) {
  table_reader reader(table);
  const auto line = static_cast<unsigned>(first_line);
  const python_position position =
      minor == 10 ? find_line(reader, line, instruction) : find_range(reader, line, instruction);
  return {position, reader.used()};
}

}  // namespace library
