#include "scan_plan.hpp"

#include <algorithm>
#include <cuctx/detail/model/tensors.hpp>

using namespace cuctx::detail;
using cuctx::dtype;
using library::scan_plan;
using library::scan_recipe;

namespace {

/// The bits of 1.0; 0 for an integer type.
std::int64_t bits_of_one(dtype type) {
  switch (type) {
    case dtype::float16: return 0x3c00;
    case dtype::bfloat16: return 0x3f80;
    case dtype::float32: return 0x3f800000;
    case dtype::float64: return 0x3ff0000000000000;
    default: return 0;
  }
}

/// Dimensions that repeat one element are left out. False if too many remain.
bool add_dimension(scan_plan& plan, std::int64_t size, std::int64_t stride) {
  const std::uint64_t bytes = size_of(plan.type);
  if (size < 1 || size > INT32_MAX || stride < 0 || stride > INT32_MAX || bytes == 0 ||
      magnitude(stride) % bytes != 0)
    return false;
  if (size == 1 || stride == 0) return true;
  std::uint32_t* free = std::find(std::begin(plan.sizes), std::end(plan.sizes), 1U);
  if (free == std::end(plan.sizes) || plan.count > UINT32_MAX) return false;
  *free = static_cast<std::uint32_t>(size);
  plan.strides[free - plan.sizes] = magnitude(stride);
  plan.count *= magnitude(size);
  plan.span += magnitude((size - 1) * stride);
  return true;
}

}  // namespace

/// Reads nothing outside a parameter.
class scan_recipe::reader {
 public:
  reader(const scan_recipe& recipe, void** arguments, std::int64_t grid)
      : recipe_(recipe), arguments_(arguments), grid_(grid) {}

  bool has_failed = false;

  std::int64_t at(std::size_t place, std::size_t offset, std::size_t bytes) {
    has_failed = has_failed || place >= recipe_.parameter_bytes_.size() || bytes == 0 || bytes > 8 ||
                 offset + bytes > recipe_.parameter_bytes_[place] || arguments_[place] == nullptr;
    if (has_failed) return 0;
    std::uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const char*>(arguments_[place]) + offset, bytes);
    const std::uint64_t sign = std::uint64_t{1} << (8 * bytes - 1);
    return static_cast<std::int64_t>((bits ^ sign) - sign);
  }

  /// `skip` is added to each offset.
  std::int64_t value(const formula& terms, std::int64_t if_absent = 0, std::size_t skip = 0) {
    std::int64_t result = terms.empty() ? if_absent : 1;
    for (const term& t : terms) {
      const std::int64_t next = t.is == term::kind::parameter ? at(t.place, t.offset + skip, t.bytes)
                                : t.is == term::kind::grid    ? grid_
                                                              : static_cast<std::int64_t>(t.place);
      has_failed = has_failed || (t.divides ? next <= 0 : __builtin_mul_overflow(result, next, &result));
      if (has_failed) return 0;
      if (t.divides) result /= next;
    }
    return result;
  }

 private:
  const scan_recipe& recipe_;
  void** arguments_;
  std::int64_t grid_;
};

scan_recipe::formula scan_recipe::parse(std::string_view text) const {
  formula terms;
  const auto take = [&](std::string_view prefix) {
    const bool is_there = starts_with(text, prefix);
    if (is_there) text.remove_prefix(prefix.size());
    return is_there;
  };
  const auto number = [&] { return static_cast<std::size_t>(take_number(text)); };
  for (bool divides = false; !text.empty() && (terms.empty() || (divides = take("/")) || take("*"));) {
    term& t = terms.emplace_back();
    t.divides = divides;
    t.is = take("grid") ? term::kind::grid : take("#") ? term::kind::parameter : term::kind::literal;
    if (t.is == term::kind::grid) continue;
    t.place = number();
    if (t.is == term::kind::literal || t.place >= parameter_bytes_.size()) continue;
    const bool is_part = take("+");
    t.offset = is_part ? number() : 0;
    t.bytes = take(":") ? number() : is_part ? 8 : parameter_bytes_[t.place];
  }
  return terms;
}

std::vector<scan_recipe::formula> scan_recipe::parse_list(std::string_view text) const {
  std::vector<formula> all;
  for (const std::string& part : split(text, ' ')) {
    if (!part.empty()) all.push_back(parse(part));
  }
  return all;
}

std::vector<scan_recipe> scan_recipe::all_for(const launched_kernel& kernel) {
  std::vector<scan_recipe> recipes;
  if (!starts_with(kernel.kernel->name, "at::native::")) return recipes;
  const std::string name = platform::demangled(kernel.kernel->symbol.c_str());
  for (const entry* section : entries_of("scan")) {
    if (!section->admits("kernel", name)) continue;
    scan_recipe r;
    r.source_ = section;
    for (std::size_t offset = 0, bytes = 0; kernel.find_parameter(r.parameter_bytes_.size(), offset, bytes);)
      r.parameter_bytes_.push_back(bytes);
    const std::vector<std::string> expected = split((*section)["parameters"], ' ');
    if (!std::equal(expected.begin(), expected.end(), r.parameter_bytes_.begin(), r.parameter_bytes_.end(),
                    [](const std::string& text, std::size_t bytes) {
                      return text == "*" || text == words("{}", bytes);
                    }))
      continue;
    for (const dtype type : {dtype::int32, dtype::int64, dtype::uint8, dtype::float16, dtype::bfloat16,
                             dtype::float32, dtype::float64}) {
      if (!(*section)[name_of(type)].empty() && section->admits(name_of(type), name)) r.type_ = type;
    }
    if (r.type_ == dtype::opaque) continue;
    r.values_ = r.parse((*section)["values"]);
    r.below_ = r.parse((*section)["below"]);
    r.wraps_ = r.parse((*section)["wraps"]);
    r.ignored_ = r.parse((*section)["ignored"]);
    r.tensors_ = r.parse((*section)["tensors"]);
    r.operands_ = r.parse((*section)["iterator"]);
    r.sizes_ = r.parse_list((*section)["sizes"]);
    r.strides_ = r.parse_list((*section)["strides"]);
    recipes.push_back(std::move(r));
  }
  return recipes;
}

/// The closure begins with an `OffsetCalculator`, whose last operand is the index. Its sizes must make up the
/// kernel's first argument.
bool scan_recipe::read_iterator(reader& in, scan_plan& into) const {
  constexpr std::size_t room = 25, divider_bytes = 12, strides_at = 4 + room * divider_bytes;
  const std::size_t closure = values_[0].place;
  const auto operands = static_cast<std::size_t>(in.value(operands_));
  const auto dimensions = static_cast<std::size_t>(in.at(closure, 0, 4));
  if (dimensions > room) return false;
  std::uint64_t total = 1;
  for (std::size_t d = 0; d < dimensions; ++d) {
    const std::int64_t size = in.at(closure, 4 + d * divider_bytes, 4);
    if (!add_dimension(into, size, in.at(closure, strides_at + (d * operands + operands - 1) * 4, 4)))
      return false;
    total = capped_product(total, magnitude(size));
  }
  // The iterator may have reordered the dimensions.
  const std::uint64_t* end =
      into.strides + (std::find(std::begin(into.sizes), std::end(into.sizes), 1U) - into.sizes);
  into.has_positions = std::is_sorted(std::cbegin(into.strides), end);
  return total == magnitude(in.at(0, 0, parameter_bytes_[0]));
}

bool scan_recipe::plan(void** arguments, std::int64_t grid, std::uint32_t tensor, scan_plan& into) const {
  reader in(*this, arguments, grid);
  const std::int64_t tensors = in.value(tensors_, 1);
  const auto bytes = static_cast<std::int64_t>(size_of(type_));
  if (tensor >= tensors || bytes == 0) return false;
  const std::size_t skip = std::size_t{8} * tensor;
  into = {source_,
          type_,
          static_cast<std::uint64_t>(in.value(values_, 0, skip)),
          {1, 1, 1, 1},
          {},
          1,
          magnitude(bytes),
          0,
          bits_of_one(type_),
          0,
          true,
          tensor,
          static_cast<std::uint32_t>(tensors)};
  if (!operands_.empty() && !read_iterator(in, into)) return false;
  for (std::size_t d = 0; d < sizes_.size(); ++d) {
    const std::int64_t stride = d < strides_.size() ? in.value(strides_[d]) : 1;
    if (stride < 0 || stride > INT32_MAX || !add_dimension(into, in.value(sizes_[d]), stride * bytes))
      return false;
  }
  if (into.most != 0) {
    into.ignored = static_cast<std::int64_t>(~std::uint64_t{0} << (8 * magnitude(bytes) - 1));  // -0.0
  } else {
    const std::int64_t bound = in.value(below_, 0, skip);
    if (bound <= 0) return false;
    into.least = in.value(wraps_) != 0 ? -bound : 0;
    into.most = bound - 1;
    into.ignored = in.value(ignored_);
  }
  return !in.has_failed && into.address % magnitude(bytes) == 0;
}
