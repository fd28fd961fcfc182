// Which process of which job made a report, and when. `cuctx show` orders a job's reports by it.
#pragma once

#include <ctime>

#include "../base/platform.hpp"
#include "../model/data.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The variables of one launcher. A launcher that runs inside another comes first.
struct rank_variables {
  const char* rank;
  const char* size;
};

inline rank_variables launcher_variables() {
  constexpr rank_variables launchers[] = {{"RANK", "WORLD_SIZE"},
                                          {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                          {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"},
                                          {"PMI_RANK", "PMI_SIZE"},
                                          {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
  for (const rank_variables& launcher : launchers) {
    if (!variable_or_empty(launcher.rank).empty()) return launcher;
  }
  return launchers[0];
}

/// "2026-12-25T11:57:04.428184Z". The C library's calendar would load the time zone before the program does.
inline std::string utc_phrase(std::int64_t microseconds) {
  const auto seconds = static_cast<int>(microseconds / 1000000 % 86400);
  auto day = static_cast<int>(microseconds / 1000000 / 86400);
  int year = 1970;
  int month = 1;
  for (;; year += month / 12, month = month % 12 + 1) {
    const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const int days = month == 2 ? (is_leap ? 29 : 28) : 30 + (month + month / 8) % 2;
    if (day < days) break;
    day -= days;
  }
  char text[96];
  std::snprintf(text, sizeof text, "%d-%02d-%02dT%02d:%02d:%02d.%06dZ", year, month, day + 1, seconds / 3600,
                seconds / 60 % 60, seconds % 60, static_cast<int>(microseconds % 1000000));
  return text;
}

inline std::int64_t wall_microseconds() {
  timespec now{};
  timespec_get(&now, TIME_UTC);
  return std::int64_t{now.tv_sec} * 1000000 + now.tv_nsec / 1000;
}

/// Left out if it is empty.
inline void add_text(std::vector<named_value>& to, const char* name, std::string_view text) {
  if (!text.empty()) to.push_back({name, named_value::type::text, 0, 0, std::string(text)});
}

inline void add_number(std::vector<named_value>& to, const char* name, std::int64_t number) {
  to.push_back({name, named_value::type::integer, static_cast<std::uint64_t>(number), 0, {}});
}

inline bool add_number_from(std::vector<named_value>& to, const char* name, const char* variable) {
  const std::string digits = variable_or_empty(variable);
  if (digits.empty() || digits.size() > 9 || digits.find_first_not_of("0123456789") != std::string::npos)
    return false;
  add_number(to, name, std::strtol(digits.c_str(), nullptr, 10));
  return true;
}

/// `time` is when the failure came to light: making its report can take longer than a peer takes to fail.
inline void add_process(std::vector<named_value>& to, std::int64_t time) {
  add_number(to, "pid", platform::process_id());
  add_text(to, "host", platform::host_name());
  add_text(to, "time", utc_phrase(time));
  const rank_variables launcher = launcher_variables();
  if (!add_number_from(to, "rank", launcher.rank)) return;
  add_number_from(to, "world_size", launcher.size);
  std::string job;
  for (const char* name : {"PMIX_NAMESPACE", "SLURM_JOB_ID", "TORCHELASTIC_RUN_ID"})
    job = job.empty() ? variable_or_empty(name) : job;
  if (starts_with(launcher.rank, "SLURM") && !variable_or_empty("SLURM_STEP_ID").empty())
    job += "." + variable_or_empty("SLURM_STEP_ID");
  add_text(to, "job", job != "none" ? job : "");
  add_number_from(to, "attempt", "TORCHELASTIC_RESTART_COUNT");
  add_text(to, "clock", platform::boot_id());
  if (const std::int64_t age = platform::microseconds_alive(); age >= 0 && age <= time)
    add_text(to, "started", utc_phrase(wall_microseconds() - age));
}

CUCTX_DETAIL_COLD_END
