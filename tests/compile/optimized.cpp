// A function that must compile to the same code with and without cuctx before it.
#if !defined(WITHOUT_CUCTX)
#include <cuctx/cuctx.hpp>
#endif

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

// It calls inline functions that cuctx's unoptimized code has instantiated first.
extern "C" std::size_t users_function(const std::vector<std::string>& names, std::size_t most) {
  std::size_t total = 0;
  for (const std::string& name : names) {
    char first = 0;
    std::memcpy(&first, name.c_str(), 1);
    total += first == '.' ? 0 : std::min(name.size(), most);
  }
  return total;
}

#if !defined(WITHOUT_CUCTX)
int main() {
  const std::size_t total = users_function({"one", ".hidden", "seventeen"}, 5);
  CUCTX_SCOPE("fortified", total);
  CUCTX_WARN(cudaSetDevice(-5));
  return cuctx::audit().text().empty() ? 1 : 0;
}
#endif
