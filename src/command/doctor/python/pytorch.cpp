// How PyTorch loads its libraries, and which build of it to install.
#include <cuctx/detail/collect/binary.hpp>

#include "audit.hpp"

using namespace cuctx;
using namespace cuctx::detail;

namespace command {

namespace {

using scope = process_image::scope;

/// The libraries that `torch/__init__.py` loads from NVIDIA's wheels by hand. Releases differ in which and
/// when.
struct preloading {
  std::vector<std::string> after_failure;
  std::vector<std::string> after_success;
  std::string if_mapped;  ///< The latter only if a path holds this.
  bool skips_absent = false;
};

/// From patterns such as "libcublas.so.*[0-9]".
std::vector<std::string> libraries_named_in(std::string_view source) {
  std::vector<std::string> names;
  constexpr std::string_view pattern = ".*[0-9]\"";
  for (std::size_t end = source.find(pattern); end != std::string_view::npos;
       end = source.find(pattern, end + 1)) {
    const std::size_t start = source.rfind('"', end) + 1;
    add_once(names, std::string(source.substr(start, end - start)));
  }
  return names;
}

preloading read_preloading(const std::string& folder) {
  const std::string source = text_of(folder + "/__init__.py");
  std::string_view early = text_after(source, "\"/proc/self/maps\"");
  early = early.substr(0, early.find("except "));
  preloading plan{
      libraries_named_in(source), libraries_named_in(early), {}, contains(early, "required=False")};
  if (plan.after_success.empty() && contains(early, "_preload_cuda_deps("))
    plan.after_success = plan.after_failure;
  const std::size_t end = early.find("\" not in ");
  if (end != std::string_view::npos && end != 0) {
    const std::size_t start = early.rfind('"', end - 1) + 1;
    plan.if_mapped = early.substr(start, end - start);
  }
  return plan;
}

/// The first that fails ends it.
void preload(const python_audit& audit, process_image& image, const std::vector<std::string>& names,
             bool skips_absent) {
  for (const std::string& name : names) {
    const std::string path = audit.installed.wheel_library(name, major_of(audit.pytorch->cuda_version));
    if (path.empty() ? !skips_absent : !image.try_open(path)) return;
  }
}

void load_global_dependencies(const python_audit& audit, process_image& image) {
  const std::string path = audit.pytorch->folder + "/lib/libtorch_global_deps.so";
  if (!platform::exists(path)) return;
  const preloading plan = read_preloading(audit.pytorch->folder);
  if (!image.try_open(path, scope::global)) {
    preload(audit, image, plan.after_failure, true);
    image.open(path, scope::global);
    return;
  }
  for (const loaded_file& one : image.files) {
    if (contains(platform::real_path(one.path), plan.if_mapped))
      return preload(audit, image, plan.after_success, plan.skips_absent);
  }
}

std::string other_build(const python_audit& audit) {
  const pytorch_build& torch = *audit.pytorch;
  const gpu_info* gpu = current_gpu(audit.machine);
  const int wanted = cuda_to_install(audit.machine);
  if (audit.machine.system.host_l4t != 0)
    return "On a Jetson, install NVIDIA's build of PyTorch for your JetPack.";
  if (wanted == 0) return {};
  if (wanted == torch.cuda_version && gpu != nullptr) {
    return words(
        "Install a release whose `torch.cuda.get_arch_list()` has sm_{}, or build PyTorch from source with "
        "`TORCH_CUDA_ARCH_LIST=\"{}.{}\"`.",
        gpu->arch, gpu->arch / 10, gpu->arch % 10);
  }
  const std::string start = words("Install PyTorch for CUDA {}: ", version_phrase(wanted));
  if (audit.installed.came_from_conda(torch.owner))
    return start + words("`conda install -p {} -c conda-forge pytorch-gpu cuda-version={}`.",
                         shell_word(audit.python.prefix), major_of(wanted));
  std::string what = "--force-reinstall torch";
  for (const char* companion : {"torchvision", "torchaudio"}) {
    if (audit.installed.named(companion) != nullptr) what += words(" {}", companion);
  }
  what += pytorch_index_option(words("+cu{}{}", major_of(wanted), wanted % 1000 / 10));
  return start + audit.installed.install_command(what, torch.owner) + ".";
}

/// PyTorch opens this one at the first use of `torch.linalg`.
process_image with_linear_algebra(const python_audit& audit, const loader_settings& settings) {
  process_image image = import_pytorch(audit, settings);
  const std::string path = audit.pytorch->folder + "/lib/libtorch_cuda_linalg.so";
  if (image.failures.empty() && platform::exists(path)) image.open(path);
  return image;
}

}  // namespace

std::string pytorch_index_option(const std::string& version) {
  const std::string_view build = text_after(version, "+");
  if (!starts_with(build, "cu") && build != "cpu") return {};
  return " --index-url " + shell_word(words("https://download.pytorch.org/whl/{}", build));
}

std::optional<pytorch_build> find_pytorch(const python_environment& python,
                                          const installed_packages& installed) {
  const std::string folder = python.find_module("torch");
  const std::string facts = text_of(folder + "/version.py");
  if (folder.empty() || facts.empty()) return {};
  const auto is_set = [&](const char* name) { return leading_version(value_in(facts, name)) != 0; };
  return pytorch_build{folder, value_in(facts, "__version__"), leading_version(value_in(facts, "cuda")),
                       is_set("hip")   ? "AMD's ROCm"
                       : is_set("xpu") ? "Intel's GPUs"
                                       : "the CPU",
                       installed.named("torch")};
}

process_image import_pytorch(const python_audit& audit, const loader_settings& settings) {
  process_image image = audit.start(settings);
  const std::string& folder = audit.pytorch->folder;
  if (image.failures.empty()) load_global_dependencies(audit, image);
  std::vector<std::string> modules;
  for (const std::string& name : platform::names_in(folder)) {
    if (starts_with(name, "_C.") && ends_with(name, ".so")) modules.push_back(folder + "/" + name);
  }
  // A build with no module is loaded by its libraries, the lowest first.
  for (const char* name : {"c10", "c10_cuda", "torch_cpu", "torch_cuda", "torch", "torch_python"}) {
    const std::string path = words("{}/lib/lib{}.so", folder, name);
    if (modules.empty() && image.failures.empty() && platform::exists(path)) image.open(path);
  }
  if (!modules.empty() && image.failures.empty()) image.open(modules[0]);
  return image;
}

void audit_pytorch(python_audit& audit, bool is_named) {
  const pytorch_build& torch = *audit.pytorch;
  const audited_package package{"PyTorch " + torch.version, torch.owner,        is_named,
                                torch.cuda_version,         other_build(audit), true};
  if (torch.cuda_version == 0) {
    const bool is_cpu = contains(torch.other_device, "CPU");
    audit.add_cpu_build(
        {"built-without-cuda", confidence::proven,
         words("{} is a {}: `torch.cuda.is_available()` is False with any NVIDIA GPU and driver.",
               package.label, is_cpu ? "CPU build" : words("build for {}", torch.other_device)),
         package.other_build.empty() ? "Install a CUDA build of PyTorch." : package.other_build},
        is_named, true);
  }
  if (audit.with_pytorch) return;
  audit.has_cuda_framework = audit.has_cuda_framework || torch.cuda_version != 0;
  audit.summary.packages.push_back(
      {"PyTorch", torch.version, torch.folder,
       torch.cuda_version != 0 ? "CUDA " + version_phrase(torch.cuda_version) : torch.other_device});
  const loader_settings settings = loader_settings::of_environment();
  audit.with_pytorch = import_pytorch(audit, settings);
  const process_image image = with_linear_algebra(audit, settings);
  if (!image.failures.empty()) {
    load_problem problem = explain(image, image.failures, [&](const loader_settings& other) {
      return with_linear_algebra(audit, other);
    });
    problem.facts =
        (audit.with_pytorch->failures.empty() ? "`torch.linalg` fails: " : "`import torch` fails: ") +
        problem.facts;
    report_load_problem(audit, package, problem, confidence::likely);
  }
  audit.note_libraries(image, package);

  const auto reinstall = [&] {
    return audit.installed.install_command("--force-reinstall torch" + pytorch_index_option(torch.version),
                                           torch.owner);
  };
  const std::string module = audit.python.find_module("torch._C");
  if (audit.python.is_for_other_python(module)) {
    audit.add_hint({"package-mismatch", confidence::likely,
                    words("{} was built for another Python than {}: its module is {}.", package.label,
                          audit.python.version, base_name(module)),
                    words("Install it for this one: {}.", reinstall())});
  } else if (!ends_with(module, ".so") &&
             contains(text_of(torch.folder + "/__init__.py"), "from torch._C import")) {
    audit.add_hint(
        {"package-mismatch", confidence::likely,
         words(
             "`import torch` fails: {} has no compiled module `_C`. It is a source tree, or half installed.",
             torch.folder),
         words("Build it, or install it again: {}.", reinstall())});
  } else if (platform::exists(module) && !is_folder(module) &&
             object_at(module).condition == elf_object::state::passed_over) {
    audit.found.add_gap(words("{}, which is unreadable or for another processor", module));
  }
  if (torch.cuda_version == 0) return;
  const loaded_file* kernels = image.find("libtorch_cuda.so");
  const std::string path =
      kernels != nullptr ? plain_path(kernels->path) : torch.folder + "/lib/libtorch_cuda.so";
  audit_gpu_fit(audit, package, {read_binary(path).info});
}

}  // namespace command
