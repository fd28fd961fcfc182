// Libraries that were built apart, in one process.
#include <atomic>
#include <thread>

#include "support/child.hpp"
#include "support/plugin.hpp"
#include "support/reports.hpp"

using namespace test;

TEST_CASE("libraries share their scopes and their first fault, also after one is unloaded") {
  static const plugin first("first");
  static const plugin second("second");
  static std::string json;
  std::thread([] { first.in_scope([] { json = second.notice(cudaErrorIllegalAddress); }); }).join();
  CHECK(json_at(json, "/noticed/scopes/0/name") == R"("first")");
  first.unload();
  std::thread([] { json = second.notice(cudaErrorInvalidValue); }).join();
  CHECK(json_at(json, "/first_noticed/scopes/0/name") == R"("first")");
  CHECK(in_child([] {}).exit_code == 0);
}

TEST_CASE("another version of cuctx keeps to itself") {
  static const plugin first("first");
  static const plugin foreign("foreign");
  static std::string json;
  first.in_scope([] { foreign.in_scope([] { json = foreign.notice(cudaErrorIllegalAddress); }); });
  CHECK(json_at(json, "/noticed/scopes/0/name") == R"("foreign")");
  CHECK(json_at(json, "/noticed/scopes/1").empty());
  CHECK(json_at(first.notice(cudaErrorInvalidValue), "/sticky") == "false");
}

TEST_CASE("two histories in a process get one warning, and one history gets none") {
  const auto warnings_with = [](const char* name) {
    const child_result child = in_child([&] {
      const plugin loaded(name);
      for (int i = 0; i < 3; ++i) {
        CUCTX_SCOPE("program");
        loaded.notice(cudaErrorInvalidSymbol);
        plugin("first").notice(cudaErrorInvalidSymbol);
      }
    });
    CHECK(child.exit_code == 0);
    return child.times_said("two histories");
  };
  CHECK(warnings_with("foreign") == 1);
  CHECK(warnings_with("first") == 0);
}

TEST_CASE("a library's constructor fails a check while another thread reports") {
  alarm(60);
  std::atomic<int> from_constructor{0};
  std::atomic<bool> reported{false};
  // The constructor holds the loader's lock. Its first report lingers, so that the other thread's runs into
  // that lock before the constructor makes its second.
  cuctx::set_handler([&](const cuctx::report&) {
    if (++from_constructor != 1) return;
    for (int tries = 0; tries < 300 && !reported; ++tries) usleep(1000);
  });
  std::thread loading([] { const plugin failing("failing_constructor"); });
  wait_until([&] { return from_constructor != 0; });
  // The report of this status looks into the loaded libraries.
  CHECK(report_of([] { CUCTX_CHECK(cudaErrorNoKernelImageForDevice); }).machine.has_value());
  reported = true;
  loading.join();
  CHECK(from_constructor == 2);
}
