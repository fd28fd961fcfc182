// What CUCTX_REPORT and `cuctx run --report` do with each kind of path.
#include <fcntl.h>
#include <sys/inotify.h>

#include <climits>
#include <cuctx/cuctx.hpp>

#include "support/child.hpp"
#include "support/reports.hpp"

using namespace test;
namespace fs = std::filesystem;

namespace {

void report_to(const std::string& path) { setenv("CUCTX_REPORT", path.c_str(), 1); }

/// Fails a check, and returns what the file should get.
std::string fail_once() {
  CUCTX_TRY(cudaErrorInvalidSymbol);
  return cuctx::last_report().value().json() + "\n";
}

struct files : scratch_folder {
  std::ptrdiff_t count() const { return std::distance(fs::directory_iterator(path), {}); }
  std::string report = path + "/report.json";
};

}  // namespace

TEST_CASE_FIXTURE(files, "a report to standard error is appended to the log that it goes to") {
  const std::string log = write("log", "before\n");
  const child_result child = in_child([&] {
    dup2(open(log.c_str(), O_WRONLY | O_APPEND), 2);
    report_to("/dev/stderr");
    std::printf("%s", fail_once().c_str());
    std::fputs("after\n", stderr);
  });
  CHECK(is_json(child.output));
  CHECK(content_of(log) == "before\n" + child.output + "after\n");
}

TEST_CASE_FIXTURE(files, "reports to an open descriptor are appended") {
  const std::string log = write("log", "before\n");
  report_to("/dev/fd/" + std::to_string(open(log.c_str(), O_WRONLY | O_APPEND)));
  const std::string first = fail_once();
  const std::string second = fail_once();
  CHECK(content_of(log) == "before\n" + first + second);
}

TEST_CASE_FIXTURE(files, "a report goes through a symbolic link, which stays") {
  fs::create_directory(path + "/kept");
  fs::create_symlink("kept/target.json", report);
  report_to(report);
  // The link dangles the first time.
  for (int i = 0; i < 2; ++i) {
    const std::string json = fail_once();
    CHECK(fs::is_symlink(report));
    CHECK(content_of(path + "/kept/target.json") == json);
  }
}

TEST_CASE_FIXTURE(files, "a draft that was left behind doesn't stand in a report's way") {
  report_to(report);
  const int watch = inotify_init1(IN_NONBLOCK);
  if (watch < 0 || inotify_add_watch(watch, path.c_str(), IN_CREATE) < 0) fs::remove(path), std::exit(77);
  fail_once();
  alignas(inotify_event) char event[sizeof(inotify_event) + NAME_MAX + 1];
  REQUIRE(read(watch, event, sizeof event) > 0);
  const std::string draft = write(event + sizeof(inotify_event), "left behind");
  REQUIRE(draft != report);
  fs::remove(report);
  const std::string json = fail_once();
  CHECK(content_of(report) == json);
}

TEST_CASE_FIXTURE(files, "a write that fails halfway leaves the earlier file, and no draft") {
  write("report.json", "earlier");
  const child_result child = in_child([&] {
    const rlimit small{64, 64};
    setrlimit(RLIMIT_FSIZE, &small);
    report_to(report);
    fail_once();
  });
  CHECK(child.exit_code == 0);
  CHECK(child.times_said("can't be written") == 1);
  CHECK(content_of(report) == "earlier");
  CHECK(count() == 1);
}

TEST_CASE_FIXTURE(files, "a report file may have the longest name") {
  const std::string longest = path + "/" + std::string(NAME_MAX, 'r');
  report_to(longest);
  const std::string json = fail_once();
  CHECK(content_of(longest) == json);
  CHECK(count() == 1);
}

TEST_CASE_FIXTURE(files, "spaces and a Windows line ending are no part of the report's path") {
  report_to(" " + report + " \r");
  const std::string json = fail_once();
  CHECK(content_of(report) == json);
}

TEST_CASE_FIXTURE(files, "a missing folder gets one line at the start, and a note in each report") {
  const std::string missing = path + "/missing/report.json";
  const std::string problem = "CUCTX_REPORT: " + missing + " can't be written: No such file or directory.\n";
  const child_result child = in_child([&] {
    report_to(missing);
    CUCTX_SCOPE("first use");
    std::fputs("started\n", stderr);
    for (int i = 0; i < 2; ++i) {
      fail_once();
      std::fprintf(stderr, "note %s\n", cuctx::last_report().value().notes.at(0).c_str());
    }
  });
  CHECK(child.output == "cuctx: " + problem + "started\nnote " + problem + "note " + problem);
}

TEST_CASE("a report to a pipe that nobody reads doesn't kill the program") {
  for (const bool as_output : {true, false}) {
    const child_result child = in_child(
        [&] {
          std::signal(SIGPIPE, SIG_DFL);
          int ends[2];
          if (pipe(ends) != 0) std::abort();
          close(ends[0]);
          if (as_output) dup2(ends[1], 1);
          report_to(as_output ? "/dev/stdout" : "/dev/fd/" + std::to_string(ends[1]));
          fail_once();
        },
        30);
    CHECK(child.exit_code == 0);
    CHECK(child.times_said("can't be written") == 1);
  }
}

TEST_CASE_FIXTURE(files, "cuctx run names a missing folder once, and runs the program") {
  // The program is this one, with a case that makes a report.
  const child_result child =
      run("./cuctx run --report " + path + "/missing/report.json -- " +
          fs::read_symlink("/proc/self/exe").string() + " '--test-case=a check evaluates once*'");
  CHECK(child.exit_code == 0);
  CHECK(child.output.rfind("cuctx: --report: " + path + "/missing/report.json can't be written", 0) == 0);
  CHECK(has(child.output, "cudaErrorInvalidSymbol"));
  CHECK(!has(child.output, "cuctx: CUCTX_REPORT"));
}

TEST_CASE_FIXTURE(files, "cuctx run in a deleted folder says so, and runs the program") {
  const child_result child = run("cuctx=$PWD/cuctx && cd " + path + " && rmdir " + path +
                                 " && \"$cuctx\" run --report report.json -- echo ran");
  CHECK(child.exit_code == 0);
  CHECK(child.times_said("report.json can't be written") == 1);
  CHECK(has(child.output, "\nran\n"));
}
