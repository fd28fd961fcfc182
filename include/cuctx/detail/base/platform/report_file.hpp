// Writes a file so that a reader sees the old content or the new, never a part.
#pragma once

#include "files.hpp"
#include "threads.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

/// Where the bytes for a path go. Logs, pipes and devices are appended to, since a rename would destroy them.
struct destination {
  explicit destination(const std::string& given) : path(given) {
    struct stat facts{};
    exists = stat(path.c_str(), &facts) == 0;
    error = !exists ? (errno == ENOENT ? 0 : errno) : S_ISDIR(facts.st_mode) ? EISDIR : 0;
    appends = exists && !S_ISREG(facts.st_mode);
    for (int own = 1; own <= 2 && exists; ++own) {
      struct stat other{};
      if (fstat(own, &other) == 0 && other.st_dev == facts.st_dev && other.st_ino == facts.st_ino)
        stream = own;
    }
    char link[4096];
    for (ssize_t size = 0;
         error == 0 && !appends && (size = libc::readlink(path.c_str(), link, sizeof link)) > 0;) {
      appends = starts_with(real_path(folder_of(path)), "/proc/");
      if (!appends)
        path = (link[0] == '/' ? "" : folder_of(path) + "/").append(link, static_cast<size_t>(size));
    }
  }

  std::string path;
  int error;
  int stream = -1;  ///< Standard output or error, if that is the same file.
  bool exists;
  bool appends;
};

/// The errno that `write_file` would meet now, or 0.
inline int write_problem(const std::string& path) {
  const destination to(path);
  if (to.error != 0 || to.stream >= 0 || (to.exists && access(path.c_str(), W_OK) == 0)) return to.error;
  // Unlike `access`, this fails in a folder that was deleted.
  char* folder = to.appends ? nullptr : libc::realpath(folder_of(to.path).c_str(), nullptr);
  const int error = folder != nullptr && access(folder, W_OK | X_OK) == 0 ? 0 : errno;
  std::free(folder);
  return error;
}

/// A closed pipe or a limit on file sizes must not end the program with a signal.
inline int write_all(int file, const std::string& content) {
  sigset_t fatal;
  sigset_t earlier;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGPIPE);
  sigaddset(&fatal, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &fatal, &earlier);
  int error = 0;
  for (std::size_t done = 0; done < content.size() && error == 0;) {
    const ssize_t wrote = write(file, content.data() + done, content.size() - done);
    if (wrote >= 0) done += static_cast<std::size_t>(wrote);
    if (wrote < 0 && errno != EINTR && errno != EAGAIN) error = errno;
    if (wrote < 0 && error == 0) sleep_for(0.001);
  }
  const timespec no_wait{};
  if (error == EPIPE || error == EFBIG) sigtimedwait(&fatal, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
  return error;
}

inline int open_and_write(const std::string& path, int flags, const std::string& content) {
  const int file = libc::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | flags);
  if (file < 0) return errno;
  const int error = write_all(file, content);
  return close(file) != 0 && error == 0 ? errno : error;
}

/// Returns 0 or an errno.
inline int write_file(const std::string& path, const std::string& content) {
  const destination to(path);
  if (to.error != 0) return to.error;
  if (to.stream >= 0) return write_all(to.stream, content);
  if (to.appends) return open_and_write(to.path, O_APPEND, content);
  const auto now = static_cast<std::uint64_t>(monotonic_seconds() * 1e9);
  const std::string draft = words("{}/.cuctx-{}-{}", folder_of(to.path), thread_id(), now);
  int error = open_and_write(draft, O_CREAT | O_EXCL, content);
  if (error == 0 && std::rename(draft.c_str(), to.path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  // A file that is mounted, or lies in a closed folder, can only be overwritten.
  const bool is_fixed = to.exists && (error == EACCES || error == EPERM || error == EBUSY || error == EROFS);
  return is_fixed ? open_and_write(to.path, O_TRUNC, content) : error;
}

}  // namespace platform
CUCTX_DETAIL_COLD_END
