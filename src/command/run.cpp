// Replaces this process with the command, so its signals, terminal and exit code are its own.
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuctx/detail/report/report_file.hpp>
#include <filesystem>

#include "commands.hpp"
#include "interpose.hpp"

namespace {

namespace fs = std::filesystem;

using cuctx::detail::say;

/// Ranks that start together may all make it at once.
void make_job_folder(const std::string& pattern) {
  const std::size_t placeholder = pattern.find('{');
  std::error_code said_later;
  if (placeholder == std::string::npos) return;
  // A folder for each process, or for each rank of a launcher that is yet to start, isn't known here.
  const bool has_rank = !cuctx::detail::variable_or_empty(cuctx::detail::launcher_variables().rank).empty();
  const std::size_t unknown =
      std::min(pattern.find("{pid}"), has_rank ? std::string::npos : pattern.find("{rank}"));
  fs::create_directories(cuctx::detail::folder_of(cuctx::detail::report_path(pattern.substr(0, unknown))),
                         said_later);
}

/// The program may change its working directory, so it gets the whole path.
void set_report_file(const std::string& pattern) {
  std::error_code no_folder;
  const fs::path whole = fs::absolute(pattern, no_folder);
  const std::string passed = no_folder ? pattern : whole.string();
  setenv("CUCTX_REPORT", passed.c_str(), 1);
  make_job_folder(pattern);
  const std::string path = cuctx::detail::report_path(passed);
  const int error = no_folder ? no_folder.value() : cuctx::detail::platform::write_problem(path);
  if (error == 0) return;
  say(fmt::format("--report: {} can't be written: {}.", path, std::strerror(error)));
  // So that each process of the program needn't say it again.
  setenv("_CUCTX_UNWRITABLE", passed.c_str(), 1);
}

}  // namespace

int command::run(const arguments& given) {
  std::size_t next = 0;
  std::string report;
  for (; next < given.size() && given[next].rfind('-', 0) == 0; ++next) {
    const std::string& option = given[next];
    if (option == "--help" || option == "-h") return help();
    if (option == "--") {
      ++next;
      break;
    }
    if (option == "--dump") {
      setenv("CUCTX_DUMP", "on", 1);
      continue;
    }
    const bool joined = option.rfind("--report=", 0) == 0;
    if (!joined && option != "--report") return misused(fmt::format("run has no option `{}`", option));
    report = joined ? option.substr(9) : ++next < given.size() ? given[next] : "";
    if (report.empty() || report == "--") return misused("--report needs a path");
  }
  if (next >= given.size()) return misused("run needs a command");

  if (!report.empty()) set_report_file(report);
  if (const std::string problem = interpose(); !problem.empty()) say("kernels won't be watched: " + problem);
  std::vector<char*> words;
  for (; next < given.size(); ++next) words.push_back(const_cast<char*>(given[next].c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  say(fmt::format("{} can't be run: {}", words[0], std::strerror(error)));
  return error == ENOENT ? 127 : 126;
}
