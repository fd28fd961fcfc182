// Each file is read once for its account, and again if its text is wanted, so only one report is in memory.
#include <algorithm>
#include <cuctx/detail/base/platform.hpp>
#include <filesystem>

#include "../commands.hpp"
#include "files.hpp"
#include "summary.hpp"

using namespace command;
using cuctx::detail::printable;
using cuctx::detail::say;
using cuctx::detail::words;

namespace {

constexpr int no_reports = 1;

struct saved_reports {
  std::vector<std::string> files;
  std::vector<account> all;
  bool has_folder = false;
  bool all_read = true;

  void complain(const std::string& path, const std::string& problem, const char* part = "") {
    say(words("{}{} can't be read: {}", part, path, problem));
    all_read = false;
  }

  void add_path(const std::string& path) {
    std::error_code said_when_read;
    if (!std::filesystem::is_directory(path, said_when_read)) return add_file(path);
    has_folder = true;
    for (const std::string& file :
         files_in(path, [&](auto& folder, auto& problem) { complain(folder, problem); }))
      add_file(file);
  }

  void add_file(const std::string& path) {
    std::size_t count = 0;
    const std::string problem = read_reports(path, [&](const saved_report& r) {
      account& added = all.emplace_back(account_of(r.report));
      added.file = files.size();
      added.index = count++;
    });
    if (count != 0) files.push_back(path);
    if (!problem.empty()) complain(path, problem, count != 0 ? "a part of " : "");
  }

  bool is_job() const {
    const auto has_other_rank = [&](const account& a) { return a.rank != all[0].rank; };
    if (has_folder) return all.size() > 1 || all[0].world_size > 1;
    return std::any_of(all.begin(), all.end(), has_other_rank);
  }

  std::string text_of(const account& wanted) const {
    std::string text = printable(files[wanted.file]) + " has changed since it was read";
    std::size_t index = 0;
    read_reports(files[wanted.file], [&](const saved_report& r) {
      if (index++ == wanted.index) text = r.text();
    });
    return text;
  }

  void print_each() const {
    const char* gap = "";
    for (const std::string& file : files) {
      read_reports(file, [&](const saved_report& r) {
        if (all.size() > 1) std::printf("%s==> %s <==\n", std::exchange(gap, "\n"), printable(file).c_str());
        std::puts(r.text().c_str());
      });
    }
  }
};

}  // namespace

int command::show(const arguments& given) {
  const auto [prints_each, paths, exit_code] = parse_arguments("show", "--each", given);
  if (exit_code) return *exit_code;
  if (paths.empty()) return misused("show needs a file or a folder");

  saved_reports saved;
  for (const std::string& path : paths) saved.add_path(path);
  if (saved.all.empty()) {
    if (!saved.all_read) return bad_input;
    say(words("there is no report in {}", cuctx::detail::joined(paths)));
    return no_reports;
  }
  if (prints_each || !saved.is_job()) {
    saved.print_each();
  } else {
    std::puts(summary_of(saved.all, saved.files, saved.all_read, [&](const account& a) {
                return saved.text_of(a);
              }).c_str());
  }
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return saved.all_read ? 0 : bad_input;
  say(words("the output can't be written: {}", std::strerror(errno)));
  return bad_input;
}
