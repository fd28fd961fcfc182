// Each use of fmt, for each of its versions. With WHOLE_FMT it includes <fmt/format.h>; without, it has only
// the light header that cuctx takes.
#include <cstdio>
#include <cuctx/cuctx.hpp>

// It comes second because fmt 9 doesn't compile by itself under nvcc in C++20.
#if defined(WHOLE_FMT)
#include <fmt/format.h>
#endif

struct tile {
  int rows;
  int columns;
};
enum class phase { prefill, decode };

struct takes_no_specification {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
};
template <>
struct fmt::formatter<tile> : takes_no_specification {
  auto format(const tile& t, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}x{}", t.rows, t.columns);
  }
};
template <>
struct fmt::formatter<phase> : takes_no_specification {
  auto format(phase p, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", p == phase::prefill ? "prefill" : "decode");
  }
};

template <class Shown>
void show(const char* name, const Shown& shown) {
#if defined(WHOLE_FMT)
  std::puts(fmt::format("{}: [{:>30}]", name, shown).c_str());
#else
  char text[2000] = {};
  fmt::format_to_n(&text[0], sizeof text - 1, "{}: [{:>30}]", name, shown);
  std::puts(text);
#endif
}

int main() {
  const tile shape{2, 3};
  const phase now = phase::decode;
  const float* data = nullptr;
  const cuctx::scope shard{cuctx::message("shard {} of {}", 1, 8), cuctx::value("named", shape)};
  CUCTX_SCOPE("step", shape, now);
  CUCTX_WARN_MSG(cudaErrorInvalidSymbol, "with no arguments");
  try {
    CUCTX_CHECK_MSG(cudaErrorInvalidValue, "the cache of layer {:02} for {}", 7, shape);
  } catch (const cuctx::error& e) {
    show("report", e.report());
  }
  cuctx::hint advice;
  advice.id = "own-rule";
  advice.evidence = "It broke.";
  show("hint", advice);
  show("tensor", cuctx::tensor("weights", data, {4, 5}));
}
