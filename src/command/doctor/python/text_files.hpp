// Reads the small files that describe a Python environment.
#pragma once

#include <cuctx/detail/base/source_text.hpp>
#include <cuctx/detail/collect/elf.hpp>

namespace command {

inline bool is_folder(const std::string& path) {
  return !path.empty() && cuctx::detail::platform::exists(path + "/.");
}

/// With the link at its end kept, since that is how Python knows a package or a virtual environment.
inline std::string absolute(std::string path) {
  using namespace cuctx::detail;
  while (path.size() > 1 && path.back() == '/') path.pop_back();
  const std::string name = base_name(path);
  return name == "." || name == ".." || name.empty() ? platform::real_path(path)
                                                     : platform::real_path(folder_of(path)) + "/" + name;
}

/// Up to 16 MiB of a regular file, without a byte-order mark.
inline std::string text_of(const std::string& path) {
  const cuctx::detail::platform::input_file file(path);
  const std::string text = cuctx::detail::byte_range(file).text(0, 16 << 20);
  return text.substr(cuctx::detail::starts_with(text, "\xef\xbb\xbf") ? 3 : 0);
}

/// The first text in quotes after `marker`.
inline std::string quoted_after(std::string_view text, std::string_view marker) {
  const std::string_view rest = cuctx::detail::text_after(text, marker);
  const std::size_t open = rest.find_first_of("'\"");
  if (open == std::string_view::npos) return {};
  return std::string(rest.substr(open + 1, rest.find(rest[open], open + 1) - open - 1));
}

/// The value of the first line such as `name = value` or `name: type = 'value'`, in any letter case.
inline std::string value_in(const std::string& text, const std::string& name) {
  using namespace cuctx::detail;
  for (const std::string& line : split(text, '\n')) {
    const std::size_t equals = line.find('=');
    if (equals == std::string::npos ||
        lower_case(trimmed(line.substr(0, line.find_first_of(":=")))) != lower_case(name))
      continue;
    const std::string_view value = trimmed(std::string_view(line).substr(equals + 1));
    return starts_with(value, "'") || starts_with(value, "\"") ? quoted_after(value, "") : std::string(value);
  }
  return {};
}

}  // namespace command
