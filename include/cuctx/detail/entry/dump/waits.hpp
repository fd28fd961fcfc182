// Stands in for the driver's functions that wait or make streams, and for the one that gives out the others.
#pragma once

#include "../../base/platform/redirection.hpp"
#include "late_fault.hpp"

CUCTX_DETAIL_COLD_BEGIN

class wait_stand_ins {
 public:
  /// In the driver's table of exports.
  static void put_into(void* real_driver) {
    for (const row& one : rows) {
      for (const char* ending : {"", "_v2", "_ptsz", "_ptds", "_v2_ptds"}) {
        const std::string symbol = std::string(one.name) + ending;
        auto* real = reinterpret_cast<function>(platform::symbol_in(real_driver, symbol.c_str()));
        if (real != nullptr) platform::redirect_export(real, stand_in_for(one.name, real));
      }
    }
    dlerror();
  }

 private:
  /// None of them takes more, or anything but integers and pointers.
  using function = CUresult (*)(std::uintptr_t, std::uintptr_t, std::uintptr_t, std::uintptr_t,
                                std::uintptr_t);
  enum class role : std::uint8_t { looks_up, waits, waits_for_all, makes_stream, makes_exec };
  struct row {
    const char* name;
    role does;
  };

  static constexpr row rows[] = {
      {"cuGetProcAddress", role::looks_up},
      {"cuCtxSynchronize", role::waits_for_all},
      {"cuEventSynchronize", role::waits},
      {"cuEventQuery", role::waits},
      {"cuStreamSynchronize", role::waits},
      {"cuStreamQuery", role::waits},
      {"cuMemcpy", role::waits},
      {"cuMemcpyDtoH", role::waits},
      {"cuMemcpyAtoH", role::waits},
      {"cuMemcpy2D", role::waits},
      {"cuMemcpy2DUnaligned", role::waits},
      {"cuMemcpy3D", role::waits},
      {"cuMemFree", role::waits},
      {"cuMemFreeHost", role::waits},
      {"cuStreamCreate", role::makes_stream},
      {"cuStreamCreateWithPriority", role::makes_stream},
      {"cuGreenCtxStreamCreate", role::makes_stream},
      {"cuGraphInstantiate", role::makes_exec},
      {"cuGraphInstantiateWithFlags", role::makes_exec},
      {"cuGraphInstantiateWithParams", role::makes_exec},
  };
  static constexpr std::size_t most = 96;

  static inline std::atomic<function> reals[most];
  static inline std::atomic<role> roles[most];

  static CUresult follow(role does, CUresult status, std::uintptr_t first, std::uintptr_t second) {
    if (does == role::waits || does == role::waits_for_all)
      return after_wait(status, does == role::waits_for_all);
    if (does != role::looks_up) {
      // A graph's branches may take any number of queues.
      late_fault_check::only().count_queues(does == role::makes_exec ? 1000 : 1);
    } else if (status == CUDA_SUCCESS && first != 0 && second != 0) {
      function& found = *reinterpret_cast<function*>(second);
      if (found != nullptr) found = stand_in_for(reinterpret_cast<const char*>(first), found);
      this_trap().sees_waits = true;
    }
    return status;
  }

  template <std::size_t Place>
  static CUresult stand_in(std::uintptr_t a, std::uintptr_t b, std::uintptr_t c, std::uintptr_t d,
                           std::uintptr_t e) {
    return follow(roles[Place], reals[Place].load()(a, b, c, d, e), a, b);
  }

  template <std::size_t... Places>
  static function at_place(std::size_t place, std::index_sequence<Places...>) {
    constexpr function all[] = {stand_in<Places>...};
    return all[place];
  }

  /// `real` itself if it is no such function, or if all stand-ins are in use.
  static function stand_in_for(std::string_view name, function real) {
    for (const row& one : rows) {
      for (std::size_t place = 0; name == one.name && place < most; ++place) {
        const function own = at_place(place, std::make_index_sequence<most>());
        function known = nullptr;
        if (real != own && !reals[place].compare_exchange_strong(known, real) && known != real) continue;
        roles[place] = one.does;
        return own;
      }
    }
    return real;
  }
};

CUCTX_DETAIL_COLD_END
