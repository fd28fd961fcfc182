// Near misses: real evidence, changed just so far that its hint must not fire or must lose certainty. Also
// the rules that need hardware beyond one healthy GPU, on stated evidence.
#include <driver_types.h>

#include <cuctx/detail/diagnose/hints.hpp>

#include "support/replay.hpp"
#include "support/reports.hpp"

using namespace test;
using cuctx::dtype;
using cuctx::evidence;
using cuctx::launch_info;
using memory_kind = cuctx::memory_info::type;

namespace {

template <class Change>
std::vector<cuctx::hint> hints_after(const std::string& fixture, Change change) {
  evidence e = load_evidence(CUCTX_TEST_SOURCE_DIR "/fixtures/" + fixture + ".json");
  launch_info none;
  change(e, e.blame.launches.empty() ? none : e.blame.launches[0]);
  return cuctx::detail::explain(e);
}

void set_code(evidence& e, int code) { e.status = cuctx::detail::name_status("cuda", code); }

void add_pointer(launch_info& launch, const char* name, std::uint64_t address, memory_kind kind) {
  cuctx::argument_info& added = launch.arguments.emplace_back();
  added.value = {name, cuctx::named_value::type::pointer, address, 0, {}};
  added.memory.kind = kind;
  added.memory.reachable = kind == memory_kind::device;
}

/// Leaves the launch one raw pointer.
void pass_only(launch_info& launch, const char* name, std::uint64_t address, memory_kind kind) {
  launch.arguments.clear();
  launch.tensors.clear();
  add_pointer(launch, name, address, kind);
}

/// What is said before a launch that reads a tensor of one dtype as another.
std::string mismatch(dtype given, dtype read, bool cast, bool from_framework = false, int rank = 1) {
  return hint_list(hints_after("dtype-mismatch-refused", [&](evidence&, launch_info& l) {
    cuctx::tensor_info& tensor = l.tensors[0];
    tensor.type = given;
    tensor.from_framework = from_framework;
    tensor.rank = rank;
    l.arguments[0].parameter.element = read;
    if (!cast) return;
    l.scopes.emplace_back().tensors.swap(l.tensors);
    l.arguments[0].tensor = -1;
  }));
}

bool is_narrowed(const char* name, std::int64_t given, dtype parameter) {
  const auto change = [&](evidence&, launch_info& l) {
    cuctx::argument_info& argument = l.arguments[1];
    argument.value.name = name;
    argument.value.bits = static_cast<std::uint64_t>(given);
    argument.parameter.element = parameter;
    argument.parameter.bytes = static_cast<std::uint32_t>(size_of(parameter));
  };
  return !hints_after("narrowed-argument", change).empty();
}

/// The names that `count` values get from `text`, each in brackets.
std::string names_in(const char* text, std::size_t count) {
  std::string all;
  for (const std::string_view name : cuctx::detail::names_of_values(text, count))
    all += "[" + std::string(name) + "]";
  return all;
}

constexpr std::uint64_t somewhere = 0x7f0000000000;

}  // namespace

#define HINTS(fixture, ...) \
  hints_after(fixture, []([[maybe_unused]] evidence& e, [[maybe_unused]] launch_info& l) { __VA_ARGS__; })
#define AFTER(...) hint_list(HINTS(__VA_ARGS__))

TEST_CASE("near misses of the launch rules") {
  CHECK(AFTER("grid-too-large", l.grid[1] = 65535).empty());
  CHECK(AFTER("grid-too-large", set_code(e, 400)).empty());
  CHECK(AFTER("grid-too-large", set_code(e, 9)) == "grid-too-large:proven");
  CHECK(AFTER("grid-empty", l.grid[0] = 1).empty());
  CHECK(AFTER("block-too-large", l.block[1] = 16).empty());
  CHECK(AFTER("block-too-large-bounds", l.block[0] = 128).empty());
  CHECK(AFTER("shared-memory-opt-in", l.shared_bytes = 32768).empty());
  CHECK(AFTER("shared-memory-too-large", l.shared_bytes = e.device->max_shared_opt_in - 16384) ==
        "shared-memory-opt-in:proven");
  CHECK(AFTER("too-many-registers", l.block[0] = l.attributes->max_threads).empty());
  CHECK(AFTER("cluster-shape", l.grid[0] = 12).empty());
  CHECK(AFTER("cooperative-too-large", set_code(e, 1)).empty());
  CHECK(AFTER("int32-overflow-grid", l.grid[0] = INT32_MAX).empty());
  CHECK(AFTER("check-launch",
              e.driver_log.emplace_back("Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuMemFree_v2"))
            .empty());
}

TEST_CASE("near misses of the argument rules") {
  CHECK(AFTER("int32-overflow", l.tensors[0].shape[0] = 2048).empty());
  CHECK(AFTER("int32-overflow", l.arguments[1].parameter.bytes = 8) == "int32-overflow:possible");
  CHECK(AFTER("narrowed-argument", l.arguments[1].value.bits = INT32_MAX).empty());
  CHECK(AFTER("narrowed-argument", l.arguments[1].value.bits = ~0ULL).empty());
  CHECK(AFTER("narrowed-argument", l.arguments[1].given_bytes = 4).empty());
  CHECK(AFTER("null-pointer", l.tensors[0].shape[0] = 0).empty());
  CHECK(AFTER("null-pointer", set_code(e, 716)).empty());
  CHECK(AFTER("host-pointer", l.arguments[0].memory.reachable = true).empty());
  CHECK(AFTER("freed-pointer", l.arguments[0].memory.freed->order = l.order + 1).empty());
  CHECK(AFTER("freed-pointer-graph", l.tensors[0].memory.freed->order = e.blame.replay->order + 1).empty());
  CHECK(AFTER("out-of-allocation-refused", l.scopes[0].tensors[0].shape = {1, 1000}).empty());
  CHECK(AFTER("misaligned-pointer", l.tensors[0].address += 12).empty());
  CHECK(AFTER("misaligned-pointer", set_code(e, 700)).empty());
  CHECK(AFTER("dtype-mismatch-refused", l.arguments[0].parameter.element = cuctx::dtype::opaque).empty());
  CHECK(AFTER("not-contiguous-refused", l.tensors[0].must_be_contiguous = false).empty());
  CHECK(AFTER("not-contiguous-refused", l.tensors[0].shape[0] = 1).empty());
  CHECK(AFTER("index-out-of-range", l.tensors[0].bad.reset()).empty());
  CHECK(AFTER("non-finite", l.tensors[0].bad.reset()).empty());
}

TEST_CASE("certainty is capped by how the evidence was had") {
  CHECK(AFTER("dtype-mismatch-refused", l.graph = 1) == "dtype-mismatch:likely");
  CHECK(AFTER("dtype-mismatch") == "dtype-mismatch:likely");
  CHECK(AFTER("out-of-allocation", l.arguments.clear()) == "out-of-allocation:possible");
}

TEST_CASE("wrong-device, on stated evidence") {
  CHECK(AFTER("dtype-mismatch-refused", l.tensors[0].type = cuctx::dtype::float32;
              l.tensors[0].memory.device = 1;
              l.tensors[0].memory.reachable = false) == "wrong-device:likely");
  CHECK(AFTER("dtype-mismatch-refused", l.tensors[0].type = cuctx::dtype::float32;
              l.tensors[0].memory.device = 1)
            .empty());
}

TEST_CASE("near misses of the device rules") {
  CHECK(AFTER("device-assert", e.assertion.reset()) == "device-assert:proven");
  CHECK(AFTER("device-assert", e.assertion.reset(); set_code(e, 716)).empty());
  CHECK(AFTER("stack-overflow", l.arguments[0].memory.kind = cuctx::memory_info::type::unmapped) ==
        "unmapped-pointer:likely stack-overflow:possible");
  CHECK(AFTER("stack-overflow", l.kernel = "another").empty());
  CHECK(AFTER("stack-overflow", e.device->stack_limit = 65536) == "stack-overflow:possible");
  CHECK(AFTER("arch-specific-target", e.machine->binaries[0].arch_specific_text.clear()) ==
        "device-assert:possible");
  CHECK(AFTER("hang", e.occasion = cuctx::occasion::state).empty());
}

TEST_CASE("watchdog-timeout and hardware-fault, on stated evidence, blame no argument") {
  CHECK(AFTER("null-pointer", set_code(e, 702); e.device->has_watchdog = true) == "watchdog-timeout:likely");
  CHECK(AFTER("null-pointer", set_code(e, 702)) == "watchdog-timeout:possible");
  CHECK(AFTER("null-pointer", set_code(e, 214)) == "hardware-fault:likely");
  CHECK(AFTER("null-pointer", set_code(e, 220)) == "hardware-fault:likely");
  CHECK(AFTER("null-pointer", e.device->has_watchdog = true) == "null-pointer:likely");
}

TEST_CASE("near misses of the call rules") {
  CHECK(AFTER("out-of-memory", e.noticed.arguments[0].value.bits = 4096) == "out-of-memory:likely");
  CHECK(AFTER("out-of-memory", set_code(e, 1)).empty());
  CHECK(AFTER("negative-size", e.noticed.arguments[0].value.bits = INT64_MAX) == "out-of-memory:proven");
  CHECK(AFTER("copy-out-of-range", e.noticed.arguments[2].value.bits = 1488).empty());
  CHECK(AFTER("copy-direction", e.noticed.arguments[3].value.bits = cudaMemcpyDeviceToHost).empty());
  CHECK(AFTER("invalid-free-interior", e.noticed.arguments[0].value.bits -= 256).empty());
  CHECK(AFTER("invalid-device", e.device->count = 100).empty());
  CHECK(!has(AFTER("stale-error", e.stale = false), "stale-error"));
  CHECK(AFTER("earlier-fault", e.fault.reset(); e.sticky = false).empty());
  CHECK(AFTER("capture-violation", set_code(e, 400)).empty());
  CHECK(AFTER("shutdown", set_code(e, 400)).empty());
}

TEST_CASE("near misses of the set-up rules that a GPU showed") {
  CHECK(AFTER("arch-mismatch", set_code(e, 1)).empty());
  CHECK(AFTER("ptx-too-new", set_code(e, 218)).empty());
  CHECK(AFTER("no-visible-device", e.machine->variables.clear()).empty());
  CHECK(AFTER("forked-process", e.machine->system.forked_from = 0).empty());
}

TEST_CASE("a call's hint is proven only if the error is that call's own") {
  CHECK(AFTER("out-of-memory", e.noticed.expression = "cudaMalloc (&p, f(n))") == "out-of-memory:proven");
  CHECK(AFTER("out-of-memory", e.noticed.expression = "cudaMalloc(&p, n) ? retry(&p) : ok()") ==
        "out-of-memory:likely");
  CHECK(AFTER("negative-size", e.noticed.expression = "or_else(cudaMalloc(&p, n))") ==
        "negative-size:likely");
  CHECK(AFTER("invalid-device", e.noticed.expression = "cudaSetDevice(99), other()") ==
        "invalid-device:likely");
  CHECK(AFTER("copy-out-of-range", e.noticed.expression = "run()") == "copy-out-of-range:likely");
  CHECK(AFTER("invalid-free-interior", e.noticed.expression = "run()") == "invalid-free:likely");
}

TEST_CASE("capture-violation doesn't accuse a check that only found the error pending") {
  const auto said = [](const char* expression) {
    const auto change = [&](evidence& e, launch_info&) {
      e.noticed.function.clear();
      e.noticed.expression = expression;
    };
    return hint_text(hints_after("capture-violation", change), "capture-violation");
  };
  CHECK(has(said("prepare()"), "likely: A call in or before prepare() at"));
  CHECK(has(said("cudaPeekAtLastError()"), "likely: A call before the check at"));
  CHECK(has(said("CUCTX_CHECK_LAUNCH()"), "likely: A call before the check at"));
  CHECK(has(said("cudaEventSynchronize(done)"), "likely: cudaEventSynchronize(done) at"));
  CHECK(has(said("cuctx::synchronize()"), "proven: cuctx::synchronize() at"));
  CHECK(AFTER("capture-violation", e.stale = true) == "stale-error:likely capture-violation:likely");
  CHECK(AFTER("grid-empty", set_code(e, 906)) == "capture-violation:proven");
  CHECK(AFTER("grid-empty", set_code(e, 900)) == "capture-violation:likely");
  CHECK(has(HINTS("capture-violation-end", e.broke_capture->function.clear();
                  e.broke_capture->expression = "prepare()")
                .at(0)
                .evidence,
            "by a call in or before prepare()"));
}

TEST_CASE("out-of-memory: a pool has limits of its own, and a copy allocates nothing") {
  const auto from_pool = [](std::uint64_t bytes) {
    const auto change = [&](evidence& e, launch_info&) {
      e.noticed.function = "cudaMallocAsync";
      e.noticed.expression = "cudaMallocAsync(&p, n, pool, 0)";
      e.noticed.arguments[0].value.bits = bytes;
    };
    return hint_text(hints_after("out-of-memory", change), "out-of-memory");
  };
  CHECK(has(from_pool(1 << 30), "maxSize"));
  CHECK(has(from_pool(1ULL << 40), "likely: "));
  CHECK(HINTS("copy-out-of-range", set_code(e, 2)).at(0).evidence == "An allocation failed.");
}

TEST_CASE("copy-out-of-range: a registered or mapped range isn't the whole buffer") {
  CHECK(has(hint_text(HINTS("copy-out-of-range", e.noticed.arguments[0].memory.kind = memory_kind::pinned),
                      "copy-out-of-range"),
            "likely: 1504 bytes at offset 1880 of dst don't fit a pinned range"));
  CHECK(AFTER("copy-out-of-range", e.noticed.arguments[0].memory.virtual_range = true) ==
        "copy-out-of-range:likely");
}

TEST_CASE("invalid-free: an address may have had other lives") {
  CHECK(AFTER("invalid-free") == "invalid-free:likely");
  CHECK(has(HINTS("invalid-free", e.noticed.arguments[0].value.bits += 64).at(0).evidence,
            "lies in memory that was already freed"));
  CHECK(has(HINTS("invalid-free", e.noticed.arguments[0].memory.kind = memory_kind::host).at(0).evidence,
            "already freed"));
  CHECK(AFTER("invalid-free-interior", e.noticed.arguments[0].memory.kind = memory_kind::host) ==
        "invalid-free:likely");
  for (const std::uint64_t back : {0U, 256U}) {
    const auto change = [&](evidence& e, launch_info&) {
      e.noticed.function = "cudaFreeHost";
      e.noticed.expression = "cudaFreeHost(p)";
      e.noticed.arguments[0].value.name = "ptr";
      e.noticed.arguments[0].value.bits -= back;
      e.noticed.arguments[0].memory.kind = memory_kind::pinned;
    };
    const std::string said = hint_text(hints_after("invalid-free-interior", change), "invalid-free");
    for (const char* part : {"likely: ", "only once", "cudaHostUnregister"})
      CHECK_MESSAGE(has(said, part), said);
  }
}

TEST_CASE("a launch's limits are proven only where they are sure to apply") {
  CHECK(AFTER("cluster-shape", e.device->major = 8) == "cluster-shape:proven");
  CHECK(AFTER("cluster-shape", e.device->major = 8; l.cluster[0] = 1; set_code(e, 1)).empty());
  const auto by_attribute = [](evidence& e, launch_info& l) {
    for (int axis = 0; axis < 3; ++axis)
      l.attributes->required_cluster[axis] = static_cast<int>(std::exchange(l.cluster[axis], 0));
    set_code(e, 1);
  };
  CHECK(hint_list(hints_after("cluster-shape", by_attribute)) == "cluster-shape:possible");
  CHECK(AFTER("cooperative-too-large", l.attributes->resident_blocks = 0) == "cooperative-too-large:likely");
  CHECK(!has(HINTS("grid-empty", l.tensors[0].address = 0; l.tensors[0].type = dtype::opaque).at(0).evidence,
             "is empty"));
}

TEST_CASE("device-assert names no kernel that only the blame names, and 719 need be no trap") {
  CHECK(!has(HINTS("device-assert", e.assertion.reset()).at(0).evidence, "all_fail"));
  CHECK(AFTER("device-assert", e.assertion.reset(); set_code(e, 719)) == "device-assert:possible");
  CHECK(AFTER("device-assert", set_code(e, 719)) == "device-assert:proven");
}

TEST_CASE("arch-specific-target advises no target that lacks the instruction") {
  const auto fix = [](int arch, const char* kernel, const char* text = "") {
    const auto change = [&](evidence& e, launch_info& l) {
      cuctx::binary_info& binary = e.machine->binaries[0];
      e.machine->gpus[0].arch = binary.code[0].targets[0].arch = arch;
      binary.arch_specific_text = cuctx::detail::arch_specific_word(text, arch);
      l.kernel = kernel;
    };
    return hint_text(hints_after("arch-specific-target", change), "arch-specific-target");
  };
  CHECK(has(fix(90, "wgmma_tile"), "Rebuild for sm_90a"));
  CHECK(has(fix(103, "tcgen05_tile"), "Rebuild for sm_103a"));
  CHECK(has(fix(100, "k", "needs wgmma; needs tcgen05"), "Rebuild for sm_100a"));
  for (const std::string& said :
       {fix(100, "wgmma_tile"), fix(120, "k", "WGMMA"), fix(120, "tcgen05_tile"), fix(90, "tcgen05_tile"),
        fix(100, "k", "Arch conditional MMA without sm90a")})
    CHECK_MESSAGE(has(said, "No build flag helps"), said);
}

TEST_CASE("a null that may be an optional argument is no cause, and ranks no candidate") {
  CHECK(AFTER("null-pointer", pass_only(l, "out", 0, memory_kind::null)) == "null-pointer:possible");
  CHECK(AFTER("null-pointer", pass_only(l, "nullptr", 0, memory_kind::null)).empty());
  CHECK(AFTER("null-pointer", pass_only(l, "x", somewhere, memory_kind::device);
              add_pointer(l, "bias", 0, memory_kind::null))
            .empty());
  CHECK(AFTER("null-pointer", pass_only(l, "x", somewhere, memory_kind::device);
              add_pointer(l, "bias + 4", 16, memory_kind::null)) == "null-pointer:possible");
  CHECK(AFTER("null-pointer", add_pointer(l, "x", somewhere, memory_kind::device)) ==
        "null-pointer:possible");

  evidence e = load_evidence(CUCTX_TEST_SOURCE_DIR "/fixtures/three-streams.json");
  pass_only(e.blame.launches.at(0), "x", somewhere, memory_kind::device);
  pass_only(e.blame.launches.at(1), "bias", 0, memory_kind::null);
  CHECK(cuctx::detail::explain(e).empty());
  CHECK(e.blame.launches[0].arguments[0].value.name == "x");
}

TEST_CASE("freed-pointer needs a free that was seen, and one check covers unmapped-pointer too") {
  CHECK(AFTER("freed-pointer", l.arguments[0].memory.freed.reset()) == "unmapped-pointer:likely");
  CHECK(AFTER("freed-pointer-refused", l.graph = 1; l.arguments[0].memory.freed->stream_ordered = true) ==
        "freed-pointer:possible");

  cuctx::detail::inquiry saved = load_evidence(CUCTX_TEST_SOURCE_DIR "/fixtures/freed-pointer-refused.json");
  saved.blame.launches.at(0).arguments[0].memory.freed.reset();
  const cuctx::report r = replay(saved);
  CHECK(hint_list(r.hints) == "unmapped-pointer:likely");
  CHECK(has(r.notes.at(0), "CUCTX_SKIP_CHECKS=freed-pointer"));
}

TEST_CASE("a copy may use host memory, another device's, and any layout") {
  static constexpr auto copy = cuctx::launch_kind::copy;
  CHECK(AFTER("host-pointer", l.kind = copy).empty());
  CHECK(AFTER("misaligned-pointer", l.kind = copy).empty());
  CHECK(AFTER("out-of-allocation", l.kind = copy).empty());
  CHECK(AFTER("null-pointer", pass_only(l, "src", somewhere, memory_kind::device);
              l.arguments[0].memory.reachable = false; l.kind = copy)
            .empty());
  CHECK(AFTER("freed-pointer", l.kind = copy) == "freed-pointer:likely");
}

TEST_CASE("dtype-mismatch lets workspaces and the bits of numbers pass") {
  for (const bool cast : {false, true}) {
    CAPTURE(cast);
    CHECK(mismatch(dtype::uint8, dtype::uint32, cast).empty());
    CHECK(mismatch(dtype::int8, dtype::float32, cast).empty());
    CHECK(mismatch(dtype::float32, dtype::uint32, cast).empty());
    CHECK(mismatch(dtype::float16, dtype::uint32, cast).empty());
    CHECK(!mismatch(dtype::int64, dtype::int32, cast).empty());
    CHECK(!mismatch(dtype::float16, dtype::float32, cast).empty());
    CHECK(!mismatch(dtype::float16, dtype::bfloat16, cast).empty());
    CHECK(mismatch(dtype::float32, dtype::int32, cast).empty() == cast);
    CHECK(mismatch(dtype::uint8, dtype::float32, cast, false, 3).empty() == cast);
    CHECK(mismatch(dtype::uint8, dtype::uint32, cast, true).empty() == cast);
  }
}

TEST_CASE("narrowed-argument lets bit patterns pass") {
  CHECK(!is_narrowed("fill", 0xff, dtype::int8));
  CHECK(!is_narrowed("fill", 0xabcd, dtype::int16));
  CHECK(!is_narrowed("0xdeadbeefUL", 0xdeadbeef, dtype::int32));
  CHECK(is_narrowed("fill", 0x100, dtype::int8));
  CHECK(is_narrowed("fill", -129, dtype::int8));
  CHECK(is_narrowed("count", 0xdeadbeef, dtype::int32));
}

TEST_CASE("out-of-allocation: pinned memory may go on unpinned where the device reads that") {
  CHECK(AFTER("out-of-allocation-refused", l.scopes[0].tensors[0].memory.kind = memory_kind::pinned;
              e.device->reads_pageable_memory = true) == "out-of-allocation:possible");
}

TEST_CASE("a value is named after its own expression, or not at all") {
  CHECK(names_in("i << 2, j >> 1, n, k", 4) == "[i << 2][j >> 1][n][k]");
  CHECK(names_in("i<<2, j>>(s), i<n, j>m, a<=b, c>=d", 6) == "[i<<2][j>>(s)][i<n][j>m][a<=b][c>=d]");
  CHECK(names_in("i<n, static_cast<int>(j), p->q", 3) == "[i<n][static_cast<int>(j)][p->q]");
  CHECK(names_in("k<a, b<c, d>>, {1, 2}, x<y, z>-1", 4) == "[k<a, b<c, d>>][{1, 2}][x<y][z>-1]");
  CHECK(names_in("a<b, c>(d), e", 2) == "[a<b, c>(d)][e]");
  CHECK(names_in("a<b, c>(d), e", 3) == "[a<b][c>(d)][e]");
  CHECK(names_in("a<b, c>(d), e<f, g>(h)", 3).empty());
  CHECK(names_in("X_AND_Y, z", 3).empty());
  CHECK(names_in("v<a, b>, X_AND_Y", 3).empty());
  CHECK(names_in("n, rest..., last", 3) == "[n]");
  CHECK(names_in("n, a<b, c>(d), rest...", 4) == "[n]");
  CHECK(names_in("n, m", cuctx::detail::unknown_count) == "[n][m]");
}

TEST_CASE("a scope's values keep their names among shifts and comparisons") {
  const int i = 1;
  const int j = 30;
  // clang-format off
  CUCTX_SCOPE("bits", i<<2, j>>1, i<j, j>(i), j);
  // clang-format on
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaErrorInvalidValue); });
  CHECK(cuctx::detail::values_phrase(r.noticed.scopes.at(0).values) ==
        "i<<2 = 4, j>>1 = 15, i<j = true, j>(i) = true, j = 30");
}
