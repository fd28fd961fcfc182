// JAX, CuPy and Triton. They compile kernels as they run, and open CUDA's libraries by name.
#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/model/machine.hpp>

#include "audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

std::string version_of(const python_audit& audit, const char* name, const std::string& file,
                       const char* variable) {
  const distribution* owner = audit.installed.named(name);
  return owner != nullptr ? owner->version : value_in(text_of(file), variable);
}

compiled_package files_in(const std::vector<std::string>& folders) {
  compiled_package all = package_at(folders[0]);
  for (std::size_t at = 1; at < folders.size(); ++at) {
    if (is_folder(folders[at])) all.absorb(package_at(folders[at]));
  }
  return all;
}

/// Its compiler is that of its CUDA version, whatever code it ships. Returns whether that knows the GPU.
bool check_compiler(python_audit& audit, const audited_package& package) {
  const gpu_info* gpu = current_gpu(audit.machine);
  const int major = major_of(package.cuda_version);
  const int last = gpu != nullptr ? last_toolkit_for(gpu->arch) : 0;
  if (last == 0 || major <= major_of(last)) return true;
  audit.add_hint({"arch-mismatch", confidence::proven,
                  words("{} can't compile for your GPU: {} is sm_{}, and CUDA {} is the last that targets "
                        "it, but this is a build for CUDA {}.",
                        package.label, gpu_phrase(*gpu), gpu->arch, version_phrase(last), major),
                  package.other_build.empty() ? words("Install a build for CUDA {}.", major_of(last))
                                              : package.other_build});
  return false;
}

void check_build(python_audit& audit, const audited_package& package, const compiled_package& compiled) {
  if (!check_compiler(audit, package)) return;
  if (audit_compiled(audit, compiled, package)) return;
  binary_info bare;
  bare.path = compiled.path;
  audit_gpu_fit(audit, package, {bare});
}

/// In the order in which JAX loads them.
std::vector<std::string> libraries_of_jax(const python_audit& audit, int major) {
  const int before = major - 1;
  const std::string cudnn = base_name(audit.installed.wheel_library("libcudnn.so"));
  return {words("libcudart.so.{}", major),        words("libcublas.so.{}", major),
          words("libcupti.so.{}", major),         "libcusparse.so.12",
          words("libcusolver.so.{}", before),     words("libcufft.so.{}", before),
          cudnn.empty() ? "libcudnn.so.9" : cudnn};
}

process_image start_jax(const python_audit& audit, const std::string& plugin, int major,
                        const loader_settings& settings) {
  process_image image = audit.start(settings);
  const std::vector<std::string> names = libraries_of_jax(audit, major);
  // Since 0.6, it opens its wheels' libraries by their paths.
  const bool preloads = contains(text_of(folder_of(plugin) + "/__init__.py"), "_load_nvidia_libraries");
  for (const std::string& name : names) {
    const std::string path = audit.installed.wheel_library(name, major);
    if (preloads && !path.empty()) image.try_open(path);
  }
  if (!image.failures.empty() || !image.open(plugin)) return image;
  // The modules that open them have the wheels' folders as their run path.
  for (const std::string& name : names) {
    const std::string path = audit.installed.wheel_library(name, major);
    if (!image.open(image.find(name) == nullptr && !path.empty() ? path : name, process_image::scope::local,
                    &object_at(plugin)))
      break;
  }
  return image;
}

void check_jax_libraries(python_audit& audit, const audited_package& package, const std::string& plugin) {
  const int major = major_of(package.cuda_version);
  const loading load = [&](const loader_settings& settings) {
    return start_jax(audit, plugin, major, settings);
  };
  process_image image = load(loader_settings::of_environment());
  audit.note_libraries(image, package);
  if (image.failures.empty()) return;
  for (load_failure& failure : image.failures) {
    if (failure.needed_by.empty()) failure.needed_by = plugin;
  }
  load_problem problem = explain(image, image.failures, load);
  if (problem.why == load_problem::cause::missing_library && is_cuda_library(problem.failure.name)) {
    problem.fix = words("Install JAX with NVIDIA's wheels: {}. {}",
                        audit.installed.install_command(words("'jax[cuda{}]'", major), package.owner),
                        "Or: " + problem.fix);
  }
  report_load_problem(audit, package, problem, confidence::likely);
}

/// CuPy compiles every kernel with NVRTC. From release 14 on, it also looks in wheels, conda and CUDA_HOME.
void check_nvrtc(python_audit& audit, const audited_package& package, const std::string& version) {
  const int major = major_of(package.cuda_version);
  const std::string name = major == 11 ? "libnvrtc.so.11.2" : words("libnvrtc.so.{}", major);
  process_image image = audit.start(loader_settings::of_environment());
  if (!image.failures.empty() || image.open(name) ||
      image.failures[0].kind != load_failure::type::missing_library)
    return;
  image.failures[0].needed_by = "it";
  const bool is_in_wheel = !audit.installed.wheel_library(name).empty();
  if (major_of(leading_version(version)) >= 14) {
    if (is_in_wheel) return;
    for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
      const std::string root = variable_or_empty(variable);
      if (!root.empty() &&
          (platform::exists(root + "/lib64/" + name) || platform::exists(root + "/lib/" + name)))
        return;
    }
  } else if (is_in_wheel) {
    return audit.found.add_gap(
        words("that {} finds {}, which is only in NVIDIA's wheels", package.label, name));
  }
  const loading unchanged = [&](const loader_settings&) { return image; };
  report_load_problem(audit, package, explain(image, image.failures, unchanged), confidence::likely);
}

}  // namespace

void audit_jax(python_audit& audit, bool is_named) {
  const std::string jaxlib = audit.python.find_module("jaxlib");
  if (jaxlib.empty()) return audit.found.add_gap("JAX, since jaxlib isn't installed");
  const std::string version = version_of(audit, "jaxlib", jaxlib + "/version.py", "_release_version");
  const distribution* owner = audit.installed.named("jaxlib");
  const int wanted = major_of(cuda_to_install(audit.machine));
  const std::string command =
      audit.installed.install_command(words("--upgrade 'jax[cuda{}]'", wanted), owner);
  audited_package package{"JAX " + version,
                          owner,
                          false,
                          0,
                          wanted < 12 ? "" : words("Install JAX for CUDA {}: {}.", wanted, command),
                          false};

  // Of two plug-ins, the one that suits the machine is the one that starts.
  std::string folder;
  int major = 0;
  for (int candidate = 11; candidate < 16; ++candidate) {
    const std::string found = audit.python.find_module(words("jax_plugins.xla_cuda{}", candidate));
    if (found.empty() || (major != 0 && major == wanted)) continue;
    folder = found;
    major = candidate;
  }
  const bool is_built_in = major == 0 && is_folder(jaxlib + "/cuda");
  const bool has_other_plugin =
      !audit.python.find_module("jax_plugins").empty() || audit.installed.named("libtpu") != nullptr;
  if (major == 0 && !is_built_in) {
    audit.add_cpu_build({"built-without-cuda", confidence::proven,
                         words("{} {}has no CUDA plug-in, so it never uses an NVIDIA GPU.", package.label,
                               has_other_plugin ? "" : "is a CPU build: it "),
                         package.other_build.empty() ? "Install its CUDA plug-in." : package.other_build},
                        is_named, false);
  }
  if (!audit.is_first(visit::path, jaxlib)) return;
  const std::string build = is_built_in        ? "CUDA"
                            : major != 0       ? words("CUDA {}", major)
                            : has_other_plugin ? "another device"
                                               : "the CPU";
  audit.summary.packages.push_back({"JAX", version, jaxlib, build});
  audit.has_cuda_framework = audit.has_cuda_framework || major != 0 || is_built_in;
  if (is_built_in) audit.found.add_gap(words("{}, which is older than JAX's plug-ins", package.label));
  if (audit.report_other_python(package) || major == 0) return;

  package.cuda_version = major * 1000;
  const distribution* plugin = audit.installed.named(words("jax-cuda{}-plugin", major));
  const std::string modules = audit.python.find_module(words("jax_cuda{}_plugin", major));
  const bool is_half = plugin == nullptr && modules.empty() &&
                       audit.installed.named(words("jax-cuda{}-pjrt", major)) != nullptr;
  if (is_half || (plugin != nullptr && public_version(plugin->version) != public_version(version))) {
    audit.add_hint(
        {"package-mismatch", confidence::likely,
         words("jaxlib is {}, and jax-cuda{}-plugin is {}. JAX uses only a plug-in of its own version.",
               version, major, is_half ? "not installed" : plugin->version),
         words("Install both together: {}.",
               audit.installed.install_command(words("--upgrade 'jax[cuda{}]'", major), owner))});
  }
  const std::size_t earlier = audit.found.hints.size();
  check_build(audit, package, files_in({folder, modules}));
  const std::string library = folder + "/xla_cuda_plugin.so";
  if (major >= 12 && audit.found.hints.size() == earlier && platform::exists(library))
    check_jax_libraries(audit, package, library);
}

void audit_cupy(python_audit& audit, bool) {
  const std::string folder = audit.python.find_module("cupy");
  if (!is_folder(folder) || !audit.is_first(visit::path, folder)) return;
  std::vector<std::string> names;
  const distribution* owner = nullptr;
  for (const distribution& one : audit.installed.all) {
    if (one.name != "cupy" && !starts_with(one.name, "cupy-cuda") && !starts_with(one.name, "cupy-rocm"))
      continue;
    names.push_back(one.name);
    owner = &one;
  }
  const std::string version = value_in(text_of(folder + "/_version.py"), "__version__");
  const std::string wheel = text_of(folder + "/.data/_wheel.json");
  int built_for = major_of(leading_version(text_after(text_after(wheel, "\"cuda\":"), "\"")));
  if (built_for == 0 && owner != nullptr)
    built_for = major_of(leading_version(text_after(owner->name, "-cuda").substr(0, 2)));
  const int wanted = major_of(cuda_to_install(audit.machine));
  const std::string replace = words("Uninstall {}, then {}.", joined(names, " and "),
                                    audit.installed.install_command(words("cupy-cuda{}x", wanted), owner));
  const audited_package package{"CuPy " + (version.empty() && owner != nullptr ? owner->version : version),
                                owner,
                                false,
                                built_for * 1000,
                                wanted == 0 || wanted == built_for || names.empty() ? "" : replace,
                                false};
  audit.has_cuda_framework = true;
  if (names.size() > 1) {
    audit.add_hint({"package-mismatch", confidence::possible,
                    words("{} are installed together, and have written over each other's files.",
                          joined(names, " and ")),
                    wanted != 0 ? replace : "Uninstall them all, and install one."});
  }
  if (built_for != 0)
    audit.summary.packages.push_back({"CuPy", package.label.substr(5), folder, words("CUDA {}", built_for)});
  const std::size_t earlier = audit.found.hints.size();
  check_build(
      audit, package,
      files_in({folder, audit.python.find_module("cupy_backends"), audit.python.find_module("cupyx")}));
  if (built_for != 0 && audit.found.hints.size() == earlier)
    check_nvrtc(audit, package, package.label.substr(5));
}

// PyTorch installs it, and runs without it until something is compiled.
void audit_triton(python_audit& audit, bool is_named) {
  const std::string folder = audit.python.find_module("triton");
  if (!is_folder(folder + "/_C") || !audit.is_first(visit::path, folder)) return;
  const std::string version = version_of(audit, "triton", folder + "/__init__.py", "__version__");
  audit.summary.packages.push_back({"Triton", version, folder, {}});
  const audited_package package{
      "Triton " + version, audit.installed.owner_of(folder), is_named, 0, {}, false};
  const confidence level = is_named ? confidence::likely : confidence::possible;
  const loading load = [&](const loader_settings& settings) {
    process_image image = audit.start(settings);
    if (image.failures.empty()) image.open(audit.python.find_module("triton._C.libtriton"));
    return image;
  };
  if (audit.python.find_module("triton._C.libtriton").empty())
    return audit.found.add_gap(package.label + ", whose library wasn't found");
  const process_image image = load(loader_settings::of_environment());
  if (!image.failures.empty())
    report_load_problem(audit, package, explain(image, image.failures, load), level);

  // Its header is that of the toolkit whose assembler it ships.
  const std::string header = text_of(folder + "/backends/nvidia/include/cuda.h");
  std::string_view number = trimmed(text_after(header, "#define CUDA_VERSION"));
  const int toolkit = take_number(number);
  const int driver = audit.machine.driver.cuda_version;
  const gpu_info* gpu = current_gpu(audit.machine);
  if (toolkit <= 0) return;
  const bool has_newer_assembler = platform::exists(folder + "/backends/nvidia/bin/ptxas-blackwell");
  if (driver != 0 && major_of(toolkit) > major_of(driver)) {
    audit.add_hint({"driver-too-old", level,
                    words("{} compiles with CUDA {}, but {} supports only CUDA {}. `torch.compile` needs it.",
                          package.label, version_phrase(toolkit), driver_phrase(audit.machine.driver),
                          version_phrase(driver)),
                    words("Update the driver to {}, or set TRITON_PTXAS_PATH to an older ptxas.",
                          driver_for(major_of(toolkit) * 1000))});
  } else if (gpu != nullptr &&
             (gpu->arch < 70 || (first_toolkit_for(gpu->arch) > toolkit && !has_newer_assembler))) {
    audit.add_hint({"arch-mismatch", level,
                    words("{} can't compile for {}, which is sm_{}. `torch.compile` needs it.", package.label,
                          gpu_phrase(*gpu), gpu->arch),
                    gpu->arch < 70 ? "Triton needs sm_70 or later: run without `torch.compile`."
                                   : "Install a newer PyTorch, which brings a newer Triton."});
  }
}

}  // namespace command
