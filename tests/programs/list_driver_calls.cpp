// Prints the watch's rows, and then what it makes of each name that it is given.
#include <cstdio>
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/entry/watch/driver_calls.hpp>

int main(int argc, char** argv) {
  using namespace cuctx::detail;
  for (const read_function& row : read_functions)
    std::printf("row %s %d (%s)\n", row.symbol, row.since, row.parameters);
  for (int i = 1; i < argc; ++i) {
    const call_role role = describe_export(argv[i]).role;
    std::printf("%s %s\n",
                role == call_role::ignored ? "ignored"
                : role == call_role::other ? "other"
                                           : "unknown",
                argv[i]);
  }
}
