// Reads files and folders on Linux.
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include <cerrno>

#include "../strings.hpp"
#include "libc.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

/// Read, never mapped: a file that shrinks meanwhile must not kill the reader.
class input_file : immovable {
 public:
  explicit input_file(const std::string& path) {
    struct stat facts{};
    // Opening a device or a pipe could block, or do something.
    if (stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode)) {
      error_ = S_ISDIR(facts.st_mode) ? "it is a folder" : "it is not a regular file";
      return;
    }
    file_ = libc::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file_ < 0) {
      error_ = std::strerror(errno);
    } else {
      size_ = static_cast<std::uint64_t>(facts.st_size);
      changed_ = facts.st_mtime;
    }
  }
  ~input_file() {
    if (file_ >= 0) close(file_);
  }

  const std::string& error() const { return error_; }
  std::uint64_t size() const { return size_; }
  /// In seconds since 1970.
  std::int64_t changed() const { return changed_; }

  bool read(std::uint64_t offset, void* to, std::size_t count) const {
    for (std::size_t done = 0; done < count;) {
      const ssize_t got =
          libc::pread(file_, static_cast<char*>(to) + done, count - done, static_cast<off_t>(offset + done));
      if (got == 0 || (got < 0 && errno != EINTR)) return false;
      if (got > 0) done += static_cast<std::size_t>(got);
    }
    return true;
  }

 private:
  int file_ = -1;
  std::uint64_t size_ = 0;
  std::int64_t changed_ = 0;
  std::string error_;
};

/// The whole of a small file, or nothing if it can't be read.
inline std::string read_file(const std::string& path) {
  std::string content;
  const int file = libc::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return content;
  char chunk[4096];
  for (ssize_t got = 0; (got = libc::read(file, chunk, sizeof chunk)) > 0;) {
    content.append(chunk, static_cast<std::size_t>(got));
  }
  close(file);
  return content;
}

/// The fields of /proc/self/stat after the program's name, which may hold spaces. The state is at 1.
inline std::vector<std::string> own_stat_fields() {
  const std::string stat = read_file("/proc/self/stat");
  return split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
}

inline bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

/// With links followed; `path` itself if that fails.
inline std::string real_path(const std::string& path) {
  char* resolved = libc::realpath(path.c_str(), nullptr);
  std::string real = resolved != nullptr ? resolved : path;
  std::free(resolved);
  return real;
}

/// Sorted, and without hidden entries.
inline std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  dirent** entries = nullptr;
  const int count = scandir(folder.c_str(), &entries, nullptr, alphasort);
  for (int i = 0; i < count; ++i) {
    if (entries[i]->d_name[0] != '.') names.push_back(entries[i]->d_name);
    std::free(entries[i]);
  }
  std::free(static_cast<void*>(entries));
  return names;
}

/// What the header of an ELF file for this processor says.
#if defined(__aarch64__)
constexpr std::uint16_t elf_machine = 183;
#elif defined(__powerpc64__)
constexpr std::uint16_t elf_machine = 21;
#else
constexpr std::uint16_t elf_machine = 62;
#endif

}  // namespace platform
CUCTX_DETAIL_COLD_END
