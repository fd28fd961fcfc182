#include "argument_names.hpp"

#include <algorithm>
#include <cuctx/detail/base/source_text.hpp>

using namespace cuctx::detail;

namespace {

constexpr std::size_t nowhere = std::string_view::npos;

/// On one line, with no comments.
std::string as_one_line(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    const bool is_comment = starts_with(rest, "//") || starts_with(rest, "/*");
    if (is_comment)
      at += rest[1] == '/' ? std::min(rest.find('\n'), rest.size())
                           : std::min(rest.find("*/"), rest.size()) + 1;
    if (!is_comment && !contains(" \t\r\n\\", rest.substr(0, 1))) {
      out += rest[0];
    } else if (!ends_with(out, " ")) {
      out += ' ';
    }
  }
  return out;
}

/// What stands between the parentheses of the one launch that spans `line`; else nothing.
std::string arguments_at(std::string_view source, int line) {
  std::size_t start = 0;
  for (int number = 1; number < line && start != nowhere; ++number) {
    start = source.find('\n', start);
    if (start != nowhere) ++start;
  }
  const std::size_t end = source.find('\n', start);
  std::string found;
  int count = 0;
  for (std::size_t at = source.find("<<<"); at != nowhere; at = source.find("<<<", at + 3)) {
    // The kernel's name may have the line before to itself.
    const std::size_t name = source.substr(0, at).find_last_not_of(" \t\r\n");
    if (name == nowhere || name > end) break;
    const std::size_t open = source.find('(', source.find(">>>", at));
    const std::size_t close = closing_parenthesis(source, open);
    if (close == nowhere || close < start) continue;
    found = as_one_line(source.substr(open + 1, close - open - 1));
    ++count;
  }
  return count == 1 ? found : "";
}

}  // namespace

void library::name_arguments(std::string_view source, int line, cuctx::launch_info& launch) {
  if (launch.arguments.empty() || launch.arguments_cut != 0) return;
  const std::string list = arguments_at(source, line);
  const std::vector<std::string_view> names =
      names_of_values(list, static_cast<std::size_t>(launch.arguments.back().place) + 1);
  for (cuctx::argument_info& argument : launch.arguments) {
    std::string& name = argument.value.name;
    const auto place = static_cast<std::size_t>(argument.place);
    if (place < names.size() && starts_with(name, "#")) name.replace(0, name.find('.'), names[place]);
  }
}
