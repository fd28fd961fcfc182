// Whether a recorded launch is the one in the dump.
#pragma once

#include "../../base/source_text.hpp"
#include "../../model/dumped_fault.hpp"
#include "../../model/inquiry.hpp"
#include "../../model/operands.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// `symbol` is empty if only the launch's text names its kernel. One from a stub is mangled even if the
/// kernel is `extern "C"`.
inline dump_match match_kernel(const dumped_fault& fault, std::string_view symbol,
                               const launch_info& launch) {
  if (symbol.empty()) return dump_match::unknown;
  if (symbol == fault.symbol) return dump_match::kernel;
  const bool are_mangled = starts_with(symbol, "_Z") && starts_with(fault.symbol, "_Z");
  if (launch.kernel == fault.site.kernel) return are_mangled ? dump_match::unknown : dump_match::kernel;
  return are_mangled || bare_name(launch.kernel) != bare_name(fault.site.kernel) ? dump_match::ruled_out
                                                                                 : dump_match::unknown;
}

/// The bits that the kernel received for an argument, where no conversion can have changed them.
inline std::optional<std::uint64_t> bits_passed(const argument_info& argument, std::uint32_t bytes) {
  const parameter_info::type declared = argument.parameter.kind;
  const double real = argument.value.real;
  if (declared == parameter_info::type::real && argument.value.kind == named_value::type::real &&
      argument.parameter.element == (bytes == 4 ? dtype::float32 : dtype::float64)) {
    const auto narrow = static_cast<float>(real);
    std::uint64_t bits = 0;
    std::memcpy(&bits, bytes == 4 ? static_cast<const void*>(&narrow) : &real, bytes);
    // NaN has many forms, and a report has any number but a `double` in its shortest decimal form.
    const bool is_exact =
        argument.given_bytes == 8 || (bytes == 4 && (argument.given_bytes == 4 || argument.given_bytes == 0));
    const double size = real < 0 ? -real : real;
    if (is_exact && (size == 0 || (size > 1e-20 && size < 3e38))) return bits;
  }
  const bool is_pointer = declared == parameter_info::type::pointer &&
                          argument.value.kind == named_value::type::pointer && bytes == 8;
  const bool is_number =
      (declared == parameter_info::type::integer || declared == parameter_info::type::unsigned_integer) &&
      is_integer(argument.value) && is_integer(argument.parameter.element) &&
      bytes == argument.parameter.bytes;
  if (!is_pointer && !is_number) return {};
  return bytes == 8 ? argument.value.bits : argument.value.bits & ((std::uint64_t{1} << 8 * bytes) - 1);
}

/// `is_literal`: a watch copied the arguments from the launch's bytes, fields too.
inline dump_match match_arguments(const dumped_fault& fault, const launch_info& launch, bool is_literal) {
  std::size_t compared_bytes = 0;
  std::size_t field = 0;
  for (const argument_info& argument : launch.arguments) {
    const bool follows = &argument != launch.arguments.data() && (&argument)[-1].place == argument.place;
    field = follows ? field + 1 : 0;
    for (const dumped_parameter& given : fault.parameters) {
      if (given.place != argument.place || (argument.is_field && !is_literal)) continue;
      // The only fields that a watch knows are the elements of an array.
      const std::size_t bytes = argument.is_field ? 8 : given.bytes.size();
      const bool is_pointer = argument.value.kind == named_value::type::pointer;
      if (bytes == 0 || bytes > 8 || (argument.is_field && !is_pointer) ||
          8 * field + bytes > given.bytes.size())
        continue;
      const std::optional<std::uint64_t> passed =
          is_literal && is_pointer && bytes == 8 ? argument.value.bits
                                                 : bits_passed(argument, static_cast<std::uint32_t>(bytes));
      if (!passed) continue;
      std::uint64_t received = 0;
      std::memcpy(&received, given.bytes.data() + 8 * field, bytes);
      if (received != *passed) return dump_match::ruled_out;
      compared_bytes += bytes;
    }
  }
  std::size_t all_bytes = 0;
  for (const dumped_parameter& given : fault.parameters) all_bytes += given.bytes.size();
  return all_bytes != 0 && compared_bytes == all_bytes ? dump_match::arguments : dump_match::kernel;
}

inline dump_match match_launch(const dumped_fault& fault, const observed_launch& seen,
                               std::string_view symbol, const launch_info& launch) {
  // A kernel that a kernel launched has no record, and its parent may be any.
  if (fault.symbol.empty() || fault.may_be_from_device || seen.kind != launch_kind::kernel ||
      seen.edited == still_open)
    return dump_match::unknown;
  const dump_match by_name = match_kernel(fault, symbol, launch);
  if (!fault.knows_launch || by_name == dump_match::ruled_out) return by_name;
  if (seen.blocks != 0 && seen.shape != shape_digest(fault.grid, fault.block)) return dump_match::ruled_out;
  return by_name == dump_match::kernel ? match_arguments(fault, launch, seen.watched) : by_name;
}

/// CUDA may copy with a kernel of its own, but a kernel that the program has launched is no copy's. An
/// expression may launch any kernel, unless a watch has recorded each of its launches.
inline void rule_out_other_kinds(observed_history& seen, bool is_watched) {
  bool any_fits = false;
  for (const observed_stream& stream : seen.streams) {
    for (const observed_launch& launch : stream.launches) any_fits = any_fits || launch.fits_dump();
  }
  for (observed_stream& stream : seen.streams) {
    for (observed_launch& launch : stream.launches) {
      const bool is_wrapper = launch.kind == launch_kind::expression && !launch.watched && stream.graph == 0;
      if (any_fits && (launch.kind == launch_kind::copy || (is_wrapper && is_watched)))
        launch.in_dump = dump_match::ruled_out;
    }
  }
}

CUCTX_DETAIL_COLD_END
