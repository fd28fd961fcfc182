// A program or library as the dynamic loader sees it: by its segments, with no use for sections.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace command {

/// A symbol that another file must give. Weak ones are left out.
struct wanted_symbol {
  std::string_view name;
  std::string_view version;
  std::string_view library;  ///< The one that had `version` when the file was linked.
  bool is_lazy = false;      ///< Only called, so the loader may look it up at the first call.
};

struct wanted_version {
  std::string_view version;
  std::string_view library;
};

/// What a file wants from others, and what it gives.
class symbol_table {
 public:
  bool gives(const wanted_symbol& wanted) const;
  /// The loader lets a file with no versions at all pass for any.
  bool has_version(std::string_view version) const;
  std::vector<std::string_view> given_names_with(std::string_view part) const;

  bool is_read = false;  ///< False if the tables are damaged or too large. Then it has nothing.
  std::vector<wanted_symbol> wanted;
  std::vector<wanted_version> wanted_versions;

 private:
  friend class symbol_reader;

  struct given_symbol {
    std::string_view name;
    std::uint16_t version;
    std::uint32_t next;  ///< In the same bucket, counted from 1.
  };

  std::string strings_;
  std::vector<given_symbol> given_;
  std::vector<std::uint32_t> buckets_;
  std::map<std::uint16_t, std::string_view> versions_;
};

class elf_object {
 public:
  enum class state : std::uint8_t {
    loadable,
    passed_over,  ///< Absent, forbidden, or for another processor: the loader looks further.
    broken,       ///< The loader stops here.
  };

  explicit elf_object(std::string file);

  bool is_loadable() const { return condition == state::loadable; }
  /// Read at the first use.
  const symbol_table& symbols() const;
  bool gives(std::string_view name) const { return symbols().gives({name, {}, {}, false}); }

  std::string path;
  state condition = state::passed_over;
  std::string problem;
  std::string interpreter;
  std::string soname;
  std::string rpath;
  std::string runpath;
  std::vector<std::string> needed;
  bool has_runpath = false;  ///< An empty one too makes the loader ignore every RPATH.
  bool is_program = false;
  bool binds_now = false;
  bool skips_system_folders = false;

 private:
  friend class symbol_reader;

  struct segment {
    std::uint64_t address, offset, bytes;
  };

  const char* read();
  /// The number of the file's bytes, if no segment holds the address.
  std::uint64_t offset_of(std::uint64_t address) const;
  std::uint64_t entry(std::int64_t tag) const;

  std::uint64_t size_ = 0;
  std::vector<segment> segments_;
  std::map<std::int64_t, std::uint64_t> entries_;
  mutable std::unique_ptr<symbol_table> symbols_;
};

/// Each file is read once, and all the names of one file lead to one object.
const elf_object& object_at(const std::string& path);

}  // namespace command
