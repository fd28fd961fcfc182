// Under _FORTIFY_SOURCE, calls of these compile only where they are optimized, so cold code makes them here.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "../config.hpp"

CUCTX_DETAIL_BEGIN
namespace libc {
inline int open(const char* path, int flags) { return ::open(path, flags, 0666); }
inline ssize_t read(int file, void* to, size_t most) { return ::read(file, to, most); }
inline ssize_t pread(int file, void* to, size_t most, off_t at) { return ::pread(file, to, most, at); }
inline ssize_t readlink(const char* path, char* to, size_t most) { return ::readlink(path, to, most); }
inline char* realpath(const char* path, char* to) { return ::realpath(path, to); }
inline int gethostname(char* to, size_t most) { return ::gethostname(to, most); }
}  // namespace libc
CUCTX_DETAIL_END
