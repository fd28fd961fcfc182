// The subcommands of `cuctx`. Each takes the arguments after its name, and returns the exit code.
#pragma once

#include <string>
#include <vector>

namespace command {

using arguments = std::vector<std::string>;

constexpr int bad_input = 2;

int doctor(const arguments& given);
int run(const arguments& given);
int show(const arguments& given);

/// Prints the problem and the usage; returns `bad_input`.
int misused(const std::string& problem);
int help();

}  // namespace command
