// Reads from a launch's arguments which values its kernel will check.
#pragma once

#include <cuctx/detail/entry/watch/launched_kernels.hpp>
#include <vector>

#include "knowledge.hpp"

namespace library {

/// A tensor, and the range of its legal values. Reals are compared by their bits.
struct scan_plan {
  static constexpr std::size_t most_dimensions = 4;

  const entry* source;
  cuctx::dtype type;
  std::uint64_t address;
  std::uint32_t sizes[most_dimensions];    ///< Innermost first.
  std::uint64_t strides[most_dimensions];  ///< In bytes.
  std::uint64_t count;
  std::uint64_t span;  ///< The bytes from `address` to the end of the last element.
  std::int64_t least, most, ignored;
  bool has_positions;             ///< Whether the elements are walked in the tensor's own order.
  std::uint32_t tensor, tensors;  ///< Its place among the index tensors of the launch, and their number.
};

/// A `[scan]` section, as it applies to one kernel.
class scan_recipe {
 public:
  /// One for each section that knows the kernel, with the sizes that its parameters have.
  static std::vector<scan_recipe> all_for(const cuctx::detail::launched_kernel& kernel);

  /// False past the launch's last tensor, or if the arguments aren't what the section expects.
  bool plan(void** arguments, std::int64_t grid, std::uint32_t tensor, scan_plan& into) const;

 private:
  /// A literal, the grid's size or a part of a parameter, and how it joins the terms before it.
  struct term {
    enum class kind : std::uint8_t { literal, grid, parameter } is = kind::literal;
    bool divides = false;
    std::size_t place = 0, offset = 0, bytes = 0;
  };
  using formula = std::vector<term>;
  class reader;

  formula parse(std::string_view text) const;
  std::vector<formula> parse_list(std::string_view text) const;
  bool read_iterator(reader& in, scan_plan& into) const;

  const entry* source_ = nullptr;
  cuctx::dtype type_ = cuctx::dtype::opaque;
  std::vector<std::size_t> parameter_bytes_;
  formula values_, below_, wraps_, ignored_, tensors_, operands_;
  std::vector<formula> sizes_, strides_;
};

}  // namespace library
