// A forked child has none of its parent's other threads, so it must need nothing that they held.
#include <atomic>
#include <cuctx/cuctx.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;

namespace {

struct own_failure {};

}  // namespace

// A status of CUDA's would bring in the runtime, whose own locks don't survive a fork.
template <>
struct cuctx::status_traits<own_failure> {
  static constexpr const char* library = "mine";
  static bool ok(own_failure) { return false; }
  static int code(own_failure) { return 1; }
  static std::string name(own_failure) { return "FAILED"; }
  static std::string message(own_failure) { return "it failed"; }
};

namespace {

void open_scope() {
  const char* shard = "part-07";
  CUCTX_SCOPE("loading", shard);
}

void make_report() {
  CUCTX_SCOPE("reporting");
  CUCTX_TRY(own_failure{});
}

bool child_can_report() {
  const auto report_in_scope = [] {
    const char* shard = "part-08";
    CUCTX_SCOPE("child", shard);
    CUCTX_TRY(own_failure{});
    const cuctx::call_info noticed = cuctx::last_report().value().noticed;
    if (noticed.thread == static_cast<std::uint64_t>(getpid()))
      std::printf("%s", noticed.scopes.at(0).values.at(0).text.c_str());
  };
  return in_child(report_in_scope, 20).output == "part-08";
}

/// Forks as soon as three threads have begun to repeat `work`. False once a child hangs or is wrong.
bool forks_survive(void (*work)(), int forks) {
  std::atomic<int> begun{0};
  std::atomic<bool> done{false};
  std::thread threads[3];
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (++begun; !done; std::this_thread::yield()) work();
    });
  }
  while (begun == 0) std::this_thread::yield();
  while (forks > 0 && child_can_report()) --forks;
  done = true;
  for (std::thread& thread : threads) thread.join();
  return forks == 0;
}

}  // namespace

TEST_CASE("a child that is forked while other threads open scopes can report") {
  CHECK(forks_survive(open_scope, 40));
}

TEST_CASE("a child that is forked while other threads report can report") {
  const scratch_folder folder;
  setenv("CUCTX_REPORT", (folder.path + "/{pid}.json").c_str(), 1);
  CHECK(forks_survive(make_report, 40));
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path), {}) == 41);
}

TEST_CASE("a child that is forked during the first use of cuctx can report") {
  for (int round = 0; round < 40; ++round)
    REQUIRE(in_child([] { _exit(forks_survive(make_report, 1) ? 0 : 1); }).exit_code == 0);
}
