#include "system_loader.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cuctx/detail/collect/elf.hpp>

using namespace cuctx::detail;

namespace command {

namespace {

// The loader's folders differ by distribution, release and processor, and it has no call that tells them all.
// So it lists the libraries of this very command, without running it, and traces its search for an absent
// one.
std::string trace_of_a_search() {
  std::vector<std::string> variables = {"LD_TRACE_LOADED_OBJECTS=1", "LD_DEBUG=libs",
                                        "LD_PRELOAD=libcuctx-absent.so",
                                        "LD_LIBRARY_PATH=/dev/null/$LIB/=/$PLATFORM/="};
  for (const char* name : {"GLIBC_TUNABLES", "LD_HWCAP_MASK"}) {
    if (const char* value = std::getenv(name)) variables.push_back(words("{}={}", name, value));
  }
  std::vector<char*> environment;
  environment.reserve(variables.size() + 1);
  for (std::string& variable : variables) environment.push_back(variable.data());
  environment.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return {};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {1, 2}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  std::string self = "/proc/self/exe";
  char* const command_line[] = {self.data(), nullptr};
  pid_t child = 0;
  const bool started =
      posix_spawn(&child, self.c_str(), &actions, nullptr, command_line, environment.data()) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string trace;
  char chunk[4096];
  for (ssize_t got = 0; (got = read(ends[0], chunk, sizeof chunk)) > 0;)
    trace.append(chunk, static_cast<std::size_t>(got));
  close(ends[0]);
  if (started) waitpid(child, nullptr, 0);
  return trace;
}

/// From the first line such as "search path=A:B\t\t(source)".
std::vector<std::string> folders_traced(const std::string& trace, const char* source) {
  for (const std::string& line : split(trace, '\n')) {
    const std::string_view list = text_after(line, "search path=");
    if (contains(list, source)) return entries_of(std::string(list.substr(0, list.find('\t'))), ":");
  }
  return {};
}

bool ask(system_loader& loader) {
  const std::string trace = trace_of_a_search();
  const std::vector<std::string> probed = folders_traced(trace, "(LD_LIBRARY_PATH)");
  const std::vector<std::string> system = folders_traced(trace, "(system search path)");
  if (probed.empty() || system.empty() || system.size() % probed.size() != 0) return false;
  const std::string_view plain = text_after(probed.back(), "/dev/null/");
  const std::string_view platform = text_after(plain, "/=/");
  loader.lib = plain.substr(0, plain.find("/=/"));
  loader.platform = platform.substr(0, platform.find("/="));
  for (const std::string& folder : probed) add_once(loader.subfolders, folder.substr(folder.rfind('=') + 1));
  for (std::size_t at = probed.size() - 1; at < system.size(); at += probed.size())
    loader.default_folders.push_back(system[at]);
  return true;
}

struct cache_entry {
  std::uint32_t flags, name_at, path_at, unused;
  std::uint64_t capabilities;
};

/// Older releases put a table of an older form before this one.
void read_cache(system_loader& loader) {
  const std::string file = platform::read_file("/etc/ld.so.cache");
  const std::size_t start = file.find("glibc-ld.so.cache1.1");
  if (start == std::string::npos) return;
  const byte_range table(std::string_view(file).substr(start));
  std::uint32_t count = 0;
  table.read(20, count);
  for (const std::string& subfolder : loader.subfolders) {
    cache_entry entry{};
    for (std::uint64_t row = 0; row < count && table.read(48 + row * sizeof entry, entry); ++row) {
      if ((entry.capabilities == 0) != subfolder.empty()) continue;
      const std::string path = table.c_string(entry.path_at);
      if (contains(path, subfolder + "/")) add_once(loader.cache[table.c_string(entry.name_at)], path);
    }
  }
}

}  // namespace

std::vector<std::string> entries_of(std::string text, const char* separators) {
  if (text.empty()) return {};
  std::replace_if(
      text.begin(), text.end(), [&](char c) { return std::strchr(separators, c) != nullptr; }, ':');
  return split(text, ':');
}

const system_loader& this_loader() {
  static const system_loader asked = [] {
    system_loader loader;
    loader.has_answered = ask(loader);
    if (!loader.has_answered) {
      loader.lib = "lib64";
      loader.subfolders = {""};
      loader.default_folders = {"/lib64", "/usr/lib64", "/lib", "/usr/lib"};
    }
    read_cache(loader);
    for (const std::string& line : split(platform::read_file("/etc/ld.so.preload"), '\n')) {
      for (const std::string& name : entries_of(line.substr(0, line.find('#')), " \t:"))
        loader.preloads.push_back(name);
    }
    return loader;
  }();
  return asked;
}

}  // namespace command
