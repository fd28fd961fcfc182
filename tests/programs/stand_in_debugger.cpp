// A libcudadebugger.so.1 for the stand-in driver. Its dump is a copy of the file that the variable DUMP
// names.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>

/// Whether all went well. With DUMP_FAILS it never does.
extern "C" bool write_dump(const char* path, const char* driver_path) {
  // The real one keeps the driver open.
  dlclose(dlopen(driver_path, RTLD_LAZY));
  dlopen(driver_path, RTLD_LAZY);
  const char* saved = std::getenv("DUMP");
  std::FILE* out = saved != nullptr ? std::fopen(path, "wb") : nullptr;
  if (out == nullptr) return false;
  std::ifstream in(saved, std::ios::binary);
  bool is_written = true;
  for (char piece[1000]; is_written && in.read(piece, sizeof piece).gcount() > 0;)
    is_written = std::fwrite(piece, static_cast<std::size_t>(in.gcount()), 1, out) == 1;
  std::fclose(out);
  return is_written && std::getenv("DUMP_FAILS") == nullptr;
}
