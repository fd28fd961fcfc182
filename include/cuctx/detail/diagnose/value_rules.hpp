// An argument whose type, layout or values aren't what the kernel takes.
#pragma once

#include "rule.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Plain code also passes bytes, and the bits of numbers as integers. A framework's tensor that is an
/// argument must match, as the framework's own accessors demand; a raw pointer to it has been cast on
/// purpose.
inline bool suits_parameter(const operand& o, dtype read) {
  const dtype type = o.tensor->type;
  if (may_be_read_as(type, read)) return true;
  const bool cast = o.argument->tensor < 0;
  if (o.tensor->from_framework && !cast) return false;
  if (read == dtype::int8 || read == dtype::uint8 || read == part_of(type)) return true;
  // A workspace holds anything, but an image of bytes isn't one of floats.
  if (type == dtype::int8 || type == dtype::uint8) return cast || o.tensor->rank <= 1 || is_integer(read);
  if (!is_integer(read)) return false;
  // Indices of another width are the commonest mismatch.
  if (is_integer(type)) return size_of(type) == size_of(read);
  return size_of(type) <= size_of(read) && (cast || is_unsigned(read) || size_of(read) <= 2);
}

inline finding dtype_mismatch(const suspect_launch& s, const operand& o) {
  if (o.tensor == nullptr || o.argument == nullptr) return {};
  const dtype read = o.argument->parameter.element;
  if (suits_parameter(o, read)) return {};
  // A scope may hold two views of one buffer.
  for (const operand& other : s.operands) {
    if (o.link != operand::tie::argument && other.argument == o.argument && other.tensor != nullptr &&
        suits_parameter(other, read))
      return {};
  }
  return found(s.weigh(confidence::proven, &o), "dtype-mismatch",
               words("{} is passed to a parameter that points to {}.", operand_phrase(o), name_of(read)),
               words("Convert it to {} (in PyTorch, `.to(torch.{})`), or launch the kernel for {}.",
                     name_of(read), name_of(read), name_of(o.tensor->type)));
}

inline std::string alignment_advice(std::uint64_t bytes) {
  return words(
      "Start the slice at a multiple of {} bytes or copy it (in PyTorch, `.clone()`), or use narrower loads "
      "when `reinterpret_cast<uintptr_t>(p) % {} != 0`.",
      bytes, bytes);
}

inline finding misaligned_rows(confidence level, const operand& o, int dimension, std::uint64_t alignment,
                               const char* why) {
  const std::int64_t stride = o.tensor->strides[static_cast<std::size_t>(dimension)];
  return found(
      level, "misaligned-pointer",
      words("Dimension {} of {} has stride {}: {} bytes, which is no multiple of {}, {}.", dimension,
            operand_phrase(o), stride, capped_product(magnitude(stride), o.tensor->element_bytes), alignment,
            why),
      words("Pad the rows to a multiple of {} bytes, or use narrower loads when the stride isn't one.",
            alignment));
}

// Kernels often load 16 bytes at a time through a pointer to their element type.
inline finding misaligned_pointer(const suspect_launch& s, const operand& o) {
  if (o.empty() || s.copies() || o.address < null_bytes || o.address >> 56U != 0 ||
      (!s.checking() && cuda_code(s.e) != cuda_error::misaligned_address))
    return {};
  const std::uint64_t declared = o.tensor != nullptr ? o.tensor->must_align_to : 0;
  // The alignment of an accessor or an mdspan isn't that of its elements.
  const bool is_pointer =
      o.argument != nullptr && o.argument->parameter.kind == parameter_info::type::pointer;
  const std::uint64_t by_type = is_pointer ? o.argument->parameter.alignment : 0;
  const auto say = [&](confidence level, std::uint64_t alignment, const char* why) {
    return found(s.weigh(level, &o), "misaligned-pointer",
                 words("{} is at {}, {} bytes past a multiple of {}, {}.", operand_phrase(o), hex(o.address),
                       o.address % alignment, alignment, why),
                 alignment_advice(alignment));
  };
  if (declared != 0 && o.address % declared != 0)
    return say(confidence::proven, declared, "to which it is declared aligned");
  if (const int d = declared != 0 ? misaligned_dimension(*o.tensor, declared, false) : -1; d >= 0)
    return misaligned_rows(s.weigh(confidence::proven, &o), o, d, declared,
                           "to which it is declared aligned");
  if (by_type != 0 && o.address % by_type != 0)
    return say(confidence::likely, by_type, "which the parameter's type needs");
  if (!s.checking() && o.address % 16 != 0) return say(confidence::likely, 16, "which a vector load needs");
  // Without a declaration, only a row that is long enough for such a load is suspect.
  const std::uint64_t wanted = declared != 0 ? declared : 16;
  const int d = !s.checking() && o.tensor != nullptr ? misaligned_dimension(*o.tensor, wanted, true) : -1;
  if (d < 0 || (declared == 0 &&
                magnitude(o.tensor->strides[static_cast<std::size_t>(d)]) * o.tensor->element_bytes < 16))
    return {};
  return misaligned_rows(s.weigh(declared != 0 ? confidence::likely : confidence::possible, &o), o, d, wanted,
                         "which a vector load needs");
}

inline bool receives_strides(const launch_info& launch, const tensor_info& tensor) {
  for (const argument_info& argument : launch.arguments) {
    if (contains(argument.value.name, "stride")) return true;
    for (const std::int64_t stride : tensor.strides) {
      if (stride == 0 && is_integer(argument.value) && argument.value.bits == 0) return true;
    }
  }
  return false;
}

inline finding not_contiguous(const suspect_launch& s, const operand& o) {
  if (o.tensor == nullptr || is_contiguous(*o.tensor) || !s.address_matters()) return {};
  const tensor_info& tensor = *o.tensor;
  std::string facts = words("{} has strides [{}]", operand_phrase(o),
                            joined(tensor.strides.data(), tensor.strides.size(), ", "));
  const char* fix =
      "Pass a contiguous copy (in PyTorch, `.contiguous()`), or pass the strides and index with them.";
  if (tensor.must_be_contiguous)
    return found(s.weigh(confidence::proven, &o), "not-contiguous", facts + ", and is declared contiguous.",
                 fix);
  if (s.checking() || receives_strides(s.launch, tensor)) return {};
  const std::uint64_t dense = capped_product(element_count(tensor), tensor.element_bytes);
  const bool overruns = dense != 0 && is_allocation(tensor.memory) && holds(tensor.memory, o.address) &&
                        !holds(tensor.memory, o.address + dense - 1);
  if (overruns)
    facts += words(". Read as if contiguous, it would span {} bytes and leave its allocation of {}", dense,
                   tensor.memory.bytes);
  return found(s.weigh(overruns ? confidence::likely : confidence::possible, &o), "not-contiguous",
               facts + ".", fix);
}

inline std::string bad_element_phrase(const operand& o) {
  const bad_element& bad = *o.tensor->bad;
  return words("{}[{}] is {}", o.name(), joined(bad.position.data(), bad.position.size(), ", "),
               value_phrase(bad.value));
}

// A dead context can't be read, so after a fault the values are beyond reach.
inline finding index_out_of_range(const suspect_launch& s, const operand& o) {
  if (o.tensor == nullptr || !o.tensor->indices_below || !is_integer(o.tensor->type) || o.empty()) return {};
  const std::int64_t bound = *o.tensor->indices_below;
  const std::int64_t low = o.tensor->indices_from;
  const std::vector<std::int64_t>& ignored = o.tensor->ignored;
  const std::string others = ignored.empty() ? "" : ", or " + joined(ignored.data(), ignored.size(), " or ");
  if (o.tensor->bad) {
    const std::int64_t bad = o.tensor->bad->value.integer();
    return found(
        s.weigh(confidence::proven, &o), "index-out-of-range",
        words("{}, and {} is declared to hold indices from {} to below {}{}.", bad_element_phrase(o),
              o.name(), low, bound, others),
        words("Fix whatever made that index: the table may be too small for it, or a padding value "
              "may need masking. Valid ones are in [{}, {}).{}",
              low, bound, bad < 0 ? words(" If the kernel skips it, declare `.ignoring({})`.", bad) : ""));
  }
  const bool scanned = s.launch.launch_mode == mode::sync && !s.launch.captured();
  if (s.checking() || scanned || s.e.assertion ||
      (!s.address_matters() && cuda_code(s.e) != cuda_error::assertion))
    return {};
  return possible("index-out-of-range",
                  words("{} is declared to hold indices {}below {}{}, and its values were not scanned.",
                        operand_phrase(o), low != 0 ? words("from {} to ", low) : "", bound, others),
                  "Run again with CUCTX_MODE=sync, which scans them before each launch.");
}

inline finding non_finite(const suspect_launch& s, const operand& o) {
  if (o.tensor == nullptr || !o.tensor->bad || is_integer(o.tensor->type)) return {};
  return found(s.weigh(confidence::proven, &o), "non-finite",
               words("{}, and {} is declared finite.", bad_element_phrase(o), o.name()),
               "The work that wrote it is at fault: declare the inputs of earlier launches `.finite()` to "
               "find the first.");
}

// A small negative number passed to an unsigned parameter is a mask or a sentinel. A number that only
// needs the sign bit is a bit pattern if it is written as one, or if its parameter is too small for a count.
inline finding narrowed_argument(const suspect_launch& s) {
  for (const argument_info& argument : s.launch.arguments) {
    const parameter_info& parameter = argument.parameter;
    if (!is_integer(argument.value) || !is_integer(parameter.element) ||
        parameter.kind == parameter_info::type::pointer)
      continue;
    if (argument.given_bytes <= parameter.bytes || parameter.bytes == 0 || parameter.bytes >= 8) continue;
    const std::int64_t half = std::int64_t{1} << (8 * parameter.bytes - 1);
    const std::int64_t given = argument.value.integer();
    const bool is_signed = parameter.kind == parameter_info::type::integer;
    const bool is_pattern = parameter.bytes < 4 || starts_with(argument.value.name, "0x");
    if (given >= -half && given < (is_signed && !is_pattern ? half : 2 * half)) continue;
    const std::int64_t low = given & (2 * half - 1);
    return likely("narrowed-argument",
                  words("argument {} is {}, and its {} parameter receives {}.", argument.value.name,
                        value_phrase(argument.value), name_of(parameter.element),
                        is_signed && low >= half ? low - 2 * half : low),
                  "Make the parameter an `int64_t`, and the indices that are computed from it too.");
  }
  return {};
}

CUCTX_DETAIL_COLD_END
