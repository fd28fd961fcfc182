// A report as JSON, schema 1.
#pragma once

#include <cmath>

#include "../model/phrases.hpp"
#include "machine_json.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// JSON has no NaN or infinity, and many readers can't hold an address: those are strings.
inline void write_value(json_writer& out, const named_value& value) {
  using type = named_value::type;
  if (value.kind == type::none) return out.null();
  if (value.kind == type::text) return out.string(value.text);
  if (value.kind == type::pointer || !std::isfinite(value.real)) return out.string(value_phrase(value));
  out.raw(value_phrase(value));
}

/// A name that comes again gets `#2`, so that no reader drops a value.
inline void write_values(json_writer& out, const std::vector<named_value>& values) {
  out.open('{');
  for (const named_value& value : values) {
    int earlier = 0;
    for (const named_value* other = values.data(); other != &value; ++other)
      earlier += other->name == value.name ? 1 : 0;
    write_value(out.key(earlier == 0 ? value.name : words("{}#{}", value.name, earlier + 1)), value);
  }
  out.close('}');
}

inline void write_place(json_writer& out, const std::string& file, int line) {
  out.key("file").string(file);
  out.key("line").integer(line);
}

inline void write_count(json_writer& out, const char* key, std::int64_t count) {
  if (count != 0) out.key(key).integer(count);
}

inline void write_tensors(json_writer& out, const std::vector<tensor_info>& tensors) {
  out.key("tensors").open('[');
  for (const tensor_info& tensor : tensors) {
    out.open('{');
    out.key("name").string(tensor.name);
    out.key("dtype").string(name_of(tensor.type));
    out.key("shape").integers(tensor.shape.data(), tensor.shape.size());
    out.key("strides").integers(tensor.strides.data(), tensor.strides.size());
    tensor.device == tensor_info::device_unknown ? out.key("device").null()
                                                 : out.key("device").integer(tensor.device);
    out.key("address").string(hex(tensor.address));
    out.key("memory").string(memory_phrase(tensor.memory));
    write_count(out, "dimensions_cut", tensor.rank - static_cast<int>(tensor.shape.size()));
    out.close('}');
  }
  out.close(']');
}

inline void write_scopes(json_writer& out, const std::vector<scope_info>& scopes, int cut) {
  out.key("scopes").open('[');
  for (const scope_info& scope : scopes) {
    out.open('{');
    out.key("name").string(scope.name);
    write_place(out, scope.file, scope.line);
    write_values(out.key("values"), scope.values);
    write_tensors(out, scope.tensors);
    write_count(out, "items_cut", scope.items_cut);
    out.close('}');
  }
  out.close(']');
  write_count(out, "scopes_cut", cut);
}

inline void write_arguments(json_writer& out, const std::vector<argument_info>& arguments) {
  out.key("arguments").open('[');
  for (const argument_info& argument : arguments) {
    out.open('{');
    out.key("name").string(argument.value.name);
    write_value(out.key("value"), argument.value);
    out.close('}');
  }
  out.close(']');
}

inline void write_launch(json_writer& out, const launch_info& launch) {
  constexpr const char* kinds[] = {"kernel", "expression", "replay", "copy"};
  constexpr const char* states[] = {"unknown", "not_started", "running", "done"};
  out.open('{');
  out.key("kernel").string(launch.kernel);
  write_place(out, launch.file, launch.line);
  out.key("kind").string(kinds[static_cast<int>(launch.kind)]);
  out.key("state").string(states[static_cast<int>(launch.state)]);
  out.key("mode").string(name_of(launch.launch_mode));
  out.key("device").integer(launch.device);
  out.key("stream").string(hex(launch.stream));
  out.key("thread").natural(launch.thread);
  out.key("order").natural(launch.order);
  out.key("grid").integers(launch.grid, 3);
  out.key("block").integers(launch.block, 3);
  out.key("shared_bytes").integer(launch.shared_bytes);
  if (launch.cluster[0] != 0) out.key("cluster").integers(launch.cluster, 3);
  if (launch.cooperative) out.key("cooperative").boolean(true);
  if (launch.dependent) out.key("dependent").boolean(true);
  if (launch.graph != 0) out.key("graph").natural(launch.graph);
  write_arguments(out, launch.arguments);
  write_count(out, "arguments_cut", launch.arguments_cut);
  write_tensors(out, launch.tensors);
  write_scopes(out, launch.scopes, launch.scopes_cut);
  out.close('}');
}

inline void write_launch(json_writer& out, const char* key, const std::optional<launch_info>& launch) {
  if (launch) write_launch(out.key(key), *launch);
}

inline void write_call(json_writer& out, const call_info& call) {
  out.open('{');
  write_place(out, call.file, call.line);
  out.key("expression").string(call.expression);
  if (!call.function.empty()) out.key("function").string(call.function);
  if (!call.message.empty()) out.key("message").string(call.message);
  write_arguments(out, call.arguments);
  out.key("thread").natural(call.thread);
  write_scopes(out, call.scopes, call.scopes_cut);
  out.close('}');
}

inline void write_status(json_writer& out, const status_info& status) {
  out.open('{');
  out.key("library").string(status.library);
  out.key("code").integer(status.code);
  out.key("name").string(status.name);
  out.key("message").string(status.message);
  out.close('}');
}

inline void write_blame(json_writer& out, const blame_info& blame) {
  out.open('{');
  out.key("verdict").string(name_of(blame.verdict));
  out.key("assumptions").strings(blame.assumptions);
  out.key("launches").open('[');
  for (const launch_info& launch : blame.launches) write_launch(out, launch);
  out.close(']');
  write_launch(out, "after", blame.after);
  write_launch(out, "before", blame.before);
  write_launch(out, "replay", blame.replay);
  out.key("launches_lost").natural(blame.launches_lost);
  out.key("launches_since").natural(blame.launches_since);
  out.key("streams").open('[');
  for (const stream_info& stream : blame.streams) {
    out.open('{');
    out.key("device").integer(stream.device);
    out.key("stream").string(hex(stream.stream));
    if (stream.graph != 0) out.key("graph").natural(stream.graph);
    out.key("done").natural(stream.done);
    out.key("running").natural(stream.running);
    out.key("not_started").natural(stream.not_started);
    out.key("unmarked").natural(stream.unmarked);
    write_launch(out, "last_done", stream.last_done);
    write_launch(out, "next", stream.next);
    out.close('}');
  }
  out.close(']');
  out.close('}');
}

inline void write_assertion(json_writer& out, const assertion_info& assertion) {
  out.open('{');
  out.key("condition").string(assertion.condition);
  write_place(out, assertion.file, assertion.line);
  out.key("function").string(assertion.function);
  out.key("block").integers(assertion.block, 3);
  out.key("thread").integers(assertion.thread, 3);
  write_values(out.key("values"), assertion.values);
  out.close('}');
}

inline std::string report_json(const report& r) {
  constexpr const char* occasions[] = {"failure", "before_launch", "hang", "state", "audit"};
  json_writer out;
  out.reserve(4096 + 1536 * r.blame.launches.size());
  out.open('{');
  out.key("schema").integer(1);
  out.key("occasion").string(occasions[static_cast<int>(r.occasion)]);
  out.key("sticky").boolean(r.sticky);
  write_status(out.key("status"), r.status);
  if (r.fault) write_status(out.key("fault"), *r.fault);
  out.key("device").integer(r.device);
  out.key("device_name").string(r.device_name);
  write_call(out.key("noticed"), r.noticed);
  if (r.first_noticed) write_call(out.key("first_noticed"), *r.first_noticed);
  write_blame(out.key("blame"), r.blame);
  if (r.assertion) write_assertion(out.key("assertion"), *r.assertion);
  out.key("hints").open('[');
  for (const hint& h : r.hints) {
    out.open('{');
    out.key("id").string(h.id);
    out.key("confidence").string(name_of(h.confidence));
    out.key("evidence").string(h.evidence);
    out.key("fix").string(h.fix);
    out.close('}');
  }
  out.close(']');
  out.key("next_steps").strings(r.next_steps);
  out.key("notes").strings(r.notes);
  out.key("driver_log").strings(r.driver_log);
  write_values(out.key("environment"), r.environment);
  if (r.machine) write_machine(out.key("machine"), *r.machine);
  out.close('}');
  return out.take();
}

CUCTX_DETAIL_COLD_END
