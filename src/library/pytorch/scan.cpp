#include "scan.hpp"

#include <algorithm>
#include <cuctx/detail/collect/addresses.hpp>
#include <cuctx/detail/entry/watch/watcher.hpp>

#include "../stacks/interned.hpp"
#include "../stacks/python_stack.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

constexpr std::uint64_t most_elements = std::uint64_t{1} << 22U;
constexpr unsigned block_threads = 256, most_blocks = 512;
/// Only a scan that finds something writes, and its stream faults next. So a few places serve all scans.
constexpr unsigned result_rows = 8;

/// Each thread stops at its first bad value, and the one with the least position writes for its block.
constexpr const char* scan_ptx = R"ptx(
.version 7.8
.target sm_50
.address_size 64
.visible .entry cuctx_mark_bad_value(.param .align 8 .b8 job[104]) {
  .shared .u32 first;
  .reg .pred p, q;
  .reg .b32 i, step, count, bytes, rest, part, size, t, n;
  .reg .b64 at, stride, wide, value, limit;
  mov.u32 t, %tid.x;
  setp.eq.u32 p, t, 0;
  @p st.shared.u32 [first], 0xffffffff;
  bar.sync 0;
  mov.u32 i, %ctaid.x;
  mov.u32 n, %ntid.x;
  mad.lo.u32 i, i, n, t;
  mov.u32 step, %nctaid.x;
  mul.lo.u32 step, step, n;
  ld.param.u32 count, [job+88];
  ld.param.u32 bytes, [job+92];
NEXT:
  setp.ge.u32 p, i, count;
  @p bra DONE;
  ld.param.u64 at, [job];
  ld.param.u32 size, [job+72];  ld.param.u64 stride, [job+8];
  rem.u32 part, i, size;  div.u32 rest, i, size;
  cvt.u64.u32 wide, part;  mad.lo.u64 at, wide, stride, at;
  ld.param.u32 size, [job+76];  ld.param.u64 stride, [job+16];
  rem.u32 part, rest, size;  div.u32 rest, rest, size;
  cvt.u64.u32 wide, part;  mad.lo.u64 at, wide, stride, at;
  ld.param.u32 size, [job+80];  ld.param.u64 stride, [job+24];
  rem.u32 part, rest, size;  div.u32 rest, rest, size;
  cvt.u64.u32 wide, part;  mad.lo.u64 at, wide, stride, at;
  ld.param.u64 stride, [job+32];
  cvt.u64.u32 wide, rest;  mad.lo.u64 at, wide, stride, at;
  setp.eq.u32 p, bytes, 1;  @p ld.global.u8 value, [at];
  setp.eq.u32 p, bytes, 2;  @p ld.global.s16 value, [at];
  setp.eq.u32 p, bytes, 4;  @p ld.global.s32 value, [at];
  setp.eq.u32 p, bytes, 8;  @p ld.global.s64 value, [at];
  ld.param.u64 limit, [job+40];  setp.lt.s64 p, value, limit;
  ld.param.u64 limit, [job+48];  setp.gt.or.s64 q, value, limit, p;
  ld.param.u64 limit, [job+56];  setp.ne.and.s64 p, value, limit, q;
  @p bra FOUND;
  add.u32 i, i, step;
  bra NEXT;
FOUND:
  atom.shared.min.u32 t, [first], i;
DONE:
  bar.sync 0;
  ld.shared.u32 t, [first];
  setp.ne.u32 p, t, i;
  @p ret;
  ld.param.u64 at, [job+64];
  mov.u32 n, %ctaid.x;
  mad.wide.u32 at, n, 16, at;
  ld.param.u32 t, [job+96];
  mov.b64 wide, {i, t};
  st.volatile.global.v2.u64 [at], {wide, value};
  membar.sys;
  ret;
}
)ptx";

/// The kernel's parameter.
struct scan_job {
  std::uint64_t address;
  std::uint64_t strides[4];
  std::int64_t least, most, ignored;
  CUdeviceptr results;
  std::uint32_t sizes[4];
  std::uint32_t count, bytes, ticket;
};
static_assert(sizeof(scan_job) == 104 && offsetof(scan_job, ticket) == 96);

struct scan_result {
  std::uint32_t position, ticket;
  std::int64_t bits;
};
constexpr std::size_t result_count = std::size_t{result_rows} * most_blocks;

struct context_scanner {
  std::atomic<std::uint64_t> tried_in{0}, ready_in{0};
  CUfunction function = nullptr;
  pinned_pages results;
};
context_scanner scanners[max_contexts];

/// By ticket. Far fewer launches than this can be queued behind a fault.
struct issued_scan {
  std::atomic<std::uint32_t> ticket;  ///< 0 while it is written.
  moment order;
  scan_plan plan;
};
issued_scan issued[4096];
std::atomic<std::uint32_t> last_ticket{0};

bool is_wanted() {
  const mark_style marks = this_process().chosen.marks;
  static const std::uint32_t check = check_bit("index-out-of-range");
  return (marks == mark_style::automatic || marks == mark_style::kernels) &&
         (this_mailbox().skipped_checks & check) == 0;
}

void prepare(context_entry& context) {
  context_scanner& s = scanners[context.index];
  const std::uint64_t id = context.id;
  if (s.tried_in.exchange(id) == id || python_code() == nullptr || !is_wanted()) return;
  const relaxed_capture relaxed;
  CUmodule code = nullptr;
  if (driver().cuModuleLoadData(&code, scan_ptx) != CUDA_SUCCESS ||
      driver().cuModuleGetFunction(&s.function, code, "cuctx_mark_bad_value") != CUDA_SUCCESS ||
      !attributes_of(s.function).known)
    return;
  if (s.results.host == nullptr) reserve(s.results, result_count * sizeof(scan_result));
  map_pages(s.results, id);
  if (s.results.device != 0) s.ready_in = id;
}

/// Virtual memory may be mapped in part, or go on in the next reservation.
bool is_on_device(const scan_plan& plan, int device) {
  cuctx::memory_info memory = ask_address(plan.address);
  if (memory.kind != cuctx::memory_info::type::device || memory.device != device) return false;
  follow_mapped_pages(memory, plan.address, {0, plan.span});
  return holds(memory, plan.address) && plan.span <= memory.base + memory.bytes - plan.address;
}

void enqueue(const scan_plan& plan, const open_launch& opened) {
  std::uint32_t ticket = ++last_ticket;
  if (ticket == 0) ticket = ++last_ticket;
  issued_scan& kept = issued[ticket % std::size(issued)];
  kept.ticket = 0;
  kept.order = opened.in_slot->head.order;
  kept.plan = plan;
  kept.ticket = ticket;

  const context_scanner& s = scanners[opened.context->index];
  scan_job job{plan.address,
               {},
               plan.least,
               plan.most,
               plan.ignored,
               s.results.device + sizeof(scan_result) * most_blocks * (ticket % result_rows),
               {},
               static_cast<std::uint32_t>(std::min(plan.count, most_elements)),
               static_cast<std::uint32_t>(size_of(plan.type)),
               ticket};
  std::copy_n(plan.strides, scan_plan::most_dimensions, job.strides);
  std::copy_n(plan.sizes, scan_plan::most_dimensions, job.sizes);
  void* arguments[] = {&job};
  const unsigned blocks = std::min((job.count + block_threads - 1) / block_threads, most_blocks);
  driver().cuLaunchKernel(s.function, blocks, 1, 1, block_threads, 1, 1, 0, opened.stream, arguments,
                          nullptr);
}

const std::vector<scan_recipe>* recipes_for(const launched_kernel& kernel) {
  struct known {
    const launched_kernel* of;
    std::vector<scan_recipe> recipes;
  };
  static interned<known> all;
  const known* found = all.find_or_add(
      reinterpret_cast<std::uintptr_t>(&kernel), [&](const known& k) { return k.of == &kernel; },
      [&](known& added) {
        added = {&kernel, scan_recipe::all_for(kernel)};
        return added.recipes.size() * 1024;
      });
  if (found != nullptr && found->recipes.empty()) kernel.needs_no_scan = true;
  return found != nullptr && !found->recipes.empty() ? &found->recipes : nullptr;
}

/// The launch waits for its scan at the head of a hardware queue, so that queue must hold up no other stream.
/// In a capture the program would see the scan.
bool is_harmless(const pending_call& launch) {
  const open_launch& opened = launch.opened;
  return opened.in_slot != nullptr && opened.in_slot->marks != marking::none &&
         (launch.request.shape.flags & launch_shape::dependent) == 0 &&
         opened.in_lane->context == opened.context &&
         (has_queues_to_spare(*opened.context) || is_alone(*opened.in_lane));
}

void scan(const pending_call& launch) {
  const context_entry& context = *launch.opened.context;
  if (launch.kernel->needs_no_scan || scanners[context.index].ready_in != context.id) return;
  const std::vector<scan_recipe>* recipes = recipes_for(*launch.kernel);
  void** arguments = launch.call.kernel_arguments();
  if (recipes == nullptr || arguments == nullptr || !is_wanted() || !is_harmless(launch)) return;
  for (const scan_recipe& recipe : *recipes) {
    scan_plan plan{};
    for (std::uint32_t tensor = 0;
         tensor < result_rows && recipe.plan(arguments, launch.request.shape.grid.size[0], tensor, plan);
         ++tensor) {
      if (is_on_device(plan, context.device)) enqueue(plan, launch.opened);
    }
  }
}

}  // namespace

void library::scan_launches() {
  static constexpr look_ahead hooks{prepare, scan};
  watcher::only().ahead = &hooks;
}

std::vector<bad_value> library::bad_values_of(std::uint64_t order) {
  std::vector<bad_value> found;
  for (const context_scanner& s : scanners) {
    const auto* results = static_cast<const scan_result*>(s.results.host);
    for (std::size_t i = 0; s.ready_in != 0 && i < result_count; ++i) {
      const scan_result result = results[i];
      const issued_scan& kept = issued[result.ticket % std::size(issued)];
      if (result.ticket == 0 || kept.ticket != result.ticket || kept.order != order) continue;
      const bad_value bad{kept.plan, result.position, result.bits};
      if (kept.ticket != result.ticket) continue;
      const auto same = std::find_if(found.begin(), found.end(), [&](const bad_value& other) {
        return other.plan.source == bad.plan.source && other.plan.tensor == bad.plan.tensor;
      });
      if (same == found.end()) {
        found.push_back(bad);
      } else if (bad.position < same->position) {
        *same = bad;
      }
    }
  }
  return found;
}
