// The types of a kernel's parameters, from its demangled symbol.
#pragma once

#include "../base/source_text.hpp"
#include "../capture/wire.hpp"

CUCTX_DETAIL_COLD_BEGIN

struct typed_parameter {
  parameter_head head{0, 0, item::opaque, dtype::opaque, 0};
  std::size_t elements = 0;    ///< Not 0 for a `std::array` or a `dim3`, whose element `head` describes.
  std::size_t offset = 0;      ///< In a buffer of arguments.
  std::size_t real_bytes = 0;  ///< As the driver has it; 0 if it can't tell.
  bool is_closure = false;
  bool is_dim3 = false;

  /// 0 if the type doesn't tell.
  std::size_t bytes() const {
    return (head.kind == item::pointer  ? 8
            : head.kind != item::opaque ? head.bytes
                                        : 0) *
           (elements != 0 ? elements : 1);
  }
};

inline dtype dtype_called(std::string_view name) {
  struct entry {
    const char* name;
    dtype type;
  };
  // clang-format off
  constexpr entry known[] = {
      {"bool", dtype::boolean}, {"char", dtype::int8}, {"signed char", dtype::int8}, {"unsigned char", dtype::uint8},
      {"short", dtype::int16}, {"unsigned short", dtype::uint16}, {"int", dtype::int32}, {"unsigned int", dtype::uint32},
      {"long", dtype::int64}, {"unsigned long", dtype::uint64}, {"long long", dtype::int64},
      {"unsigned long long", dtype::uint64}, {"float", dtype::float32}, {"double", dtype::float64},
      {"__half", dtype::float16}, {"c10::Half", dtype::float16}, {"cutlass::half_t", dtype::float16},
      {"__nv_bfloat16", dtype::bfloat16}, {"c10::BFloat16", dtype::bfloat16}, {"cutlass::bfloat16_t", dtype::bfloat16},
      {"__nv_fp8_e4m3", dtype::float8_e4m3}, {"c10::Float8_e4m3fn", dtype::float8_e4m3},
      {"__nv_fp8_e5m2", dtype::float8_e5m2}, {"c10::Float8_e5m2", dtype::float8_e5m2},
      {"c10::complex<float>", dtype::complex64}, {"c10::complex<double>", dtype::complex128}};
  // clang-format on
  for (const entry& e : known) {
    if (name == e.name) return e.type;
  }
  return dtype::opaque;
}

inline bool take_suffix(std::string_view& text, std::string_view suffix) {
  if (!ends_with(text, suffix)) return false;
  text = trimmed(text.substr(0, text.size() - suffix.size()));
  return true;
}

inline std::string_view without_qualifiers(std::string_view type) {
  while (take_suffix(type, " const") || take_suffix(type, " volatile") || take_suffix(type, " restrict")) {
  }
  return type;
}

/// The size of CUDA's `float4` and its kin, which is also their alignment; 0 for any other type.
inline std::uint16_t vector_bytes(std::string_view type) {
  const std::size_t count = take_suffix(type, "2") ? 2 : take_suffix(type, "4") ? 4 : 0;
  if (starts_with(type, "u")) type.remove_prefix(1);
  const std::size_t bytes = count * size_of(dtype_called(type == "longlong" ? "long" : type));
  return static_cast<std::uint16_t>(bytes <= 16 ? bytes : 0);
}

inline parameter_head type_called(std::string_view type) {
  type = without_qualifiers(type);
  const bool points = take_suffix(type, "*") || take_suffix(type, "&");
  type = without_qualifiers(type);
  const dtype element = dtype_called(type);
  const auto bytes =
      static_cast<std::uint16_t>(element != dtype::opaque ? size_of(element) : vector_bytes(type));
  const item kind = points                                                   ? item::pointer
                    : element == dtype::boolean                              ? item::boolean
                    : element >= dtype::int8 && element <= dtype::int64      ? item::integer
                    : element >= dtype::uint8 && element <= dtype::uint64    ? item::unsigned_integer
                    : element >= dtype::float16 && element <= dtype::float32 ? item::float32
                    : element == dtype::float64                              ? item::float64
                                                                             : item::opaque;
  return {bytes, bytes, kind, element, 0};
}

/// PyTorch passes the addresses of an elementwise kernel's tensors in an array.
inline typed_parameter parameter_called(std::string_view type) {
  const std::size_t comma = type.rfind(", ");
  if (starts_with(type, "std::array<") && comma != std::string_view::npos) {
    std::string_view rest = type.substr(comma + 2);
    const int count = take_number(rest);
    const parameter_head element = type_called(type.substr(11, comma - 11));
    if (rest == "ul>" && count > 0 && count <= 16 && element.kind != item::opaque)
      return {element, static_cast<std::size_t>(count), 0};
  }
  if (without_qualifiers(type) == "dim3") return {type_called("unsigned int"), 3, 0, 0, false, true};
  return {type_called(type), 0, 0, 0, ends_with(type, "}") || contains(type, "_wrapper_t<")};
}

/// False if the name has no list of parameters that can be trusted. Numba's names list the Python function's.
inline bool read_parameters(std::string_view name, std::vector<typed_parameter>& parameters) {
  if (name.empty() || name.back() != ')' || contains(name, "[abi:v")) return false;
  std::size_t end = name.size() - 1;
  int depth = 0;
  for (std::size_t at = end; at-- > 0;) {
    const char c = name[at];
    if (depth == 0 && (c == ',' || c == '(')) {
      // An empty pack leaves its comma.
      const std::string_view type = trimmed(name.substr(at + 1, end - at - 1));
      if (!type.empty()) parameters.insert(parameters.begin(), parameter_called(type));
      if (c == '(') return true;
      end = at;
    }
    depth += contains(")>]}", {&c, 1}) ? 1 : contains("(<[{", {&c, 1}) ? -1 : 0;
  }
  return false;
}

CUCTX_DETAIL_COLD_END
