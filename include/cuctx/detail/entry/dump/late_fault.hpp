// Makes a wait return the fault of the work that it waited for.
//
// While the dump is armed, a bad store at a kernel's end lets its stream seem finished, and the error comes
// some 50 ms later. But the GPU runs no more writes to memory. So after a wait that succeeds, cuctx has it
// write a word from a stream of its own, and sees whether that ends.
#pragma once

#include "../../record/contexts.hpp"
#include "reading.hpp"

CUCTX_DETAIL_COLD_BEGIN

class late_fault_check {
 public:
  static late_fault_check& only() {
    static auto* const instance = lasting<late_fault_check>();
    return *instance;
  }

  void count_queues(std::int64_t taken) { spare_queues_ -= taken; }

  /// The fault of the current context, or success.
  ///
  /// A write that shares a hardware queue waits for the program's work there. So where that can be, the check
  /// gives up soon, and rests so as to take a hundredth of the time. Elsewhere only other processes delay it.
  CUresult run(bool is_device_idle) {
    // Another thread may have a default stream of its own, and may launch during this one's wait.
    static thread_local bool is_counted = false;
    if (!std::exchange(is_counted, true) && ++threads_ > 1) count_queues(1);
    const bool may_share = (!is_device_idle || threads_ > 1) && spare_queues_ <= 0;
    const double start = platform::monotonic_seconds();
    CUresult status = CUDA_ERROR_NOT_READY;
    if (!may_share || start >= resting_until_ || is_dumping(start)) {
      const relaxed_capture relaxed;
      status = write_and_await(start + (may_share ? short_seconds : long_seconds));
      const double end = platform::monotonic_seconds();
      if (status == CUDA_ERROR_NOT_READY) {
        was_held_ = true;
        spare_queues_ = 0;
      }
      if (may_share && end > start + usual_seconds)
        resting_until_ = end + 100 * (end - start < short_seconds ? end - start : short_seconds);
    }
    if (is_sticky(static_cast<int>(status))) return status;
    if (status != CUDA_SUCCESS) this_trap().unchecked_at = platform::monotonic_seconds();
    return CUDA_SUCCESS;
  }

 private:
  /// The driver begins its dump about 1 ms after the wait, and takes seconds for the largest.
  static constexpr double usual_seconds = 5e-4, short_seconds = 0.01, long_seconds = 3, dump_seconds = 30;

  /// The default stream has one.
  static int queues_at_start() {
    const int chosen = connections_from(variable_or_empty("CUDA_DEVICE_MAX_CONNECTIONS"));
    return (chosen < 8 ? chosen : 8) - 1;
  }

  struct checked_context {
    unsigned long long id = 0;
    CUstream stream = nullptr;
    pinned_pages word;
  };

  static bool is_dumping(double now) {
    const double begun = this_trap().begun_at;
    return begun != 0 && now < begun + dump_seconds;
  }

  static CUresult await(CUstream stream, double deadline) {
    for (const double start = platform::monotonic_seconds();;) {
      const CUresult status = driver().cuStreamQuery(stream);
      const double now = platform::monotonic_seconds();
      if (status != CUDA_ERROR_NOT_READY || (now > deadline && !is_dumping(now))) return status;
      if (now > start + usual_seconds) platform::sleep_for(2e-4);
    }
  }

  CUresult write_and_await(double deadline) {
    unsigned long long id = 0;
    if (const CUresult status = driver().cuCtxGetId(nullptr, &id); status != CUDA_SUCCESS) return status;
    CUstream stream = nullptr;
    CUdeviceptr word = 0;
    {
      const locked held(lock_);
      const checked_context& context = context_with(id);
      stream = context.stream;
      word = context.word.device;
    }
    if (stream == nullptr || word == 0) return CUDA_ERROR_NOT_SUPPORTED;
    // Writes that pile up behind one that is held would fill the queue, and then block.
    CUresult status = was_held_ ? await(stream, deadline) : CUDA_SUCCESS;
    if (status == CUDA_SUCCESS) status = driver().cuStreamWriteValue32(stream, word, 0, 0);
    if (status == CUDA_ERROR_NOT_SUPPORTED) status = driver().cuMemsetD32Async(word, 0, 1, stream);
    return status == CUDA_SUCCESS ? await(stream, deadline) : status;
  }

  /// Past the last entry, the oldest are used again.
  checked_context& context_with(unsigned long long id) {
    for (checked_context& known : contexts_) {
      if (known.stream != nullptr && known.id == id) return known;
    }
    checked_context& fresh = contexts_[used_++ % max_contexts];
    fresh.id = id;
    fresh.stream = nullptr;
    // The page of an earlier context would be unmapped with that.
    reserve(fresh.word, sizeof(std::uint32_t));
    map_pages(fresh.word, id);
    driver().cuStreamCreate(&fresh.stream, CU_STREAM_NON_BLOCKING);
    return fresh;
  }

  platform::mutex lock_;
  checked_context contexts_[max_contexts];
  std::size_t used_ = 0;
  std::atomic<std::int64_t> spare_queues_{queues_at_start()};
  std::atomic<int> threads_{0};
  std::atomic<bool> was_held_{false};
  std::atomic<double> resting_until_{0};
};

inline CUresult after_wait(CUresult status, bool is_device_idle) {
  dump_trap& trap = this_trap();
  // The driver would have aborted by now, so the program must not run on.
  if (trap.is_aborting && !is_in_dump_work) platform::sleep_for(2 * dump_trap::abort_seconds);
  if (is_in_dump_work || !is_dump_armed()) return status;
  const int program_errno = errno;
  const platform::uncancelled whole;
  is_in_dump_work = true;
  if (status == CUDA_SUCCESS) status = late_fault_check::only().run(is_device_idle);
  status = static_cast<CUresult>(usual_status(static_cast<int>(status)));
  is_in_dump_work = false;
  errno = program_errno;
  return status;
}

CUCTX_DETAIL_COLD_END
