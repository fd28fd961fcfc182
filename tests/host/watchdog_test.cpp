// The watchdog's thread as a guest in the process, on the simulated driver.
#include <atomic>

#include "support/child.hpp"
#include "support/reports.hpp"
#include "support/simulated_driver.hpp"

using namespace test;

namespace {

void start_endless_launch() {
  static simulated_stream stream;
  simulated_driver& gpu = simulated_driver::start();
  gpu.renew(stream);
  launch(gpu, stream, 1);
  gpu.advance_to(*stream.queue, 1);
}

std::atomic<int> watchdog_id{0};
std::atomic<bool> handler_returned{false};

struct static_of_the_program {
  ~static_of_the_program() {
    std::puts(handler_returned ? "the handler has returned" : "the handler is running");
    wait_until([] { return tgkill(getpid(), watchdog_id, 0) != 0; });
    std::puts("the thread is gone");
  }
};

/// Exits while the watchdog is in the handler.
void check_exit(void (*start)()) {
  const child_result child = in_child([&] {
    static const static_of_the_program earlier;
    start();
    wait_until([] { return watchdog_id != 0; });
    std::exit(0);
  });
  CHECK(child.exit_code == 0);
  CHECK(child.output == "the handler has returned\nthe thread is gone\n");
}

void linger(const cuctx::report&) {
  watchdog_id = gettid();
  usleep(100000);
  handler_returned = true;
}

}  // namespace

TEST_CASE("the watchdog leaves signals to the program's threads") {
  const child_result child = in_child([] {
    const cuctx::watchdog dog{std::chrono::hours(1)};
    // A thread that is only just made has all signals blocked anyway.
    usleep(100000);
    sigset_t one;
    sigset_t earlier;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &one, &earlier);
    // A thread that took it would end the process.
    kill(getpid(), SIGUSR1);
    int taken = 0;
    sigwait(&one, &taken);
    std::printf("%s", sigismember(&earlier, SIGUSR1) == 0 ? "taken" : "it was blocked before");
  });
  CHECK(child.output == "taken");
}

TEST_CASE("a watchdog that is never destroyed stops before earlier statics are") {
  check_exit([] {
    cuctx::set_handler(linger);
    start_endless_launch();
    [[maybe_unused]] static const auto* const dog = new cuctx::watchdog(std::chrono::milliseconds(1));
  });
}

TEST_CASE("the watchdog of CUCTX_WATCHDOG stops before earlier statics are destroyed") {
  check_exit([] {
    setenv("CUCTX_WATCHDOG", "0.001", 1);
    cuctx::set_handler(linger);
    start_endless_launch();
  });
}

TEST_CASE("the watchdog of CUCTX_WATCHDOG stops before later statics are destroyed") {
  const child_result child = in_child([] {
    setenv("CUCTX_WATCHDOG", "0.001", 1);
    cuctx::set_handler(linger);
    start_endless_launch();
    static const static_of_the_program later;
    wait_until([] { return watchdog_id != 0; });
    std::exit(0);
  });
  CHECK(child.output == "the handler has returned\nthe thread is gone\n");
}

TEST_CASE("the watchdog's handler can end the process with a signal") {
  const child_result child = in_child([] {
    std::signal(SIGTERM, SIG_DFL);
    start_endless_launch();
    cuctx::set_handler([](const cuctx::report&) {
      std::raise(SIGTERM);
      handler_returned = true;
    });
    const cuctx::watchdog dog{std::chrono::milliseconds(1)};
    wait_until([] { return handler_returned.load(); });
  });
  CHECK(child.signal == SIGTERM);
}
