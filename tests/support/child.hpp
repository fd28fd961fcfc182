// Runs code in a forked process, for tests that end one or that need CUDA unstarted.
#pragma once

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace test {

struct child_result {
  int exit_code = -1;
  int signal = 0;
  std::string output;  // Both streams.

  int times_said(const std::string& part) const {
    int times = 0;
    for (std::size_t at = 0; (at = output.find(part, at)) != std::string::npos; ++at) ++times;
    return times;
  }
};

/// A child that hangs is ended by SIGALRM, before CTest gives up on its parent and leaves it behind.
template <class Body>
child_result in_child(Body body, unsigned most_seconds = 110) {
  int ends[2];
  if (pipe(ends) != 0) std::abort();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGABRT, SIG_DFL);
    alarm(most_seconds);
    dup2(ends[1], 1);
    dup2(ends[1], 2);
    [&]() noexcept { body(); }();
    std::fflush(nullptr);
    _exit(0);
  }
  close(ends[1]);
  child_result result;
  char chunk[4096];
  for (ssize_t got = 0; (got = read(ends[0], chunk, sizeof chunk)) > 0;)
    result.output.append(chunk, static_cast<std::size_t>(got));
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFEXITED(status)) result.exit_code = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) result.signal = WTERMSIG(status);
  std::printf("%s\n", result.output.c_str());
  return result;
}

/// Waits for another thread. One that never comes ends the process, since it couldn't be joined either.
template <class Condition>
void wait_until(Condition holds) {
  for (int tries = 0; !holds(); ++tries) {
    if (tries == 30000) std::fputs("another thread hangs\n", stderr), std::abort();
    usleep(1000);
  }
}

/// Runs a shell command in the folder of the built programs.
inline child_result run(const std::string& command) {
  return in_child([&] {
    if (chdir(CUCTX_TEST_BINARY_DIR) == 0) execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    _exit(127);
  });
}

inline std::string content_of(const std::string& path) {
  std::ifstream in(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

inline long fuzz_rounds(long usual) {
  const char* asked = std::getenv("CUCTX_TEST_FUZZ_ROUNDS");
  return asked != nullptr ? std::strtol(asked, nullptr, 10) : usual;
}

class scratch_folder {
 public:
  scratch_folder() : path((std::filesystem::temp_directory_path() / "cuctx-XXXXXX").string()) {
    if (mkdtemp(path.data()) == nullptr) std::abort();
  }
  ~scratch_folder() { std::filesystem::remove_all(path); }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;

  std::string write(const std::string& name, const std::string& content) const {
    const std::filesystem::path file = path + "/" + name;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }

  std::string path;
};

}  // namespace test
