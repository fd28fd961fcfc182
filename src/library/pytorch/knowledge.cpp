#include "knowledge.hpp"

#include <cuctx/detail/base/source_text.hpp>
#include <cuctx/detail/record/settings.hpp>

#include "../embedded.hpp"

using namespace cuctx::detail;
using library::entry;

namespace {

std::vector<entry> parse(std::string_view text) {
  std::vector<entry> entries;
  for (const std::string& line : split(text, '\n')) {
    const std::string_view content = trimmed(line);
    if (content.empty() || line[0] == '#') continue;
    if (line[0] == '[') {
      entries.push_back({std::string(content.substr(1, content.size() - 2)), {}});
    } else if (line[0] == ' ') {
      entries.back().values.back().second.append(" ").append(content);
    } else {
      entries.back().values.emplace_back(content.substr(0, content.find(" = ")), text_after(content, " = "));
    }
  }
  return entries;
}

}  // namespace

std::string_view entry::operator[](std::string_view key) const {
  for (const auto& [name, value] : values) {
    if (name == key) return value;
  }
  return {};
}

bool entry::admits(std::string_view key, std::string_view text) const {
  const std::string_view patterns = (*this)[key];
  if (patterns.empty()) return true;
  const std::string anchored = words("^{}$", text);
  for (const std::string& pattern : split(patterns, '|')) {
    if (matches(anchored, trimmed(pattern))) return true;
  }
  return false;
}

std::string entry::filled(std::string_view key, const named_texts& blanks) const {
  std::string out;
  std::string_view rest = (*this)[key];
  for (std::size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
    const std::size_t close = rest.find('}', open);
    out += rest.substr(0, open);
    for (const auto& [name, value] : blanks) {
      if (name == rest.substr(open + 1, close - open - 1)) out += value;
    }
    rest.remove_prefix(close + 1);
  }
  return out.append(rest);
}

std::vector<const entry*> library::entries_of(std::string_view kind) {
  // Never destroyed: a report may come at exit.
  static const auto* all = new std::vector<entry>(parse(pytorch_knowledge));
  std::vector<const entry*> found;
  for (const entry& one : *all) {
    if (one.kind == kind) found.push_back(&one);
  }
  return found;
}

std::string library::operator_of_overload(std::string name) {
  static const auto* suffixes =
      new std::vector<std::string>(split((*entries_of("overloads")[0])["suffixes"], ' '));
  for (bool dropped = true; dropped;) {
    dropped = false;
    for (const std::string& suffix : *suffixes) dropped = dropped || drop_suffix(name, "_" + suffix);
  }
  return name;
}
