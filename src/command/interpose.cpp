#include "interpose.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/entry/dump/obstacles.hpp>
#include <filesystem>

#include "front.hpp"

namespace {

namespace fs = std::filesystem;
namespace platform = cuctx::detail::platform;
using cuctx::detail::variable_or_empty;

fs::path own_library() {
  std::error_code ignored;
  const fs::path folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  const fs::path beside = folder / "libcuctx.so";
  return fs::exists(beside, ignored) ? beside
                                     : (folder / CUCTX_LIBRARY_FOLDER / "libcuctx.so").lexically_normal();
}

/// In the order of choice. A cache outlasts the cleaning of temporary files.
std::vector<fs::path> places_for_fronts() {
  std::vector<fs::path> places;
  const std::string private_name = fmt::format("cuctx-{}", geteuid());
  for (const auto& [root, name] :
       {std::pair<std::string, std::string>{variable_or_empty("XDG_CACHE_HOME"), "cuctx"},
        {variable_or_empty("HOME"), ".cache/cuctx"},
        {variable_or_empty("TMPDIR"), private_name},
        {"/tmp", private_name}}) {
    // LD_LIBRARY_PATH has no way to quote these.
    if (fs::path(root).is_absolute() && root.find_first_of(":;$") == std::string::npos)
      places.push_back(fs::path(root) / name);
  }
  return places;
}

/// Whoever can write there can run code in the program.
bool make_private_folder(const fs::path& folder) {
  mkdir(folder.parent_path().c_str(), 0700);
  mkdir(folder.c_str(), 0700);
  struct stat facts{};
  return lstat(folder.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) && facts.st_uid == geteuid() &&
         (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// The ranks of a job may all be here at once, so the file appears whole.
bool write_whole(const fs::path& path, const std::string& content) {
  if (platform::read_file(path) == content) return true;
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) return false;
  const bool written = write(file, content.data(), content.size()) == static_cast<ssize_t>(content.size());
  if (close(file) == 0 && written && rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

/// A front that can't be loaded, as on a `noexec` mount, would cost the program its driver.
bool loads(const fs::path& front) {
  int ends[2];
  if (pipe(ends) != 0) return false;
  const pid_t child = fork();
  if (child == 0) {
    // It must say nothing of the settings, and leave the report file alone.
    clearenv();
    const bool loaded = dlopen(front.c_str(), RTLD_NOW) != nullptr;
    _exit(static_cast<int>(write(ends[1], &loaded, 1)));
  }
  close(ends[1]);
  bool loaded = false;
  const bool answered = read(ends[0], &loaded, 1) == 1;
  close(ends[0]);
  if (child > 0) waitpid(child, nullptr, 0);
  return answered && loaded;
}

/// Empty if no place will do.
fs::path install_front(const std::string& image, bool has_plain_name) {
  const std::string name =
      fmt::format("{:016x}{}", std::hash<std::string>()(image), has_plain_name ? "-so" : "");
  for (const fs::path& place : places_for_fronts()) {
    fs::path folder = place / name;
    if (!make_private_folder(place) || !make_private_folder(folder) ||
        !write_whole(folder / "libcuda.so.1", image))
      continue;
    std::error_code exists;
    if (has_plain_name) fs::create_symlink("libcuda.so.1", folder / "libcuda.so", exists);
    if (loads(folder / "libcuda.so.1")) return folder;
  }
  return {};
}

/// With no driver there is nothing to stand in front of, and CUDA fails as it would have.
std::string put_front_first(const fs::path& library) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr || dlsym(driver, "cuctx_driver_path") != nullptr) return {};
  int version = 0;
  if (void* ask = dlsym(driver, "cuDriverGetVersion")) reinterpret_cast<int (*)(int*)>(ask)(&version);
  if (version != 0 && version < 12000) return "that needs a driver for CUDA 12 or later, from release 525";
  std::string error;
  std::error_code no_folder;
  const std::string path = fs::absolute(platform::load_driver(error), no_folder);
  const std::vector<std::string> exports = command::driver_exports(path);
  if (exports.empty()) return fmt::format("the functions of {} can't be listed", path);
  const std::string image = command::front_image(exports, path, library);
  if (image.empty()) return "that needs an x86-64 or AArch64 processor";
  const fs::path folder = install_front(image, dlopen("libcuda.so", RTLD_LAZY | RTLD_NOLOAD) == driver);
  if (folder.empty())
    return "no library can be written to ~/.cache or /tmp and loaded from there; set XDG_CACHE_HOME to a "
           "folder where it can";
  const std::string others = variable_or_empty("LD_LIBRARY_PATH");
  setenv("LD_LIBRARY_PATH", (folder.string() + (others.empty() ? "" : ":") + others).c_str(), 1);
  return {};
}

}  // namespace

std::string command::interpose() {
  const fs::path library = own_library();
  if (!platform::exists(library)) return fmt::format("{} is missing", library.string());
  if (std::string problem = put_front_first(library); !problem.empty()) return problem;
  // Another tool's values stay.
  const auto inject_by = [&](const char* name) {
    if (variable_or_empty(name).empty()) setenv(name, library.c_str(), 1);
  };
  inject_by("NVTX_INJECTION64_PATH");
  // This tells of a process that gets past the front, but it would cost the user a dump that they asked for.
  if (cuctx::detail::users_dump_setting().empty()) inject_by("CUDA_INJECTION64_PATH");
  return {};
}
