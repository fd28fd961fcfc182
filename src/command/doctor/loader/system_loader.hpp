// What this machine's dynamic loader has built in, and what its cache holds.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace command {

struct system_loader {
  bool has_answered = false;  ///< If not, the next four are guesses.
  std::string lib;            ///< What $LIB stands for.
  std::string platform;       ///< And $PLATFORM.
  /// Tried in each folder, best first, such as "/glibc-hwcaps/x86-64-v3". The last is empty.
  std::vector<std::string> subfolders;
  std::vector<std::string> default_folders;
  /// The files that `ldconfig` has listed under each name, best first.
  std::map<std::string, std::vector<std::string>> cache;
  std::vector<std::string> preloads;  ///< Of /etc/ld.so.preload.
};

const system_loader& this_loader();

/// The parts of `text` between any of the `separators`. An empty text has none.
std::vector<std::string> entries_of(std::string text, const char* separators);

}  // namespace command
