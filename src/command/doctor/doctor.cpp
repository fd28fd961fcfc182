#include <fmt/format.h>

#include <cstdio>
#include <cuctx/cuctx.hpp>
#include <cuctx/detail/report/incident.hpp>

#include "../commands.hpp"
#include "dependencies.hpp"
#include "file_rules.hpp"

int command::doctor(const arguments& given) {
  using namespace cuctx::detail;
  bool as_json = false;
  bool only_files = false;
  arguments files;
  for (const std::string& argument : given) {
    if (only_files || !starts_with(argument, "-")) {
      files.push_back(argument);
    } else if (argument == "--json" || argument == "--") {
      (argument == "--" ? only_files : as_json) = true;
    } else {
      return argument == "--help" || argument == "-h"
                 ? help()
                 : misused(fmt::format("doctor has no option `{}`", argument));
    }
  }

  cuctx::machine_info machine;
  bool all_read = true;
  for (const std::string& path : files) {
    binary_file file = read_binary(path);
    if (!file.info.error.empty()) {
      say(fmt::format("{} can't be read: {}", path, file.info.error));
      all_read = false;
    }
    add_with_dependencies(machine, std::move(file));
  }
  cuctx::add_rule(missing_library);
  cuctx::add_rule(built_without_cuda);
  incident audit;
  audit.why = cuctx::occasion::audit;
  audit.machine = &machine;
  const cuctx::report r = *investigate(audit);
  if (all_read || as_json || files.size() > 1) std::puts((as_json ? r.json() : r.text()).c_str());
  return !all_read ? bad_input : cuctx::passed(r) ? 0 : 1;
}
