// Resident memory over a long life, and the time that a report takes with a full history.
#include <unistd.h>

#include <cuctx/detail/record/process.hpp>
#include <fstream>
#include <thread>

#include "launches.cuh"
#include "measure.hpp"

namespace bench {
namespace {

double resident_kibibytes() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages * sysconf(_SC_PAGESIZE)) / 1024;
}

double growth(const variant& body) {
  const double before = resident_kibibytes();
  body();
  cuctx::synchronize();
  return resident_kibibytes() - before;
}

/// A tenth of the count first: by then the history is full.
void show_growth(const char* what, int count, const std::function<void(int)>& body) {
  growth([&] { body(count / 10); });
  show(std::string("memory after ") + what, "after a tenth as many",
       growth([&] { body(count - count / 10); }), " KiB more");
}

__global__ void stop() { __trap(); }

}  // namespace

void memory() {
  cudaStream_t streams[] = {new_stream(), new_stream()};
  float* data = new_data();
  const auto launch = [&](cudaStream_t stream, int count) { launch_wrapped({data, 0, count, &stream}); };
  growth([&] { launch(streams[0], 20000), launch_bare({data, 0, 20000, &streams[1]}, false); });
  show("memory for a stream with a full history", "a bare stream", growth([&] { launch(streams[1], 20000); }),
       " KiB more");
  show("memory for a thread", "none", sizeof(cuctx::detail::thread_state), " B more");
  show("memory for each level of its scopes", "none", sizeof(cuctx::detail::scope_frame), " B more");
  show_growth("10 million launches", 10'000'000, [&](int count) { launch(streams[0], count); });
  show_growth("10,000 short-lived threads", 10'000, [&](int count) {
    for (int i = 0; i < count; ++i) std::thread(launch, cudaStreamPerThread, 5).join();
  });
  show_growth("10,000 short-lived streams", 10'000, [&](int count) {
    for (int i = 0; i < count; ++i) {
      cudaStream_t stream = new_stream();
      launch(stream, 5);
      CUCTX_CHECK(cudaStreamDestroy(stream));
    }
  });
}

void report_time() {
  const cuctx::mode_guard guard{cuctx::mode::record};
  cudaStream_t stream = new_stream();
  launch_wrapped({new_data(), 0, 4095, &stream});
  CUCTX_LAUNCH(stop, {1, 1, 0, stream});
  const cudaError_t status = cudaDeviceSynchronize();
  cuctx::report facts;
  const double thrown = seconds_of([&] {
    try {
      CUCTX_CHECK(status);
    } catch (const cuctx::error&) {  // NOLINT(bugprone-empty-catch)
    }
  });
  facts = cuctx::last_report().value();
  show("throwing a report with " + std::to_string(facts.blame.launches.size()) + " candidates", "",
       thrown * 1e3, " ms");
  show("rendering it as JSON", "", seconds_of([&] { facts.json(); }) * 1e3, " ms");
}

}  // namespace bench
