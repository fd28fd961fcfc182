// Reports and scopes among threads that race, block, end or are cancelled.
#include <cuda.h>
#include <malloc.h>
#include <pthread.h>

#include <atomic>
#include <cuctx/cuctx.hpp>
#include <functional>
#include <memory>
#include <thread>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;

namespace {

struct deadline {
  deadline() { alarm(60); }
};

/// The names of the open scopes, as a report has them.
std::string open_scopes() {
  CUCTX_TRY(cudaErrorInvalidSymbol);
  const cuctx::report r = cuctx::last_report().value();
  std::string names;
  for (const cuctx::scope_info& scope : r.noticed.scopes) names += (names.empty() ? "" : " ") + scope.name;
  return names;
}

/// Has the handler or a rule call `action` for each cudaErrorInvalidTexture.
void in_handler(const std::function<void()>& action) {
  cuctx::set_handler([=](const cuctx::report& r) {
    if (r.status.code == cudaErrorInvalidTexture) action();
  });
}
void in_rule(const std::function<void()>& action) {
  cuctx::set_handler([](const cuctx::report&) {});
  cuctx::add_rule([=](const cuctx::evidence& e) {
    if (e.status.code == cudaErrorInvalidTexture) action();
    return std::optional<cuctx::hint>();
  });
}

void check_blocking(void (*install)(const std::function<void()>&)) {
  std::atomic<int> blocked{0};
  std::atomic<bool> released{false};
  install([&] { ++blocked, wait_until([&] { return released.load(); }); });
  const auto warn = [] { CUCTX_WARN(cudaErrorInvalidTexture); };
  std::thread first(warn);
  std::thread second(warn);
  wait_until([&] { return blocked == 2; });
  CHECK(report_of([] { CUCTX_CHECK(cudaErrorIllegalAddress); }).sticky);
  released = true;
  first.join(), second.join();
}

void check_ending(void (*install)(const std::function<void()>&)) {
  static bool cancels = false;
  install([] {
    if (!cancels) pthread_exit(nullptr);
    pthread_cancel(pthread_self());
    pthread_testcancel();
  });
  for (const bool by_cancel : {false, true}) {
    cancels = by_cancel;
    bool went_on = false;
    std::thread([&] {
      CUCTX_SCOPE("ending");
      CUCTX_WARN(cudaErrorInvalidTexture);
      went_on = true;
    }).join();
    CHECK(!went_on);
    CHECK(open_scopes().empty());
  }
}

/// What a thousand rounds add to the heap, once it has settled. A scope takes about 1000 bytes.
template <class Round>
std::int64_t growth_over(Round round) {
  for (int i = 0; i < 20; ++i) round();
  const std::size_t before = mallinfo2().uordblks;
  for (int i = 0; i < 1000; ++i) round();
  return static_cast<std::int64_t>(mallinfo2().uordblks - before);
}

}  // namespace

TEST_CASE_FIXTURE(deadline, "a handler that blocks holds up no other thread's report") {
  check_blocking(in_handler);
}

TEST_CASE_FIXTURE(deadline, "a rule that blocks holds up no other thread's report") {
  check_blocking(in_rule);
}

TEST_CASE_FIXTURE(deadline, "threads that notice a fault at once agree on who was first") {
  constexpr int count = 8;
  std::atomic<int> ruling{0};
  // None can finish its report before all have found that there is no earlier one.
  cuctx::add_rule([&](const cuctx::evidence&) {
    ++ruling, wait_until([&] { return ruling >= count; });
    return std::optional<cuctx::hint>();
  });
  cuctx::report reports[count];
  std::thread threads[count];
  for (int i = 0; i < count; ++i) {
    threads[i] = std::thread([&, i] {
      CUCTX_SCOPE("worker", i);
      CUCTX_TRY(cudaErrorIllegalAddress);
      reports[i] = cuctx::last_report().value();
    });
  }
  for (std::thread& thread : threads) thread.join();
  const std::uint64_t first = cuctx::find_fault().value().noticed.thread;
  int first_reports = 0;
  for (int i = 0; i < count; ++i) {
    first_reports += reports[i].first_noticed ? 0 : 1;
    CHECK(reports[i].first_noticed.value_or(reports[i].noticed).thread == first);
    CHECK(scope_value(reports[i].noticed.scopes, "i") == i);
  }
  CHECK(first_reports == 1);
}

TEST_CASE_FIXTURE(deadline, "a dying thread's late destructor keeps its own id and scopes") {
  static std::atomic<bool> is_dying{false};
  static std::atomic<bool> has_successor{false};
  CUCTX_SCOPE("main");
  // Keys are destroyed in the order of their creation, so this one comes after cuctx's.
  pthread_key_t key{};
  pthread_key_create(&key, [](void* held) {
    const std::unique_ptr<cuctx::scope> lifelong(static_cast<cuctx::scope*>(held));
    is_dying = true;
    wait_until([] { return has_successor.load(); });
    CUCTX_SCOPE("late");
    CHECK(open_scopes() == "late lifelong");
    CHECK(cuctx::last_report().value().noticed.thread == static_cast<std::uint64_t>(gettid()));
  });
  std::thread dying([&] { pthread_setspecific(key, new cuctx::scope("lifelong")); });
  wait_until([] { return is_dying.load(); });
  std::thread([&] {
    CUCTX_SCOPE("successor");
    has_successor = true;
    dying.join();
    CHECK(open_scopes() == "successor");
  }).join();
}

TEST_CASE_FIXTURE(deadline, "a thread that exits or is cancelled in the handler ends") {
  check_ending(in_handler);
}

TEST_CASE_FIXTURE(deadline, "a thread that exits or is cancelled in a rule ends") { check_ending(in_rule); }

TEST_CASE("a pending cancellation doesn't act inside WARN, where a destructor would terminate") {
  const scratch_folder folder;
  setenv("CUCTX_REPORT", (folder.path + "/report.json").c_str(), 1);
  struct resource {
    ~resource() {
      CUCTX_WARN(CUDA_ERROR_INVALID_HANDLE);
      CUCTX_WARN(cudaErrorNoKernelImageForDevice);
      CUCTX_WARN(cudaErrorIllegalAddress);
    }
  };
  const child_result child = in_child(
      [] {
        int reached = 0;
        std::thread([&] {
          pthread_cancel(pthread_self());
          {
            const resource released;
          }
          reached = 1;
          pthread_testcancel();
          reached = 2;
        }).join();
        std::printf("reached %d\n", reached);
      },
      30);
  CHECK(child.times_said("CUDA error: ") == 3);
  CHECK(has(child.output, "reached 1"));
  CHECK(json_at(content_of(folder.path + "/report.json"), "/sticky") == "true");
}

TEST_CASE("a scope that ends on another thread is gone from its own, and the misuse is named once") {
  const child_result child = in_child(
      [] {
        CUCTX_SCOPE("outer");
        for (int round = 0; round < 3; ++round) {
          auto moved = std::make_unique<cuctx::scope>("moved");
          CUCTX_SCOPE("inner");
          std::thread([&] { moved.reset(); }).join();
          std::printf("[%s]\n", open_scopes().c_str());
        }
        std::printf("[%s]\n", open_scopes().c_str());
      },
      30);
  CHECK(child.times_said("[inner outer]") == 3);
  CHECK(child.times_said("[outer]") == 1);
  CHECK(child.times_said("ended on another thread") == 1);
  CHECK(has(child.output, "the scope \"moved\" at "));
}

TEST_CASE_FIXTURE(deadline, "the memory of a scope that ends on another thread is reused") {
  CHECK(growth_over([] {
          auto moved = std::make_unique<cuctx::scope>("moved");
          std::thread([&] { moved.reset(); }).join();
        }) < 200000);
}

TEST_CASE("a scope that outlives its thread is never shown to a later thread, nor ends one of its scopes") {
  const child_result child = in_child(
      [] {
        for (int round = 0; round < 20; ++round) {
          std::unique_ptr<cuctx::scope> orphan;
          std::thread([&] { orphan = std::make_unique<cuctx::scope>("orphan"); }).join();
          std::thread([&] {
            CUCTX_SCOPE("later");
            const std::string before = open_scopes();
            orphan.reset();
            CUCTX_SCOPE("next");
            std::printf("[%s, %s]\n", before.c_str(), open_scopes().c_str());
          }).join();
        }
      },
      30);
  CHECK(child.times_said("[later, next later]") == 20);
}

TEST_CASE_FIXTURE(deadline, "the memory of a scope that outlives its thread is reused") {
  // Each ends after the next thread has begun, and so perhaps taken over the state of its own.
  std::unique_ptr<cuctx::scope> orphan;
  CHECK(growth_over([&] { std::thread([&] { orphan = std::make_unique<cuctx::scope>("orphan"); }).join(); }) <
        200000);
  CHECK(growth_over([&] {
          orphan.reset();
          std::thread([&] { orphan = std::make_unique<cuctx::scope>("orphan"); }).join();
        }) < 200000);
}

TEST_CASE_FIXTURE(deadline, "a call that fails in a rule doesn't pass for the first to notice a fault") {
  const scratch_folder folder;
  setenv("CUCTX_REPORT", (folder.path + "/report.json").c_str(), 1);
  cuctx::add_rule([](const cuctx::evidence&) {
    CUCTX_TRY(cudaErrorIllegalAddress);
    return cuctx::hint{"mine", cuctx::confidence::likely, "seen", "mend"};
  });
  const cuctx::report r = report_of([] { CUCTX_CHECK(cudaErrorIllegalAddress); });
  CHECK(hint_list(r.hints) == "mine:likely");
  CHECK(!r.first_noticed);
  CHECK(content_of(folder.path + "/report.json") == r.json() + "\n");
}
