// Does what its arguments say with native_plugin.cpp's libraries, each word followed by its operands.
#include <dlfcn.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "native_probe.hpp"

int main(int, char** words) {
  void* plugin = nullptr;
  decltype(&take_path) enter = nullptr;
  std::map<std::string, const library::native_path*> paths;
  static const char in_program = 0;
  while (*++words != nullptr) {
    const std::string word = *words;
    if (word == "close") {
      if (plugin != nullptr) dlclose(plugin);
      continue;
    }
    const char* operand = *++words;
    if (word == "open") {
      plugin = dlopen(operand, RTLD_NOW);
      if (plugin == nullptr) return 1;
      enter = reinterpret_cast<decltype(enter)>(dlsym(plugin, "enter"));
      std::printf("{\"title\": \"%s\", \"address\": \"%p\"}\n", operand, reinterpret_cast<void*>(enter));
    } else if (word == "take") {
      if (enter == nullptr) return 1;
      const std::string title = operand;
      const void* stop_in = title == "to_program" ? &in_program : nullptr;
      if (title == "to_plugin") stop_in = reinterpret_cast<const void*>(enter);
      paths[title] = enter(stop_in);
    } else if (word == "print" || word == "name") {
      print_path(operand, paths.at(operand), word == "print");
    } else if (word == "chdir") {
      std::filesystem::current_path(operand);
    } else if (word == "remove") {
      std::filesystem::remove(operand);
    } else if (word == "rename") {
      std::filesystem::rename(operand, *++words);
    } else if (word == "overwrite") {
      std::ofstream(*++words) << std::ifstream(operand).rdbuf();
    } else {
      return 1;
    }
  }
}
