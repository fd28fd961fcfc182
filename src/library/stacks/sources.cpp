#include "sources.hpp"

#include <pthread.h>
#include <sys/stat.h>

#include <cuctx/detail/base/platform.hpp>
#include <map>
#include <mutex>

namespace {

using shared_text = std::shared_ptr<const std::string>;

struct texts {
  std::mutex lock;
  std::map<std::string, shared_text> given;
  /// A report may name one file thousands of times.
  std::map<std::pair<std::string, std::time_t>, shared_text> read;
};

/// Never destroyed, since a report may be made at exit. A forked child starts anew.
texts& kept_texts() {
  static texts* all = (pthread_atfork(nullptr, nullptr, [] { all = new texts; }), new texts);
  return *all;
}

}  // namespace

shared_text library::source_text(const std::string& file, std::time_t known_since) {
  texts& all = kept_texts();
  const std::lock_guard held(all.lock);
  if (const auto given = all.given.find(file); given != all.given.end()) return given->second;
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size > 16 << 20 ||
      facts.st_mtime > known_since)
    return nullptr;
  if (all.read.size() >= 32) all.read.clear();
  shared_text& text = all.read[{file, facts.st_mtime}];
  if (text == nullptr) text = std::make_shared<std::string>(cuctx::detail::platform::read_file(file));
  return text;
}

void library::give_source_text(const char* file, const char* text) {
  texts& all = kept_texts();
  const std::lock_guard held(all.lock);
  all.given[file] = std::make_shared<std::string>(text);
}
