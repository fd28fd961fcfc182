// `cuctx show` prints a saved report as the process printed it. tests/python/test_show.py has the rest.
#include <cmath>
#include <cuctx/detail/report/job.hpp>

#include "support/child.hpp"
#include "support/replay.hpp"
#include "support/reports.hpp"

using namespace test;
namespace fs = std::filesystem;
using kind = cuctx::named_value::type;

namespace {

const fs::path fixtures = fs::path(CUCTX_TEST_SOURCE_DIR) / "fixtures";

void check_round_trip(const cuctx::report& r) {
  const scratch_folder folder;
  CHECK(run("./cuctx show " + folder.write("report.json", r.json())).output == r.text() + "\n");
}

cuctx::report fault() { return replay(load_evidence(fixtures / "null-pointer.json")); }

}  // namespace

TEST_CASE("every fixture's report reads back to the same text") {
  int count = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(fixtures)) {
    if (file.path().extension() != ".json") continue;
    CAPTURE(file.path());
    cuctx::report r = replay(load_evidence(file.path()));
    check_round_trip(r);
    r.is_watched = true;
    check_round_trip(r);
    r.occasion = r.machine ? cuctx::occasion::audit : cuctx::occasion::state;
    check_round_trip(r);
    ++count;
  }
  CHECK(count > 40);
}

TEST_CASE("this process's audit and state read back to the same text") {
  cuctx::report audit = cuctx::audit();
  check_round_trip(audit);
  audit.machine->gpus.emplace_back().trial = {2, "CUDA_ERROR_OUT_OF_MEMORY", "an allocation"};
  audit.machine->system.host_l4t = 36;
  audit.machine->system.may_be_next_l4t = audit.machine->runtime_minor_unknown = audit.machine->can_run =
      true;
  cuctx::binary_info& binary = audit.machine->binaries.emplace_back();
  binary.not_understood = {"an entry of an unknown kind"};
  binary.code.emplace_back().modules = 1;
  binary.code[0].has_unread = true;
  REQUIRE(has(audit.text(), "this may run here"));
  check_round_trip(audit);
  check_round_trip(cuctx::current_state());
}

TEST_CASE("every kind of value reads back to the same text") {
  const std::vector<cuctx::named_value> values{
      {"a", kind::text, 0, 0, "0x10"},      {"b", kind::pointer, 16, 0, ""},
      {"c", kind::text, 0, 0, "-inf"},      {"d", kind::real, 0, -HUGE_VAL, ""},
      {"e", kind::text, 0, 0, "[1]"},       {"f", kind::none, 0, 0, "[1]"},
      {"g", kind::real, 0, -0.0, ""},       {"g", kind::real, 0, 1e22, ""},
      {"h", kind::integer, ~0ULL, 0, "no"}, {"i", kind::unsigned_integer, ~0ULL, 0, ""},
      {"j#2", kind::none, 0, 0, ""},        {"k", kind::text, 0, 0, "\x1b\"\\\xff\n é"}};
  cuctx::report r = fault();
  cuctx::launch_info& launch = r.blame.launches.at(0);
  launch.scopes.emplace_back().values = values;
  for (int i = 0; i < 3; ++i) {
    for (const cuctx::named_value& value : values) {
      cuctx::argument_info& argument = launch.arguments.emplace_back();
      argument.value = value;
      argument.is_field = i == 0;
      argument.parameter.bytes = 24;
    }
  }
  cuctx::argument_info& closure = launch.arguments.emplace_back();
  closure.is_closure = true;
  closure.addresses.resize(6, {0, 0x5008, {}});
  closure.addresses.back().memory.reachable = false;
  launch.tensors.push_back({});
  cuctx::tensor_info& structs = launch.tensors.back();
  structs.name = "structs";
  structs.element_bytes = 8, structs.address = 0x5000;
  structs.shape = {4}, structs.strides = {1}, structs.rank = 1;
  check_round_trip(r);
}

TEST_CASE("a site reads back to the same text") {
  cuctx::report r = fault();
  cuctx::site_info& site = r.site.emplace();
  site.exception = "trap", site.kernel = "gather", site.offset = 224;
  check_round_trip(r);
  site.file = "warp.cu", site.line = 8;
  site.inlined_at.push_back({false, "warp.cu", 13, 0, "", "return grid[x];", "", false, "", 0});
  site.called_from = site.inlined_at;
  site.has_block = site.has_thread = site.has_other_threads = true;
  site.access = {cuctx::access_info::type::atomic, 8, cuctx::memory_space::shared, 0};
  check_round_trip(r);
}

TEST_CASE("a report's time follows the calendar") {
  for (std::time_t time = 0; time < 5'000'000'000; time += 86400 * 5 + 3607) {
    char expected[40];
    std::strftime(expected, sizeof expected, "%Y-%m-%dT%H:%M:%S.000042Z", std::gmtime(&time));
    REQUIRE(cuctx::detail::utc_phrase(time * 1'000'000 + 42) == expected);
  }
}
