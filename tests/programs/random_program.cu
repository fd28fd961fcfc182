// Seeded random programs, for gpu/differential_test.cu.
//
//   random_program healthy FIRST COUNT [PHASE...]
//     Prints a line for each seed, which must be the same with and without cuctx. Kernels wait for each
//     other, except in the kinds of phase that are named. It stops at the first wait that runs out of time.
//
//   random_program fault SEED [watched]
//     Plants one fault and judges its report. `watched` says that it runs under `cuctx run`.
#include <cstdio>
#include <cstdlib>

#include "random_program_generator.hpp"
#include "random_program_phases.cuh"
#include "random_program_verdict.hpp"

using namespace random_program;

namespace {

unsigned number_in(const std::string& text) {
  return static_cast<unsigned>(std::strtoul(text.c_str(), nullptr, 10));
}

int run_healthy(unsigned first, unsigned count, const std::set<std::string>& not_waiting) {
  workspace space;
  space.not_waiting = not_waiting;
  for (unsigned seed = first; seed < first + count; ++seed) {
    const generator made(seed);
    execution program(made.healthy(), space);
    std::printf("seed %u%s\n", seed, program.run().c_str());
    std::fflush(stdout);
    if (program.gave_up()) return 1;
  }
  return 0;
}

int run_faulty(unsigned seed, bool is_watched) {
  workspace space;
  // Only the verdict counts here, so a wait that fails may as well be short.
  space.limit.nanoseconds = 100'000'000;
  const plan steps = generator(seed).faulty();
  execution program(steps, space);
  std::string outcome = "verdict=none culprit=NO-FAULT";
  bool is_right = false;
  try {
    program.run();
  } catch (const cuctx::error& e) {
    cudaStream_t stream = program.stream(steps.runs_on(steps.planted.culprit));
    const auto handle = reinterpret_cast<std::uintptr_t>(stream != nullptr ? stream : cudaStreamLegacy);
    const verdict_check check{steps, e.report().blame, handle, is_watched};
    const std::string finding = e.sticky() ? check.finding() : "OTHER-ERROR";
    is_right = e.sticky() && finding != "EXCLUDED";
    outcome = std::string("verdict=") + name_of(check.blame.verdict) + " culprit=" + finding + " blamed=";
    for (const cuctx::launch_info& launch : check.blame.launches)
      outcome += (outcome.back() == '=' ? "" : ",") + std::to_string(check.step_of(launch));
    std::puts(e.what());
  }
  std::printf("fault %u %s: %s | %s\n", seed, is_right ? "ok" : "wrong", outcome.c_str(),
              describe_culprit(steps).c_str());
  std::fflush(stdout);
  return is_right ? 0 : 1;
}

}  // namespace

int main(int count, char** given) {
  const std::vector<std::string> words(given + 1, given + count);
  try {
    if (words.size() >= 3 && words[0] == "healthy")
      return run_healthy(number_in(words[1]), number_in(words[2]), {words.begin() + 3, words.end()});
    if (words.size() >= 2 && words[0] == "fault")
      return run_faulty(number_in(words[1]), words.back() == "watched");
  } catch (const cuctx::error& e) {
    std::puts(e.what());
    return 1;
  }
  std::fputs("usage: random_program healthy FIRST COUNT [PHASE...] | fault SEED [watched]\n", stderr);
  return 2;
}
