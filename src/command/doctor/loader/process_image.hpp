// Loads a program and its libraries as glibc's loader would, on paper: `ldd` may run the file.
#pragma once

#include <optional>

#include "elf_object.hpp"

namespace command {

/// What the user's variables tell the loader.
struct loader_settings {
  std::vector<std::string> library_path;
  std::vector<std::string> preloads;
  bool binds_now = false;

  static loader_settings of_environment();
};

/// The entry of a variable through which a file was found.
struct setting_entry {
  std::string variable;  ///< LD_LIBRARY_PATH or LD_PRELOAD; empty if neither led to the file.
  std::string entry;
};

struct loaded_file {
  const elf_object* file = nullptr;
  std::string path;  ///< As it was found, with its links.
  std::string origin;
  std::vector<std::string> names;  ///< Those that it was asked for by.
  std::optional<std::size_t> loaded_by;
  std::vector<std::size_t> needs;
  setting_entry found_through;
};

struct load_failure {
  enum class type : std::uint8_t { missing_library, broken_library, missing_version, missing_symbol };

  type kind = type::missing_library;
  std::string needed_by;
  std::string name;     ///< Of the library or the symbol.
  std::string version;  ///< Of the symbol.
  std::string library;  ///< The file that is broken, or that was expected to have the version or symbol.
  std::string problem;  ///< Why it is broken.
  bool waits_for_call = false;
  std::vector<std::string> searched;  ///< Folders, for the first few missing libraries.
};

class process_image {
 public:
  enum class scope : std::uint8_t { local, global };

  explicit process_image(loader_settings settings) : settings_(std::move(settings)) {}

  /// Starts a program. A library can stand in for the program that isn't known.
  void start(const std::string& path);
  /// As `dlopen` with RTLD_NOW, called from the file `caller` or else from the program. After a failure the
  /// files stay, so that it can be explained. Returns whether it loaded.
  bool open(const std::string& name, scope reach = scope::local, const elf_object* caller = nullptr);
  /// The same, but a failure leaves no trace.
  bool try_open(const std::string& name, scope reach = scope::local, const elf_object* caller = nullptr);

  const loaded_file* find(std::string_view name) const;

  std::vector<loaded_file> files;
  std::vector<load_failure> failures;
  std::vector<std::string> gaps;  ///< What couldn't be checked.
  bool lends_python = false;      ///< No interpreter is loaded, so its symbols are taken on trust.

 private:
  struct search_folder {
    std::string path;
    setting_entry source;
  };

  std::string expanded(std::string text, const std::string& origin) const;
  std::vector<search_folder> folders_for(std::optional<std::size_t> asker) const;
  std::optional<std::size_t> load(const std::string& name, std::optional<std::size_t> asker,
                                  const std::vector<search_folder>& folders);
  std::optional<std::size_t> add(const std::string& path, const std::string& name,
                                 std::optional<std::size_t> asker, const setting_entry& source);
  std::vector<std::size_t> with_all_needs(std::vector<std::size_t> group, std::size_t first_new);
  void bind(std::size_t first_new, const std::vector<std::size_t>& group, bool now);

  loader_settings settings_;
  std::vector<std::size_t> global_;
  bool has_program_ = false;
};

}  // namespace command
