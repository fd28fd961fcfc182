// Holds the verdicts, the rules and the wording to evidence from real failures. Each fixtures/NAME.json has
// its report in fixtures/NAME.txt; CUCTX_TEST_UPDATE=1 rewrites those.
#include <regex>
#include <set>

#include "support/child.hpp"
#include "support/replay.hpp"
#include "support/reports.hpp"

using namespace test;
namespace fs = std::filesystem;

namespace {

const fs::path source = fs::path(CUCTX_TEST_SOURCE_DIR).parent_path();

std::set<std::string> all_matches(const std::string& text, const std::regex& pattern) {
  std::set<std::string> found;
  for (const std::string& line : cuctx::detail::split(text, '\n')) {
    for (std::sregex_iterator at(line.begin(), line.end(), pattern), end; at != end; ++at)
      found.insert((*at)[1]);
  }
  return found;
}

}  // namespace

TEST_CASE("saved evidence gives the saved reports") {
  int count = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(source / "tests/fixtures")) {
    if (file.path().extension() != ".json") continue;
    const cuctx::report r = replay(load_evidence(file.path()));
    const fs::path expected = fs::path(file.path()).replace_extension(".txt");
    if (std::getenv("CUCTX_TEST_UPDATE") != nullptr) std::ofstream(expected) << r.text() << '\n';
    CHECK_MESSAGE(r.text() + "\n" == content_of(expected), expected.string());
    CHECK(is_json(r.json()));
    ++count;
  }
  CHECK(count > 40);
}

TEST_CASE("saved histories give the verdicts that the GPU run gave") {
  std::set<std::string> verdicts;
  for (const fs::directory_entry& file : fs::directory_iterator(source / "tests/fixtures")) {
    if (file.path().extension() != ".json") continue;
    CAPTURE(file.path());
    const cuctx::detail::inquiry saved = load_evidence(file.path());
    if (!saved.consults_history()) continue;
    const cuctx::blame_info blame = replay(saved).blame;
    CHECK(blame.verdict == saved.blame.verdict);
    CHECK(blame.assumptions == saved.blame.assumptions);
    CHECK(blame.launches_since == saved.blame.launches_since);
    REQUIRE(blame.launches.size() == saved.blame.launches.size());
    for (std::size_t i = 0; i < blame.launches.size(); ++i)
      CHECK(blame.launches[i].order == saved.blame.launches[i].order);
    verdicts.insert(name_of(blame.verdict));
  }
  CHECK(verdicts == std::set<std::string>{"candidates", "exact", "outside", "unknown"});
}

TEST_CASE("a replayed verdict follows the saved marks, not the saved blame") {
  cuctx::detail::inquiry saved = load_evidence(source / "tests/fixtures/device-assert.json");
  REQUIRE(verdict_of(replay(saved)) == "exact");
  for (cuctx::detail::observed_launch& launch : saved.seen.streams.at(0).launches)
    launch.mark = cuctx::detail::mark_state::ended;
  CHECK(verdict_of(replay(saved)) == "outside");
}

TEST_CASE("a launch in the JSON has the keys of schema 1") {
  const std::string json = replay(load_evidence(source / "tests/fixtures/graph-replay.json")).json();
  for (const char* key :
       {"kernel", "file", "line", "device", "stream", "grid", "block", "tensors/0/name", "tensors/0/dtype",
        "tensors/0/shape", "tensors/0/strides", "tensors/0/device", "scopes/0/name", "scopes/0/file",
        "scopes/0/line", "scopes/0/values/index", "scopes/0/tensors"}) {
    CHECK_MESSAGE(!json_at(json, std::string("/blame/launches/0/") + key).empty(), key);
  }
}

TEST_CASE("docs/hints.md lists exactly the hints that the rules give") {
  std::set<std::string> in_rules{"hang", "shutdown"};
  std::string rules;
  for (const char* folder : {"include/cuctx/detail/diagnose", "src/command/doctor"}) {
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(source / folder)) {
      if (file.is_regular_file()) rules += content_of(file.path());
    }
  }
  in_rules.merge(all_matches(rules, std::regex(R"re("([a-z][a-z0-9]*(-[a-z0-9]+)+)"[,)])re")));
  in_rules.merge(
      all_matches(content_of(source / "python/pytorch.ini"), std::regex(R"(^hint = ([a-z-]+-range)$)")));
  for (const char* other :
       {"misaligned-address", "site-packages", "dist-packages", "include-system-site-packages", "conda-forge",
        "cupy-cuda", "cupy-rocm", "nvidia-cu", "conda-meta"})
    in_rules.erase(other);
  const std::set<std::string> in_docs = all_matches(
      content_of(source / "docs/hints.md"), std::regex(R"(^\| `([a-z0-9-]+)` \|.*\| (?:GPU|CPU|facts) \|$)"));
  for (const std::string& id : in_rules) CHECK_MESSAGE(in_docs.count(id) == 1, id, " isn't in the docs");
  for (const std::string& id : in_docs) CHECK_MESSAGE(in_rules.count(id) == 1, id, " isn't in the rules");
}
