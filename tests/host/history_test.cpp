// The history and the verdict, on a simulated driver.
#include <atomic>
#include <cuctx/detail/collect/decode.hpp>
#include <thread>

#include "support/child.hpp"
#include "support/reports.hpp"
#include "support/simulated_driver.hpp"

using namespace test;
using cuctx::mode;
using shape = detail::launch_shape;

namespace {

struct bench {
  bench() { gpu.renew(a), gpu.renew(b); }
  void launch_range(simulated_stream& stream, int first, int last, mode m = mode::trace) {
    for (int number = first; number <= last; ++number) launch(gpu, stream, number, m);
  }
  void finish(simulated_stream& stream) { gpu.advance_to(*stream.queue, -2); }

  simulated_driver& gpu = simulated_driver::start();
  simulated_stream a;
  simulated_stream b;
};

int lane_count() {
  int count = 0;
  for (const detail::lane* l = detail::this_history().contexts[0].lanes; l != nullptr; l = l->next) ++count;
  return count;
}

}  // namespace

TEST_CASE_FIXTURE(bench, "the five verdicts follow from the marks") {
  CHECK(summary(judge_now()) == "unknown");
  launch_range(a, 1, 2);
  gpu.enqueue(a, 99);
  launch_range(a, 3, 5);
  gpu.advance_to(*a.queue, 2);
  CHECK(summary(judge_now()) == "exact 2");
  CHECK(judge_now().launches_since == 3);
  gpu.advance_to(*a.queue, 99);
  const cuctx::blame_info outside = judge_now();
  CHECK(summary(outside) == "outside");
  CHECK(outside.after.value().line == 2);
  CHECK(outside.before.value().line == 3);
  gpu.advance_to(*a.queue, 4);
  launch_range(b, 6, 7);
  gpu.advance_to(*b.queue, 6);
  CHECK(judge_now().launches.size() == 2);
  CHECK(judge_now().verdict == cuctx::verdict::candidates);
}

TEST_CASE_FIXTURE(bench, "a synchronization covers only its own stream, and only what came before it") {
  launch_range(a, 1, 2, mode::record);
  launch_range(b, 3, 3, mode::record);
  const detail::sync_ticket ticket = detail::begin_sync(a.handle());
  launch_range(a, 4, 4, mode::record);
  detail::end_sync(ticket, cudaErrorIllegalAddress);
  CHECK(judge_now().launches.size() == 4);
  detail::end_sync(ticket, cudaSuccess);
  CHECK(summary(judge_now()) == "candidates 3 4");
  detail::end_sync(detail::begin_sync(nullptr), cudaSuccess);
  CHECK(summary(judge_now()) == "outside");
}

TEST_CASE_FIXTURE(bench, "the default history holds 4096 launches a stream, and says when it has lost one") {
  launch_range(a, 1, 4096, mode::record);
  CHECK(judge_now().verdict == cuctx::verdict::candidates);
  CHECK(judge_now().launches.size() == 4096);
  launch_range(a, 4097, 4099, mode::record);
  CHECK(judge_now().verdict == cuctx::verdict::unknown);
  CHECK(judge_now().launches_lost == 3);
  detail::drain(a.handle());
  CHECK(summary(judge_now()) == "outside");
}

TEST_CASE_FIXTURE(bench, "marks stay right as their counters wrap") {
  detail::this_process().chosen.history = 16;
  launch_range(a, 0, 0);
  detail::lane& l = *detail::this_history().contexts[0].lanes;
  for (int i = 1; i < 16; i += 2) l.slots[i].uses = i % 4 == 1 ? 0x7fffffffU : 0xfffffffeU;
  for (int number = 1; number < 200; ++number) {
    launch_range(a, number, number);
    gpu.advance_to(*a.queue, number);
    REQUIRE(summary(judge_now()) == "exact " + std::to_string(number));
  }
}

TEST_CASE_FIXTURE(bench, "without a dependent marker, a chain is bracketed as a whole") {
  launch(gpu, a, 1, mode::trace, shape::primary);
  launch(gpu, a, 2, mode::trace, shape::dependent);
  CHECK(a.queue->size() == 3);
  launch_range(a, 3, 3);
  CHECK(summary(judge_now()) == "outside");
  gpu.advance_to(*a.queue, 1);
  CHECK(summary(judge_now()) == "candidates 1 2");
  gpu.advance_to(*a.queue, 3);
  CHECK(summary(judge_now()) == "exact 3");
}

TEST_CASE_FIXTURE(bench, "without write-value, memsets do the marking") {
  gpu.has_write_value = false;
  launch_range(a, 1, 3);
  gpu.advance_to(*a.queue, 2);
  CHECK(summary(judge_now()) == "exact 2");
}

TEST_CASE_FIXTURE(bench, "each device is judged alone, and a reset ends its launches") {
  launch_range(a, 1, 1);
  gpu.advance_to(*a.queue, 1);
  simulated_driver::start(1);
  launch_range(b, 2, 2);
  gpu.advance_to(*b.queue, 2);
  CHECK(summary(judge_now(detail::device_bit(0))) == "exact 1");
  CHECK(judge_now(detail::device_bit(1)).launches.at(0).device == 1);
  simulated_driver::start(0);
  gpu.renew(a);
  launch_range(a, 3, 3);
  gpu.advance_to(*a.queue, 3);
  CHECK(summary(judge_now(detail::device_bit(0))) == "exact 3");
}

TEST_CASE_FIXTURE(bench, "short-lived streams and threads reuse their memory") {
  gpu.load_marker();
  detail::this_process().chosen.history = 16;
  std::vector<simulated_stream> streams(300);
  for (int round = 0; round < 300; ++round) {
    gpu.renew(a);
    std::thread([&] { launch_range(a, round, round); }).join();
    finish(a);
  }
  CHECK(lane_count() == 1);
  // A thread that was joined may linger in the kernel for a moment, and its state with it.
  int states = 0;
  for (const detail::thread_state* s = detail::this_process().threads; s != nullptr; s = s->next) ++states;
  CHECK(states < 10);
  for (simulated_stream& stream : streams) {
    gpu.renew(stream);
    launch_range(stream, &stream == streams.data() ? 7 : 8, 8);
    gpu.advance_to(*stream.queue, 7);
  }
  CHECK(lane_count() == detail::context_entry::most_lanes);
  CHECK(summary(judge_now()) == "exact 7");
}

TEST_CASE_FIXTURE(bench, "a forked child starts with no launches, and keeps its scopes") {
  const cuctx::scope job{"job"};
  launch_range(a, 1, 1, mode::record);
  CHECK(in_child([] {
          std::printf("%s %d", summary(judge_now()).c_str(),
                      !detail::scope_walk(detail::this_thread()).next().empty());
        }).output == "unknown 1");
  CHECK(summary(judge_now()) == "candidates 1");
}

TEST_CASE("the decoder skips a section of a kind that it doesn't know") {
  const int index = 7;
  CUCTX_SCOPE("step", index);
  std::string scope;
  detail::append_payload(scope, nullptr, nullptr, detail::this_thread());
  // Its body is a whole scope, which a decoder that only skipped the head would find.
  detail::section_head head{detail::section::scope, static_cast<std::uint16_t>(sizeof head + scope.size()),
                            5};
  std::string unknown = std::string(reinterpret_cast<const char*>(&head), sizeof head) + scope;
  unknown.replace(0, sizeof head.kind, sizeof head.kind, 'x');
  cuctx::launch_info read;
  CHECK(!detail::decoder().sections(unknown + scope + unknown,
                                    detail::site_of(CUCTX_DETAIL_SITE_TEXT("kernel")), read));
  CHECK(read.scopes.size() == 1);
  CHECK(scope_value(read.scopes, "index") == 7);
  CHECK(read.scopes_cut == 0);
}

TEST_CASE_FIXTURE(bench, "threads launch while another reads, and no record is torn") {
  detail::this_process().chosen.history = 64;
  std::atomic<int> working{6};
  std::atomic<int> readings{0};
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (int t = 0; t < 6; ++t) {
    threads.emplace_back([&, t] {
      simulated_stream own;
      for (int index = 1; index < 3000; ++index) {
        if (index % 100 == 1) gpu.renew(own);
        simulated_stream& stream = t < 3 ? a : own;
        const cuctx::scope step{"step", cuctx::value("index", index)};
        launch(gpu, stream, index, static_cast<mode>(index % 50 == 0 ? 2 : index % 2));
        gpu.advance(*stream.queue);
        // Some readings must fall among the launches, however the threads are scheduled.
        if (index % 1000 == 999)
          wait_until([&, earlier = readings.load()] { return readings > earlier + 1; });
      }
      --working;
    });
  }
  std::size_t seen = 0;
  for (; working != 0; ++readings) {
    for (const cuctx::launch_info& launch : judge_now().launches) {
      ++seen;
      if (scope_value(launch.scopes, "index") != launch.line) FAIL_CHECK("a torn record");
    }
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(seen > 0);
}
