// In sync mode, a declaration is checked or a warning says why not.
#include <array>
#include <cmath>
#include <limits>

#include "support/simulated_memory.hpp"

using namespace test;
using cuctx::tensor;

namespace {

template <class... Parameters>
void take(int, Parameters...) {}

struct hidden {
  int count;
  const int* ids;
};
struct partly_described {
  int count;
  const int* ids;
};
CUCTX_DESCRIBE(partly_described, count);

struct in_sync_mode : simulated_memory {
  /// The hints with which `launch` is refused; nothing if it goes ahead.
  template <class Launch>
  static std::string refusal(Launch launch) {
    try {
      launch();
    } catch (const cuctx::error& e) {
      const cuctx::hint& first = e.report().hints.at(0);
      return first.id + ": " + first.evidence;
    }
    return "";
  }

  static std::string refusal_of(const tensor& given) {
    return refusal([&] { CUCTX_LAUNCH(take<const void*>, {1, 1}, 1, given); });
  }

  /// Whether a tensor that holds `value` passes, once `declare` has been applied to it.
  template <class T, class Declare>
  static bool allows(T value, Declare declare) {
    T* data = allocate<T>(1);
    *data = value;
    return refusal_of(declare(tensor("ids", data, {1}))).empty();
  }

  cuctx::mode_guard guard{cuctx::mode::sync};
  int* ids = allocate<int>(64);
  float* reals = allocate<float>(256);
};

}  // namespace

TEST_CASE_FIXTURE(in_sync_mode, "indices_in holds its low end and not its high one, in every integer type") {
  const auto check_type = [](auto zero) {
    using type = decltype(zero);
    using limits = std::numeric_limits<type>;
    const std::int64_t ends[] = {INT64_MIN, -40000, -128, -3, 0, 2, 127, 128, 256, 1LL << 32, INT64_MAX};
    const type values[] = {limits::min(), static_cast<type>(-4), static_cast<type>(-3), 0, 1, 2,
                           127,           limits::max()};
    for (const std::int64_t low : ends) {
      for (const std::int64_t high : ends) {
        for (const type value : values) {
          if (low > high) continue;
          const auto exact = static_cast<long double>(value);
          CHECK_MESSAGE(
              allows(value, [&](const tensor& t) { return t.indices_in(low, high); }) ==
                  (exact >= static_cast<long double>(low) && exact < static_cast<long double>(high)),
              +value, " in ", low, " to ", high);
        }
      }
    }
  };
  check_type(std::int8_t{}), check_type(std::int16_t{}), check_type(0), check_type(std::int64_t{});
  check_type(std::uint8_t{}), check_type(std::uint16_t{}), check_type(0U), check_type(std::uint64_t{});
  CHECK(warned().empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "ignoring allows just its values, before or after the range") {
  const auto after = [](const tensor& t) { return t.indices_below(10).ignoring(-100).ignoring(-1); };
  const auto before = [](const tensor& t) { return t.ignoring(-100).indices_in(1, 10).ignoring(99); };
  for (const int value : {-101, -100, -99, -1, 0, 1, 9, 10, 99}) {
    CHECK(allows(value, after) == (value == -100 || value == -1 || (value >= 0 && value < 10)));
    CHECK(allows(std::int64_t{value}, before) ==
          (value == -100 || value == 99 || (value >= 1 && value < 10)));
  }
  CHECK(allows(~0U, after));
  CHECK(!allows(std::int8_t{44}, [](const tensor& t) { return t.indices_below(10).ignoring(300); }));
  CHECK(allows(0, [](const tensor& t) { return t.indices_in(5, 10).indices_below(10); }));
  ids[3] = -100, ids[7] = -2;
  CHECK(refusal_of(after(tensor("ids", ids, {64}))) ==
        "index-out-of-range: ids[7] is -2, and ids is declared to hold indices from 0 to below 10, or -100 "
        "or -1.");
  CHECK(has(cuctx::last_report().value().hints.at(0).fix, "`.ignoring(-2)`"));
}

TEST_CASE_FIXTURE(in_sync_mode, "a range or an ignored value that makes no sense is rejected") {
  const tensor t("ids", ids, {64});
  CHECK_THROWS_WITH_AS(t.indices_in(3, 2), "cuctx: ids: indices_in(low, high) needs low <= high",
                       std::invalid_argument);
  const tensor full = t.ignoring(1).ignoring(2).ignoring(3).ignoring(4);
  CHECK_NOTHROW(full.ignoring(4));
  CHECK_THROWS_WITH(full.ignoring(5), "cuctx: ids: ignoring() takes at most 4 values");
  const char* no_range = "cuctx: ids: ignoring() needs a range: add indices_below() or indices_in()";
  CHECK_THROWS_WITH(refusal_of(full), no_range);
  CHECK_THROWS_WITH(cuctx::scope("batch", full), no_range);
  CHECK(gpu.default_stream.queue->empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "a tensor that starts where another ends is checked") {
  const int* sources = ids;
  const int* targets = ids + 32;
  ids[40] = 77;
  CUCTX_SCOPE("edges", tensor("a", sources, {32}), tensor("b", targets, {32}).indices_below(10));
  const auto pair = take<const int*, const int*>;
  CHECK(has(refusal([&] { CUCTX_LAUNCH(pair, {1, 1}, 1, sources, targets); }), "b[8] is 77"));
  CHECK(has(refusal([&] { CUCTX_LAUNCH(take<const void*, const int*>, {1, 1}, 1, ids, ids + 32); }), "b[8]"));
  CHECK(warned().empty());
  // This may be a range.
  CUCTX_LAUNCH(pair, {1, 1}, 1, sources, sources + 32);
  CHECK(has(warned(),
            "b[8] is 77, and b is declared to hold indices from 0 to below 10. The launch may not use it"));
  ids[40] = 7;
  CUCTX_LAUNCH(pair, {1, 1}, 1, sources, sources + 32);
  CHECK(warned().empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "windows that overlap have no gap to be aligned after") {
  CHECK(refusal_of(tensor("windows", reals, {10, 8}, {2, 1}).aligned(16)).empty());
  CHECK(has(refusal_of(tensor("windows", reals, {2, 10, 8}, {27, 2, 1}).aligned(16)), "misaligned-pointer"));
}

TEST_CASE_FIXTURE(in_sync_mode, "a tensor behind an integer or a void* gets a warning") {
  reals[3] = NAN;
  CUCTX_SCOPE("step", tensor("x", reals, {8}).finite());
  CUCTX_LAUNCH(take<std::uintptr_t>, {1, 1}, 1, reinterpret_cast<std::uintptr_t>(reals));
  CHECK(has(warned(), "its address is passed as an integer"));
  CUCTX_LAUNCH(take<const void*>, {1, 1}, 1, ids);
  CHECK(has(warned(), "points to what may be more pointers"));
}

TEST_CASE_FIXTURE(in_sync_mode, "the end of a range isn't taken for a neighbour of another dtype") {
  const float* second = reals + 32;
  CUCTX_SCOPE("arena", tensor("a", reals, {32}), tensor("b", second, cuctx::dtype::int64, {4}));
  CHECK(refusal([&] { CUCTX_LAUNCH(take<const float*, const float*>, {1, 1}, 1, reals, second); }).empty());
}

TEST_CASE_FIXTURE(in_sync_mode,
                  "a pointer into a tensor receives it, and one into a gap or beside it doesn't") {
  reals[16] = NAN;
  CUCTX_SCOPE("attention", tensor("q", reals, {8, 8}, {16, 1}).finite());
  const auto with = [](const float* p) {
    return refusal([&] { CUCTX_LAUNCH(take<const float*>, {1, 1}, 1, p); });
  };
  CHECK(has(with(reals + 35), "non-finite: q[1, 0] is nan"));
  CHECK(with(reals + 8).empty());
  CHECK(with(reals + 120).empty());
  CUCTX_LAUNCH(take<const float*>, {1, 1}, 1, tensor("k", reals + 8, {8, 8}, {16, 1}));
  CUCTX_LAUNCH(take<int>, {1, 1}, 1, 2);
  CUCTX_LAUNCH(take<>, {1, 1}, 1);
  CHECK(warned().empty());
  CUCTX_LAUNCH(take<const double*>, {1, 1}, 1, reinterpret_cast<const double*>(reals + 32));
  CHECK(has(warned(), "passed as another type"));
}

TEST_CASE_FIXTURE(in_sync_mode, "a tensor that the launch may receive is scanned, and only warned of") {
  CUCTX_SCOPE("batch", tensor("ids", ids + 8, {8}).indices_below(10));
  const auto launch_all = [&] {
    std::vector<std::string> said;
    CUCTX_LAUNCH(take<hidden>, {1, 1}, 1, hidden{1, ids + 8});
    said.push_back(warned());
    CUCTX_LAUNCH(take<partly_described>, {1, 1}, 1, partly_described{1, ids + 9});
    said.push_back(warned());
    CUCTX_LAUNCH(take<const int*>, {1, 1}, 1, tensor("all", ids, {64}));
    said.push_back(warned());
    CUCTX_LAUNCH(take<int**>, {1, 1}, 1, allocate<int*>(1));
    said.push_back(warned());
    CUCTX_ASYNC(cudaStreamLegacy, gpu.enqueue(gpu.default_stream, 1));
    said.push_back(warned());
    return said;
  };
  CHECK(launch_all() == std::vector<std::string>(5));
  ids[9] = 10;
  for (const std::string& said : launch_all()) CHECK(has(said, "index-out-of-range: ids[1] is 10"));
  CHECK(launch_all() == std::vector<std::string>(5));
  CUCTX_LAUNCH(take<hidden>, {1, 1}, 1, hidden{1, ids});
  CHECK(warned().empty());
  CHECK(!cuctx::last_report());
}

TEST_CASE_FIXTURE(in_sync_mode, "no launch is refused for an address in an undescribed struct") {
  const int on_host[4] = {99};
  CUCTX_SCOPE("batch", tensor("labels", on_host, {4}));
  CHECK(refusal([&] { CUCTX_LAUNCH(take<hidden>, {1, 1}, 1, hidden{1, on_host}); }).empty());
  CHECK(refusal([&] {
          CUCTX_LAUNCH(take<partly_described>, {1, 1}, 1, partly_described{1, on_host});
        }).empty());
  CHECK(warned().empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "each reason not to check a declaration is said, once for its line") {
  cuctx::skip_check("host-pointer");
  const std::vector<int> nine(9, 1);
  const float on_host[4] = {};
  const std::pair<tensor, const char*> cases[] = {
      {tensor("t", reals, nine).finite(), "finite, which is not checked: it has more than 8 dimensions"},
      {tensor("t", reals, {4}).indices_below(3), "its dtype is no integer"},
      {tensor("t", reinterpret_cast<float4*>(reals), {4}).finite(), "its dtype isn't known"},
      {tensor("t", reals, cuctx::dtype::opaque, {2, 2}, {3, 1}).aligned(8), "the size of its elements"},
      {tensor("t", on_host, {4}).finite(), "memory that CUDA knows"},
      {tensor("t", reinterpret_cast<char*>(reals) + 1, cuctx::dtype::float32, {4}).finite(), "isn't aligned"},
      {tensor("t", allocate<float>(1 << 19), {1 << 19}).finite(), "could not load or run the scan"}};
  for (const auto& one : cases) {
    CHECK(refusal_of(one.first).empty());
    CHECK(has(warned(), one.second));
    CHECK(refusal_of(one.first).empty());
    CHECK(warned().empty());
  }
  CUCTX_LAUNCH(take<float*, float*>, {1, 1}, 1, tensor("a", reals, nine, nine).contiguous(),
               tensor("b", reals, nine, nine).aligned(16));
  REQUIRE(warnings.size() == 1);
  CHECK(has(warnings[0].text(), "cuctx warning: a declaration is not checked"));
  CHECK(json_at(warnings[0].json(), "/status/code") == "0");
  CHECK(hint_list(warnings[0].hints) == "unchecked-declaration:possible unchecked-declaration:possible");
  warnings.clear();
  cuctx::skip_check("unchecked-declaration");
  CUCTX_LAUNCH(take<float*>, {1, 1}, 1, cases[0].first);
  CHECK(warned().empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "a declaration that nothing can break gets no warning") {
  const float on_host[4] = {NAN};
  CUCTX_SCOPE("bystanders", tensor("h", on_host, {4}).finite(), tensor("r", reals, {4}).indices_below(1));
  for (const tensor& t : {tensor("t", ids, {4}).finite(), tensor("t", ids, {0}).indices_below(0),
                          tensor("t", static_cast<float*>(nullptr), {4}).finite(),
                          tensor("t", ids, std::vector<int>(9, 1)).contiguous().aligned(16)})
    CHECK(refusal_of(t).empty());
  CHECK(warned().empty());
  CHECK(
      has(refusal_of(tensor("t", ids, cuctx::dtype::opaque, {2, 2}, {1, 2}).contiguous()), "not-contiguous"));
}

TEST_CASE_FIXTURE(in_sync_mode, "in a capture, layouts are checked, and values get a warning") {
  simulated_stream captured;
  gpu.begin_capture(captured);
  const auto launch = [&](const tensor& t) { CUCTX_LAUNCH(take<int*>, {1, 1, 0, captured.handle()}, 1, t); };
  CHECK(has(refusal([&] { launch(tensor("ids", ids + 1, {4}).aligned(16)); }), "misaligned-pointer"));
  launch(tensor("ids", ids, {4}).contiguous());
  CHECK(warned().empty());
  launch(tensor("ids", ids, {4}).indices_below(0));
  CHECK(has(warned(), "while a graph is captured"));
}

TEST_CASE_FIXTURE(in_sync_mode, "a declared tensor that is cut gets a warning, and other cuts don't") {
  const std::string text(250, 'x');
  const tensor plain("ids", ids, {4});
  for (const bool is_declared : {false, true}) {
    const tensor t = is_declared ? plain.indices_below(1) : plain;
    {
      CUCTX_SCOPE("full", text, text, text, text, t);
      CUCTX_LAUNCH(take<int*>, {1, 1}, 1, ids);
      CHECK(has(warned(), "was cut") == is_declared);
    }
    {
      CUCTX_SCOPE("outermost", t);
      std::deque<cuctx::scope> inner;
      for (int i = 0; i < 20; ++i) inner.emplace_back("inner", text);
      CUCTX_LAUNCH(take<int*>, {1, 1}, 1, ids);
      CHECK(has(warned(), "was cut") == is_declared);
    }
    const std::vector<int> ones(8, 1);
    const tensor wide(text, ids, ones, ones);
    using p = int*;
    CUCTX_LAUNCH(take<p, p, p, p, p, p, p, p, p, p, p, p>, {1, 1}, 1, wide, wide, wide, wide, wide, wide,
                 wide, wide, wide, wide, wide, t);
    CHECK(has(warned(), "was cut") == is_declared);
  }
}

TEST_CASE_FIXTURE(in_sync_mode, "aligned holds for each row that follows a gap") {
  const auto with = [&](const std::vector<int>& shape, const std::vector<int>& strides) {
    return refusal_of(tensor("x", reals + 128, shape, strides).aligned(16));
  };
  CHECK(has(with({4, 8}, {9, 1}), "Dimension 0 of x float32[4, 8] has stride 9: 36 bytes"));
  CHECK(has(with({8, 4}, {1, 9}), "Dimension 1"));
  CHECK(has(with({4, 8}, {-9, 1}), "Dimension 0"));
  CHECK(has(with({2, 4, 8}, {33, 8, 1}), "Dimension 0"));
  CHECK(has(with({2, 4, 8}, {36, 9, 1}), "Dimension 1"));
  CHECK(with({4, 7}, {12, 1}).empty());
  CHECK(with({1, 8}, {9, 1}).empty());
  CHECK(with({4, 8}, {0, 1}).empty());
  CHECK(with({4, 9}, {9, 1}).empty());
  CHECK(with({2, 4, 9}, {40, 9, 1}).empty());
}

TEST_CASE_FIXTURE(in_sync_mode, "a tensor past 2^31 elements that meets only 32-bit sizes gets one warning") {
  constexpr std::int64_t limit = std::int64_t{1} << 31;
  float* large = pretend<float>(0x100000000000, limit + 1);
  const tensor x("x", large, {limit + 1});
  CUCTX_LAUNCH(take<float*, int>, {1, 1}, 1, tensor("x", large, {limit}), 2);
  CUCTX_LAUNCH(take<float*, std::size_t>, {1, 1}, 1, x, 2);
  CUCTX_LAUNCH(take<float*, hidden>, {1, 1}, 1, x, hidden{});
  CUCTX_LAUNCH(take<float*>, {1, 1}, 1, large + 4);
  CUCTX_LAUNCH(take<double*>, {1, 1}, 1, reinterpret_cast<double*>(large));
  CUCTX_LAUNCH(take<void*>, {1, 1}, 1, large);
  CHECK(warned().empty());
  const std::uint64_t seed = 1;
  for (int i = 0; i < 3; ++i) CUCTX_LAUNCH(take<float*, std::uint64_t>, {1, 1}, 1, x, seed);
  CHECK(
      warned() ==
      "int32-overflow: x float32[2147483649] spans 2147483649 elements, and no size or stride of the launch "
      "has 64 bits. An `int` offset ends at 2147483647.");
  CUCTX_LAUNCH(take<float*>, {1, 1}, 1, large);
  CHECK(has(warned(), "argument large is the start of an allocation with room for 2147483649 elements"));
  {
    CUCTX_SCOPE("layer", x);
    CUCTX_LAUNCH(take<float*>, {1, 1}, 1, reals);
    CHECK(warned().empty());
    CUCTX_LAUNCH(take<float*>, {1, 1}, 1, large + 4);
    CHECK(has(warned(), "x float32[2147483649] spans"));
  }
  cuctx::set_handler([](const cuctx::report&) { throw std::runtime_error("from the handler"); });
  CHECK_NOTHROW(CUCTX_LAUNCH(take<float*>, {1, 1}, 1, x));
  cuctx::set_handler([](const cuctx::report& r) { warnings.push_back(r); });
  cuctx::skip_check("int32-overflow");
  CUCTX_LAUNCH(take<float*>, {1, 1}, 1, x);
  CHECK(warned().empty());
}
