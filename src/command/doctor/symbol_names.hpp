// Tells from mangled names why a library has nearly the symbol that a file wants.
#pragma once

#include <optional>

#include "loader/process_image.hpp"

namespace command {

/// The name itself, if it isn't mangled.
std::string readable_symbol(std::string_view name);

/// A function or variable of the same name that a loaded file has in another form.
struct twin_symbol {
  std::string library;
  bool differs_by_abi = false;  ///< Only in which `std::string` and `std::list` it uses.
  bool has_new_abi = false;
};

std::optional<twin_symbol> find_twin(const process_image& image, const load_failure& failure);

}  // namespace command
