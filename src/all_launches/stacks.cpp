#include "stacks.hpp"

#include <dlfcn.h>

#include "../library/stacks/counts.hpp"
#include "../library/stacks/native_store.hpp"
#include "../library/stacks/owners.hpp"
#include "../library/stacks/shown_frames.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

/// Null outside Python. It is looked up at load, since a later search would clear the program's dlerror().
int (*const holds_gil)() = [] {
  void* found = dlsym(RTLD_DEFAULT, "PyGILState_Check");
  if (found == nullptr) dlerror();
  return reinterpret_cast<int (*)()>(found);
}();

std::atomic<bool> is_out_of_room{false};

bool take_native(const site* where, const known_kernel* kernel, kept_stack& into) noexcept {
  const std::uint64_t digest = pointer_index::key_of(kernel);
  // A Python callback of dl_iterate_phdr waits for the GIL with the loader's lock.
  const native_path* path = this_native_path(reinterpret_cast<const void*>(holds_gil), digest,
                                             holds_gil == nullptr || holds_gil() == 0);
  if (path == nullptr) is_out_of_room = true;
  if (path == nullptr || path->count == 0) return false;
  if (own_binary.load(std::memory_order_relaxed) == nullptr) own_binary = path->calls[0].binary;
  into = {{section::stack, sizeof into, 0}, into.keeper, {path}, 0};
  // Python's frames aren't read, so its loops can't be told apart.
  if (where != nullptr && holds_gil == nullptr)
    attempt([&] {
      launch_count* count = count_of({nullptr, nullptr, path, kernel, where}, digest);
      if (count != nullptr) into.occurrence = count_launch(*count);
      into.parts[1] = count;
    });
  return true;
}

void describe_native(const kept_stack& kept, cuctx::launch_info& launch) {
  const auto& path = *static_cast<const native_path*>(kept.parts[0]);
  add_native_frames(native_frames(path, is_own_binary), false, launch);
  if (is_cut(path)) add_cut(launch.stack, false);
  if (const auto* count = static_cast<const launch_count*>(kept.parts[1]))
    launch.occurrence = with_copies(*count, kept.occurrence, launch.order,
                                    [](const python_path*, const python_path*) { return true; });
  place_by_stack(launch);
}

void add_stack_notes(cuctx::report& r) {
  if (is_out_of_room)
    r.notes.emplace_back("The memory for call stacks is used up: those that came later have no frames.");
  if (CUCTX_HAS_BACKTRACE) return note_missing_lines(r);
  if (!r.blame.launches.empty() && r.blame.launches[0].file.empty() && !r.blame.launches[0].stack.empty())
    r.notes.emplace_back(
        "cuctx::all_launches was built without libbacktrace, so frames have offsets: addr2line gives their "
        "lines.");
}

}  // namespace

const stack_keeper* library::linked_keeper() noexcept {
  static constexpr stack_keeper keeper{take_native, describe_native, add_stack_notes};
  static std::atomic<bool> has_started{false};
  if (!has_started.load(std::memory_order_relaxed) && !has_started.exchange(true)) {
    attempt([] {
      const platform::uncancelled whole;
      platform::pin_library(&keeper);
      const stack_keeper* none = nullptr;
      this_process().linked_stacks.compare_exchange_strong(none, &keeper);
      // Thrust throws an error of its own, often from a destructor.
      cuctx::report_on_terminate();
    });
  }
  return &keeper;
}
