// What a site does to the hints and to the verdict, on stated evidence.
#include <algorithm>
#include <cuctx/detail/diagnose/dump/match.hpp>
#include <cuctx/detail/diagnose/dump/site_rules.hpp>
#include <cuctx/detail/diagnose/states.hpp>

#include "support/replay.hpp"
#include "support/reports.hpp"

using namespace test;
using namespace cuctx::detail;

namespace {

constexpr std::uint64_t somewhere = 0x7f0000000000;

inquiry fixture(const std::string& name) {
  return load_evidence(CUCTX_TEST_SOURCE_DIR "/fixtures/" + name + ".json");
}

/// `fill(out, 32)` has faulted in a 4-byte read through `out`, a float32[500, 64].
struct bad_read {
  bad_read() {
    out.address = launch.arguments[0].value.bits = somewhere;
    out.shape = {500, 64}, out.strides = {64, 1}, out.rank = 2;
    out.memory.kind = cuctx::memory_info::type::device;
    out.memory.reachable = true;
    out.memory.device = 0, out.memory.base = somewhere, out.memory.bytes = 1ULL << 34U;
    launch.arguments[0].memory = out.memory;
    launch.arguments[0].place = 0, launch.arguments[1].place = 1;
    fault.site.exception = "illegal-address";
    fault.origins.push_back({0, true, somewhere, out.memory});
    access.bytes = 4, access.space = cuctx::memory_space::global;
  }

  std::vector<cuctx::hint> hints() {
    std::vector<cuctx::hint> all = explain(q);
    site_rules(q, fault, all).apply();
    return all;
  }
  std::string at(std::int64_t offset, const char* id = "out-of-bounds") {
    access.address = out.address + static_cast<std::uint64_t>(offset);
    return hint_text(hints(), id);
  }

  inquiry q = fixture("null-pointer");
  cuctx::launch_info& launch = q.blame.launches[0];
  cuctx::tensor_info& out = launch.tensors[0];
  dumped_fault fault;
  cuctx::access_info& access = fault.site.access.emplace();
};

/// Of the three launches that were running, those at the places given are ruled out.
cuctx::report of_three_streams(std::initializer_list<int> others, dump_match rest,
                               bool may_hide_store = false) {
  inquiry q = fixture("three-streams");
  q.site.emplace().kernel = "other";
  q.seen.may_hide_store = may_hide_store;
  read_states(q.seen);
  int place = 0;
  for (observed_stream& stream : q.seen.streams) {
    for (observed_launch& launch : stream.launches) {
      if (launch.state == cuctx::launch_state::running)
        launch.in_dump = is_one_of(place++, others) ? dump_match::ruled_out : rest;
    }
  }
  return replay(q);
}

}  // namespace

TEST_CASE_FIXTURE(bad_read, "out-of-bounds gives the index, the size and the distance") {
  CHECK(has(at(4 * (64 * 700 + 3)),
            "likely: The address is out[700, 3], and out has 500 rows. That is 50.01 KiB past"));
  CHECK(has(at(4 * 64 * 500), "out[500, 0], and out has 500 rows. That is just past its end."));
  CHECK(has(at(-4), "out[-1, 63], and out has 500 rows. That is 4 B before its start."));
  CHECK(has(at(1000002), "1000002 bytes after the start of out"));
  CHECK(at(4 * 64 * 500 - 4).empty());
  out.strides = {1, 500};
  CHECK(has(at(4 * (500 * 70 + 2)), "out[2, 70], and out is"));
}

TEST_CASE_FIXTURE(bad_read, "with no address, out-of-bounds names only the pointer") {
  CHECK(has(hint_text(hints(), "out-of-bounds"), "The read goes through out"));
  fault.origins.clear();
  CHECK(hints().empty());
}

TEST_CASE_FIXTURE(bad_read,
                  "an address from a pointer that the kernel loaded is only possibly an argument's") {
  fault.origins.clear();
  CHECK(has(at(4 * 64 * 501), "possible: The address is 0x7f000001f500, which would be out[501, 0]"));
  CHECK(!has(at(1LL << 40U), "out["));
}

TEST_CASE_FIXTURE(bad_read, "the site confirms or drops int32-overflow") {
  out.shape = {40000, 65536}, out.strides = {65536, 1};
  REQUIRE(find_hint(explain(q), "int32-overflow") != nullptr);
  CHECK(has(at(4 * -1673592832LL, "int32-overflow"), "which is what 2621374464 becomes in an `int`"));
  CHECK(has(at(-4), "out[-1, 65535]"));
  CHECK(hint_list(hints()) == "out-of-bounds:likely");
  CHECK(at(4 * 65536LL * 40001, "int32-overflow").empty());
  CHECK(hint_list(hints()) == "out-of-bounds:likely");
}

TEST_CASE_FIXTURE(bad_read, "a null argument is the cause only if the access went through it") {
  launch.arguments.push_back(fixture("null-pointer").blame.launches[0].arguments[0]);
  launch.tensors.push_back(fixture("null-pointer").blame.launches[0].tensors[0]);
  launch.arguments[2].place = 2, launch.arguments[2].tensor = 1;
  REQUIRE(find_hint(explain(q), "null-pointer") != nullptr);
  access.address = somewhere + (1U << 30U);
  CHECK(hint_list(hints()) == "out-of-bounds:likely");
  access.address = 8;
  fault.origins[0] = {2, true, 0, {}};
  CHECK(hint_list(hints()) == "null-pointer:likely");
}

TEST_CASE_FIXTURE(bad_read, "a misaligned address is put on the offset when the pointer is aligned") {
  fault.site.exception = "misaligned-address";
  access.bytes = 16;
  CHECK(has(at(12, "misaligned-pointer"), "out[0, 3], 12 bytes past a multiple of 16"));
  CHECK(hint_list(hints()) == "misaligned-pointer:likely");
}

TEST_CASE_FIXTURE(bad_read, "shared-memory-overrun counts from the block's own first byte") {
  fault.site.exception = "out-of-range-address";
  fault.shared_start = 1024;
  access.space = cuctx::memory_space::shared;
  access.address = 1024 + 4000;
  CHECK(has(hint_text(hints(), "shared-memory-overrun"), "byte 4000 of the block's shared memory"));
  CHECK(has(hint_text(hints(), "shared-memory-overrun"), "| Give the size of the `extern __shared__` array"));
  launch.shared_bytes = 256;
  CHECK(
      has(hint_text(hints(), "shared-memory-overrun"), "0 static and 256 dynamic bytes. | Check the index"));
}

TEST_CASE_FIXTURE(bad_read, "a launch is ruled out by its kernel, its shape or an argument") {
  observed_launch seen;
  seen.blocks = 1, seen.shape = shape_digest(launch.grid, launch.block);
  fault.symbol = "_Z4fillPfi", fault.site.kernel = "fill";
  const auto match = [&](std::string_view symbol = "_Z4fillPfi") {
    return match_launch(fault, seen, symbol, launch);
  };
  CHECK(match() == dump_match::kernel);
  CHECK(match("") == dump_match::unknown);
  fault.knows_launch = true;
  CHECK(match() == dump_match::ruled_out);
  std::copy_n(launch.grid, 3, fault.grid), std::copy_n(launch.block, 3, fault.block);
  fault.parameters = {{0, std::string("\0\0\0\0\0\x7f\0\0", 8)}, {1, std::string("\x20\0\0\0", 4)}};
  CHECK(match() == dump_match::arguments);
  fault.parameters.push_back({2, std::string(24, 's')});
  CHECK(match() == dump_match::kernel);
  fault.parameters[2].bytes = std::string("\0\0\xc0\x3f", 4);
  cuctx::argument_info& real = launch.arguments.emplace_back();
  real.place = 2, real.value.kind = cuctx::named_value::type::real, real.value.real = 1.5;
  real.parameter = {cuctx::parameter_info::type::real, cuctx::dtype::float32, 4, 4};
  CHECK(match() == dump_match::arguments);
  // The kernel got the `double` nearest to 0.1F.
  const double widened = 0.1F;
  fault.parameters[2].bytes.assign(reinterpret_cast<const char*>(&widened), 8);
  real.value.real = 0.1, real.given_bytes = 4;
  real.parameter = {cuctx::parameter_info::type::real, cuctx::dtype::float64, 8, 8};
  CHECK(match() == dump_match::kernel);
  fault.parameters[1].bytes[0] = 33;
  CHECK(match() == dump_match::ruled_out);
  fault.may_be_from_device = true;
  CHECK(match() == dump_match::unknown);
  fault.may_be_from_device = fault.knows_launch = false;
  launch.kernel = "other";
  CHECK(match("_Z5otherv") == dump_match::ruled_out);
}

TEST_CASE("an expression stays a candidate unless a watch has seen its launches") {
  observed_history seen;
  std::vector<observed_launch>& launches = seen.streams.emplace_back().launches;
  launches.resize(3);
  launches[0].in_dump = dump_match::arguments;
  launches[1].kind = cuctx::launch_kind::expression;
  launches[2].kind = cuctx::launch_kind::copy;
  rule_out_other_kinds(seen, false);
  CHECK(launches[1].in_dump == dump_match::unknown);
  CHECK(launches[2].in_dump == dump_match::ruled_out);
  rule_out_other_kinds(seen, true);
  CHECK(launches[1].in_dump == dump_match::ruled_out);
}

TEST_CASE("the dump narrows candidates, and vetoes them all") {
  CHECK(of_three_streams({0}, dump_match::kernel).blame.launches.size() == 2);
  CHECK(verdict_of(of_three_streams({0, 2}, dump_match::kernel)) == "exact");
  CHECK(verdict_of(of_three_streams({0, 2}, dump_match::kernel, true)) == "candidates");
  CHECK(verdict_of(of_three_streams({0, 2}, dump_match::arguments, true)) == "exact");
  const cuctx::report none = of_three_streams({0, 1, 2}, dump_match::kernel);
  CHECK(verdict_of(none) == "outside");
  CHECK(has(none.text(), "faulted  other, in unwrapped work"));
}
