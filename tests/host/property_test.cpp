// Random programs on a simulated driver: the verdict never excludes the true culprit, except where the report
// states an assumption that the program broke.
#include <random>

#include "support/reports.hpp"
#include "support/simulated_driver.hpp"

using namespace test;
using cuctx::mode;

namespace {

constexpr int thread_count = 3;
constexpr int stream_count = 3;

class random_program {
 public:
  explicit random_program(unsigned seed) : random_(seed) {
    gpu_.queues.clear();
    for (simulated_stream& stream : streams_) gpu_.renew(stream);
    threads_used_ = 1 + below(thread_count);
    streams_used_ = 1 + below(stream_count);
    variety_ = below(3);
    if (below(2) == 0) gpu_.load_marker();
  }

  ~random_program() {
    for (actor& thread : threads_) {
      for (; !thread.open.empty(); thread.open.pop_back())
        detail::close_bracket(thread.open.back().launch, detail::ending::abandoned);
    }
  }
  random_program(const random_program&) = delete;
  random_program& operator=(const random_program&) = delete;

  void run() {
    const int gpu_speed = 1 + below(4);
    for (int steps = 1 + below(300); steps > 0; --steps) {
      act(threads_[below(threads_used_)]);
      for (int i = below(gpu_speed + 1); i > 0; --i)
        gpu_.advance(gpu_.queues[index_below(gpu_.queues.size())]);
    }
  }

  /// Any kernel at the head of a stream may be the one that faults.
  void check(std::map<std::string, int>& verdicts) const {
    const cuctx::blame_info blame = as_if_faulted().blame;
    for (const std::deque<operation>& queue : gpu_.queues) {
      if (queue.empty() || queue.front().kernel < 0) continue;
      const kernel& culprit = kernels_[static_cast<std::size_t>(queue.front().kernel)];
      INFO(summary(blame), ", and the culprit is in wrapper ", culprit.wrapper);
      ++verdicts[name_of(blame.verdict)];
      if (blame.verdict == cuctx::verdict::unknown) {
        REQUIRE((blame.launches_lost != 0 || culprit.wrapper < 0));
      } else if (culprit.wrapper >= 0) {
        bool listed = false;
        for (const cuctx::launch_info& launch : blame.launches)
          listed = listed || launch.line == culprit.wrapper;
        REQUIRE(listed);
      } else if (blame.verdict == cuctx::verdict::exact) {
        const kernel& blamed = wrappers_.at(blame.launches[0].line);
        REQUIRE((blamed.queue != &queue || blamed.thread != culprit.thread));
        REQUIRE(has(blame.assumptions.at(0), "no unwrapped work ran at the same time"));
      }
    }
  }

 private:
  struct opened {
    detail::open_launch launch;
    simulated_stream* stream;
    int number;
    bool is_expression;
    bool enqueued;
  };
  struct actor {
    detail::thread_state state{};
    std::vector<opened> open;
    std::optional<detail::sync_ticket> ticket;
    std::vector<std::pair<std::deque<operation>*, int>> awaited;
  };
  struct kernel {
    int wrapper;
    const actor* thread;
    const std::deque<operation>* queue;
  };

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  std::size_t index_below(std::size_t limit) {
    return limit - 1 - random_() % (below(4) == 0 || limit < 3 ? limit : 3);
  }

  void enqueue(const actor& thread, simulated_stream& stream, int wrapper) {
    gpu_.enqueue(stream, static_cast<int>(kernels_.size()));
    kernels_.push_back({wrapper, &thread, stream.queue});
  }

  void begin(actor& thread, simulated_stream& stream) {
    const mode m = variety_ == 0 || below(8) != 0 ? mode::trace : below(2) == 0 ? mode::record : mode::sync;
    const bool is_expression = below(5) == 0;
    const int chain = variety_ == 2 && !is_expression ? below(8) : 0;
    const std::uint64_t flags = chain == 1   ? std::uint64_t{detail::launch_shape::primary}
                                : chain == 2 ? std::uint64_t{detail::launch_shape::dependent}
                                             : 0U;
    const int number = static_cast<int>(wrappers_.size());
    wrappers_[number] = {number, &thread, stream.queue};
    const auto kind = is_expression                 ? cuctx::launch_kind::expression
                      : flags == 0 && below(8) == 0 ? cuctx::launch_kind::replay
                                                    : cuctx::launch_kind::kernel;
    thread.open.push_back(
        {open(stream, number, m, flags, kind, thread.state), &stream, number, is_expression, false});
  }

  /// A synchronization begins in one step and succeeds in a later one, once its kernels have run.
  void synchronize(actor& thread, simulated_stream* stream) {
    thread.ticket = detail::begin_sync(stream != nullptr ? stream->handle() : nullptr);
    for (std::deque<operation>& queue : gpu_.queues) {
      if (stream == nullptr || stream->queue == &queue)
        thread.awaited.emplace_back(&queue, static_cast<int>(kernels_.size()));
    }
  }

  void end_synchronization(actor& thread) {
    for (const auto& [queue, first_later] : thread.awaited) {
      while (!queue->empty() && queue->front().kernel < first_later) gpu_.advance(*queue);
    }
    detail::end_sync(*thread.ticket, cudaSuccess);
    thread.ticket.reset();
    thread.awaited.clear();
  }

  void renew_if_unused(simulated_stream& stream) {
    for (const actor& thread : threads_) {
      for (const opened& o : thread.open) {
        if (o.stream == &stream) return;
      }
    }
    gpu_.renew(stream);
  }

  void act(actor& thread) {
    if (thread.ticket) return end_synchronization(thread);
    if (!thread.open.empty()) {
      opened& inner = thread.open.back();
      const int choice = inner.is_expression ? below(3) : inner.enqueued ? 2 : 0;
      inner.enqueued = true;
      if (choice == 0) return enqueue(thread, *inner.stream, inner.number);
      if (choice == 1) return begin(thread, below(4) == 0 ? streams_[below(streams_used_)] : *inner.stream);
      detail::close_bracket(inner.launch, detail::ending::enqueued);
      return thread.open.pop_back();
    }
    simulated_stream& stream = streams_[below(streams_used_)];
    const int choice = below(40);
    if (choice < 8) return enqueue(thread, stream, -1);
    if (choice < 11) return synchronize(thread, choice == 8 ? nullptr : &stream);
    if (choice == 11) return renew_if_unused(stream);
    begin(thread, stream);
  }

  simulated_driver& gpu_ = simulated_driver::start();
  std::mt19937 random_;
  simulated_stream streams_[stream_count];
  actor threads_[thread_count];
  int threads_used_ = 1;
  int streams_used_ = 1;
  int variety_ = 0;
  std::vector<kernel> kernels_;
  std::map<int, kernel> wrappers_;
};

}  // namespace

TEST_CASE("the verdict never excludes the true culprit") {
  detail::this_process().chosen.history = 16;
  const char* asked = std::getenv("CUCTX_TEST_PROGRAMS");
  const unsigned long programs = asked != nullptr ? std::strtoul(asked, nullptr, 10) : 4000;
  std::map<std::string, int> verdicts;
  for (unsigned seed = 0; seed < programs; ++seed) {
    INFO("seed ", seed);
    random_program program(seed);
    program.run();
    program.check(verdicts);
  }
  for (const char* verdict : {"exact", "candidates", "outside", "unknown"}) {
    std::printf("%s: %d\n", verdict, verdicts[verdict]);
    CHECK(verdicts[verdict] > 20);
  }
}
