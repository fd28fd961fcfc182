// The short forms in which rules and the text renderer name values, tensors and launches.
#pragma once

#include "tensors.hpp"

CUCTX_DETAIL_COLD_BEGIN

// The assumptions that hold by themselves while a watch sees all work.
inline constexpr const char* no_work_beside =
    "no unwrapped work ran at the same time, on another stream or from another thread";
inline constexpr const char* all_work_watched = "the watch saw all work on the stream";
inline constexpr const char* no_unwrapped_twin = "no unwrapped launch had the same kernel and arguments";
inline constexpr const char* no_unwrapped_namesake = "no unwrapped launch had the same kernel";

/// The launch that was checked goes ahead.
inline bool is_warning(const report& r) {
  return r.occasion == occasion::before_launch && r.status.code == 0;
}

/// "embed.cu:41".
inline std::string place(const std::string& file, int line) {
  return line > 0 ? words("{}:{}", base_name(file), line) : base_name(file);
}

/// "(64,1,1)".
inline std::string triple(const std::int64_t (&numbers)[3]) { return "(" + joined(numbers, 3, ",") + ")"; }

inline std::string value_phrase(const named_value& value) {
  switch (value.kind) {
    case named_value::type::boolean: return value.bits != 0 ? "true" : "false";
    case named_value::type::integer: return words("{}", value.integer());
    case named_value::type::unsigned_integer: return words("{}", value.bits);
    case named_value::type::real: return decimal(value.real);
    case named_value::type::pointer: return hex(value.bits);
    case named_value::type::text: return "\"" + value.text + "\"";
    case named_value::type::none: break;
  }
  return "?";
}

inline bool is_labelled(const named_value& v) { return v.kind != named_value::type::text && !v.text.empty(); }

/// "float32[30000, 768]".
inline std::string shape_phrase(const tensor_info& tensor) {
  const int cut = tensor.rank - static_cast<int>(tensor.shape.size());
  return words("{}[{}{}]", name_of(tensor.type), joined(tensor.shape.data(), tensor.shape.size(), ", "),
               cut > 0 ? words(", … {} more", cut) : "");
}

inline std::string stream_phrase(std::uint64_t handle) {
  if (handle == 0) return "an unknown stream";
  if (handle == 1) return "the default stream";
  return handle == 2 ? "the per-thread stream" : "stream " + hex(handle);
}

/// "gather<float> at embed.cu:41".
inline std::string launch_phrase(const launch_info& launch) {
  return launch.file.empty() ? launch.kernel : launch.kernel + " at " + place(launch.file, launch.line);
}

inline const char* memory_phrase(const memory_info& memory) {
  constexpr const char* kinds[] = {"unknown", "null", "device", "managed", "pinned", "host", "unmapped"};
  return memory.freed ? "freed" : kinds[static_cast<int>(memory.kind)];
}

/// "id = 30001, rows = 30000".
inline std::string values_phrase(const std::vector<named_value>& values) {
  std::string out;
  for (const named_value& value : values)
    out += words("{}{} = {}", out.empty() ? "" : ", ", value.name, value_phrase(value));
  return out;
}

CUCTX_DETAIL_COLD_END
