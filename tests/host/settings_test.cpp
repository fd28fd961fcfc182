// The CUCTX_* variables, and the names that are read from source text.
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/base/source_text.hpp>
#include <cuctx/detail/record/settings.hpp>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;
using namespace cuctx::detail;

namespace {

settings with(const char* variable) {
  const char* environment[] = {"PATH=/bin", variable, nullptr};
  return read_settings(environment);
}

}  // namespace

TEST_CASE("good settings are taken") {
  CHECK(with("CUCTX_MODE=record").mode == static_cast<int>(cuctx::mode::record));
  CHECK(with("CUCTX_MODE=").complaints.empty());
  CHECK(with("CUCTX_HISTORY=100000").history == 100000);
  CHECK(with("CUCTX_WATCHDOG=2.5").watchdog_seconds == 2.5);
  CHECK(with("CUCTX_SYNC=a, gather<float, 4>").sync_patterns ==
        std::vector<std::string>{"a", "gather<float, 4>"});
  CHECK(with("CUCTX_SKIP_CHECKS=non-finite,host-pointer").skipped_checks ==
        (check_bit("non-finite") | check_bit("host-pointer")));
}

TEST_CASE("letter case, stray spaces and a Windows line ending do a setting no harm") {
  for (const char* given : {"CUCTX_MODE=SYNC", "CUCTX_MODE= Sync\t", "CUCTX_MODE=sync\r"}) {
    CHECK_MESSAGE(with(given).mode == static_cast<int>(cuctx::mode::sync), std::string(given));
  }
  CHECK(with("CUCTX_MODE= \r").complaints.empty());
  CHECK(with("CUCTX_HISTORY= 64 \r").history == 64);
  CHECK(with("CUCTX_WATCHDOG=2.5\r").watchdog_seconds == 2.5);
  CHECK(with("CUCTX_MARKS=Memsets\r").marks == mark_style::memsets);
  CHECK(with("CUCTX_GRAPH_MARKS= OFF\r").in_graphs == graph_marks::off);
  CHECK(with("CUDA_DEVICE_MAX_CONNECTIONS=1\r").connections == 1);
  CHECK(with("CUCTX_SKIP_CHECKS=Non-Finite , HOST-POINTER,\r").skipped_checks ==
        (check_bit("non-finite") | check_bit("host-pointer")));
  CHECK(with("CUCTX_SYNC= Gather ,b\r").sync_patterns == std::vector<std::string>{"Gather", "b"});
}

TEST_CASE("a bad setting is named with the valid values, and the default stays") {
  for (const char* bad :
       {"CUCTX_HISTORY=15", "CUCTX_HISTORY=4k", "CUCTX_HISTORY=-1", "CUCTX_HISTORY=99999999999999999999"}) {
    CHECK(has(with(bad).complaints.at(0), "from 16 to 1048576"));
    CHECK(with(bad).history == 4096);
  }
  CHECK(has(with("CUCTX_WATCHDOG=nan").complaints.at(0), "seconds"));
  CHECK(has(with("CUCTX_MARKS=fast").complaints.at(0), "auto, values, kernels and memsets"));
  CHECK(has(with("CUCTX_GRAPH_MARKS=0").complaints.at(0), "auto, all or off"));
  CHECK(has(with("CUCTX_SKIP_CHECKS=typo").complaints.at(0), "dtype-mismatch"));
  CHECK(has(with("CUCTX_REPORT=r-{job}.json").complaints.at(0), "{pid}"));
  CHECK(has(with("CUCTX_MDOE=sync").complaints.at(0), "CUCTX_MODE"));
  CHECK_THROWS_AS(cuctx::skip_check("typo"), std::invalid_argument);
}

TEST_CASE("an unknown mode gets one message") {
  const child_result child = in_child([] {
    setenv("CUCTX_MODE", "fast", 1);
    for (int i = 0; i < 3; ++i) CUCTX_SCOPE("again");
  });
  CHECK(child.output == "cuctx: CUCTX_MODE=fast is ignored: the modes are record, trace and sync.\n");
}

TEST_CASE("a pattern matches anywhere, with stars") {
  CHECK(matches("kernels::gather<float>", "gather"));
  CHECK(matches("kernels::gather<float>", "ker*<f*t"));
  CHECK(!matches("kernels::gather<float>", "float*gather"));
}

TEST_CASE("macro arguments are split as the compiler sees them") {
  using parts = std::vector<std::string_view>;
  CHECK(split_arguments("k<a, b<c, d>>, {1, 2}, f(x, y), p->q") ==
        parts{"k<a, b<c, d>>", "{1, 2}", "f(x, y)", "p->q"});
  CHECK(split_arguments(R"("a, \"b", ',', i < n, 1'000, j > 2)") ==
        parts{R"("a, \"b")", "','", "i < n", "1'000", "j > 2"});
}

TEST_CASE("words shows a wrong argument count, and leaves the braces in an argument alone") {
  CHECK(words("{} of {}", -1, "{}") == "-1 of {}");
  CHECK(fill_in("{} of {}", {1}) == "1 of {} (wrong argument count)");
  CHECK(fill_in("{} of ", {1, 2}) == "1 of 2 (wrong argument count)");
}

TEST_CASE("kernel names are made readable") {
  CHECK(readable_kernel("void (anonymous namespace)::k<float, (mode)1>(float const*, void (*)(int))") ==
        "k<float, (mode)1>");
  CHECK(readable_kernel("void a::b<4, c<" + std::string(200, 'x') + ">, int>(int)") == "a::b<4, c<…>, int>");
  CHECK(bare_name("at::native::fill<float>") == "fill");
  CHECK(bare_name("cub::DeviceScan::InclusiveSum(a, b)") == "InclusiveSum");
}
