// A report's own parts: its status, blame, assertion, site and hints.
#include "read.hpp"

using namespace cuctx;
using namespace command;

namespace {

// Each takes a kilobyte, however little the file says of it.
constexpr std::size_t most_launches = 65536;

status_info read_status(const json_value& saved) {
  return {saved.needed("library").text(), saved.needed("code").small_integer(), saved["name"].text(),
          saved["message"].text()};
}

std::optional<launch_info> launch_if_any(const json_value& saved) {
  if (!saved) return {};
  return read_launch(saved);
}

blame_info read_blame(const json_value& saved) {
  blame_info blame;
  blame.verdict = static_cast<verdict>(
      saved.needed("verdict").choice({"exact", "candidates", "outside", "call", "unknown"}));
  blame.assumptions = saved["assumptions"].texts();
  for (const json_value& launch : saved["launches"].items(most_launches))
    blame.launches.push_back(read_launch(launch));
  blame.after = launch_if_any(saved["after"]);
  blame.before = launch_if_any(saved["before"]);
  blame.replay = launch_if_any(saved["replay"]);
  blame.launches_lost = saved["launches_lost"].natural();
  blame.launches_since = saved["launches_since"].natural();
  for (const json_value& s : saved["streams"].items(most_launches)) {
    blame.streams.push_back({s["device"].small_integer(-1), s.needed("stream").address(),
                             s["graph"].natural(), s["done"].natural(), s["running"].natural(),
                             s["not_started"].natural(), s["unmarked"].natural(),
                             launch_if_any(s["last_done"]), launch_if_any(s["next"])});
  }
  return blame;
}

assertion_info read_assertion(const json_value& saved) {
  assertion_info assertion;
  assertion.condition = saved.needed("condition").text();
  assertion.file = saved["file"].text();
  assertion.line = saved["line"].small_integer();
  assertion.function = saved["function"].text();
  read_triple(saved["block"], assertion.block);
  read_triple(saved["thread"], assertion.thread);
  assertion.values = read_values(saved["values"]);
  // The text only asks whether the size is known.
  assertion.grid_size[0] = saved["printed"].flag() ? 0 : 1;
  return assertion;
}

std::vector<frame_info> read_places(const json_value& saved) {
  std::vector<frame_info> frames;
  for (const json_value& one : saved.items(4096)) {
    frame_info& frame = frames.emplace_back();
    frame.file = one["file"].text();
    frame.line = one["line"].small_integer();
    frame.source = one["source"].text();
  }
  return frames;
}

site_info read_site(const json_value& saved) {
  site_info site;
  site.exception = saved["exception"].text();
  site.kernel = saved["kernel"].text();
  site.function = saved["function"].text();
  if (saved["offset"]) site.offset = saved["offset"].natural();
  site.file = saved["file"].text();
  site.line = saved["line"].small_integer();
  site.source = saved["source"].text();
  site.inlined_at = read_places(saved["inlined_at"]);
  site.called_from = read_places(saved["called_from"]);
  site.has_block = static_cast<bool>(saved["block"]);
  site.has_thread = static_cast<bool>(saved["thread"]);
  site.has_other_threads = saved["other_threads"].flag();
  read_triple(saved["block"], site.block);
  read_triple(saved["thread"], site.thread);
  if (const json_value given = saved["access"]) {
    access_info& access = site.access.emplace();
    access.kind = static_cast<access_info::type>(given["kind"].choice({"read", "write", "atomic"}));
    access.bytes = static_cast<std::uint32_t>(given["bytes"].natural());
    access.space = static_cast<memory_space>(saved["space"].choice({"unknown", "global", "shared", "local"}));
    if (given["address"]) access.address = given["address"].address();
  }
  return site;
}

/// Its strings are all texts. A later version may add any kind of value.
std::vector<named_value> read_environment(const json_value& saved) {
  for (const char* name : {"rank", "world_size", "attempt"}) {
    if (saved[name].small_integer() < 0) saved[name].reject("is negative");
  }
  for (const char* name : {"host", "time", "started", "clock", "job", "left_for"}) saved[name].text();
  std::vector<named_value> values;
  for (const json_value& member : saved.members()) {
    const std::string name(member.key());
    if (member.type() == json_type::text)
      values.push_back({name, named_value::type::text, 0, 0, member.text()});
    if (member.type() == json_type::natural)
      values.push_back({name, named_value::type::unsigned_integer, member.natural(), 0, {}});
  }
  return values;
}

void check_schema(const json_value& saved) {
  if (saved.type() != json_type::object || saved["schema"].type() != json_type::natural)
    throw unreadable("it is JSON, but not a report of cuctx: it has no `schema` number");
  if (const std::uint64_t schema = saved["schema"].natural(); schema != 1)
    throw unreadable(detail::words("it has schema {}, and this version of cuctx reads schema 1", schema));
  if (!saved["occasion"]) throw unreadable("it is JSON, but not a report of cuctx: it has no `occasion`");
}

}  // namespace

report command::read_report(const json_value& saved) {
  check_schema(saved);
  report r;
  r.occasion =
      static_cast<occasion>(saved["occasion"].choice({"failure", "before_launch", "hang", "state", "audit"}));
  r.sticky = saved["sticky"].flag();
  r.is_watched = saved["watched"].flag();
  r.status = read_status(saved.needed("status"));
  if (saved["fault"]) r.fault = read_status(saved["fault"]);
  r.device = saved["device"].small_integer(-1);
  r.device_name = saved["device_name"].text();
  r.noticed = read_call(saved["noticed"]);
  if (saved["first_noticed"]) r.first_noticed = read_call(saved["first_noticed"]);
  r.blame = read_blame(saved.needed("blame"));
  if (saved["assertion"]) r.assertion = read_assertion(saved["assertion"]);
  if (saved["site"]) r.site = read_site(saved["site"]);
  for (const json_value& h : saved["hints"].items()) {
    r.hints.push_back(
        {h.needed("id").text(),
         static_cast<confidence>(h.needed("confidence").choice({"proven", "likely", "possible"})),
         h["evidence"].text(), h["fix"].text()});
  }
  r.next_steps = saved["next_steps"].texts();
  r.notes = saved["notes"].texts();
  r.driver_log = saved["driver_log"].texts();
  r.environment = read_environment(saved["environment"]);
  if (saved["machine"]) r.machine = read_machine(saved["machine"]);
  return r;
}
