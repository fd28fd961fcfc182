#include "dump.hpp"

#pragma GCC visibility push(default)
#include <cuctx/cuctx.h>
#pragma GCC visibility pop

#include <cuctx/detail/entry/dump/arming.hpp>

#include "driver_output.hpp"

namespace detail = cuctx::detail;

namespace {

bool is_keeper() { return detail::this_process().dump == &detail::own_dump_keeper; }

}  // namespace

const char* library::arm_dump(void* real_driver) { return detail::arm_dump(real_driver); }

bool library::refuses_table(const void* id, const void* caller) {
  return is_keeper() && detail::refuses_table(id, caller);
}

bool library::has_refused_profiler() { return is_keeper() && detail::this_trap().has_refused_profiler; }

int library::usual_failure() {
  constexpr int given = detail::cuda_error::launch_failure;
  if (!is_keeper() || !detail::is_dump_armed()) return given;
  bool has_asserted = false;
  detail::attempt([&] { has_asserted = printed_assertion().has_value(); });
  return has_asserted ? detail::cuda_error::assertion : detail::usual_status(given);
}

const char* cuctx_arm_dump() {
  const char* obstacle = "there is no memory";
  detail::attempt([&] { obstacle = detail::arm_dump(); });
  return obstacle;
}
