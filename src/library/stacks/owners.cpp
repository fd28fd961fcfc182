#include "owners.hpp"

#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/base/source_text.hpp>
#include <cuctx/detail/model/versions.hpp>

#include "native_store.hpp"

using namespace cuctx::detail;

namespace {

/// "torch", for any file of that installed package.
std::string package_of(std::string_view path) {
  const std::size_t site = path.rfind("/site-packages/");
  const std::size_t at = site != std::string_view::npos ? site : path.rfind("/dist-packages/");
  if (at == std::string_view::npos) return {};
  const std::string_view inside = path.substr(at + std::string_view("/site-packages/").size());
  const std::string_view name = inside.substr(0, inside.find_first_of("/."));
  return std::string(name == "_pytest" || name == "pluggy" ? "pytest" : name);
}

bool is_capital(std::string_view text, std::size_t at) {
  return at < text.size() && text[at] >= 'A' && text[at] <= 'Z';
}

/// The runtime is often linked into the program, and nvcc writes stubs there.
bool is_of_runtime(const library::native_frame& frame) {
  const std::string name = bare_name(readable_kernel(frame.function));
  const bool is_api = starts_with(name, "cuda") && is_capital(name, 4) && frame.file.empty();
  return is_api || starts_with(name, "__cuda") || starts_with(name, "libcudart_static") ||
         contains(name, "__device_stub_") || contains(frame.file, ".cudafe1.");
}

/// Wherever it is installed, its author has asked for its lines.
std::string_view this_binary() {
  const library::native_binary* own = library::own_binary;
  return own != nullptr ? own->path : std::string_view();
}

}  // namespace

std::string library::owner_of_script(std::string_view file) {
  if (std::string package = package_of(file); !package.empty()) return package;
  // Where PyTorch or cuctx is used from its source folder.
  for (const char* part : {"/torch/_", "/torch/autograd/", "/torch/cuda/", "/torch/nn/", "<eval_with_key>"}) {
    if (contains(file, part)) return "torch";
  }
  if (contains(file, "/cuctx/_")) return "cuctx";
  const bool is_standard = contains(file, "/lib/python3.") || contains(file, "/lib64/python3.");
  return is_standard || starts_with(file, "<frozen ") ? "Python" : "";
}

std::string library::owner_of_binary(std::string_view binary) {
  if (binary == this_binary()) return {};
  const std::string name = base_name(binary);
  if (starts_with(name, "libcudart")) return cuda_runtime;
  bool is_installed = is_cuda_library(name) || !package_of(binary).empty() ||
                      contains(binary, "/lib-dynload/") ||
                      (starts_with(name, "lib") &&
                       platform::exists(folder_of(folder_of(std::string(binary))) + "/conda-meta"));
  for (const char* folder : {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"})
    is_installed = is_installed || starts_with(binary, folder);
  for (const char* known : {"libtorch", "libc10", "libstdc++", "libc.so", "libcuctx", "libgomp", "libffi"})
    is_installed = is_installed || starts_with(name, known);
  return is_installed ? std::string(library_stem(name)) : "";
}

std::string library::owner_of_frame(const native_frame& frame) {
  if (std::string owner = owner_of_binary(frame.binary); !owner.empty()) return owner;
  if (is_of_runtime(frame)) return cuda_runtime;
  if (frame.function == "_start") return "libc";
  const std::string name = readable_kernel(frame.function);
  for (const char* space : {"cuctx", "thrust", "cub", "std"}) {
    if (starts_with(name, words("{}::", space)) || contains(frame.file, words("/include/{}/", space)) ||
        contains(frame.file, words("/cccl/{}/", space)))
      return space;
  }
  if (std::string package = package_of(frame.file); !package.empty()) return package;
  const std::string file = base_name(frame.file);
  if (starts_with(file, "cuda_runtime") || contains(frame.file, "/include/crt/")) return cuda_runtime;
  return starts_with(frame.file, "/usr/include/") || contains(frame.file, "/include/c++/") ? "system headers"
                                                                                           : "";
}
