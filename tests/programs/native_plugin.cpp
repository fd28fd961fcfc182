// Built twice, into libraries whose code is the same to the byte, but whose names and lines differ.
#include "native_probe.hpp"

#ifdef SECOND
#define NAME plugin_b
#else
#define NAME plugin_a
#endif

extern "C" [[gnu::noinline]] const library::native_path* NAME(const void* stop_in) {
#ifdef SECOND
#line 201
  const auto* path = take_path(stop_in);
#else
#line 101
  const auto* path = take_path(stop_in);
#endif
  KEEP_FRAME();
  return path;
}

extern "C" const library::native_path* enter(const void* stop_in) {
  const auto* path = NAME(stop_in);
  KEEP_FRAME();
  return path;
}
