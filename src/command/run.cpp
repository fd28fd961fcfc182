// Replaces this process with the command, so its signals, terminal and exit code are its own. The driver
// loads the injection library into each process that inherits the variable and starts CUDA.
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuctx/detail/report/report_file.hpp>
#include <filesystem>

#include "commands.hpp"

namespace {

namespace fs = std::filesystem;

using cuctx::detail::say;

/// The program may change its working directory, so it gets the whole path.
void set_report_file(const std::string& pattern) {
  std::error_code no_folder;
  const fs::path whole = fs::absolute(pattern, no_folder);
  const std::string passed = no_folder ? pattern : whole.string();
  setenv("CUCTX_REPORT", passed.c_str(), 1);
  const std::string path = cuctx::detail::report_path(passed);
  const int error = no_folder ? no_folder.value() : cuctx::detail::platform::write_problem(path);
  if (error == 0) return;
  say(fmt::format("--report: {} can't be written: {}.", path, std::strerror(error)));
  // So that each process of the program needn't say it again.
  setenv("_CUCTX_UNWRITABLE", passed.c_str(), 1);
}

void inject() {
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  fs::path library = folder / "libcuctx.so";
  if (!fs::exists(library, ignored))
    library = (folder / CUCTX_LIBRARY_FOLDER / "libcuctx.so").lexically_normal();
  const char* other = std::getenv("CUDA_INJECTION64_PATH");
  if (!CUCTX_HAS_CUPTI) {
    say("kernels won't be watched: this cuctx was built without CUPTI's headers");
  } else if (!fs::exists(library, ignored)) {
    say(fmt::format("kernels won't be watched: {} is missing", library.string()));
  } else if (other != nullptr && *other != '\0' && fs::path(other).filename() != library.filename()) {
    say(fmt::format("kernels won't be watched: another tool has CUDA_INJECTION64_PATH={}", other));
  } else {
    setenv("CUDA_INJECTION64_PATH", library.c_str(), 1);
    setenv("NVTX_INJECTION64_PATH", library.c_str(), 0);
  }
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
    const bool joined = option.rfind("--report=", 0) == 0;
    if (!joined && option != "--report") return misused(fmt::format("run has no option `{}`", option));
    report = joined ? option.substr(9) : ++next < given.size() ? given[next] : "";
    if (report.empty() || report == "--") return misused("--report needs a path");
  }
  if (next >= given.size()) return misused("run needs a command");

  if (!report.empty()) set_report_file(report);
  inject();
  std::vector<char*> words;
  for (; next < given.size(); ++next) words.push_back(const_cast<char*>(given[next].c_str()));
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  say(fmt::format("{} can't be run: {}", words[0], std::strerror(error)));
  return error == ENOENT ? 127 : 126;
}
