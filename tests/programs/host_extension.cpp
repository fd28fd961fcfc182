// Stands for a Python extension, with no kernel and no need of Python's headers.
#include <cuctx/cuctx.hpp>
#include <vector>

#if !defined(OWN_VALUE)
#define OWN_VALUE 0
#endif

/// An extension may hold cuctx's types, and export functions that take them.
struct holder {
  cuctx::tensor described;
  std::optional<cuctx::report> last;
  std::optional<cuctx::scope> open;
};
std::size_t own_function(const cuctx::report& r) { return std::vector<cuctx::hint>(r.hints).size(); }

extern "C" {

int own_value() { return OWN_VALUE; }

void fail() {
  CUCTX_SCOPE(cuctx::message("shard {}", 3));
  CUCTX_CHECK(cudaErrorInvalidValue);
}

int call_and_catch(void (*work)()) {
  CUCTX_SCOPE("the caller");
  try {
    work();
  } catch (const cuctx::error& error) {
    std::puts(error.what());
    return error.code();
  }
  return 0;
}
}
