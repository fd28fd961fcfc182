// How the ranks of a job tell each other of a failure: by a hidden file in the folder of their reports.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace library {

class job_alarm {
 public:
  /// A file that an earlier job has left doesn't count.
  explicit job_alarm(const std::string& report_pattern);

  void raise() const;
  /// Whether it was raised since the last call. It compares no clocks, since each host has its own.
  bool has_rung();

 private:
  using version = std::tuple<std::uint64_t, std::int64_t, std::int64_t>;
  version current() const;

  std::string path_;
  version seen_;
};

}  // namespace library
