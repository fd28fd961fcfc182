// From an instruction to its position in the source, by a code object's co_linetable.
#pragma once

#include <cstddef>
#include <string_view>

namespace library {

/// What is unknown is 0. Columns count from 1.
struct python_position {
  int line = 0;
  int end_line = 0;
  int column = 0;
  int end_column = 0;
  int instruction = 0;  ///< Only in 3.10, which has no columns to tell the calls of a line apart.

  bool operator==(const python_position& other) const {
    return line == other.line && end_line == other.end_line && column == other.column &&
           end_column == other.end_column && instruction == other.instruction;
  }
};

struct python_table_entry {
  python_position position;
  std::size_t table_bytes;  ///< The position depends on no more of the table than this.
};

/// `instruction` counts units of two bytes. The table may hold anything: a program can replace it.
python_table_entry find_python_position(int minor, std::string_view table, int first_line, int instruction);

}  // namespace library
