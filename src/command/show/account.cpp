#include "account.hpp"

#include <algorithm>
#include <ctime>
#include <cuctx/detail/render/text.hpp>

using namespace cuctx;
using namespace cuctx::detail;
using command::account;
using command::role;

namespace {

/// What gloo, NCCL, MPI, the stores of torch.distributed and JAX say when another rank has gone or is late.
/// All signs are in lower case.
constexpr const char* signs_of_lost_peer[] = {"gloo/transport/",
                                              "monitoredbarrier",
                                              "application timeout caused pair closure",
                                              "ncclremoteerror",
                                              "remote process exited",
                                              "communicator was aborted",
                                              "collective operation timeout",
                                              "distnetworkerror",
                                              "diststoreerror",
                                              "failed to recv, got 0 bytes",
                                              "mpi_err_proc_failed",
                                              "coordination service"};

/// What a launcher's signal becomes. It may come while any other exception is handled.
constexpr const char* signs_of_signal[] = {"signalexception", "sigterm", "killed by signal: terminated"};

/// A program that handles one of these hasn't failed.
constexpr const char* harmless_exceptions[] = {"StopIteration", "StopAsyncIteration", "GeneratorExit",
                                               "KeyboardInterrupt", "SystemExit"};

/// The same libraries say these of a rank's own port, interface or limits.
constexpr const char* signs_of_own_setup[] = {"failed to listen",         "failed to bind",
                                              "address already in use",   "unable to find address",
                                              "unable to find interface", "too many open files"};

/// Any socket can say these, so they count only in the classes that torch.distributed raises.
constexpr const char* signs_of_lost_socket[] = {"closed by peer", "closed by remote peer", "reset by peer",
                                                "timed out waiting"};

constexpr int nccl_system_error = 2, nccl_remote_error = 6;
constexpr std::size_t line_width = 200;

/// From "2026-12-25T11:57:04.428184Z".
std::optional<command::moment> moment_from(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return {};
  command::moment time = timegm(&parts) * command::second;
  command::moment unit = command::second;
  if (*rest == '.') {
    for (++rest; *rest >= '0' && *rest <= '9'; ++rest) time += (*rest - '0') * (unit /= 10);
  }
  if (std::string_view(rest) != "Z" && std::string_view(rest) != "+00:00") return {};
  return time;
}

void read_process(const report& r, account& into) {
  const auto text = [&](const char* name) {
    const named_value* value = environment_value(r, name);
    return value != nullptr ? shortened(value->text, 256) : "";
  };
  const auto number = [&](const char* name) -> std::optional<int> {
    const named_value* value = environment_value(r, name);
    if (value == nullptr) return {};
    return static_cast<int>(std::min<std::uint64_t>(value->bits, INT32_MAX));
  };
  into.rank = number("rank");
  into.world_size = number("world_size");
  into.attempt = number("attempt");
  into.pid = magnitude(number("pid").value_or(0));
  into.host = text("host");
  into.job = text("job");
  into.time_text = text("time");
  into.time = moment_from(into.time_text);
  into.started = moment_from(text("started"));
  // Containers on different machines may have one name.
  if (into.time && !into.host.empty()) into.clock = into.host + "/" + text("clock");
  into.idle = number("idle_ms").value_or(0) * command::moment{1000};
  into.within = number("within_ms").value_or(0) * command::moment{1000};
}

bool is_of_communication(const launch_info& launch) {
  return starts_with(launch.kernel, "nccl") || contains(launch.kernel, "nvshmem");
}

bool may_follow_peer(const report& r) {
  const std::vector<launch_info>& launches = r.blame.launches;
  const int code = (r.fault ? *r.fault : r.status).code;
  if (r.assertion || code == cuda_error::assertion) return false;
  const auto is_about_mps = [](const std::string& assumed) { return contains(assumed, "under MPS"); };
  return code == cuda_error::contained || code == cuda_error::mps_terminated ||
         (!launches.empty() && std::all_of(launches.begin(), launches.end(), is_of_communication)) ||
         std::any_of(r.blame.assumptions.begin(), r.blame.assumptions.end(), is_about_mps);
}

/// Without the grid, which differs from rank to rank.
std::string work_phrase(const launch_info& launch) {
  const std::string name = is_of_framework(launch) ? operator_phrase(launch) : shortened(launch.kernel, 60);
  return launch.file.empty() ? name : name + " at " + place(launch.file, launch.line);
}

/// "train.py:17    loss.backward()".
std::string standing_phrase(const call_info& call) {
  for (const frame_info& frame : call.stack) {
    if (frame.file == call.file && frame.line == call.line && !frame.source.empty())
      return place(call.file, call.line) + "    " + frame.source;
  }
  return place(call.file, call.line);
}

std::string gpu_phrase(const blame_info& blame) {
  for (const launch_info& launch : blame.launches) {
    if (launch.state == launch_state::running) return "GPU: in " + work_phrase(launch);
  }
  for (const stream_info& stream : blame.streams) {
    if (stream.next) return "GPU: before " + work_phrase(*stream.next);
  }
  // The end of a copy isn't marked, so one may be done.
  const auto is_kernel = [](const launch_info& launch) { return launch.kind != launch_kind::copy; };
  if (blame.verdict == verdict::unknown ||
      std::any_of(blame.launches.begin(), blame.launches.end(), is_kernel))
    return "GPU: not known";
  return "GPU: no kernel is running";
}

void describe_failure(const report& r, account& into) {
  const status_info& status = r.fault ? *r.fault : r.status;
  const int nccl_code = status.library == "nccl" ? status.code : 0;
  into.role = r.sticky                         ? (may_follow_peer(r) ? role::shared_fault : role::fault)
              : nccl_code == nccl_remote_error ? role::consequence
              : nccl_code == nccl_system_error ? role::shared_fault
                                               : role::error;
  into.is_fatal = r.sticky || into.role == role::shared_fault;
  const std::vector<launch_info>& launches = r.blame.launches;
  std::string where;
  if (!launches.empty()) {
    where =
        (r.blame.verdict == verdict::exact || !r.sticky ? "in " : "perhaps in ") + work_phrase(launches[0]);
  } else if (!r.noticed.expression.empty()) {
    where = (r.sticky ? "noticed by " : "in ") + call_phrase(r.noticed);
  }
  into.lines = {words("{} ({})", status.message, status.name), where};
  // The runtime and the driver name one fault differently.
  into.kind = words("{} {} {}", is_from_cuda(status.library) ? "cuda" : status.library, status.code, where);
  if (r.assertion) into.kind += place(r.assertion->file, r.assertion->line);
  if (r.hints.empty() || r.hints[0].confidence == confidence::possible) return;
  into.kind += r.hints[0].id;
  into.lines[0] += words(", [{}] {}", name_of(r.hints[0].confidence), r.hints[0].id);
}

/// Gloo begins with a place in its source, and ends with advice.
std::string gist_of(std::string message) {
  const std::size_t open = message.find(": [");
  const std::size_t close = message.find("] ", open);
  if (close != std::string::npos && contains(message.substr(open, close - open), "/"))
    message.erase(open + 2, close - open);
  return message.substr(0, std::min(message.find(". "), message.find(", after ")));
}

/// A state lists a chain of exceptions from the last, as in "RuntimeError: late, after ValueError: no data".
std::string earliest_in(const std::string& chain) {
  constexpr std::string_view link = ", after ";
  std::size_t begin = 0;
  for (std::size_t at = chain.find(link); at != std::string::npos; at = chain.find(link, at + 1)) {
    const std::string_view rest = std::string_view(chain).substr(at + link.size());
    const std::string_view name = rest.substr(0, rest.find_first_of(":,"));
    if (!contains(name, " ") && lower_case(name) != name) begin = at + link.size();
  }
  return chain.substr(begin);
}

template <class Signs>
bool has_one_of(const std::string& message, const Signs& signs) {
  return std::any_of(std::begin(signs), std::end(signs),
                     [&](const char* one) { return contains(message, one); });
}

bool tells_of_lost_peer(const std::string& message) {
  const bool is_of_torch = starts_with(message, "runtimeerror") || starts_with(message, "dist");
  return !has_one_of(message, signs_of_own_setup) &&
         (has_one_of(message, signs_of_lost_peer) ||
          (is_of_torch && has_one_of(message, signs_of_lost_socket)));
}

void describe_exception(const report& r, account& into) {
  const std::string message = lower_case(r.noticed.message);
  const std::string earliest = earliest_in(r.noticed.message);
  into.is_fatal = true;
  into.lines = {"at " + standing_phrase(r.noticed)};
  const bool began_harmlessly = has_one_of(earliest.substr(0, earliest.find(':')), harmless_exceptions);
  if (has_one_of(message, signs_of_signal) ||
      tells_of_lost_peer(began_harmlessly ? message : lower_case(earliest))) {
    into.role = role::consequence;
    into.lines.push_back(gist_of(r.noticed.message));
  } else if (tells_of_lost_peer(message)) {
    into.role = role::exception;
    into.was_handling = true;
    into.lines.insert(into.lines.end(), {gist_of(r.noticed.message), "after " + earliest});
  } else {
    into.role = contains(message, "ncclsystemerror") ? role::shared_fault : role::exception;
    into.lines.push_back(r.noticed.message);
  }
  // Messages hold addresses and sizes.
  into.kind = into.lines[0] + into.lines.back().substr(0, into.lines.back().find(':'));
}

void describe_state(const report& r, account& into) {
  const named_value* reason = environment_value(r, "left_for");
  const std::string left_for = reason != nullptr ? reason->text : "";
  into.is_left_state = reason != nullptr;
  into.points_to_report = left_for == "error";
  into.is_of_stall = left_for == "stall";
  if (left_for == "exception" || left_for == "error") return describe_exception(r, into);
  if (const named_value* code = environment_value(r, "exit_code")) {
    into.role = role::exited;
    into.lines = {"with code " + value_phrase(*code)};
    return;
  }
  const bool works = left_for == "peer" && environment_value(r, "idle_ms") == nullptr;
  into.role = works ? role::working : role::waiting;
  if (!r.noticed.file.empty()) into.lines.push_back("at " + standing_phrase(r.noticed));
  into.lines.push_back(gpu_phrase(r.blame));
  if (works) into.kind = "at work";
}

}  // namespace

account command::account_of(const report& r) {
  account made;
  read_process(r, made);
  if (r.occasion == occasion::audit || is_warning(r)) {
    made.lines = {headline(r)};
  } else if (r.occasion == occasion::state || r.occasion == occasion::hang) {
    describe_state(r, made);
  } else {
    describe_failure(r, made);
  }
  made.lines.erase(std::remove(made.lines.begin(), made.lines.end(), ""), made.lines.end());
  for (std::string& line : made.lines) line = shortened(line, line_width);
  made.kind = shortened(made.kind.empty() ? joined(made.lines) : made.kind, 512);
  return made;
}
