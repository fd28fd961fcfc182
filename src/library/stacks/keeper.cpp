#include "keeper.hpp"

#pragma GCC visibility push(default)
#include <cuctx/cuctx.h>
#pragma GCC visibility pop

#include <dlfcn.h>

#include <algorithm>
#include <cuctx/detail/record/sites.hpp>

#include "../python/calls.hpp"
#include "../pytorch/explain.hpp"
#include "../pytorch/modules.hpp"
#include "../pytorch/scan.hpp"
#include "guesses.hpp"
#include "interned.hpp"
#include "kept.hpp"
#include "shown_frames.hpp"
#include "sources.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

static_assert(sizeof(stack_parts) == sizeof kept_stack::parts);

interned<python_path> python_paths;
std::atomic<bool> has_refused{false};
std::atomic<bool> has_met_pytest{false};  // Until then a launch needn't read its path.

std::uint64_t with(std::uint64_t digest, const void* part) {
  return mixed(digest, pointer_index::key_of(part));
}

/// Null if there are no frames, or no room for them.
const python_path* path_of(const python_stack& stack) {
  if (stack.is_full) has_refused = true;
  if (stack.count == 0) return nullptr;
  const python_place* const* begin = stack.places;
  const python_place* const* end = begin + stack.count;
  std::uint64_t digest = stack.cut;
  for (std::size_t i = 0; i < stack.count; ++i) digest = with(digest, begin[i]);
  const python_path* path = python_paths.find_or_add(
      digest,
      [&](const python_path& known) {
        return std::equal(begin, end, known.places.begin(), known.places.end());
      },
      [&](python_path& added) {
        added = {{begin, end}, stack.cut != 0, std::any_of(begin, end, [](const python_place* place) {
                   return contains(place->file, "/_pytest/");
                 })};
        if (added.is_in_pytest) has_met_pytest = true;
        return stack.count * sizeof(void*);
      });
  if (path == nullptr) has_refused = true;
  return path;
}

struct outlined_path {
  const python_path* path;
  python_outline::choice running_modules;
};
guesses<outlined_path> outlined_paths;

/// False if there are frames, but no room for them. `outline` may be null.
[[gnu::noinline]] bool read_python_part(stack_parts& parts, const python_outline* outline) {
  python_stack stack;
  read_python_stack(stack);
  parts.python = path_of(stack);
  if (parts.python == nullptr) return stack.count == 0 && !stack.is_full;
  parts.modules = stack.modules;
  if (outline == nullptr || outline->count != stack.count) return true;
  outlined_path known{parts.python, {}};
  for (std::size_t i = 0; i < stack.count; ++i) known.running_modules[i] = stack.places[i]->may_run_module;
  outlined_paths.keep(outline->digest, known);
  return true;
}

bool take_python_part(stack_parts& parts) {
  python_outline outline;
  if (!read_python_outline(outline)) return read_python_part(parts, nullptr);
  if (outline.count == 0) return true;
  outlined_path known{};
  if (!outlined_paths.find(outline.digest, known)) return read_python_part(parts, &outline);
  parts.python = known.path;
  parts.modules = modules_in(outline, known.running_modules);
  return true;
}

/// On a thread of PyTorch's autograd, the stack of the `backward()` that it works for.
const python_path* backward_caller() {
  static thread_local struct {
    bool has_looked;
    int (*current_task)();
    int task;
    const python_path* caller;
  } known{false, nullptr, -1, nullptr};
  if (!std::exchange(known.has_looked, true) && is_autograd_thread()) {
    known.current_task =
        reinterpret_cast<int (*)()>(platform::symbol_in(dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD),
                                                        "_ZN5torch8autograd25get_current_graph_task_idEv"));
  }
  const int task = known.current_task != nullptr ? known.current_task() : -1;
  if (std::exchange(known.task, task) != task) {
    python_stack stack;
    known.caller = task >= 0 && read_backward_caller(stack) ? path_of(stack) : nullptr;
  }
  return known.caller;
}

/// pytest changes the variable only between a test's phases, on the thread that is launching now.
const site* current_test() {
  static thread_local const site* last = nullptr;
  const char* test = std::getenv("PYTEST_CURRENT_TEST");
  if (test == nullptr) return nullptr;
  return last != nullptr && std::strcmp(last->text(), test) == 0 ? last : (last = site_with_text(test));
}

bool is_shown_under_python(const native_path* path) {
  struct answer {
    const native_path* of;
    bool is_shown;
  };
  static interned<answer> answers;
  if (path == nullptr) return false;
  const answer* found = answers.find_or_add(
      with(0, path), [&](const answer& known) { return known.of == path; },
      [&](answer& added) {
        added = {path, has_binary_with_own_lines(*path)};
        return std::size_t{0};
      });
  return found == nullptr || found->is_shown;
}

/// `digest` is of all but the native path.
launch_count* count_for(const site* where, const known_kernel* kernel, const stack_parts& parts,
                        std::uint64_t digest) {
  static guesses<launch_count*> counts;
  launch_count* count = nullptr;
  if (counts.find(with(digest, parts.native), count)) return count;
  const native_path* native =
      parts.python == nullptr || is_shown_under_python(parts.native) ? parts.native : nullptr;
  count = count_of({parts.python, parts.backward_caller, native, kernel, where}, digest);
  if (count != nullptr) counts.keep(with(digest, parts.native), count);
  return count;
}

void take_parts(const site* where, const known_kernel* kernel, stack_parts& parts,
                std::uint64_t& occurrence) {
  // The rest alone would pass for the whole.
  if (!take_python_part(parts)) return;
  parts.backward_caller = backward_caller();
  const std::uint64_t digest = with(with(with(with(0, kernel), where), parts.python), parts.backward_caller);
  // A Python callback of dl_iterate_phdr, as in threadpoolctl, waits for the GIL with the loader's lock.
  parts.native = this_native_path(python_code(), digest, !may_hold_gil());
  if (parts.native == nullptr) has_refused = true;
  for (const python_path* path : {parts.python, parts.backward_caller}) {
    if (has_met_pytest.load(std::memory_order_relaxed) && path != nullptr && path->is_in_pytest)
      parts.test = current_test();
  }
  // An interpreter that can't be read may be anywhere in its program.
  const bool is_told =
      parts.python != nullptr ||
      (parts.native != nullptr && (parts.backward_caller != nullptr || python_code() == nullptr));
  if (where == nullptr || !is_told) return;
  launch_count* count = count_for(where, kernel, parts, digest);
  if (count != nullptr) occurrence = count_launch(*count);
  if (count == nullptr) has_refused = true;
  parts.count = count;
}

bool take(const site* where, const known_kernel* kernel, kept_stack& into) noexcept {
  const int program_errno = errno;
  stack_parts parts{};
  into.head = {section::stack, sizeof into, 0};
  into.occurrence = 0;
  attempt([&] { take_parts(where, kernel, parts, into.occurrence); });
  std::memcpy(static_cast<void*>(into.parts), &parts, sizeof parts);
  errno = program_errno;
  return parts.python != nullptr || parts.native != nullptr;
}

void describe(const kept_stack& kept, cuctx::launch_info& into) {
  stack_parts parts{};
  std::memcpy(&parts, static_cast<const void*>(kept.parts), sizeof parts);
  if (describes_only_python() && python_code() != nullptr) parts.native = nullptr, parts.count = nullptr;
  describe_stack(parts, kept.occurrence, into);
  note_modules(into.order, parts.modules);
}

void add_notes(cuctx::report& r) {
  if (std::string problem = python_problem(); !problem.empty()) r.notes.push_back(std::move(problem));
  if (has_refused)
    r.notes.emplace_back(
        "The memory for call stacks is used up: those that came later have no frames or no count.");
  note_missing_lines(r);
}

void finish(cuctx::report& r) {
  if (r.occasion == cuctx::occasion::audit) return;
  r.is_watched = this_process().watches != 0 && !this_process().is_bypassed;
  attempt([&] { explain_for_pytorch(r); });
  forget_modules();
  add_notes(r);
}

}  // namespace

void library::keep_stacks() {
  static constexpr stack_keeper keeper{take, describe, finish};
  // The search would clear the program's dlerror() at its first launch.
  python_code();
  prepare_python_calls();
  scan_launches();
  const stack_keeper* none = nullptr;
  this_process().stacks.compare_exchange_strong(none, &keeper);
}

/// For a cuctx::watch in another binary.
extern "C" [[gnu::visibility("default")]] void cuctx_detail_keep_stacks() { attempt(library::keep_stacks); }

void cuctx_add_source(const char* file, const char* text) {
  if (file != nullptr && text != nullptr) attempt([&] { give_source_text(file, text); });
}

bool library::is_autograd_thread() { return starts_with(platform::thread_name(), "pt_autograd"); }

bool& library::describes_only_python() {
  static thread_local bool is_set = false;
  return is_set;
}
