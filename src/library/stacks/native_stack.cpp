// Takes a stack: from the thread's memo if that can prove it, and otherwise by unwinding.
#include "native_stack.hpp"

#include <unwind.h>

#include <atomic>
#include <cerrno>
#include <optional>

#include "native_fork_gate.hpp"
#include "native_loader.hpp"
#include "native_memo.hpp"
#include "native_proof.hpp"
#include "native_store.hpp"

namespace library {
namespace {

const char in_this_binary = 0;

class stack_walk {
 public:
  /// With no counts, it takes no lock of the loader's.
  stack_walk(const void* stop_in, std::optional<loader_counts> now, stack_proof& proof)
      : stop_in_(reinterpret_cast<std::uintptr_t>(stop_in)), now_(now), proof_(proof) {}

  const native_path* run() {
    const auto visit = [](_Unwind_Context* frame, void* data) {
      auto& walk = *static_cast<stack_walk*>(data);
      walk.stopped_ = !walk.add(frame);
      return walk.stopped_ ? _URC_NORMAL_STOP : _URC_NO_REASON;
    };
    if (_Unwind_Backtrace(visit, this) != _URC_END_OF_STACK && !stopped_) proof_.give_up();
    return out_of_memory_ ? nullptr : lasting_copy(native_path{calls_, count_, cut_});
  }

 private:
  /// False at the frame that ends the path, which is a part of the proof like any other.
  bool add(_Unwind_Context* frame) {
    int interrupted = 0;
    const std::uintptr_t next = _Unwind_GetIPInfo(frame, &interrupted);
    if (interrupted != 0) proof_.give_up();
    proof_.add_frame(next, _Unwind_GetCFA(frame));
    if (next == 0) return false;

    // A return address may belong to the next line, or even to the next function.
    const std::uintptr_t call = interrupted != 0 ? next : next - 1;
    if (!loaded_.holds(call)) loaded_ = now_ ? binary_at(call, *now_) : binary_without_lock_at(call);
    if (!loaded_.holds(call)) return false;
    if (count_ == 0 && !is_part_of_program &&
        loaded_.holds(reinterpret_cast<std::uintptr_t>(&in_this_binary)))
      return true;
    if (loaded_.holds(stop_in_)) return false;
    cut_ = count_ == native_path::most_calls;
    if (cut_) return false;
    out_of_memory_ = loaded_.binary == nullptr;
    calls_[count_++] = {loaded_.binary, call - loaded_.bias};
    return !out_of_memory_;
  }

  std::uintptr_t stop_in_;
  std::optional<loader_counts> now_;
  stack_proof& proof_;
  loaded_binary loaded_;
  native_call calls_[native_path::most_calls];
  std::size_t count_ = 0;
  bool cut_ = false;
  bool stopped_ = false;
  bool out_of_memory_ = false;
};

const native_path* find_path(stack_question question, std::uint64_t hint) {
  const fork_delay delay;
  const loader_counts now = count_loads();
  stack_memo* memo = stack_memo::of_this_thread(now);
  if (const auto* known = memo != nullptr ? memo->find(question, hint) : nullptr) return known->path;

  stack_proof proof(question.frame, memo != nullptr ? memo->room() : nullptr);
  const native_path* path = stack_walk(question.stop_in, now, proof).run();
  if (memo != nullptr && proof.size() != 0) memo->keep(question, hint, path, proof.size());
  return path;
}

const native_path* find_path_without_lock(stack_question question) {
  stack_proof none(question.frame, nullptr);
  return unwinds_without_lock ? stack_walk(question.stop_in, {}, none).run() : lasting_copy(native_path{});
}

/// A signal handler must not enter what its thread has half changed.
thread_local std::atomic<bool> busy{false};

}  // namespace

// Proofs begin at this function's frame, so it must have one of its own.
[[gnu::noinline]] const native_path* this_native_path(const void* stop_in, std::uint64_t hint,
                                                      bool may_wait) noexcept {
  if (busy.load(std::memory_order_relaxed)) return nullptr;
  busy.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const int error = errno;
  const stack_question question{__builtin_frame_address(0), stop_in};
  const native_path* path = may_wait ? find_path(question, hint) : find_path_without_lock(question);
  errno = error;
  busy.store(false, std::memory_order_release);
  return path;
}

}  // namespace library
