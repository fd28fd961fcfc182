// From an instruction of a code object to its interned place.
#pragma once

#include <cstdint>
#include <string_view>

#include "python_names.hpp"
#include "python_stack.hpp"

namespace library {

/// What a code object says about its source. The views last as long as its frame is read.
struct python_source {
  std::uintptr_t address;  ///< Never read through: other code may have been there before.
  std::uint32_t version;   ///< No other code object of this interpreter has had it. 0 if there is none.
  python_string file;
  python_string function;
  std::string_view line_table;
  int first_line;
};

/// Null past the cap on memory.
const python_place* find_python_place(int minor, const python_source& source, int instruction) noexcept;

}  // namespace library
