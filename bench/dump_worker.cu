// A worker of turns.py that is built with CUCTX_DUMP. A line is `stream` or `graph`, and `bare`, `record` or
// `default`.
#include <iostream>
#include <map>
#include <optional>

#include "launches.cuh"
#include "measure.hpp"

int main() {
  cudaStream_t stream = bench::new_stream();
  const bench::job job{bench::new_data(), 20000, 500, &stream};
  std::map<std::string, cudaGraphExec_t> execs;
  for (std::string place, way; std::cin >> place >> way;) {
    std::optional<cuctx::mode_guard> guard;
    if (way == "record") guard.emplace(cuctx::mode::record);
    const bench::variant work = [&] {
      if (place == "graph") {
        if (execs.count(way) == 0) execs[way] = bench::instantiated(job, way != "bare");
        bench::replay(job, execs[way], way != "bare");
      } else {
        way == "bare" ? bench::launch_bare(job, false) : bench::launch_wrapped(job);
      }
      cuctx::synchronize(stream);
    };
    work();
    std::cout << bench::seconds_of(work) / job.count << std::endl;  // NOLINT(performance-avoid-endl)
  }
}
