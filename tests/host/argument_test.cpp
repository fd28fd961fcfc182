// Arguments of every shape, as they come out in a report.
#include <array>
#include <cuctx/detail/diagnose/hints.hpp>
#include <list>

#include "support/simulated_memory.hpp"

using namespace test;
using cuctx::tensor;

namespace {

template <class... Parameters>
void take(int, Parameters...) {}

struct restricted {
  float* __restrict__ out;
  const float* const __restrict__ in;
};
CUCTX_DESCRIBE(restricted, out, in);

struct base {
  float* x;
  int n;
};
CUCTX_DESCRIBE(base, x, n);
struct derived : base {
  int n2;
};
CUCTX_DESCRIBE(derived, n2);
struct repeating : derived {
  unsigned flag : 1;
};
CUCTX_DESCRIBE(repeating, flag, n, n2);

template <class First, class Second>
struct both {
  First first;
  Second second;
};
CUCTX_DESCRIBE((both<float, int>), first);

template <class T, int Rank>
struct view : base {
  T sizes[Rank];
};
CUCTX_DESCRIBE_TEMPLATE((class T, int Rank), (view<T, Rank>), sizes);

struct undescribed {
  long count;
  const float* data;
};
struct nested {
  const float* rows[2];
  undescribed inner;
};
CUCTX_DESCRIBE(nested, rows, inner);

#define TEN(p) p##0, p##1, p##2, p##3, p##4, p##5, p##6, p##7, p##8, p##9
struct many {
  int TEN(a), TEN(b), TEN(c), last;
  float *in, *out;
};
CUCTX_DESCRIBE(many, TEN(a), TEN(b), TEN(c), last, in, out);

struct launched : simulated_memory {
  /// The report of a launch with these arguments, which CUDA refuses for its block.
  template <class... Given>
  static cuctx::report report_with(const Given&... given) {
    return report_of([&] { CUCTX_LAUNCH(take<Given...>, {1, 2048}, 1, cuctx::value("p", given)...); });
  }
  template <class Given>
  static std::string names_in(const Given& given) {
    std::string names;
    const cuctx::report r = report_with(given);
    for (const cuctx::argument_info& argument : r.blame.launches.at(0).arguments)
      names += argument.place == 1 ? argument.value.name + " " : "";
    return names;
  }
  static std::string argument_json(const cuctx::report& r, const std::string& below) {
    return json_at(r.json(), "/blame/launches/0/arguments/" + below);
  }

  float* data = pretend<float>(0x100000000000, 1024);
};

}  // namespace

TEST_CASE_FIXTURE(launched, "__restrict__ pointers are pointers") {
  static float host[4];
  const cuctx::mode_guard guard{cuctx::mode::sync};
  CHECK(has(hint_text(report_with(restricted{host, data}).hints, "host-pointer"), "p.out"));
  CHECK(has(hint_text(report_with(restricted{data, host}).hints, "host-pointer"), "p.in"));
  float* __restrict__ local = data;
  char* __restrict__ unreadable = reinterpret_cast<char*>(data);
  CUCTX_SCOPE("locals", local, unreadable, cuctx::value("named", unreadable));
  CHECK(
      has(report_with(1).text(), "{local=0x100000000000, unreadable=0x100000000000, named=0x100000000000}"));
}

TEST_CASE_FIXTURE(launched, "a derived struct has its bases' fields, each once") {
  CHECK(names_in(derived{}) == "p.x p.n p.n2 ");
  CHECK(names_in(repeating{}) == "p.x p.flag p.n p.n2 ");
}

TEST_CASE_FIXTURE(launched, "templates can be described") {
  CHECK(names_in(both<float, int>{}) == "p.first ");
  CHECK(names_in(both<int, int>{}) == "p ");
  CHECK(has(report_with(view<short, 3>{{nullptr, 7}, {4, -5, 6}}).text(), "p.n=7, p.sizes=[4, -5, 6]"));
}

TEST_CASE_FIXTURE(launched, "a vector type shows its members") {
  CHECK(has(report_with(dim3(3, 4)).text(), "p.x=3, p.y=4, p.z=1"));
  CHECK(has(report_with(float2{0.5F, 2}).text(), "p.x=0.5, p.y=2"));
  CHECK(names_in(int4{}) == "p.x p.y p.z p.w ");
}

TEST_CASE_FIXTURE(launched, "a scope takes a dim3 and standard containers") {
  const dim3 grid(3, 4);
  const std::vector<int> shape{2, -3};
  const std::array<float, 10> rates{0.1F};
  const std::list<std::string> files{"a", "b"};
  const std::vector<bool> flags{true};
  CUCTX_SCOPE("all", grid, shape, rates, files, flags, cuctx::value("none", std::vector<long>()));
  const cuctx::report r = report_with(1);
  CHECK(has(r.text(),
            "{grid.x=3, grid.y=4, grid.z=1, shape=[2, -3], rates=[0.1, 0, 0, 0, 0, 0, 0, 0, … 2 more], "
            "files=[2 items], flags=[true], none=[]}"));
  CHECK(json_at(r.json(), "/noticed/scopes/0/values/shape") == R"("[2, -3]")");
}

TEST_CASE_FIXTURE(launched, "of many fields, the zeros are cut and the pointers stay") {
  many given{};
  given.last = 5;
  given.in = data;
  given.out = data + 1;
  const std::string text = report_with(given).text();
  for (const char* part : {"p.a0=0", "p.last=5", "p.in=0x1", "p.out=0x1", "… 10 more, all zero"})
    CHECK_MESSAGE(has(text, part), part);
}

TEST_CASE_FIXTURE(launched, "a raw pointer reads as its allocation, or as a tensor and an offset") {
  static float host[4];
  CHECK(has(report_with(data).text(), "p=0x100000000000 (4.00 KiB allocation)"));
  CHECK(has(report_with(data + 8).text(), "p=0x100000000020 (4.00 KiB allocation + 32 B)"));
  CHECK(has(report_with(&host[0]).text(), " (host)"));
  CUCTX_SCOPE("layer", tensor("x", data, {4, 8}, {16, 1}), tensor("back", data + 109, {10}, {-1}));
  CHECK(has(report_with(data, data + 17, data + 100, reinterpret_cast<std::uint8_t*>(data) + 3).text(),
            "p=x, p=x + 17, p=back - 9, p=x + 3 B"));
  CHECK(has(report_with(data + 8).text(), "allocation + 32 B)"));
  CHECK(argument_json(report_with(data + 17), "1") ==
        R"({"allocation":{"address":"0x100000000000","bytes":4096,"device":0,"offset":68},"memory":"device",)"
        R"("name":"p","tensor":"x","tensor_offset":68,"value":"0x100000000044"})");
}

TEST_CASE_FIXTURE(launched, "undescribed structs and closures show the addresses that they hold") {
  CUCTX_SCOPE("layer", tensor("x", data, {64}));
  const cuctx::report r = report_with(undescribed{0, data + 2});
  CHECK(has(r.text(), "p={x + 2}"));
  CHECK(argument_json(r, "1/addresses/0/offset") == "8");
  CHECK(argument_json(r, "1/addresses/0/tensor") == R"("x")");
  CHECK(has(report_with([at = data + 3] { return at; }).text(), "p={x + 3}"));
  CHECK(
      has(report_with(nested{{data, data + 1}, {0, data + 2}}).text(), "p.rows={x, x + 1}, p.inner={x + 2}"));
  CHECK(has(report_with(std::array<char, 24>{}).text(), "p={24 B}"));
  std::array<float*, 100> table;
  table.fill(data);
  const cuctx::report cut = report_with(table);
  CHECK(has(cut.text(), "p={x, x, x, x, …}"));
  CHECK(argument_json(cut, "1/addresses_cut") == "true");
}

TEST_CASE_FIXTURE(launched, "an enum with a label shows as that") {
  cuctx::report r = report_with(1);
  r.blame.launches.at(0).arguments.at(1).value.text = "CUBLAS_OP_T";
  CHECK(has(r.text(), "p=CUBLAS_OP_T"));
  CHECK(argument_json(r, "1") == R"({"name":"p","text":"CUBLAS_OP_T","value":1})");
}

TEST_CASE_FIXTURE(launched, "after a misaligned access, rows that aren't aligned are suspect") {
  const auto hints_for = [](const tensor& given) {
    cuctx::evidence e;
    e.blame = report_of([&] { CUCTX_LAUNCH(take<float*>, {1, 2048}, 1, given); }).blame;
    e.status = cuctx::detail::name_status("cuda", cudaErrorMisalignedAddress);
    return hint_list(cuctx::detail::argument_hints(e, e.blame.launches.at(0)));
  };
  CHECK(hints_for(tensor("x", data, {4, 9}).aligned(16)) == "misaligned-pointer:likely");
  CHECK(hints_for(tensor("x", data, {4, 9})) == "misaligned-pointer:possible");
  CHECK(hints_for(tensor("x", data, {4, 8})).empty());
  CHECK(hints_for(tensor("x", data, {4, 3})).empty());
}
