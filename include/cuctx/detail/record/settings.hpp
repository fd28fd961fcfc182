// The CUCTX_* environment variables. A bad one earns a complaint and leaves the default in force.
#pragma once

#include "../base/checks.hpp"
#include "../base/escape.hpp"
#include "../base/kinds.hpp"

CUCTX_DETAIL_COLD_BEGIN

enum class mark_style : std::uint8_t { automatic, values, kernels, memsets };
enum class graph_marks : std::uint8_t { automatic, all, off };

struct settings {
  static constexpr std::uint32_t least_history = 16;
  static constexpr std::uint32_t most_history = 1U << 20U;

  int mode = no_mode;
  std::uint32_t history = 4096;
  mark_style marks = mark_style::automatic;
  graph_marks in_graphs = graph_marks::automatic;
  int connections = 8;  // The hardware queues that a context's streams share.
  std::uint32_t skipped_checks = 0;
  double watchdog_seconds = 0;
  std::vector<std::string> sync_patterns;
  std::vector<std::string> complaints;
};

/// Whether `text` holds `pattern`, in which `*` stands for anything.
inline bool matches(std::string_view text, std::string_view pattern) {
  for (;;) {
    const std::size_t star = pattern.find('*');
    const std::size_t at = text.find(pattern.substr(0, star));
    if (at == std::string_view::npos) return false;
    if (star == std::string_view::npos) return true;
    text.remove_prefix(at + star);
    pattern.remove_prefix(star + 1);
  }
}

/// Parts a list at the commas that lie outside a template's brackets.
inline std::vector<std::string> list_entries(std::string_view list) {
  std::vector<std::string> entries;
  int depth = 0;
  for (std::size_t start = 0, at = 0; at <= list.size(); ++at) {
    if (at < list.size()) depth += list[at] == '<' ? 1 : list[at] == '>' ? -1 : 0;
    if (at < list.size() && (list[at] != ',' || depth > 0)) continue;
    const std::string_view entry = trimmed(list.substr(start, at - start));
    if (!entry.empty()) entries.push_back(std::string(entry));
    start = at + 1;
  }
  return entries;
}

inline bool has_unknown_placeholder(std::string_view path) {
  for (std::size_t at = 0; (at = path.find('{', at)) != std::string_view::npos; ++at) {
    const std::string_view rest = path.substr(at);
    if (!starts_with(rest, "{pid}") && !starts_with(rest, "{host}") && !starts_with(rest, "{rank}"))
      return true;
  }
  return false;
}

/// -1 if `value` is none of the choices, in any letter case.
inline int place_among(std::string_view value, std::initializer_list<const char*> choices) {
  for (const char* const& choice : choices) {
    if (lower_case(value) == choice) return static_cast<int>(&choice - choices.begin());
  }
  return -1;
}

/// CUCTX_DUMP, which is read before the others are: 1 for on, 0 for off, and else -1.
inline int dump_setting(std::string_view value = variable_or_empty("CUCTX_DUMP")) {
  const int place = place_among(trimmed(value), {"off", "on", "0", "1"});
  return place < 0 ? place : place % 2;
}

/// CUCTX_STATE: the seconds without work after which a rank leaves its state, 0 for off, and -1 if it is bad.
inline double state_setting(const std::string& value) {
  char* end = nullptr;
  const double seconds = std::strtod(value.c_str(), &end);
  return lower_case(value) == "off" ? 0 : !value.empty() && *end == '\0' && seconds >= 0 ? seconds : -1;
}

/// The hardware queues that CUDA_DEVICE_MAX_CONNECTIONS asks for.
inline int connections_from(std::string_view value) {
  value = trimmed(value);
  const int asked = take_number(value);
  return asked <= 0 ? 8 : asked < 32 ? asked : 32;
}

/// Returns what is wrong with the setting, or nothing.
inline std::string apply_setting(settings& to, std::string_view name, const std::string& value) {
  char* end = nullptr;
  if (name == "MODE") {
    to.mode = mode_named(lower_case(value).c_str());
    if (to.mode == no_mode) return "is ignored: the modes are record, trace and sync";
  } else if (name == "HISTORY") {
    const long long count = std::strtoll(value.c_str(), &end, 10);
    if (*end != '\0' || count < settings::least_history || count > settings::most_history) {
      return "is ignored: it takes a number of launches from 16 to 1048576";
    }
    to.history = static_cast<std::uint32_t>(count);
  } else if (name == "WATCHDOG") {
    const double seconds = std::strtod(value.c_str(), &end);
    if (*end != '\0' || !(seconds >= 0)) return "is ignored: it takes a number of seconds, or 0 for none";
    to.watchdog_seconds = seconds;
  } else if (name == "STATE") {
    if (state_setting(value) < 0) return "is ignored: it takes a number of seconds, or off";
  } else if (name == "MARKS") {
    const int style = place_among(value, {"auto", "values", "kernels", "memsets"});
    if (style < 0) return "is ignored: the kinds of mark are auto, values, kernels and memsets";
    to.marks = static_cast<mark_style>(style);
  } else if (name == "GRAPH_MARKS") {
    const int amount = place_among(value, {"auto", "all", "off"});
    if (amount < 0) return "is ignored: it takes auto, all or off";
    to.in_graphs = static_cast<graph_marks>(amount);
  } else if (name == "SKIP_CHECKS") {
    std::vector<std::string> unknown;
    for (const std::string& id : list_entries(lower_case(value))) {
      to.skipped_checks |= check_bit(id);
      if (check_bit(id) == 0) add_once(unknown, id);
    }
    if (!unknown.empty())
      return words("names no check in {}: the checks are {}", joined(unknown), valid_checks());
  } else if (name == "DUMP" || name == "ATTACH") {
    if (dump_setting(value) < 0) return "is ignored: it takes on or off";
  } else if (name == "SYNC") {
    to.sync_patterns = list_entries(value);
  } else if (name == "REPORT") {
    if (has_unknown_placeholder(value))
      return "keeps a brace as text: the placeholders are {pid}, {host} and {rank}";
  } else if (!starts_with(name, "TEST_") && !starts_with(name, "BUILD_") && name != "ROOT" && name != "DIR") {
    return "is not a setting: there are CUCTX_MODE, CUCTX_HISTORY, CUCTX_REPORT, CUCTX_SYNC, "
           "CUCTX_SKIP_CHECKS, CUCTX_WATCHDOG, CUCTX_STATE, CUCTX_MARKS, CUCTX_GRAPH_MARKS, CUCTX_DUMP and "
           "CUCTX_ATTACH";
  }
  return {};
}

/// Spaces around a value mean nothing, and an empty one counts as unset.
inline settings read_settings(const char* const* environment) {
  settings read;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::size_t equals = entry.find('=');
    const std::string value(trimmed(text_after(entry, "=")));
    if (starts_with(entry, "CUDA_DEVICE_MAX_CONNECTIONS=")) read.connections = connections_from(value);
    if (!starts_with(entry, "CUCTX_") || value.empty()) continue;
    const std::string problem = apply_setting(read, entry.substr(6, equals - 6), value);
    if (!problem.empty()) read.complaints.push_back(printable(words("{} {}.", entry, problem)));
  }
  return read;
}

CUCTX_DETAIL_COLD_END
