// The address space of this process on Linux.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "files.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

/// Zeroed, page-aligned memory that costs nothing until it is touched; null if there is none.
inline void* reserve_pages(std::size_t bytes) {
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  return pages;
}

[[noreturn]] inline void no_memory() {
#if CUCTX_DETAIL_EXCEPTIONS
  throw std::bad_alloc();
#else
  std::abort();
#endif
}

/// Copies up to `most` bytes, fewer than a page has, as far as they can be read. Returns how many.
inline std::size_t copy_readable(char* to, const char* from, std::size_t most) {
  const int program_errno = errno;
  std::size_t done = 0;
  while (done < most && (done == 0 || std::memchr(to, 0, done) == nullptr)) {
    const std::size_t in_page = 4096 - reinterpret_cast<std::uintptr_t>(from + done) % 4096;
    const iovec local{to + done, in_page < most - done ? in_page : most - done};
    const iovec remote{const_cast<char*>(from + done), local.iov_len};
    if (syscall(SYS_process_vm_readv, getpid(), &local, 1UL, &remote, 1UL, 0UL) < 0) {
      // Where a sandbox forbids that call, this one reads its argument before it refuses the operation.
      const auto word = reinterpret_cast<std::uintptr_t>(from + done) / 8 * 8;
      if (errno == EFAULT || word == 0 || syscall(SYS_rt_sigprocmask, -1, word, nullptr, 8UL) == 0 ||
          errno != EINVAL)
        break;
      std::strncpy(to + done, from + done, local.iov_len);
    }
    done += local.iov_len;
  }
  errno = program_errno;
  return done;
}

/// A file with no name in any folder, for a function that can only write to a path.
class memory_file : immovable {
 public:
  ~memory_file() {
    if (file_ >= 0) close(file_);
  }
  std::string path() const { return words("/proc/self/fd/{}", file_); }

 private:
  int file_ = static_cast<int>(syscall(SYS_memfd_create, "scratch", 1U));
};

struct mapping {
  std::uint64_t begin;
  std::uint64_t end;
  bool readable;
  const char* path;  ///< Empty for anonymous memory.
};

/// Walks the address space in rising order, with no lock and no allocation. It is empty without /proc.
class mappings : immovable {
 public:
  ~mappings() {
    if (file_ >= 0) close(file_);
  }

  /// The path lasts until the next call.
  bool next(mapping& found) {
    char* line_end = nullptr;
    while ((line_end = static_cast<char*>(std::memchr(text_ + at_, '\n', size_ - at_))) == nullptr) {
      std::memmove(text_, text_ + at_, size_ -= at_);
      at_ = 0;
      const ssize_t got = libc::read(file_, text_ + size_, sizeof text_ - size_);
      if (got <= 0) return false;
      size_ += static_cast<std::size_t>(got);
    }
    *line_end = '\0';
    char* rest = nullptr;
    found.begin = std::strtoull(text_ + at_, &rest, 16);
    found.end = std::strtoull(rest + 1, &rest, 16);
    found.readable = rest[1] == 'r';
    found.path = rest + std::strcspn(rest, "/[");
    at_ = static_cast<std::size_t>(line_end + 1 - text_);
    return true;
  }

 private:
  int file_ = libc::open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  std::size_t at_ = 0;
  std::size_t size_ = 0;
  char text_[4400];
};

/// The two words of this name in the process, zero at first; null without memfd. Calls must not overlap.
///
/// They lie in a page named after them, which any library finds in the address space. Unlike a symbol, that
/// works under hidden visibility, version scripts, LTO and RTLD_LOCAL, and after the first library was
/// unloaded.
inline void** named_word(const char* name) {
  mappings all;
  for (mapping m; all.next(m);) {
    if (starts_with(text_after(m.path, "/memfd:"), name)) return reinterpret_cast<void**>(m.begin);
  }
  const int file = static_cast<int>(syscall(SYS_memfd_create, name, 1U));
  if (file < 0) return nullptr;
  constexpr std::size_t bytes = 2 * sizeof(void*);
  void* page = ftruncate(file, bytes) == 0
                   ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0)
                   : MAP_FAILED;
  close(file);
  return page != MAP_FAILED ? static_cast<void**>(page) : nullptr;
}

}  // namespace platform
CUCTX_DETAIL_COLD_END
