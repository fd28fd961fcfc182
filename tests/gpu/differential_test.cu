// Random correct programs must behave the same with cuctx, and a fault planted in one must never be excluded.
// The programs are in programs/random_program.cu. CUCTX_TEST_SCALE=N runs N times as many.
#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "support/gpu.hpp"

using namespace test;

namespace {

using text_list = std::vector<std::string>;

int scale() {
  const char* given = std::getenv("CUCTX_TEST_SCALE");
  return given != nullptr ? std::max(1, static_cast<int>(std::strtol(given, nullptr, 10))) : 1;
}

text_list split(const std::string& text, char separator) {
  text_list parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

/// The word that follows `key`, or nothing.
std::string word_after(const std::string& text, const std::string& key) {
  const std::size_t found = text.find(key);
  if (found == std::string::npos) return {};
  const std::size_t start = found + key.size();
  return text.substr(start, text.find_first_of(" \n", start) - start);
}

struct way {
  const char* name;
  const char* command;
};

constexpr way control{"the control", "./random_program_disabled"};
constexpr way recorded{"record", "CUCTX_MODE=record ./random_program"};
constexpr way traced{"trace", "CUCTX_MODE=trace ./random_program"};
constexpr way watched{"cuctx run", "CUCTX_MODE=trace ./cuctx run -- ./random_program"};
constexpr way watched_alone{"cuctx run of the control",
                            "CUCTX_MODE=trace ./cuctx run -- ./random_program_disabled"};
constexpr way linked{"all_launches", "CUCTX_MODE=trace ./random_program_linked"};
constexpr way dumping{"cuctx run --dump", "./cuctx run --dump -- ./random_program"};

class comparison {
 public:
  /// In the kinds of phase in `not_waiting`, kernels don't wait for each other.
  comparison(int first, int count, std::string not_waiting, std::string variables = "")
      : first_(first),
        count_(count * scale()),
        not_waiting_(std::move(not_waiting)),
        variables_(std::move(variables)) {
    // CUDA doesn't promise that any kernels overlap. Where they don't without cuctx, there is nothing to
    // keep; `check_used` then tells whether the test can do without that kind.
    for (int tries = 0; tries < 4; ++tries) {
      expected_ = run_as(control);
      const std::string kind = word_after(expected_.output, "gave-up=");
      if (kind.empty()) break;
      std::printf("Without cuctx, a %s gave up, so the comparison leaves them out.\n", kind.c_str());
      not_waiting_ += " " + kind;
    }
    INFO(command_for(control), "\n", end_of(expected_.output));
    REQUIRE(expected_.exit_code == 0);
    REQUIRE(!has(expected_.output, "gave-up"));
    REQUIRE(expected_.times_said(" | uses ") == count_);
    for (const way& other : {recorded, traced, linked, watched, watched_alone, dumping})
      failures_ += differences_in(other);
  }

  void check_same() const { CHECK_MESSAGE(failures_.empty(), failures_); }

  void check_used(const std::string& ingredients) const {
    std::set<std::string> used;
    for (const std::string& line : split(expected_.output, '\n')) {
      for (const std::string& word : split(line.substr(line.rfind('|') + 1), ' ')) used.insert(word);
    }
    for (const std::string& ingredient : split(ingredients, ' '))
      CHECK_MESSAGE(used.count(ingredient) == 1, "no program had this: ", ingredient);
  }

 private:
  static std::string end_of(const std::string& text) {
    return text.substr(text.size() - std::min<std::size_t>(text.size(), 4000));
  }

  std::string command_for(const way& how) const {
    return "timeout -k 2 " + std::to_string(25 * scale()) + " env " + variables_ + " " + how.command +
           " healthy " + std::to_string(first_) + " " + std::to_string(count_) + " " + not_waiting_;
  }

  /// The output goes through a file, to keep hundreds of long lines out of the log.
  child_result run_as(const way& how) const {
    const std::string file = folder_.path + "/output";
    child_result result = run(command_for(how) + " >" + file + " 2>&1");
    result.output = content_of(file);
    return result;
  }

  std::string differences_in(const way& how) const {
    const child_result got = run_as(how);
    const text_list wanted = split(expected_.output, '\n');
    std::string shown;
    std::string others;
    std::size_t seen = 0;
    int different = 0;
    for (const std::string& line : split(got.output, '\n')) {
      if (line.rfind("seed ", 0) != 0 || seen == wanted.size()) {
        others += line + "\n";
      } else if (const std::string& right = wanted[seen++]; line != right) {
        if (++different <= 6 || has(line, "gave-up")) shown += difference(right, line);
      }
    }
    std::printf("%s: %zu of %d programs ran, and %d differed\n", how.name, seen, count_, different);
    if (got.exit_code == 0 && got.output == expected_.output) return {};
    return "\n" + command_for(how) + " exited with " + std::to_string(got.exit_code) + "\n" + shown +
           end_of(others);
  }

  /// The phases that differ.
  static std::string difference(const std::string& right, const std::string& wrong) {
    const text_list wanted = split(right, '|');
    const text_list got = split(wrong, '|');
    std::string text = wanted[0] + "\n";
    for (std::size_t i = 0; i < wanted.size() && i < got.size(); ++i) {
      if (wanted[i] != got[i]) text += "  control:" + wanted[i] + "\n  got:    " + got[i] + "\n";
    }
    return text;
  }

  int first_;
  int count_;
  std::string not_waiting_;
  std::string variables_;
  scratch_folder folder_;
  child_result expected_;
  std::string failures_;
};

void compare_hundred(int first) {
  need_gpu_unstarted();
  const comparison programs(first, 100, "dependent-meeting");
  programs.check_same();
  programs.check_used(
      "blocking non-blocking legacy per-thread priority 32-streams event implied-order host-function "
      "checked-copy async-copy unwrapped-copy checked-memset async-memset unwrapped-memset "
      "checked-macro checked-chevrons checked-runtime checked-driver async-chevrons async-runtime "
      "async-driver "
      "unwrapped-chevrons unwrapped-runtime unwrapped-driver "
      "captured fork captured-event hand-built child clone memory-nodes exec-outlives-graph "
      "checked-instantiation unwrapped-instantiation checked-replay async-replay unwrapped-replay "
      "graph-edit exec-edit disable enable update-by-capture update-by-hand hand-built-twin refused-update "
      "stream-meeting more-than-8-meet replay-meeting branch-meeting server");
}

/// Of the faults, those whose report names the culprit, and those whose report names nothing else.
struct shares {
  double named;
  double exact;
};

shares plant_faults(const way& how, int first, const std::string& argument = "") {
  need_gpu_unstarted();
  const int count = 18 * scale();
  const scratch_folder folder;
  // Most of a process's time is CUDA's start, so two run at once.
  run("seq " + std::to_string(first) + " " + std::to_string(first + count - 1) +
      " | xargs -P 2 -I SEED sh -c 'timeout -k 2 20 env " + how.command + " fault SEED " + argument + " >" +
      folder.path + "/SEED 2>&1; echo exit=$? >>" + folder.path + "/SEED'");
  std::map<std::string, int> counts;
  for (int seed = first; seed < first + count; ++seed) {
    const std::string output = content_of(folder.path + "/" + std::to_string(seed));
    const std::string start = "fault " + std::to_string(seed) + " ";
    std::string judged;
    for (const std::string& line : split(output, '\n')) {
      if (line.rfind(start, 0) == 0) judged = line;
    }
    std::puts(judged.c_str());
    const bool is_right = has(judged, start + "ok:") && has(output, "\nexit=0\n");
    CHECK_MESSAGE(is_right, std::string(how.command), " ", start, argument, "\n", output);
    ++counts[word_after(judged, "verdict=") + ", culprit " + word_after(judged, "culprit=")];
  }
  for (const auto& [outcome, times] : counts)
    std::printf("%s: %d of %d faults gave %s\n", how.name, times, count, outcome.c_str());
  const double exact = counts["exact, culprit named"];
  return {(exact + counts["candidates, culprit named"]) / count, exact / count};
}

// A cuctx that always said `unknown` would exclude nothing. But many faults have other kernels running beside
// them, or lie in work that cuctx can't see.
constexpr shares fair{0.5, 0.2};

}  // namespace

TEST_CASE("random programs behave the same with cuctx (first hundred)") { compare_hundred(100'000); }
TEST_CASE("random programs behave the same with cuctx (second hundred)") { compare_hundred(200'000); }
TEST_CASE("random programs behave the same with cuctx (third hundred)") { compare_hundred(300'000); }

TEST_CASE("random programs behave the same with one hardware connection") {
  need_gpu_unstarted();
  const comparison programs(400'000, 60, "dependent-meeting", "CUDA_DEVICE_MAX_CONNECTIONS=1");
  programs.check_same();
  programs.check_used("32-streams stream-meeting more-than-8-meet server");
}

TEST_CASE("random programs keep the overlap of their dependent launches") {
  need_sm90();
  const comparison programs(500'000, 50, "");
  programs.check_same();
  programs.check_used("dependent-meeting");
}

// Each range of seeds has faults in an updated exec, a child graph, a clone, a later replay and a meeting.
TEST_CASE("a random fault is never excluded in record mode") {
  const shares got = plant_faults(recorded, 1268);
  CHECK(got.named >= fair.named);
}

TEST_CASE("a random fault is never excluded in trace mode") {
  const shares got = plant_faults(traced, 1196);
  CHECK(got.named >= fair.named);
  CHECK(got.exact >= fair.exact);
}

TEST_CASE("a random fault is never excluded with the dump armed") {
  const shares got = plant_faults(dumping, 1128, "watched");
  CHECK(got.named >= fair.named);
  CHECK(got.exact >= fair.exact);
}

TEST_CASE("a random fault is never excluded under cuctx run") {
  const shares got = plant_faults(watched, 1128, "watched");
  CHECK(got.named >= fair.named);
  CHECK(got.exact >= fair.exact);
}
