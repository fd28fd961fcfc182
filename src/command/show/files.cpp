#include "files.hpp"

#include <algorithm>
#include <cuctx/detail/base/platform/files.hpp>
#include <cuctx/detail/base/source_text.hpp>
#include <filesystem>

#include "read.hpp"

using namespace cuctx::detail;
namespace fs = std::filesystem;

namespace {

constexpr std::uint64_t most_bytes = 64U << 20U;
constexpr std::size_t most_failures = 100'000;
/// How cuctx begins each report that it writes.
constexpr std::string_view opening = "{\"schema\"";

/// A job's folder may hold its logs and checkpoints too.
bool may_hold_reports(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".json" || extension == ".jsonl") return true;
  const platform::input_file file(path);
  std::string start(std::min<std::uint64_t>(file.size(), 4096), ' ');
  return file.read(0, start.data(), start.size()) && start.find('{') < 8 && contains(start, "\"schema\"") &&
         contains(start, "\"occasion\"");
}

/// Puts "2.json" before "10.json".
bool is_earlier_name(const std::string& a, const std::string& b) {
  return strverscmp(a.c_str(), b.c_str()) < 0;
}

void add_files(const fs::path& folder, int levels, std::vector<std::string>& into,
               const std::function<void(const std::string&, const std::string&)>& problem) {
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    std::error_code said_when_read;
    // A report is hidden until it is whole.
    if (starts_with(at->path().filename().string(), ".")) continue;
    if (!at->is_directory(said_when_read)) {
      if (may_hold_reports(at->path())) into.push_back(at->path());
    } else if (levels > 0 && !at->is_symlink(said_when_read)) {
      add_files(at->path(), levels - 1, into, problem);
    }
  }
  if (error) problem(folder, error.message());
}

}  // namespace

std::vector<std::string> command::files_in(
    const std::string& folder, const std::function<void(const std::string&, const std::string&)>& problem) {
  std::vector<std::string> files;
  add_files(folder, 2, files, problem);
  std::sort(files.begin(), files.end(), is_earlier_name);
  return files;
}

std::string command::read_reports(const std::string& path,
                                  const std::function<void(const saved_report&)>& take) {
  const platform::input_file file(path);
  if (!file.error().empty()) return file.error();
  if (file.size() > most_bytes)
    return words("it is too large: it has {}, and the limit is {}", byte_size(file.size()),
                 byte_size(most_bytes));
  std::string content(file.size(), '\0');
  if (!file.read(0, content.data(), content.size())) return "reading it failed before its end";
  if (trimmed(content).empty()) return "it is empty";

  std::string problem;
  std::size_t line = 1;
  std::size_t failures = 0;
  json_document document;
  for (std::string_view rest = content; !rest.empty();) {
    const std::string_view before = rest;
    try {
      document.parse(rest, line);
      const json_value saved(document);
      take({read_report(saved), read_audit_details(saved["doctor"])});
    } catch (const unreadable& error) {
      if (problem.empty()) problem = error.what();
      if (++failures == most_failures)
        return words("{}; after {} such parts, the rest was skipped", problem, failures);
      // Reports may be appended to a log, between other lines or after one that was cut.
      rest = before.substr(std::min(before.find(opening, 1), before.size()));
    }
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    line += static_cast<std::size_t>(
        std::count(before.data(), before.data() + (before.size() - rest.size()), '\n'));
  }
  return problem;
}
