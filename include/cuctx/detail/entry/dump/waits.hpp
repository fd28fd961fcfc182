// Makes a wait return the fault of the work that it waited for.
//
// While the dump is armed, a bad store at a kernel's end lets its stream seem finished, and the error comes
// some 50 ms later. But the GPU runs no more writes to memory. So after a wait that succeeds, cuctx has it
// write a word from a stream of its own, and sees whether that ends.
#pragma once

#include "../../base/platform/redirection.hpp"
#include "../../record/contexts.hpp"
#include "reading.hpp"

CUCTX_DETAIL_COLD_BEGIN

class late_fault_check {
 public:
  static late_fault_check& only() {
    static auto* const instance = lasting<late_fault_check>();
    return *instance;
  }

  /// The fault of the current context, or success.
  CUresult run() {
    dump_trap& trap = this_trap();
    const double start = platform::monotonic_seconds();
    CUresult status = CUDA_ERROR_NOT_READY;
    if (start >= resting_until_ || is_dumping(start)) {
      const relaxed_capture relaxed;
      status = write_and_await(start);
      // The stream may share a hardware queue with one that waits for something.
      if (status == CUDA_ERROR_NOT_READY) resting_until_ = platform::monotonic_seconds() + rest_seconds;
    }
    if (is_sticky(static_cast<int>(status))) return status;
    if (status != CUDA_SUCCESS) trap.unchecked_at = platform::monotonic_seconds();
    return CUDA_SUCCESS;
  }

 private:
  /// The driver begins its dump about 1 ms after the wait, and takes 2 s for the largest.
  static constexpr double patience_seconds = 0.01, dump_seconds = 30, rest_seconds = 1;

  struct checked_context {
    unsigned long long id = 0;
    CUstream stream = nullptr;
    pinned_pages word;
  };

  static bool is_dumping(double now) {
    const double begun = this_trap().begun_at;
    return begun != 0 && now < begun + dump_seconds && !this_trap().is_aborting;
  }

  static CUresult await(CUstream stream, double start) {
    for (;;) {
      const CUresult status = driver().cuStreamQuery(stream);
      const double now = platform::monotonic_seconds();
      if (status != CUDA_ERROR_NOT_READY || (now > start + patience_seconds && !is_dumping(now)))
        return status;
      if (now > start + 5e-4) platform::sleep_for(2e-4);
    }
  }

  CUresult write_and_await(double start) {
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
    CUresult status = resting_until_ != 0 ? await(stream, start) : CUDA_SUCCESS;
    if (status == CUDA_SUCCESS) status = driver().cuStreamWriteValue32(stream, word, 0, 0);
    if (status == CUDA_ERROR_NOT_SUPPORTED) status = driver().cuMemsetD32Async(word, 0, 1, stream);
    return status == CUDA_SUCCESS ? await(stream, start) : status;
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
  std::atomic<double> resting_until_{0};
};

inline CUresult after_wait(CUresult status) {
  static thread_local bool is_checking = false;
  if (is_checking || !is_dump_armed() || this_trap().is_aborting) return status;
  const int program_errno = errno;
  const platform::uncancelled whole;
  is_checking = true;
  if (status == CUDA_SUCCESS) status = late_fault_check::only().run();
  status = static_cast<CUresult>(usual_status(static_cast<int>(status)));
  is_checking = false;
  errno = program_errno;
  return status;
}

/// Stands in for the driver's functions that wait, and for the one that gives out the others.
class wait_stand_ins {
 public:
  /// In the driver's table of exports.
  static void put_into(void* real_driver) {
    // clang-format off
    for (const char* name : {
             "cuGetProcAddress", "cuGetProcAddress_v2", "cuCtxSynchronize", "cuCtxSynchronize_v2",
             "cuEventSynchronize", "cuEventQuery", "cuStreamSynchronize", "cuStreamSynchronize_ptsz",
             "cuStreamQuery", "cuStreamQuery_ptsz", "cuMemcpy", "cuMemcpy_ptds", "cuMemcpyDtoH_v2",
             "cuMemcpyDtoH_v2_ptds", "cuMemcpyAtoH_v2", "cuMemcpyAtoH_v2_ptds", "cuMemcpy2D_v2",
             "cuMemcpy2D_v2_ptds", "cuMemcpy2DUnaligned_v2", "cuMemcpy2DUnaligned_v2_ptds", "cuMemcpy3D_v2",
             "cuMemcpy3D_v2_ptds", "cuMemFree_v2", "cuMemFreeHost"}) {
      // clang-format on
      auto* real = reinterpret_cast<function>(platform::symbol_in(real_driver, name));
      const std::string_view plain = std::string_view(name).substr(0, std::string_view(name).find('_'));
      if (real != nullptr) platform::redirect_export(real, stand_in_for(plain, real));
    }
  }

 private:
  /// None of them takes more, or anything but integers and pointers.
  using function = CUresult (*)(std::uintptr_t, std::uintptr_t, std::uintptr_t, std::uintptr_t,
                                std::uintptr_t);
  static constexpr std::size_t most = 48;

  static inline std::atomic<function> reals[2][most];

  template <std::size_t Place>
  static CUresult wait(std::uintptr_t a, std::uintptr_t b, std::uintptr_t c, std::uintptr_t d,
                       std::uintptr_t e) {
    return after_wait(reals[0][Place].load()(a, b, c, d, e));
  }

  template <std::size_t Place>
  static CUresult look_up(std::uintptr_t name, std::uintptr_t answer, std::uintptr_t c, std::uintptr_t d,
                          std::uintptr_t e) {
    const CUresult status = reals[1][Place].load()(name, answer, c, d, e);
    if (status != CUDA_SUCCESS || name == 0 || answer == 0) return status;
    function& found = *reinterpret_cast<function*>(answer);
    if (found != nullptr) found = stand_in_for(reinterpret_cast<const char*>(name), found);
    this_trap().sees_waits = true;
    return status;
  }

  template <std::size_t... Places>
  static function at_place(bool looks_up, std::size_t place, std::index_sequence<Places...>) {
    constexpr function waits[] = {wait<Places>...};
    constexpr function lookups[] = {look_up<Places % 4>...};
    return (looks_up ? lookups : waits)[place];
  }

  /// `real` itself if it is no such function, or if all stand-ins are in use.
  static function stand_in_for(std::string_view name, function real) {
    const bool looks_up = name == "cuGetProcAddress";
    bool waits = false;
    for (const char* known : {"cuCtxSynchronize", "cuEventSynchronize", "cuEventQuery", "cuStreamSynchronize",
                              "cuStreamQuery", "cuMemcpy", "cuMemcpyDtoH", "cuMemcpyAtoH", "cuMemcpy2D",
                              "cuMemcpy2DUnaligned", "cuMemcpy3D", "cuMemFree", "cuMemFreeHost"})
      waits = waits || name == known;
    for (std::size_t place = 0; place < (looks_up ? 4 : waits ? most : 0); ++place) {
      const function stand_in = at_place(looks_up, place, std::make_index_sequence<most>());
      function known = nullptr;
      if (real == stand_in || reals[looks_up ? 1 : 0][place].compare_exchange_strong(known, real) ||
          known == real)
        return stand_in;
    }
    return real;
  }
};

CUCTX_DETAIL_COLD_END
