// What the doctor finds beyond the audit that a program can make of itself, and how both are shown.
#pragma once

#include <cuctx/report.hpp>

namespace command {

struct package_summary {
  std::string name;
  std::string version;
  std::string path;
  std::string build;  ///< Such as "CUDA 12.4" or "CPU"; empty if it isn't known.
};

struct python_summary {
  std::string interpreter;  ///< Empty for a folder of packages that belongs to none.
  std::string version;
  std::vector<package_summary> packages;
  std::vector<package_summary> nvidia_wheels;
};

struct audit_details {
  std::vector<python_summary> pythons;
  std::vector<std::string> not_checked;
  bool has_gaps = false;  ///< More wasn't checked than what no audit of files can.
};

struct findings {
  std::vector<cuctx::binary_info> binaries;
  std::vector<cuctx::library_info> libraries;
  std::vector<cuctx::hint> hints;
  audit_details details;

  /// Something that no audit of files can check.
  void add_limit(const std::string& what);
  /// Something that was asked about, and that couldn't be checked here.
  void add_gap(const std::string& what);
};

std::string audit_text(const cuctx::report& r, const audit_details& details);
std::string audit_json(const cuctx::report& r, const audit_details& details);

}  // namespace command
