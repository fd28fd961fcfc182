// The text of a line of source.
#pragma once

#include "../../base/source_text.hpp"
#include "../../model/data.hpp"
#include "lines.hpp"

CUCTX_DETAIL_COLD_BEGIN

constexpr std::uint64_t most_source_bytes = 16U << 20U;

/// Without its indentation, and cut to 120 bytes. Empty past the end.
inline std::string source_line(std::string_view text, int line) {
  if (starts_with(text, "\xef\xbb\xbf")) text.remove_prefix(3);
  for (; line > 1; --line) {
    const std::size_t end = text.find_first_of("\r\n");
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + (text.substr(end, 2) == "\r\n" ? 2 : 1));
  }
  return shortened(std::string(trimmed(text.substr(0, text.find_first_of("\r\n")))), 120);
}

/// A header of CUDA's or a module of Triton's, such as the one with `atomicAdd`.
inline bool is_of_toolkit(const std::string& file) {
  std::string folder = folder_of(file);
  for (int level = 0; level < 8; ++level, folder = folder_of(folder)) {
    if (base_name(folder) == "include" && platform::exists(folder + "/cuda_runtime.h")) return true;
  }
  return contains(file, "/triton/language/");
}

/// Nothing if the file isn't the one that was compiled: its size differs or, where the compiler gave none, it
/// was written after `known_since`.
inline std::string text_of(const source_line_at& place, std::int64_t known_since) {
  const platform::input_file file(place.file);
  const bool is_same =
      place.file_bytes != 0 ? file.size() == place.file_bytes : file.changed() <= known_since;
  return is_same && file.size() <= most_source_bytes
             ? source_line(byte_range(file).text(0, file.size()), place.line)
             : "";
}

CUCTX_DETAIL_COLD_END
