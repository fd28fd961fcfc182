// Passes each of the program's calls on to the driver, and tells the watcher of it.
#include <dlfcn.h>

#include <cuctx/detail/entry/watch/watcher.hpp>

#include "bypass.hpp"
#include "call_arguments.hpp"
#include "driver_output.hpp"
#include "dump.hpp"
#include "fatal_error.hpp"
#include "front_table.hpp"
#include "job/rank.hpp"
#include "late_marks.hpp"
#include "missing_code.hpp"
#include "python/exceptions.hpp"
#include "stacks/keeper.hpp"

using namespace cuctx::detail;
using library::front_entry;
using library::front_table;

namespace {

using argument = std::uintptr_t;

// Whatever a function takes, these hold it: the registers of both kinds, and the top of the caller's stack.
// clang-format off
#define CUCTX_EACH_DECLARED(as) as(0), as(1), as(2), as(3), as(4), as(5), as(6), as(7)
#define CUCTX_EACH_ARGUMENT(as) \
  CUCTX_EACH_DECLARED(as), as(8), as(9), as(10), as(11), as(12), as(13), as(14), as(15), as(16), as(17), as(18), \
  as(19), as(20), as(21), as(22), as(23)
#define CUCTX_EACH_REAL(as) as(0), as(1), as(2), as(3), as(4), as(5), as(6)
// clang-format on
#define CUCTX_ARGUMENT(n) argument a##n
#define CUCTX_REAL(n) double r##n
#define CUCTX_GIVEN(n) a##n
#define CUCTX_GIVEN_REAL(n) r##n
#define CUCTX_KEPT(n) arguments[n]

/// The program gets `errno` as the driver left it.
struct driver_errno : immovable {
  int value = errno;
  ~driver_errno() { errno = value; }
};

std::atomic<front_table*> front{nullptr};

const driver_call& meaning_of(const front_entry& entry) {
  static const driver_call none;
  const void* meaning = entry.meaning.load(std::memory_order_acquire);
  return meaning != nullptr ? *static_cast<const driver_call*>(meaning) : none;
}

/// Any of these queries may be the first call to return a fault, whose exception must have the report.
/// And a late mark must come before the end of its context.
driver_call as_followed(driver_call call, std::string_view symbol) {
  const bool ends_context = is_listed(symbol, "DevicePrimaryCtxReset DevicePrimaryCtxRelease");
  if (ends_context) call.role = call_role::other;
  if (ends_context ||
      (call.role == call_role::ignored &&
       is_listed(symbol, "Func* Kernel* Occupancy* Pointer* StreamGet* StreamIsCapturing TensorMap*")))
    call.where = site_with_text(words("\x1f{}", plain_name(symbol)));
  return call;
}

bool is_followed(const driver_call& call) { return call.role != call_role::ignored || call.where != nullptr; }

bool gives_tables(front_table& table, const front_entry& entry) {
  return std::strcmp(table.at(entry.name), "cuGetExportTable") == 0;
}

void start(front_table& table, void* real) {
  const own_work mine;
  for (std::uint32_t place = 1; place < table.named; ++place) {
    front_entry& entry = table.entry(place);
    const driver_call call = as_followed(describe_export(table.at(entry.name)), table.at(entry.name));
    if (is_followed(call)) entry.meaning = new driver_call(call);
    // Calls of this one show who uses the driver.
    if (!is_followed(call) && entry.real != nullptr && !gives_tables(table, entry)) entry.target = entry.real;
  }
  library::hear_assertions(real);
  watcher& w = watcher::only();
  w.sees_first_launches = true;
  w.before_fault_report = [] {
    library::tell_peers_of_fault();
    library::look_for_bypass();
  };
  w.after_fault_report = library::give_peers_time;
  ++w.reporters;
  library::keep_stacks();
  library::postpone_reports();
  library::allow_late_marks();
  watcher::begin();
  this_process().interposed = true;
}

/// Arming the dump changes some of them. The table of tools is guarded here, where its caller is known.
void find_functions(front_table& table, void* real) {
  for (std::uint32_t place = 1; place < table.named; ++place) {
    front_entry& entry = table.entry(place);
    if (entry.real == nullptr || !gives_tables(table, entry)) entry.real = dlsym(real, table.at(entry.name));
  }
  resolve_driver(real, platform::symbol_in);
}

const char* arm_dump_behind(front_table& table, void* real) {
  const char* obstacle = library::arm_dump(real);
  find_functions(table, real);
  return obstacle;
}

/// It runs as the front's initializer, so no later call meets the loader.
void prepare(front_table& table) {
  const char* path = table.at(table.driver_path);
  void* real = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (real == nullptr) return;
  find_functions(table, real);
  attempt([&] {
    if (dump_setting() == 1) arm_dump_behind(table, real);
  });
  if (!attempt([&] { start(table, real); })) {
    for (std::uint32_t place = 1; place < table.named; ++place) table.entry(place).meaning = nullptr;
    std::fputs("cuctx: kernels won't be watched: there is no memory\n", stderr);
  }
  library::release_driver(real, path);
}

/// The row of the function that cuGetProcAddress gave. A later version of a function takes other arguments,
/// so it must be the very one that the driver gives for the row's version.
const read_function* row_of(const made_call& lookup, void* real_lookup, bool per_thread) {
  const char* name = lookup.at<const char*>(0);
  const read_function* newest = nullptr;
  for (const read_function& row : read_functions) {
    if (plain_name(row.symbol) == name && row.since <= lookup.at<int>(2)) newest = &row;
  }
  if (newest == nullptr || newest->since == lookup.at<int>(2) || newest->role == call_role::lookup)
    return newest;
  constexpr int first_with_thread_streams = 7000;
  const int version = per_thread ? std::max(newest->since, first_with_thread_streams) : newest->since;
  void* known = nullptr;
  reinterpret_cast<CUresult (*)(const char*, void**, int, argument, void*)>(real_lookup)(
      name, &known, version, lookup.arguments[3], nullptr);
  return known == *lookup.at<void**>(1) ? newest : nullptr;
}

/// Replaces the answer of cuGetProcAddress with a stub.
void answer_with_stub(front_table& table, const made_call& lookup, void* real_lookup) {
  void*& answer = *lookup.at<void**>(1);
  const auto* address = static_cast<const char*>(answer);
  if (answer == nullptr || (address >= table.stub(0) && address < table.stub(table.size()))) return;
  const bool per_thread = (lookup.arguments[3] & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
  const driver_call call = as_followed(
      describe_call(lookup.at<const char*>(0), row_of(lookup, real_lookup, per_thread), per_thread),
      lookup.at<const char*>(0));
  if (!is_followed(call)) return;
  std::uint32_t place = 1;
  for (const std::uint32_t used = std::min(table.used.load(), table.size()); place < used; ++place) {
    const driver_call& known = meaning_of(table.entry(place));
    if (known.where == call.where && known.role == call.role && known.per_thread == per_thread &&
        table.entry(place).real == answer) {
      answer = table.stub(place);
      return;
    }
  }
  place = table.used++;
  if (place >= table.size())
    return library::note_bypass(
        "some work won't be watched: the program has asked for too many of the driver's functions");
  front_entry& entry = table.entry(place);
  entry.real = answer;
  entry.target = table.entry(0).target.load();
  entry.meaning = new driver_call(call);
  answer = table.stub(place);
}

/// The runtime has registered its own end by the first launch, so this comes before that.
void follow_work() {
  library::note_work();
  static std::atomic<bool> registered{false};
  if (registered.load(std::memory_order_relaxed) || registered.exchange(true)) return;
  library::follow_python_exit();
  // Its step at exit runs after the next one, and so knows of a fault.
  library::follow_rank();
  std::atexit([] { attempt([] { watcher::only().report_unseen_fault("the end of the program"); }); });
}

void report_query(int status, const driver_call& query) {
  if (this_thread().own_work != 0) return;
  const own_work mine;
  watcher::only().report_fault(status, query.name());
}

}  // namespace

/// For a program or a Python package that arms the dump itself. Returns why it can't, or null.
extern "C" [[gnu::visibility("default")]] const char* cuctx_detail_arm_dump() {
  const char* obstacle = "there is no memory";
  attempt([&] {
    front_table* table = front;
    void* real = table != nullptr ? dlopen(table->at(table->driver_path), RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    obstacle = real != nullptr ? arm_dump_behind(*table, real) : library::arm_dump(nullptr);
    if (real != nullptr) dlclose(real);
  });
  return obstacle;
}

extern "C" [[gnu::visibility("default")]] argument cuctx_driver_call(CUCTX_EACH_DECLARED(CUCTX_ARGUMENT),
                                                                     CUCTX_EACH_REAL(CUCTX_REAL),
                                                                     double tag) {
  driver_errno left;
  front_entry* entry = nullptr;
  std::memcpy(static_cast<void*>(&entry), &tag, sizeof tag);
  front_table& table = front_table::of(*entry);
  if (front.load(std::memory_order_relaxed) != &table && front.exchange(&table) != &table) prepare(table);
  if (entry->real == nullptr) return CUDA_ERROR_NOT_FOUND;

  argument arguments[library::most_arguments] = {CUCTX_EACH_DECLARED(CUCTX_GIVEN)};
  argument result = 0;
  library::read_further_arguments(__builtin_dwarf_cfa(), arguments);
  const auto forward = [&] {
    errno = left.value;
    using any_function = argument (*)(CUCTX_EACH_ARGUMENT(CUCTX_ARGUMENT), CUCTX_EACH_REAL(CUCTX_REAL));
    result = reinterpret_cast<any_function>(entry->real)(CUCTX_EACH_ARGUMENT(CUCTX_KEPT),
                                                         CUCTX_EACH_REAL(CUCTX_GIVEN_REAL));
    left.value = errno;
    if (static_cast<int>(result) == cuda_error::launch_failure)
      result = static_cast<argument>(library::usual_failure());
    return static_cast<int>(result);
  };
  pending_call pending;
  pending.call = {&meaning_of(*entry), arguments};
  pending.symbol = nullptr;
  pending.is_open = false;
  pending.marked = nullptr;
  thread_state* thread = nullptr;
  if (pending.call.role() == call_role::ignored && is_followed(*pending.call.function)) {
    if (const int status = forward(); is_sticky(status))
      attempt([&] { report_query(status, *pending.call.function); });
    return result;
  }
  if (pending.call.role() == call_role::ignored || pending.call.role() == call_role::lookup)
    library::note_user_of_driver(__builtin_return_address(0));
  if (pending.call.role() == call_role::ignored && gives_tables(table, *entry) &&
      library::refuses_table(reinterpret_cast<const void*>(a1), __builtin_return_address(0)))
    return CUDA_ERROR_NOT_SUPPORTED;
  if (pending.call.role() == call_role::ignored || !attempt([&] { thread = &this_thread(); }))
    return forward(), result;

  const bool is_own = thread->own_work != 0;
  // What the driver or a profiler calls meanwhile isn't the program's work either.
  const own_work mine(*thread);
  if (pending.call.role() == call_role::lookup) {
    if (forward() == 0 && arguments[0] != 0 && arguments[1] != 0)
      attempt([&] { answer_with_stub(table, pending.call, entry->real); });
    return result;
  }
  if (is_own) return forward(), result;
  if (is_work(pending.call.role())) follow_work();
  attempt([&] {
    library::mark_before(pending.call);
    watcher::only().enter(*thread, pending);
  });
  int status = forward();
  if (status == 0 && library::leave_unmarked(pending)) return result;
  if (pending.marked != nullptr) status = pending.marked->retry(status, forward);
  attempt([&] {
    watcher::only().leave(*thread, pending, status);
    if (status == cuda_error::out_of_memory)
      library::note_shortage(pending.call.function->name() == "cuMemAlloc" ? arguments[1] : 0);
    if (status != 0 || pending.call.role() == call_role::load_code)
      library::follow_loading(*thread, pending.call, status);
  });
  return result;
}
