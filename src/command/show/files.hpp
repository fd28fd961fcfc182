// Finds the files of a folder, and the reports in a file.
#pragma once

#include <cuctx/detail/model/data.hpp>
#include <functional>

#include "../doctor/findings.hpp"

namespace command {

/// Those that may hold reports, down to two folders below it. `problem` gets each folder that can't be
/// listed.
std::vector<std::string> files_in(const std::string& folder,
                                  const std::function<void(const std::string&, const std::string&)>& problem);

struct saved_report {
  cuctx::report report;
  audit_details details;  ///< Empty unless the doctor wrote it.

  std::string text() const { return audit_text(report, details); }
};

/// Gives `take` each report of the file. Returns why some or all of it can't be read, or nothing.
std::string read_reports(const std::string& path, const std::function<void(const saved_report&)>& take);

}  // namespace command
