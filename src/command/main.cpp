#include <fmt/format.h>

#include <cstdio>
#include <cuctx/detail/base/escape.hpp>

#include "commands.hpp"

namespace {

constexpr const char* usage =
    "usage: cuctx doctor [--json] [PYTHON | MODULE | FOLDER | BINARY]...\n"
    "       cuctx run [--dump] [--report PATH] -- COMMAND...\n"
    "       cuctx show [--each] PATH...\n"
    "       cuctx --version\n"
    "\n"
    "doctor  Says whether CUDA, and what you name, can run here, and if not why. With no name, it audits "
    "the\n"
    "        Python on PATH. It only reads files. Exits with 0 if all can run, 1 if not, and 2 if a name "
    "can't\n"
    "        be read.\n"
    "run     Runs an unmodified program, and prints a report that names its line and the kernel if CUDA "
    "fails.\n"
    "        PATH gets the report as JSON, and may hold {pid}, {host} and {rank}. Exits as COMMAND does.\n"
    "        With --dump, the report has the line, thread and address inside the kernel. No profiler can "
    "run.\n"
    "show    Prints saved reports as text. For a job's folder, or the files of several ranks, it says which "
    "rank\n"
    "        failed first and what became of the others; --each prints every report instead.\n"
    "        Exits with 0 if all was read, 1 if there is no report, and 2 if a PATH can't be read.\n";

}  // namespace

int command::misused(const std::string& problem) {
  std::fputs(fmt::format("cuctx: {}\n\n{}", cuctx::detail::printable(problem), usage).c_str(), stderr);
  return bad_input;
}

int command::help() {
  std::fputs(usage, stdout);
  return 0;
}

command::flag_and_names command::parse_arguments(const char* subcommand, const char* flag,
                                                 const arguments& given) {
  flag_and_names parsed;
  bool only_names = false;
  for (const std::string& argument : given) {
    if (only_names || argument[0] != '-') {
      parsed.names.push_back(argument);
    } else if (argument == flag || argument == "--") {
      (argument == "--" ? only_names : parsed.has_flag) = true;
    } else {
      parsed.exit_code = argument == "--help" || argument == "-h"
                             ? help()
                             : misused(fmt::format("{} has no option `{}`", subcommand, argument));
      break;
    }
  }
  return parsed;
}

int main(int argc, char** argv) {
  if (argc < 2) return command::misused("name a command");
  const std::string name = argv[1];
  const command::arguments rest(argv + 2, argv + argc);
  if (name == "doctor") return command::doctor(rest);
  if (name == "run") return command::run(rest);
  if (name == "show") return command::show(rest);
  if (name == "--help" || name == "-h") return command::help();
  if (name != "--version") return command::misused(fmt::format("there is no command `{}`", name));
  std::puts("cuctx " CUCTX_VERSION);
  return 0;
}
