// The subcommands of `cuctx`. Each takes the arguments after its name, and returns the exit code.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace command {

using arguments = std::vector<std::string>;

constexpr int bad_input = 2;

int doctor(const arguments& given);
int run(const arguments& given);
int show(const arguments& given);

/// The arguments of a subcommand that has one option and takes any number of names.
struct flag_and_names {
  bool has_flag = false;
  arguments names;
  std::optional<int> exit_code;  ///< Set if the usage has been printed instead.
};
flag_and_names parse_arguments(const char* subcommand, const char* flag, const arguments& given);

/// Prints the problem and the usage; returns `bad_input`.
int misused(const std::string& problem);
int help();

}  // namespace command
