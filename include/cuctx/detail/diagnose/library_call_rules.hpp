// A call of cuBLAS, CUB or the driver that was given what it can't use.
#pragma once

#include "call_rules.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline const argument_info* argument_named(const std::vector<argument_info>& arguments,
                                           std::string_view name) {
  for (const argument_info& argument : arguments) {
    if (argument.value.name == name) return &argument;
  }
  return nullptr;
}

/// A matrix of a gemm or a gemv, as it is stored.
struct blas_matrix {
  /// `which` is 0 for A, 1 for B and 2 for C.
  blas_matrix(const std::vector<argument_info>& arguments, int which)
      : name(1, "ABC"[which]), leading(argument_named(arguments, std::string("ld") + "abc"[which])) {
    operation = argument_named(arguments, which == 0 ? "transa" : which == 1 ? "transb" : "");
    const bool is_gemv = argument_named(arguments, "k") == nullptr;
    const char* sides = is_gemv || which == 2 ? "mn" : which == 0 ? "mk" : "kn";
    const int first = operation != nullptr && operation->value.bits != 0 ? 1 : 0;
    rows = argument_named(arguments, {sides + first, 1});
    columns = argument_named(arguments, {sides + 1 - first, 1});
  }
  bool is_known() const { return leading != nullptr && rows != nullptr && columns != nullptr; }

  std::string name;
  const argument_info* leading;
  const argument_info* operation;
  const argument_info* rows;
  const argument_info* columns;
};

inline std::string setting_phrase(const argument_info& argument) {
  const named_value& value = argument.value;
  return words("{} = {}", value.name, is_labelled(value) ? value.text : value_phrase(value));
}

inline finding blas_argument(const evidence& e) {
  constexpr int invalid_value = 7;
  if (e.status.library != "cublas" || e.status.code != invalid_value || e.blame.verdict != verdict::call)
    return {};
  const std::string_view callee = sole_callee(e.noticed.expression);
  const auto say = [&](const std::string& facts, const std::string& fix) {
    return found(starts_with(callee, e.noticed.function) ? confidence::proven : confidence::likely,
                 "blas-argument", words("In {}, {}.", e.noticed.function, facts), fix);
  };
  // The values are those that the program gave, before they became `int`.
  for (const argument_info& argument : e.noticed.arguments) {
    const named_value& value = argument.value;
    if (value.kind == named_value::type::pointer || starts_with(value.name, "stride") ||
        starts_with(value.name, "workspace"))
      continue;
    if (!is_integer(value)) return {};
    if (value.integer() != static_cast<std::int32_t>(value.bits)) {
      return likely("blas-argument",
                    words("In {}, {} doesn't fit an `int`.", e.noticed.function, setting_phrase(argument)),
                    "Split the work, or call the function's `_64` twin.");
    }
  }
  for (const argument_info& argument : e.noticed.arguments) {
    const std::string& name = argument.value.name;
    if (starts_with(name, "trans") && argument.value.bits > 2)
      return say(setting_phrase(argument) + " is no operation",
                 "Pass CUBLAS_OP_N, CUBLAS_OP_T or CUBLAS_OP_C.");
    if ((name == "m" || name == "n" || name == "k" || name == "batchCount") && argument.value.integer() < 0)
      return say(setting_phrase(argument) + " is negative",
                 "Check how it is computed: an `int` wraps past 2147483647.");
    if (starts_with(name, "inc") && argument.value.bits == 0 && contains(e.noticed.function, "gemv"))
      return say(setting_phrase(argument) + " is no step", "Pass 1 for a contiguous vector.");
  }
  for (int which = 0; which < 3; ++which) {
    const blas_matrix m(e.noticed.arguments, which);
    if (!m.is_known()) continue;
    const bool is_empty = m.rows->value.integer() == 0;
    if (m.leading->value.integer() >= (is_empty ? 1 : m.rows->value.integer())) continue;
    if (is_empty)
      return say(setting_phrase(*m.leading) + " is less than 1",
                 "Pass at least 1, also for an empty matrix.");
    return say(words("{} is less than {}, the rows of {}{}: cuBLAS is column-major",
                     setting_phrase(*m.leading), setting_phrase(*m.rows), m.name,
                     m.operation != nullptr ? " with " + setting_phrase(*m.operation) : ""),
               words("Pass {} = {} for a dense column-major {}. For row-major matrices, compute the "
                     "transposed product: "
                     "swap A with B and m with n, and give each matrix the length of its rows as its leading "
                     "dimension.",
                     m.leading->value.name, m.rows->value.name, m.name));
  }
  return {};
}

/// The size of one element of a `cudaDataType`, or at least 1.
inline std::uint64_t bytes_of_data_type(std::uint64_t type) {
  return type == 1 || type == 4 ? 8 : type == 0 || type == 10 ? 4 : type == 2 || type == 14 ? 2 : 1;
}

inline finding blas_overrun(const suspect_launch& s) {
  const std::vector<argument_info>& arguments = s.launch.arguments;
  for (int which = 0; which < 3 && s.launch.kind == launch_kind::expression && s.address_matters(); ++which) {
    const blas_matrix m(arguments, which);
    const argument_info* data = argument_named(arguments, m.name);
    if (!m.is_known() || data == nullptr || m.columns->value.integer() <= 0 || !is_allocation(data->memory) ||
        !holds(data->memory, data->value.bits))
      continue;
    std::uint64_t elements =
        capped_product(m.leading->value.bits, m.columns->value.bits - 1) + m.rows->value.bits;
    const argument_info* batches = argument_named(arguments, "batchCount");
    const argument_info* stride = argument_named(arguments, "stride" + m.name);
    if (batches != nullptr && stride != nullptr && batches->value.integer() > 0 &&
        stride->value.integer() > 0)
      elements += capped_product(stride->value.bits, batches->value.bits - 1);
    const argument_info* type = argument_named(arguments, m.name + "type");
    const std::uint64_t bytes = capped_product(
        elements, type != nullptr ? bytes_of_data_type(type->value.bits) : data->parameter.bytes);
    const std::uint64_t offset = data->value.bits - data->memory.base;
    if (bytes <= data->memory.bytes - offset) continue;
    return likely("out-of-allocation",
                  words("With {}, {} and {}, {} spans {} bytes from offset {} of an allocation of {} bytes.",
                        setting_phrase(*m.rows), setting_phrase(*m.columns), setting_phrase(*m.leading),
                        m.name, bytes, offset, data->memory.bytes),
                  words("Allocate {} bytes (a size counts bytes, not elements), or correct the sizes.",
                        offset + bytes));
  }
  return {};
}

inline finding short_workspace(const evidence& e) {
  const std::string_view owner = cub_algorithm_in(e.noticed.expression);
  if (cuda_code(e) != cuda_error::invalid_value || e.stale || !e.blame.launches.empty() ||
      !e.noticed.function.empty() || owner.empty())
    return {};
  return found(
      contains(e.noticed.expression, "cub::") ? confidence::likely : confidence::possible, "short-workspace",
      words("CUB's {} gives this error when its temporary storage is smaller than it needs.", owner),
      "Ask for the size with a null storage pointer and all other arguments the same, the number of items "
      "too. Then allocate that many bytes, and pass that size.");
}

inline finding no_context(const evidence& e) {
  if (e.status.library != "driver" || e.status.code != cuda_error::invalid_context || !e.lacks_context)
    return {};
  const std::string_view callee = sole_callee(e.noticed.expression);
  // Those of a context or a stream may have been given a bad one.
  const bool needs_one = starts_with(callee, "cuModule") || starts_with(callee, "cuMemAlloc");
  return found(
      needs_one ? confidence::proven : confidence::likely, "no-context",
      words(
          "This thread has no current context, which {} needs. The runtime gives a thread one by itself; the "
          "driver API doesn't.",
          starts_with(callee, "cu") ? callee : "the call"),
      "Call `cudaSetDevice` in this thread first, or `cuCtxSetCurrent` with the context.");
}

CUCTX_DETAIL_COLD_END
