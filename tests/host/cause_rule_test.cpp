// The causes that are read from raw pointers, counts and structs, on stated evidence.
#include <cuctx/detail/diagnose/hints.hpp>

#include "src/library/stacks/argument_names.cpp"  // NOLINT(bugprone-suspicious-include)
#include "support/reports.hpp"

using namespace test;
using cuctx::dtype;
using memory_kind = cuctx::memory_info::type;

namespace {

constexpr std::uint64_t mib = 1 << 20;

struct faulted_launch {
  faulted_launch() {
    e.status = {"cuda", cuda_error::illegal_address, {}, {}};
    e.sticky = true;
    e.blame.verdict = cuctx::verdict::exact;
    launch.kernel = "kernel";
    launch.device = 0;
    launch.order = 10;
    shape(1, 256);
  }

  void shape(std::int64_t blocks, std::int64_t threads) {
    for (int axis = 0; axis < 3; ++axis)
      launch.grid[axis] = axis == 0 ? blocks : 1, launch.block[axis] = axis == 0 ? threads : 1;
  }

  cuctx::argument_info& add(const char* name, cuctx::named_value::type kind, std::uint64_t bits) {
    cuctx::argument_info& argument = launch.arguments.emplace_back();
    argument.value = {name, kind, bits, 0, {}};
    argument.place = static_cast<int>(launch.arguments.size()) - 1;
    return argument;
  }

  void number(const char* name, std::uint64_t value) {
    add(name, cuctx::named_value::type::integer, value).parameter = {cuctx::parameter_info::type::integer,
                                                                     dtype::int32, 4, 4};
  }

  /// To the start of an allocation of its own.
  cuctx::argument_info& pointer(const char* name, std::uint64_t bytes, dtype element = dtype::float32) {
    const std::uint64_t address = 0x700000000000 + (launch.arguments.size() << 40U);
    cuctx::argument_info& argument = add(name, cuctx::named_value::type::pointer, address);
    argument.parameter = {cuctx::parameter_info::type::pointer, element, 4, 4};
    argument.memory.kind = memory_kind::device;
    argument.memory.base = address;
    argument.memory.bytes = bytes;
    return argument;
  }

  cuctx::memory_info& in_struct(memory_kind kind) {
    cuctx::inner_address& word = add("params", cuctx::named_value::type::none, 0).addresses.emplace_back();
    word = {16, 0x7ffd00001000, {}};
    word.memory.kind = kind;
    word.memory.reachable = false;
    return word.memory;
  }

  std::string hints() { return hint_list(explain(e)); }

  cuctx::evidence e;
  cuctx::launch_info& launch = e.blame.launches.emplace_back();
};

}  // namespace

TEST_CASE_FIXTURE(faulted_launch, "an allocation of as many bytes as the launch has elements") {
  pointer("x", 64 * mib);
  number("rows", 8192), number("width", 8192);
  CHECK(hints() == "out-of-allocation:likely");
  SUBCASE("is right if the launch is also given its elements") {
    number("count", 16 * mib);
    CHECK(hints().empty());
  }
  SUBCASE("is only possible beside a null pointer") {
    add("out", cuctx::named_value::type::pointer, 0);
    CHECK(hints() == "out-of-allocation:possible");
  }
  SUBCASE("is only possible beside another guess") {
    in_struct(memory_kind::host);
    CHECK(hints() == "host-pointer:possible out-of-allocation:possible");
  }
  SUBCASE("is only possible for a square matrix, or a thread for each element") {
    SUBCASE("square") { number("side", 4096); }
    SUBCASE("covered") { shape(16 * mib / 256, 256); }
    CHECK(hints() == "out-of-allocation:possible");
  }
  SUBCASE("is no cause of an assertion") {
    e.status.code = cuda_error::assertion;
    CHECK(hints() == "device-assert:proven");
  }
  SUBCASE("refuses no launch") {
    e.occasion = cuctx::occasion::before_launch;
    CHECK(hints().empty());
  }
}

TEST_CASE_FIXTURE(faulted_launch, "an overrun that stays in its page is no cause") {
  pointer("x", 1000);
  number("count", 1000);
  CHECK(hints().empty());
}

TEST_CASE_FIXTURE(faulted_launch,
                  "a buffer smaller than the count is likely only where no index could explain it") {
  pointer("table", 48 * mib);
  pointer("out", 256 * mib);
  number("count", 64 * mib);
  shape(64 * mib / 256, 256);
  CHECK(hints() == "out-of-allocation:likely");
  pointer("ids", 256 * mib, dtype::int32);
  CHECK(hints() == "out-of-allocation:possible");
  number("rows", 12 * mib);
  CHECK(hints().empty());
}

TEST_CASE_FIXTURE(faulted_launch, "a buffer may have one element for each group") {
  pointer("scales", 8 * mib);
  number("count", 64 * mib);
  shape(64 * mib / 256, 256);
  CHECK(hints() == "out-of-allocation:possible");
}

TEST_CASE_FIXTURE(faulted_launch, "a raw pointer to more elements than an int counts") {
  pointer("x", 3 * mib * 4096);
  CHECK(hints() == "int32-overflow:possible");
  number("rows", 3 * mib), number("width", 1024);
  CHECK(hints() == "int32-overflow:likely");
}

TEST_CASE_FIXTURE(faulted_launch,
                  "a grid that is rounded up counts only if its tail leaves the mapped pages") {
  shape(9, 128);
  number("rows", 1025);
  cuctx::argument_info& x = pointer("x", 1025 * 65536);
  CHECK(hints() == "out-of-bounds:possible");
  CHECK(has(explain(e).at(0).evidence,
            "1152 threads along x pass the 1025 rows of x. Unless the kernel stops the last 127"));
  x.memory.bytes = 1025 * 64;
  CHECK(hints().empty());
}

TEST_CASE_FIXTURE(faulted_launch, "a pointer that an int's overflow explains isn't called unmapped") {
  cuctx::argument_info& x = pointer("x", 0);
  x.memory.kind = memory_kind::unmapped;
  x.memory.origin = x.value.bits + 4 * 2000000000ULL;
  x.memory.origin_bytes = 12000 * mib;
  x.memory.unwrapped = x.value.bits + (4ULL << 32U);
  CHECK(hints() == "int32-overflow:likely");
  CHECK(has(explain(e).at(0).evidence,
            "element -2000000000 of an allocation of 11.72 GiB, which is what 2294967296 becomes"));
}

TEST_CASE_FIXTURE(faulted_launch, "an address in a struct") {
  SUBCASE("on the host") {
    cuctx::memory_info& memory = in_struct(memory_kind::host);
    CHECK(hints() == "host-pointer:likely");
    memory.reachable = true;
    CHECK(hints().empty());
  }
  SUBCASE("that may be a lambda's own") {
    in_struct(memory_kind::host);
    cuctx::argument_info& closure = launch.arguments[0];
    closure.is_closure = closure.may_hold_own_copy = true;
    closure.parameter.bytes = 24;
    CHECK(hints().empty());
    closure.parameter.bytes = 32;
    CHECK(hints() == "host-pointer:likely");
  }
  SUBCASE("on another device") {
    in_struct(memory_kind::device).device = 1;
    CHECK(has(hint_text(explain(e), "wrong-device"), "at byte 16, an address on cuda:1"));
  }
  SUBCASE("freed before the launch, and not after it") {
    cuctx::free_info& freed = in_struct(memory_kind::unmapped).freed.emplace();
    freed.order = 9;
    CHECK(hints() == "freed-pointer:likely");
    freed.order = 11;
    CHECK(hints().empty());
  }
  SUBCASE("gives way to an argument that is plainly bad") {
    in_struct(memory_kind::host);
    pointer("x", 0).memory.kind = memory_kind::unmapped;
    CHECK(hints() == "unmapped-pointer:likely");
  }
}

TEST_CASE_FIXTURE(faulted_launch, "dynamic shared memory that may be counted in elements") {
  launch.attributes.emplace().uses_dynamic_shared = true;
  CHECK(hints() == "shared-memory-overrun:likely");
  number("width", 4096);
  launch.shared_bytes = 4096;
  CHECK(hints() == "shared-memory-overrun:possible");
  launch.shared_bytes = 16384;
  CHECK(hints().empty());
}

TEST_CASE("short-workspace is for CUB's calls alone") {
  const auto hints_for = [](const char* expression) {
    cuctx::evidence e;
    e.status = {"cuda", cuda_error::invalid_value, {}, {}};
    e.noticed.expression = expression;
    return hint_list(explain(e));
  };
  CHECK(hints_for("cub::DeviceRadixSort::SortKeys<std::uint32_t>(a, b)") == "short-workspace:likely");
  CHECK(hints_for("DeviceReduce::Sum(a, b)") == "short-workspace:possible");
  for (const char* other : {"cudaDeviceSynchronize()", "Device::open(0)", "run(cub::DeviceScan::x)",
                            "cub::DeviceCount()", "status", ""})
    CHECK_MESSAGE(hints_for(other).empty(), other);
}

TEST_CASE("a plain launch's arguments take their names from its source") {
  const auto names = [](const char* source, int line) {
    faulted_launch f;
    f.number("#1", 1), f.number("#2.x", 2);
    library::name_arguments(source, line, f.launch);
    return f.launch.arguments[0].value.name + "|" + f.launch.arguments[1].value.name;
  };
  const char* split =
      "a<<<1, 1>>>(p, q);\r\nb<T, 2>\r\n  <<<g(1), 1>>>(x +  // why, not\r\n  1, /* size */ f(m, "
      "n));\r\nc();";
  for (const int line : {2, 3, 4}) CHECK(names(split, line) == "x + 1|f(m, n).x");
  CHECK(names(split, 1) == "p|q.x");
  CHECK(names(split, 5) == "#1|#2.x");
  CHECK(names("a<<<1, 1>>>(p, q); a<<<1, 1>>>(q, p);", 1) == "#1|#2.x");
  CHECK(names("a<<<1, 1>>>(BOTH);", 1) == "#1|#2.x");
  CHECK(names("a<<<1, 1>>>(p, q", 1) == "#1|#2.x");
}
