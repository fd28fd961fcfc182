// A binary's file: what tells one version of it from another, and the names that it exports.
#pragma once

#include <link.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace library {

/// The inode, the size and the time of the last write. All zero where there is no such file.
using file_stamp = std::array<std::int64_t, 4>;
file_stamp stamp_of(const char* path) noexcept;

/// Empty if the notes, which are the contents of `segment`, have none.
std::string_view build_id_in(std::string_view notes, const ElfW(Phdr) & segment) noexcept;

/// It is read and not mapped, so a file that is cut short meanwhile raises no signal.
class binary_file {
 public:
  explicit binary_file(const char* path);
  ~binary_file();
  binary_file(const binary_file&) = delete;
  binary_file& operator=(const binary_file&) = delete;

  /// A path that leads to this very file, whatever becomes of its name.
  std::string lasting_path() const { return "/proc/thread-self/fd/" + std::to_string(descriptor_); }
  file_stamp stamp() const;
  std::string build_id() const;
  /// Mangled. Empty if no exported function covers the offset.
  std::string exported_name(std::uint64_t offset) const;

 private:
  /// Empty unless the file has them all.
  template <class Item>
  std::vector<Item> read(std::uint64_t offset, std::uint64_t count) const;

  int descriptor_;
  ElfW(Ehdr) header_ {};
};

}  // namespace library
