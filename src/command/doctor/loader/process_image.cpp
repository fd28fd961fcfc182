#include "process_image.hpp"

#include <algorithm>
#include <cuctx/detail/base/platform.hpp>
#include <set>

#include "system_loader.hpp"

using namespace cuctx::detail;

namespace command {

namespace {

/// Without links followed, as the loader leaves it.
std::string from_root(const std::string& path) {
  return starts_with(path, "/") ? path : platform::real_path(".") + "/" + path;
}

/// Saves a question to the file system for each pair of a name and a folder.
class folder_listing {
 public:
  explicit folder_listing(const std::string& folder)
      : exists(platform::exists(folder + "/.")), is_listed_(access(folder.c_str(), R_OK) == 0) {
    for (std::string& name : platform::names_in(folder)) names_.insert(std::move(name));
  }
  bool may_hold(const std::string& name) const {
    return !is_listed_ || name[0] == '.' || names_.count(name) != 0;
  }

  bool exists;

 private:
  bool is_listed_;
  std::set<std::string> names_;
};

const folder_listing& listing_of(const std::string& folder) {
  static std::map<std::string, folder_listing> known;
  return known.try_emplace(folder, folder).first->second;
}

bool is_in_system_folder(const std::string& path) {
  const std::vector<std::string>& folders = this_loader().default_folders;
  return std::any_of(folders.begin(), folders.end(),
                     [&](const std::string& folder) { return starts_with(path, folder + "/"); });
}

bool is_pythons(std::string_view symbol) { return starts_with(symbol, "Py") || starts_with(symbol, "_Py"); }

}  // namespace

loader_settings loader_settings::of_environment() {
  return {entries_of(variable_or_empty("LD_LIBRARY_PATH"), ":;"),
          entries_of(variable_or_empty("LD_PRELOAD"), ": "), !variable_or_empty("LD_BIND_NOW").empty()};
}

std::string process_image::expanded(std::string text, const std::string& origin) const {
  const std::pair<std::string, const std::string*> tokens[] = {
      {"ORIGIN", &origin}, {"LIB", &this_loader().lib}, {"PLATFORM", &this_loader().platform}};
  for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const std::string_view rest = std::string_view(text).substr(++at);
    for (const auto& [name, value] : tokens) {
      const bool is_bare = starts_with(rest, name) && !is_name_character(text[at + name.size()]);
      if (!is_bare && !starts_with(rest, "{" + name + "}")) continue;
      text.replace(at - 1, name.size() + (is_bare ? 1 : 3), *value);
      at += value->size() - 1;
      break;
    }
  }
  return text;
}

// Those before the cache. An RPATH serves all that its file loads, and comes before the user's path. A
// RUNPATH serves only its own file, comes after that path, and switches the RPATHs off.
std::vector<process_image::search_folder> process_image::folders_for(std::optional<std::size_t> asker) const {
  std::vector<search_folder> folders;
  const auto add_folder = [&](const std::string& entry, const std::string& origin, const char* variable) {
    std::string folder = entry.empty() ? "." : expanded(entry, origin);
    while (folder.size() > 1 && folder.back() == '/') folder.pop_back();
    if (!listing_of(folder).exists) return;
    for (const std::string& subfolder : this_loader().subfolders) {
      if (listing_of(folder + subfolder).exists) folders.push_back({folder + subfolder, {variable, entry}});
    }
  };
  const auto add_list = [&](const std::string& list, const loaded_file& owner) {
    for (const std::string& entry : entries_of(list, ":")) add_folder(entry, owner.origin, "");
  };
  if (!asker || !files[*asker].file->has_runpath) {
    for (auto at = asker; at && !(has_program_ && *at == 0); at = files[*at].loaded_by)
      add_list(files[*at].file->rpath, files[*at]);
    if (has_program_) add_list(files[0].file->rpath, files[0]);
  }
  for (const std::string& entry : settings_.library_path)
    add_folder(entry, has_program_ ? files[0].origin : ".", "LD_LIBRARY_PATH");
  if (asker) add_list(files[*asker].file->runpath, files[*asker]);
  return folders;
}

const loaded_file* process_image::find(std::string_view name) const {
  for (const loaded_file& one : files) {
    if (one.file->soname == name || std::find(one.names.begin(), one.names.end(), name) != one.names.end())
      return &one;
  }
  return nullptr;
}

std::optional<std::size_t> process_image::add(const std::string& path, const std::string& name,
                                              std::optional<std::size_t> asker, const setting_entry& source) {
  const elf_object& file = object_at(path);
  if (file.condition == elf_object::state::broken || file.is_program) {
    load_failure& failure = failures.emplace_back();
    failure.kind = load_failure::type::broken_library;
    failure.needed_by = asker ? files[*asker].path : "";
    failure.name = name;
    failure.library = path;
    failure.problem = file.problem.empty() ? "it is a program" : file.problem;
    return {};
  }
  std::size_t at = 0;
  while (at < files.size() && files[at].file != &file) ++at;
  if (at == files.size()) files.push_back({&file, path, folder_of(from_root(path)), {}, asker, {}, source});
  files[at].names.push_back(name);
  return at;
}

std::optional<std::size_t> process_image::load(const std::string& name, std::optional<std::size_t> asker,
                                               const std::vector<search_folder>& folders) {
  if (const loaded_file* known = find(name)) return known - files.data();
  const auto is_there = [](const std::string& path) {
    return object_at(path).condition != elf_object::state::passed_over;
  };
  if (contains(name, "/")) {
    if (is_there(name)) return add(name, name, asker, {});
  } else {
    for (const search_folder& folder : folders) {
      if (listing_of(folder.path).may_hold(name) && is_there(folder.path + "/" + name))
        return add(folder.path + "/" + name, name, asker, folder.source);
    }
    const system_loader& system = this_loader();
    const auto cached = system.cache.find(name);
    std::vector<std::string> paths =
        cached != system.cache.end() ? cached->second : std::vector<std::string>();
    for (const std::string& folder : system.default_folders) {
      for (const std::string& subfolder : system.subfolders) {
        const folder_listing& listing = listing_of(folder + subfolder);
        if (listing.exists && listing.may_hold(name)) paths.push_back(folder + subfolder + "/" + name);
      }
    }
    const bool skips_system = asker && files[*asker].file->skips_system_folders;
    for (const std::string& path : paths) {
      if (is_there(path) && !(skips_system && is_in_system_folder(path))) return add(path, name, asker, {});
    }
  }
  load_failure& failure = failures.emplace_back();
  failure.needed_by = asker ? files[*asker].path : "";
  failure.name = name;
  for (std::size_t at = 0; at < folders.size() && failures.size() <= 8; ++at)
    failure.searched.push_back(folders[at].path);
  return {};
}

// Breadth first, which decides whose run path serves a library that two files need.
std::vector<std::size_t> process_image::with_all_needs(std::vector<std::size_t> group,
                                                       std::size_t first_new) {
  std::set<std::string> failed;
  for (std::size_t next = 0; next < group.size(); ++next) {
    const std::size_t at = group[next];
    if (at >= first_new && !files[at].file->needed.empty()) {
      const std::vector<search_folder> folders = folders_for(at);
      for (const std::string& needed : files[at].file->needed) {
        const std::string name = expanded(needed, files[at].origin);
        if (failed.count(name) != 0) continue;
        if (const std::optional<std::size_t> found = load(name, at, folders)) {
          files[at].needs.push_back(*found);
        } else {
          failed.insert(name);
        }
      }
    }
    for (const std::size_t need : files[at].needs) {
      if (std::find(group.begin(), group.end(), need) == group.end()) group.push_back(need);
    }
  }
  return group;
}

void process_image::bind(std::size_t first_new, const std::vector<std::size_t>& group, bool now) {
  std::vector<const symbol_table*> tables;
  bool is_whole = failures.empty();
  for (const std::vector<std::size_t>* part : {&std::as_const(global_), &group}) {
    for (const std::size_t at : *part) {
      tables.push_back(&files[at].file->symbols());
      if (tables.back()->is_read) continue;
      add_once(gaps, words("symbols, since the tables of {} are damaged or over 128 MiB", files[at].path));
      is_whole = false;
    }
  }
  for (std::size_t at = first_new; at < files.size(); ++at) {
    const loaded_file& one = files[at];
    const auto fail = [&](load_failure::type kind, std::string_view version, const loaded_file* library) {
      load_failure& failure = failures.emplace_back();
      failure.kind = kind;
      failure.needed_by = one.path;
      failure.version = version;
      if (library != nullptr) failure.library = library->path;
      return &failure;
    };
    for (const wanted_version& wanted : one.file->symbols().wanted_versions) {
      const loaded_file* library = find(wanted.library);
      if (library != nullptr && !library->file->symbols().has_version(wanted.version))
        fail(load_failure::type::missing_version, wanted.version, library);
    }
    for (const wanted_symbol& wanted : one.file->symbols().wanted) {
      if ((lends_python && is_pythons(wanted.name)) ||
          std::any_of(tables.begin(), tables.end(),
                      [&](const symbol_table* table) { return table->gives(wanted); }))
        continue;
      // A file that couldn't be read may have it, unless its version says whose it is.
      const loaded_file* library = wanted.library.empty() ? nullptr : find(wanted.library);
      if (!is_whole && (library == nullptr || !library->file->symbols().is_read)) continue;
      load_failure* failure = fail(load_failure::type::missing_symbol, wanted.version, library);
      failure->name = wanted.name;
      failure->waits_for_call = wanted.is_lazy && !now && !one.file->binds_now;
    }
  }
}

void process_image::start(const std::string& path) {
  const elf_object& file = object_at(path);
  has_program_ = true;
  // Only a program's origin has its links followed.
  const std::string origin =
      folder_of(file.interpreter.empty() ? from_root(path) : platform::real_path(path));
  files.push_back({&file, path, origin, {}, {}, {}, {}});
  if (!this_loader().has_answered) gaps.emplace_back("the loader's own folders, which it didn't tell");

  std::vector<std::size_t> group = {0};
  for (const std::vector<std::string>* list : {&std::as_const(settings_).preloads, &this_loader().preloads}) {
    for (const std::string& entry : *list) {
      const auto at = entry.empty() ? std::nullopt : load(expanded(entry, origin), 0, folders_for(0));
      if (at && list == &settings_.preloads) files[*at].found_through = {"LD_PRELOAD", entry};
      if (at && std::find(group.begin(), group.end(), *at) == group.end()) group.push_back(*at);
    }
  }
  // The loader goes on without a preload that it can't load.
  failures.clear();
  if (!file.interpreter.empty()) load(file.interpreter, 0, {});
  global_ = with_all_needs(group, 0);
  bind(0, {}, settings_.binds_now);
}

bool process_image::open(const std::string& name, scope reach, const elf_object* caller) {
  std::optional<std::size_t> asker;
  for (std::size_t at = 0; at < files.size(); ++at) {
    if (files[at].file == caller || (at == 0 && has_program_)) asker = at;
  }
  const std::size_t first_new = files.size();
  const std::size_t earlier_failures = failures.size();
  const std::optional<std::size_t> root = load(name, asker, folders_for(asker));
  if (!root) return false;
  // The caller's run path finds the library, but not what that needs.
  if (*root >= first_new) files[*root].loaded_by.reset();
  const std::vector<std::size_t> group = with_all_needs({*root}, first_new);
  if (files.size() > first_new) bind(first_new, group, true);
  for (const std::size_t at : group) {
    if (reach == scope::global && std::find(global_.begin(), global_.end(), at) == global_.end())
      global_.push_back(at);
  }
  return failures.size() == earlier_failures;
}

bool process_image::try_open(const std::string& name, scope reach, const elf_object* caller) {
  process_image changed = *this;
  if (!changed.open(name, reach, caller)) return false;
  *this = std::move(changed);
  return true;
}

}  // namespace command
