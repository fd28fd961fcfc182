// Calls into the dynamic loader. Each takes the loader's lock, so none is made under one of cuctx's.
#pragma once

#include <cxxabi.h>
#include <dlfcn.h>

#include "../strings.hpp"

CUCTX_DETAIL_COLD_BEGIN
namespace platform {

/// Loads the driver. Returns its path, or sets `error` to the loader's words.
inline std::string load_driver(std::string& error) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) {
    error = dlerror();
    return {};
  }
  // `cuctx run` puts a library of its own in front.
  if (const void* behind = dlsym(driver, "cuctx_driver_path")) return static_cast<const char*>(behind);
  Dl_info info{};
  return dladdr(dlsym(driver, "cuInit"), &info) != 0 ? info.dli_fname : "libcuda.so.1";
}

inline void* open_library(const char* path) { return dlopen(path, RTLD_LAZY); }
inline void* symbol_in(void* library, const char* name) {
  return library != nullptr ? dlsym(library, name) : nullptr;
}

/// Keeps the library that holds `code` loaded for good.
inline void pin_library(const void* code) {
  Dl_info info{};
  if (dladdr(code, &info) != 0) dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

inline bool in_same_binary(const void* one, const void* other) {
  Dl_info first{};
  Dl_info second{};
  return dladdr(one, &first) != 0 && dladdr(other, &second) != 0 && first.dli_fbase == second.dli_fbase;
}

inline std::string demangled(const char* symbol) {
  // Without the prefix, a kernel named `f` would be read as the type `float`.
  char* plain =
      std::strncmp(symbol, "_Z", 2) == 0 ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr;
  std::string name = plain != nullptr ? plain : symbol;
  std::free(plain);
  return name;
}

}  // namespace platform
CUCTX_DETAIL_COLD_END
