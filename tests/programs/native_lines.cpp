// A stack with an inlined call, a local function and an exported one. The test finds the lines by their
// comments.
#include "native_probe.hpp"

namespace model {

[[gnu::always_inline]] inline const library::native_path* inlined() {
  const auto* path = take_path();  // in inlined
  KEEP_FRAME();
  return path;
}

[[gnu::noinline]] static const library::native_path* local() {
  const auto* path = inlined();  // in local
  KEEP_FRAME();
  return path;
}

[[gnu::noinline]] const library::native_path* exported(int) {
  const auto* path = local();  // in exported
  KEEP_FRAME();
  return path;
}

}  // namespace model

int main(int count, char**) {
  const auto* path = model::exported(count);  // in main
  print_path("names", path, false);
  print_path("lines", path);
}
