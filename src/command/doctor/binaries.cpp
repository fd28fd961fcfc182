#include "binaries.hpp"

#include <cuctx/detail/collect/binary.hpp>
#include <cuctx/detail/diagnose/setup/library_rules.hpp>

#include "load_problem.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

using cause = load_problem::cause;

process_image started(const std::string& path, const loader_settings& settings) {
  process_image image(settings);
  image.start(path);
  return image;
}

bool has_other_loader(const elf_object& file) {
  const elf_object& theirs = object_at(file.interpreter);
  return theirs.is_loadable() && &theirs != &object_at(object_at("/proc/self/exe").interpreter);
}

/// Returns whether any of them uses CUDA.
bool list_libraries(const process_image& image, bool is_program, findings& found) {
  bool uses_cuda = false;
  for (const loaded_file& one : image.files) {
    if (!one.loaded_by) continue;
    const std::string name = base_name(one.path);
    if (is_cuda_library(name)) {
      found.libraries.push_back({name, one.path, image.files[*one.loaded_by].path, is_program, {}});
      uses_cuda = true;
      continue;
    }
    binary_info binary = read_binary(one.path).info;
    binary.is_dependency = true;
    uses_cuda = uses_cuda || binary.uses_cuda;
    if (!binary.code.empty()) found.binaries.push_back(std::move(binary));
  }
  std::size_t listed = 0;
  for (const load_failure& failure : image.failures) {
    if (failure.kind != load_failure::type::missing_library || ++listed > 64) continue;
    found.libraries.push_back(describe_missing(failure));
    found.libraries.back().needed_at_start = is_program;
  }
  if (listed > 64) found.add_limit(words("{} more missing libraries, which aren't listed", listed - 64));
  return uses_cuda;
}

confidence weigh(const load_problem& problem, const std::string& path, bool is_program) {
  const load_failure& failure = problem.failure;
  if (is_program && !failure.waits_for_call) return confidence::proven;
  if (contains(failure.name, "ptxjit")) return confidence::possible;
  // A library may count on its host for a symbol, or never call it. A program's own were there when it was
  // linked.
  const bool is_expected = problem.why != cause::unknown_symbol || (is_program && failure.needed_by == path);
  return is_expected ? confidence::likely : confidence::possible;
}

}  // namespace

bool audit_binary(const binary_info& binary, findings& found) {
  found.binaries.push_back(binary);
  const std::string& path = binary.path;
  const elf_object& file = object_at(path);
  if (!binary.error.empty() || !file.is_loadable()) {
    if (binary.error.empty())
      found.add_limit(words("the libraries and symbols of {}: {}", path, file.problem));
    return binary.uses_cuda;
  }
  const bool is_program = binary.is_program;
  const process_image image = started(path, loader_settings::of_environment());
  const bool libraries_use_cuda = list_libraries(image, is_program, found);
  for (const std::string& gap : image.gaps) found.add_gap(gap);
  found.add_limit("libraries that code opens with dlopen");

  std::vector<load_failure> failures;
  std::vector<std::string> absent;
  for (const load_failure& one : image.failures) {
    const bool is_library = one.kind == load_failure::type::missing_library;
    if (is_library) absent.push_back(one.name);
    // The driver has a rule of its own, and a plug-in gets its framework's libraries from whoever loads it.
    if (!is_library || (one.name != "libcuda.so.1" && (is_program || is_cuda_library(one.name))))
      failures.push_back(one);
  }
  if (!absent.empty()) {
    found.add_gap(words("the symbols of {}, for lack of {}{}", path, first_few(absent, 4, ", "),
                        is_program ? "" : ": name the program that loads it"));
  }
  const bool is_foreign = has_other_loader(file);
  if (is_foreign) found.add_gap(words("the search of {}'s own loader, {}", path, file.interpreter));
  if (!failures.empty()) {
    load_problem problem =
        explain(image, failures, [&](const loader_settings& other) { return started(path, other); });
    const confidence level = is_foreign ? confidence::possible : weigh(problem, path, is_program);
    if (problem.failure.waits_for_call && is_program)
      problem.facts += " The program ends when it is first called.";
    if (!is_program && problem.why == cause::unknown_symbol) {
      problem.facts += " It loads only into a program that has them.";
      found.add_gap(words("the symbols that {} expects of the program that loads it", path));
    }
    const std::string& name = problem.failure.name;
    if (problem.why == cause::missing_library && is_cuda_library(name) && !starts_with(name, "libnvidia"))
      problem.fix += wheel_runtime_note;
    found.hints.push_back(problem.as_hint(level));
  }
  // One that is missing may be the one that does.
  return binary.uses_cuda || is_cuda_library(file.soname) || libraries_use_cuda || !absent.empty();
}

hint built_without_cuda(const std::vector<std::string>& paths, confidence level) {
  return {
      "built-without-cuda", level,
      words("There is no GPU code in {}, and no use of a CUDA library. Such a build sees no GPU, whatever is "
            "installed, unless it loads a plug-in that does.",
            first_few(paths, 4, ", ")),
      "Install the package's CUDA build, or name the plug-in that holds the kernels."};
}

}  // namespace command
