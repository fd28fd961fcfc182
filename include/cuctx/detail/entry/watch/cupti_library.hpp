// Finds CUPTI at run time: first the one that the program has loaded, since a process can have only one.
#pragma once

#include <cupti.h>

#include "../../collect/libraries.hpp"
#include "../../cuda/attributes.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void* open_cupti() {
  std::vector<std::string> folders;
  platform::mappings all;
  for (platform::mapping mapping; all.next(mapping);) {
    const std::string name = base_name(mapping.path);
    if (library_stem(name) == "libcupti") return platform::open_library(mapping.path);
    if (!is_cuda_library(name) || library_stem(name) == "libcuda" || library_stem(name) == "libnvidia")
      continue;
    // Wheels put it beside the program's other CUDA libraries, or in a sister folder.
    add_once(folders, folder_of(mapping.path) + "/");
    add_once(folders, folder_of(mapping.path) + "/../../cuda_cupti/lib/");
  }
  folders.emplace_back();
  for (const std::string& root : {variable_or_empty("CUDA_HOME"), std::string("/usr/local/cuda")}) {
    for (const char* folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"}) {
      if (!root.empty()) folders.push_back(root + folder);
    }
  }
  // A CUPTI that is newer than the driver refuses to start.
  const int newest = major_of(driver_version() != 0 ? driver_version() : CUDART_VERSION);
  for (const std::string& folder : folders) {
    for (int major = newest; major >= 12; --major) {
      if (void* library = platform::open_library(words("{}libcupti.so.{}", folder, major).c_str()))
        return library;
    }
  }
  return nullptr;
}

struct cupti_library {
  void* library = open_cupti();

#define CUCTX_DETAIL_CUPTI(member, name) \
  decltype(&name) member = reinterpret_cast<decltype(&name)>(platform::symbol_in(library, #name))
  CUCTX_DETAIL_CUPTI(subscribe, cuptiSubscribe);
  CUCTX_DETAIL_CUPTI(unsubscribe, cuptiUnsubscribe);
  CUCTX_DETAIL_CUPTI(enable, cuptiEnableCallback);
  CUCTX_DETAIL_CUPTI(name_of_callback, cuptiGetCallbackName);
  CUCTX_DETAIL_CUPTI(name_of_result, cuptiGetResultString);
#undef CUCTX_DETAIL_CUPTI

  bool usable() const {
    return subscribe != nullptr && unsubscribe != nullptr && enable != nullptr &&
           name_of_callback != nullptr && name_of_result != nullptr;
  }
};

CUCTX_DETAIL_COLD_END
