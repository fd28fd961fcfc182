// The file that CUCTX_REPORT names.
#pragma once

#include "job.hpp"
#include "mailbox.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A placeholder's value stays one part of a file name, whatever it holds.
inline std::string report_path(std::string_view pattern) {
  const std::string rank = variable_or_empty(launcher_variables().rank);
  const std::string values[][2] = {{"{pid}", words("{}", platform::process_id())},
                                   {"{host}", platform::host_name()},
                                   {"{rank}", rank.empty() ? "0" : rank}};
  std::string path;
  while (!pattern.empty()) {
    const std::string* found = nullptr;
    for (const auto& value : values) found = starts_with(pattern, value[0]) ? value : found;
    if (found == nullptr) {
      path += pattern[0];
    } else {
      for (const char c : found[1]) path += c == '/' || found[1] == ".." ? '_' : c;
    }
    pattern.remove_prefix(found != nullptr ? found[0].size() : 1);
  }
  return path;
}

inline std::string unwritable(const std::string& path, int error) {
  return words("CUCTX_REPORT: {} can't be written: {}.", path, std::strerror(error));
}

/// Says at the start if no report can be written, unless `cuctx run` has said so.
inline void check_report_file(mailbox& box) {
  const std::string path = report_path(box.file_pattern);
  box.file_error = path.empty() ? 0 : platform::write_problem(path);
  if (box.file_error != 0 && variable_or_empty("_CUCTX_UNWRITABLE") != box.file_pattern)
    say(unwritable(path, box.file_error));
}

/// Returns a note for the report if it fails.
inline std::string write_report_file(mailbox& box, const report& r) {
  if (box.file_pattern.empty() || is_ruling()) return {};
  const platform::uncancelled whole;
  const std::string path = report_path(box.file_pattern);
  const std::string json = r.json() + "\n";
  int error = 0;
  {
    const locked held(box.failed.file_lock);
    // The errors that follow a fault add nothing to it.
    if (box.failed.file_holds_fault) return {};
    error = platform::write_file(path, json);
    box.failed.file_holds_fault = error == 0 && r.sticky;
  }
  if (box.file_error.exchange(error) != error && error != 0) say(unwritable(path, error));
  return error != 0 ? unwritable(path, error) : "";
}

CUCTX_DETAIL_COLD_END
