// Scopes, values and tensors, as they come out in a report.
#include <array>
#include <cmath>
#include <complex>
#include <cuctx/cuctx.hpp>
#include <memory>
#include <thread>

#include "support/reports.hpp"

using namespace test;

namespace {

cuctx::report fail_here() {
  return report_of([] { CUCTX_CHECK(cudaErrorInvalidSymbol); });
}

std::string scopes_json(const std::string& below = "") {
  return json_at(fail_here().json(), "/noticed/scopes" + below);
}

struct matrix {
  const double* data;
  int rows, columns;
};
struct options {
  int depth;
  float* weights;
};
CUCTX_DESCRIBE(options, depth, weights);

cuctx::report nested(int depth) {
  CUCTX_SCOPE("level", depth);
  return depth == 0 ? fail_here() : nested(depth - 1);
}

}  // namespace

template <>
struct cuctx::tensor_traits<matrix> {
  static tensor describe(std::string_view name, const matrix& m) {
    return {name, m.data, {m.rows, m.columns}, {1, m.rows}};
  }
};

TEST_CASE("scopes run innermost first, and know their own place") {
  const int line = __LINE__ + 1;
  const cuctx::scope outer{"batch", cuctx::value("index", 4121)};
  const int layer = 3;
  CUCTX_SCOPE("attention", layer, std::pair<int, int>(5, 6).second);
  const cuctx::report r = fail_here();
  REQUIRE(r.noticed.scopes.size() == 2);
  CHECK(r.noticed.scopes[1].line == line);
  CHECK(has(r.noticed.scopes[1].file, "scope_test.cpp"));
  CHECK(json_at(r.json(), "/noticed/scopes/0/values") ==
        R"({"layer":3,"std::pair<int, int>(5, 6).second":6})");
  CHECK(has(r.text(), "in batch {index=4121}"));
}

TEST_CASE("values of every kind keep their meaning") {
  enum class phase : std::uint8_t { warm = 7 };
  std::string file = "part-07";
  const cuctx::scope all{"all",
                         cuctx::value("file", file),
                         cuctx::value("big", UINT64_MAX),
                         cuctx::value("low", INT64_MIN),
                         cuctx::value("rate", 0.1F),
                         cuctx::value("nan", NAN),
                         cuctx::value("on", true),
                         cuctx::value("phase", phase::warm),
                         cuctx::value("none", nullptr),
                         cuctx::value("on", false),
                         cuctx::value("o", options{2, nullptr})};
  file = "changed";
  CHECK(scopes_json("/0/values") ==
        R"({"big":18446744073709551615,"file":"part-07","low":-9223372036854775808,"nan":"nan","none":"0x0",)"
        R"("o.depth":2,"o.weights":"0x0","on":true,"on#2":false,"phase":7,"rate":0.1})");
}

TEST_CASE("tensors take any mix of integers, a range, a dtype or an adapted type") {
  const std::array<short, 2> shape{4, 5};
  const std::complex<float>* waves = nullptr;
  const matrix m{nullptr, 2, 3};
  CUCTX_SCOPE("t", cuctx::tensor("a", waves, {std::size_t{2}, 3, 4U}),
              cuctx::tensor("b", static_cast<void*>(nullptr), cuctx::dtype::bfloat16, shape), m);
  CHECK(scopes_json("/0/tensors/0/dtype") == R"("complex64")");
  CHECK(scopes_json("/0/tensors/0/strides") == "[12,4,1]");
  CHECK(has(fail_here().text(), "bfloat16[4, 5]"));
  CHECK(scopes_json("/0/tensors/2/name") == R"("m")");
  CHECK(scopes_json("/0/tensors/2/strides") == "[1,2]");
  CHECK_THROWS_AS(cuctx::tensor("bad", waves, {2, 3}, {1}), std::invalid_argument);
}

TEST_CASE("users' bytes stay text") {
  const std::string nasty = "a\"b\\c\n\x1b[31m\xff{} %s";
  const cuctx::scope s{nasty, cuctx::value(nasty, nasty)};
  const cuctx::report r = fail_here();
  REQUIRE(is_json(r.json()));
  CHECK(json_at(r.json(), "/noticed/scopes/0/name") == R"("a\"b\\c\n\u001b[31m\\xff{} %s")");
  CHECK(has(r.text(), R"(a"b\c\x0a\x1b[31m\xff{} %s)"));
}

TEST_CASE("characters that reorder or end a line are escaped, and joiners stay") {
  const std::string given = "a\xe2\x80\xaez\xe2\x80\xa8y\xe2\x80\x8dx";
  const std::string shown = "a\\u202ez\\u2028y\xe2\x80\x8dx";
  const cuctx::scope s{given, cuctx::value("v", given)};
  const cuctx::report r = fail_here();
  CHECK(has(r.text(), "in " + shown + " {v=\"" + shown + "\"}"));
  CHECK(has(r.json(), shown));
  CHECK(!has(r.json(), "\xe2\x80\xae"));
  CHECK(!has(r.json(), "\xe2\x80\xa8"));
  CHECK(json_at(r.json(), "/noticed/scopes/0/values/v") == '"' + given + '"');
}

TEST_CASE("long strings, high ranks, many items and deep nesting are cut visibly") {
  std::string accents;
  for (int i = 0; i < 400; ++i) accents += "é";
  {
    const float* none = nullptr;
    CUCTX_SCOPE("wide", cuctx::tensor("t", none, std::vector<int>(11, 2)), accents, accents, accents, accents,
                accents);
    const cuctx::report r = fail_here();
    CHECK(is_json(r.json()));
    CHECK(has(r.text(), "é…\""));
    CHECK(!has(r.text(), "\\x"));
    CHECK(has(r.text(), "2, … 3 more]"));
    CHECK(json_at(r.json(), "/noticed/scopes/0/items_cut") == "2");
  }
  const cuctx::report deep = nested(499);
  CHECK(deep.noticed.scopes.size() + static_cast<std::size_t>(deep.noticed.scopes_cut) == 500);
  CHECK(has(deep.text(), "outer scopes were cut"));
  CHECK(deep.text().size() < 2000);
  CHECK(is_json(deep.json()));
}

TEST_CASE("a long name keeps both of its ends") {
  const std::string whole(127, 'x');
  const cuctx::scope fits{whole};
  CHECK(fail_here().noticed.scopes.at(0).name == whole);
  std::string accents;
  for (int i = 0; i < 100; ++i) accents += "é";
  for (const std::string end : {".table", ".tables"}) {
    const std::string name = "model" + end + accents + end;
    const float* none = nullptr;
    const cuctx::scope s{name, cuctx::value(name, 1), cuctx::tensor(name, none, {1})};
    const cuctx::scope_info seen = fail_here().noticed.scopes.at(0);
    for (const std::string& cut : {seen.name, seen.values.at(0).name, seen.tensors.at(0).name}) {
      CHECK(has(cut, "model" + end + "é"));
      CHECK(has(cut, "é…é"));
      CHECK(has(cut, "é" + end));
    }
    CHECK(seen.name.size() <= 127);
    CHECK(seen.values.at(0).name.size() <= 63);
  }
}

TEST_CASE("scopes may end out of order, and be carried to another thread") {
  auto first = std::make_unique<cuctx::scope>("first");
  auto second = std::make_unique<cuctx::scope>("second", cuctx::value("id", 9));
  first.reset();
  const cuctx::saved_scopes saved = cuctx::saved_scopes::here();
  second.reset();
  CHECK(scopes_json() == "[]");
  std::thread([&] {
    const cuctx::resumed_scopes resumed{saved};
    CHECK(fail_here().noticed.scopes.size() == 1);
    CHECK(scopes_json("/0/values/id") == "9");
  }).join();
}
