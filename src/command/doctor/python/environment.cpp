#include "environment.hpp"

#include <cuctx/detail/collect/libraries.hpp>

#include "../loader/elf_object.hpp"
#include "../loader/system_loader.hpp"

using namespace cuctx::detail;

namespace command {

namespace {

/// A link that leads nowhere counts.
bool has_entry(const std::string& path) {
  struct stat facts{};
  return lstat(path.c_str(), &facts) == 0;
}

/// "3.12" for "python3.12", "libpython3.12.so" or "3.12.4"; else nothing.
std::string version_in(std::string_view name) {
  std::string_view rest = name.substr(std::min(name.find("3."), name.size()));
  if (take_number(rest) != 3 || !starts_with(rest, ".")) return {};
  rest.remove_prefix(1);
  const int minor = take_number(rest);
  return minor < 0 ? "" : words("3.{}{}", minor, starts_with(rest, "t") ? "t" : "");
}

/// Of the libraries under a prefix, if there is only one. conda links python3.1 to python3.12.
std::string only_version_under(const std::string& prefix) {
  std::vector<std::string> versions;
  for (const std::string& name : platform::names_in(prefix + "/lib")) {
    if (starts_with(name, "python3.") && is_folder(prefix + "/lib/" + name))
      add_once(versions, version_in(base_name(platform::real_path(prefix + "/lib/" + name))));
  }
  return versions.size() == 1 ? versions[0] : "";
}

std::string pyenv_choice(const std::string& root, const std::string& name) {
  std::string chosen = variable_or_empty("PYENV_VERSION");
  for (std::string folder = platform::real_path("."); chosen.empty(); folder = folder_of(folder)) {
    chosen = text_of(folder + "/.python-version");
    if (folder == folder_of(folder)) break;
  }
  if (chosen.empty()) chosen = text_of(root + "/version");
  for (const std::string& version : entries_of(chosen, ": \t\r\n")) {
    // "3.12" means the newest 3.12.x.
    std::string best = version;
    for (const std::string& installed : platform::names_in(root + "/versions")) {
      if (installed == version) {
        best = version;
        break;
      }
      if (starts_with(installed, version + ".") && strverscmp(installed.c_str(), best.c_str()) > 0)
        best = installed;
    }
    std::string path = words("{}/versions/{}/bin/{}", root, best, name);
    if (!version.empty() && platform::exists(path)) return path;
  }
  // With none chosen, it is the system's.
  for (const std::string& folder : folders_in(variable_or_empty("PATH"))) {
    if (base_name(folder) != "shims" && access((folder + "/" + name).c_str(), X_OK) == 0)
      return folder + "/" + name;
  }
  return {};
}

/// The Python that a script does nothing but run. One that sets a variable first would be audited wrongly.
std::string wrapped_python(const std::string& path, const std::string& script) {
  if (const std::string root = pyenv_root(script); !root.empty()) return pyenv_choice(root, base_name(path));
  std::vector<std::string> commands;
  for (const std::string& line : split(script, '\n')) {
    if (!trimmed(line).empty() && trimmed(line)[0] != '#') commands.emplace_back(trimmed(line));
  }
  if (commands.size() != 1 || !ends_with(commands[0], " \"$@\"")) return {};
  const std::string target = commands[0].substr(0, commands[0].size() - 5);
  const std::string named = value_in("=" + target.substr(starts_with(target, "exec ") ? 5 : 0), "");
  return starts_with(named, "/") ? named : "";
}

void add_site(python_environment& python, const std::string& folder);

// A line of a .pth file is a folder, or code. Of code, only the two usual ways to add packages are
// understood.
void add_path_line(python_environment& python, const std::string& site, const std::string& line) {
  if (!starts_with(line, "import ")) {
    const std::string folder = platform::real_path(line[0] == '/' ? line : site + "/" + line);
    if (is_folder(folder)) add_once(python.path, folder);
  } else if (contains(line, "addsitedir(")) {
    add_site(python, quoted_after(line, "addsitedir("));
  } else if (starts_with(line, "import __editable__")) {
    const std::string finder = text_of(words("{}/{}.py", site, line.substr(7, line.find(';') - 7)));
    const std::vector<std::string> parts = split(value_in(finder, "MAPPING"), '\'');
    for (std::size_t at = 1; at + 2 < parts.size(); at += 4) {
      // A module's entry is its file without the ending.
      python_environment project;
      project.version = python.version;
      project.path = {folder_of(parts[at + 2])};
      const std::string found = project.find_module(base_name(parts[at + 2]));
      if (!found.empty()) python.editable.emplace(parts[at], found);
    }
  }
}

void add_site(python_environment& python, const std::string& folder) {
  const std::string site = platform::real_path(folder);
  if (!is_folder(site) || !add_once(python.sites, site)) return;
  add_once(python.path, site);
  for (const std::string& name : platform::names_in(site)) {
    if (!ends_with(name, ".pth")) continue;
    for (const std::string& line : split(text_of(site + "/" + name), '\n')) {
      if (!trimmed(line).empty() && line[0] != '#') add_path_line(python, site, std::string(trimmed(line)));
    }
  }
}

void add_sites_under(python_environment& python, const std::string& prefix) {
  for (const char* lib : {"lib64", "lib"})
    add_site(python, words("{}/{}/python{}/site-packages", prefix, lib, python.version));
}

/// Debian and Fedora have changed `site.py`, each in its own way.
void add_base_sites(python_environment& python, const std::string& base) {
  const std::string library = "/python" + python.version;
  const std::string rules =
      text_of(base + "/lib" + library + "/site.py") + text_of(base + "/lib64" + library + "/site.py");
  if (contains(rules, "dist-packages")) {
    for (const std::string& folder : {"/local/lib" + library, std::string("/lib/python3"), "/lib" + library})
      add_site(python, base + folder + "/dist-packages");
    return;
  }
  if (contains(rules, "RPM_BUILD_ROOT")) add_sites_under(python, base + "/local");
  add_sites_under(python, base);
}

python_environment environment_with(const std::string& interpreter, const std::string& named_prefix) {
  python_environment python;
  const bool has_interpreter = object_at(interpreter).is_loadable();
  if (has_interpreter) python.interpreter = interpreter;
  if (has_entry(interpreter) && !platform::exists(interpreter)) python.lost_interpreter = interpreter;
  // A virtual environment is known by the place of the link, and its base by the place of the file.
  const std::string venv =
      platform::exists(folder_of(interpreter) + "/pyvenv.cfg") ? folder_of(interpreter) : named_prefix;
  const bool is_virtual = platform::exists(venv + "/pyvenv.cfg");
  const std::string settings = text_of(venv + "/pyvenv.cfg");
  const std::string real = has_interpreter ? platform::real_path(interpreter) : interpreter;
  const std::string home = value_in(settings, "home");
  std::string base = variable_or_empty("PYTHONHOME");
  base = !base.empty() ? base.substr(0, base.find(':'))
                       : folder_of(home.empty() ? folder_of(real) : platform::real_path(home));
  python.prefix = is_virtual ? venv : base;

  std::vector<std::string> clues = {base_name(real)};
  for (const std::string& name : object_at(interpreter).needed) {
    if (starts_with(name, "libpython")) clues.push_back(name);
  }
  clues.insert(clues.end(), {only_version_under(python.prefix), value_in(settings, "version"),
                             value_in(settings, "version_info")});
  for (const std::string& clue : clues) {
    if (python.version.empty()) python.version = version_in(clue);
  }

  for (const std::string& folder : entries_of(variable_or_empty("PYTHONPATH"), ":")) {
    if (is_folder(folder + (folder.empty() ? "." : "")))
      add_once(python.path, platform::real_path(folder.empty() ? "." : folder));
  }
  if (is_virtual) add_sites_under(python, venv);
  const std::string shares = lower_case(value_in(settings, "include-system-site-packages"));
  if (is_virtual && !shares.empty() && shares != "true") return python;
  if (variable_or_empty("PYTHONNOUSERSITE").empty()) {
    const std::string user = variable_or_empty("PYTHONUSERBASE");
    add_sites_under(python, user.empty() ? variable_or_empty("HOME") + "/.local" : user);
  }
  add_base_sites(python, base);
  return python;
}

}  // namespace

std::string python_environment::find_module(const std::string& name) const {
  const std::vector<std::string> parts = split(name, '.');
  std::vector<std::string> folders = path;
  std::string found;
  for (const std::string& part : parts) {
    // Folders with no __init__.py make one package together, unless there is a proper one.
    std::vector<std::string> portions;
    found.clear();
    for (std::size_t at = 0; at < folders.size() && found.empty(); ++at) {
      const std::string stem = folders[at] + "/" + part;
      if (platform::exists(stem + "/__init__.py")) found = stem;
      for (const std::string& file : platform::names_in(folders[at])) {
        if (starts_with(file, part + ".") && ends_with(file, ".so") &&
            (found.empty() || is_for_other_python(found)))
          found = folders[at] + "/" + file;
      }
      if (found.empty() && platform::exists(stem + ".py")) found = stem + ".py";
      if (is_folder(stem)) portions.push_back(stem);
    }
    if (const auto hooked = editable.find(part);
        found.empty() && &part == parts.data() && hooked != editable.end())
      found = hooked->second;
    folders = found.empty() ? portions : std::vector<std::string>{found};
    if (found.empty() && !portions.empty()) found = portions[0];
  }
  return found;
}

bool python_environment::is_for_other_python(const std::string& name) const {
  const std::string file = base_name(name);
  if (version.empty() || !contains(file, ".cpython-")) return false;
  return !contains(file, words(".cpython-3{}-", version.substr(2))) &&
         !contains(file, words(".cpython-3{}m-", version.substr(2)));
}

bool is_named_python(const std::string& path) {
  const std::string name = base_name(path);
  return starts_with(name, "python") && name.find_first_not_of("0123456789.tdm", 6) == std::string::npos;
}

std::string find_command(const std::string& name) {
  for (const std::string& folder : folders_in(variable_or_empty("PATH"))) {
    std::string path = folder + "/" + name;
    if (access(path.c_str(), X_OK) == 0 && !is_folder(path)) return path;
  }
  return {};
}

std::optional<python_environment> environment_of_interpreter(std::string path, std::string& problem) {
  for (int depth = 0; depth < 8 && !object_at(path).is_loadable(); ++depth)
    path = wrapped_python(path, text_of(path));
  if (!object_at(path).is_loadable()) {
    problem =
        "it is no interpreter for this machine, nor a script that only runs one. Name the one that `python "
        "-c "
        "'import sys; print(sys.executable)'` prints";
    return {};
  }
  path = absolute(path);
  python_environment python = environment_with(path, folder_of(folder_of(path)));
  if (!python.version.empty()) return python;
  problem = "its version of Python 3 can't be told from its files";
  return {};
}

std::optional<python_environment> environment_at(const std::string& prefix) {
  const std::string root = platform::real_path(prefix);
  const std::string interpreter = root + (has_entry(root + "/bin/python") ? "/bin/python" : "/bin/python3");
  if (!platform::exists(interpreter) && !platform::exists(root + "/pyvenv.cfg") &&
      only_version_under(root).empty())
    return {};
  python_environment python = environment_with(interpreter, root);
  if (python.version.empty()) return {};
  return python;
}

python_environment environment_of_site(const std::string& site) {
  const std::string version = version_in(base_name(folder_of(site)));
  const std::string prefix = folder_of(folder_of(folder_of(site)));
  for (const std::string& name :
       {"/bin/python" + version, std::string("/bin/python"), std::string("/bin/python3")}) {
    if (version.empty() || !platform::exists(prefix + name)) continue;
    python_environment python = environment_with(prefix + name, prefix);
    if (!add_once(python.sites, site)) return python;
  }
  python_environment python;
  python.version = version;
  add_site(python, site);
  return python;
}

}  // namespace command
