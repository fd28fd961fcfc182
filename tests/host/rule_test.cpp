// Near misses: real evidence, changed just so far that its hint must not fire or must lose certainty. Also
// the rules that need hardware beyond one healthy GPU, on stated evidence.
#include <driver_types.h>

#include <cuctx/detail/diagnose/hints.hpp>

#include "support/replay.hpp"
#include "support/reports.hpp"

using namespace test;
using cuctx::evidence;
using cuctx::launch_info;

namespace {

template <class Change>
std::string hints_after(const std::string& fixture, Change change) {
  evidence e = load_evidence(CUCTX_TEST_SOURCE_DIR "/fixtures/" + fixture + ".json");
  launch_info none;
  change(e, e.blame.launches.empty() ? none : e.blame.launches[0]);
  return hint_list(cuctx::detail::explain(e));
}

void set_code(evidence& e, int code) { e.status = cuctx::detail::name_status("cuda", code); }

}  // namespace

#define AFTER(fixture, ...) \
  hints_after(fixture, []([[maybe_unused]] evidence& e, [[maybe_unused]] launch_info& l) { __VA_ARGS__; })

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
        "freed-pointer:likely stack-overflow:possible");
  CHECK(AFTER("stack-overflow", l.kernel = "another").empty());
  CHECK(AFTER("stack-overflow", e.device->stack_limit = 65536) == "stack-overflow:possible");
  CHECK(AFTER("arch-specific-target", e.machine->binaries[0].arch_specific_text.clear()) ==
        "device-assert:likely");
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
