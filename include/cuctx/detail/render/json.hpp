// A report as JSON, schema 1.
#pragma once

#include <cmath>

#include "../model/operands.hpp"
#include "machine_json.hpp"
#include "site.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// JSON has no NaN or infinity, and many readers can't hold an address: those are strings.
inline json_writer& write_value(json_writer& out, const named_value& value) {
  using type = named_value::type;
  if (value.kind == type::none) return out.value(or_null(value.text));
  if (value.kind == type::text) return out.value(value.text);
  const std::string shown = value_phrase(value);
  return out.value(value.kind == type::pointer || !std::isfinite(value.real) ? shown
                                                                             : as_json(shown.c_str()));
}

/// The strings of `write_value` that are no text: an address, a list, NaN or infinity.
inline bool reads_as_other(std::string_view text) {
  const std::string_view bare = text.substr(starts_with(text, "-") ? 1 : 0);
  return starts_with(text, "0x") || starts_with(text, "[") || bare == "nan" || bare == "inf";
}

inline bool needs_quotes(const named_value& value) {
  return value.kind == named_value::type::text && reads_as_other(value.text);
}

/// A name that comes again gets `#2`, so that no reader drops a value.
inline json_writer& write_values(json_writer& out, const char* key, const std::vector<named_value>& values) {
  out.key(key).object();
  for (const named_value& value : values) {
    int earlier = 0;
    for (const named_value* other = values.data(); other != &value; ++other)
      earlier += other->name == value.name ? 1 : 0;
    const std::string name = earlier == 0 ? value.name : words("{}#{}", value.name, earlier + 1);
    write_value(out.key(name), value);
    if (is_labelled(value) && value.kind != named_value::type::none)
      out.key(name + ".text").value(value.text);
  }
  return out.end_object();
}

inline json_writer& write_tensors(json_writer& out, const std::vector<tensor_info>& tensors) {
  out.array("tensors");
  for (const tensor_info& t : tensors) {
    out.object({{"name", t.name}, {"dtype", name_of(t.type)}});
    out.integers("shape", t.shape.data(), t.shape.size())
        .integers("strides", t.strides.data(), t.strides.size());
    out.key("device").value(t.device == tensor_info::device_unknown ? as_json("null") : t.device);
    out.put({{"address", hex(t.address)}, {"memory", memory_phrase(t.memory)}});
    out.count("dimensions_cut", t.rank - static_cast<int>(t.shape.size()));
    out.count("element_bytes", t.element_bytes != size_of(t.type) ? t.element_bytes : 0).end_object();
  }
  return out.end_array();
}

inline json_writer& write_scopes(json_writer& out, const std::vector<scope_info>& scopes, int cut) {
  out.array("scopes");
  for (const scope_info& scope : scopes) {
    out.object({{"name", scope.name}, {"file", scope.file}, {"line", scope.line}});
    write_values(out, "values", scope.values);
    std::vector<std::string> texts;
    for (const named_value& value : scope.values) {
      if (needs_quotes(value)) add_once(texts, value.name);
    }
    if (!texts.empty()) out.strings("texts", texts);
    write_tensors(out, scope.tensors).count("items_cut", scope.items_cut).end_object();
  }
  return out.end_array().count("scopes_cut", cut);
}

inline void write_pointee(json_writer& out, std::uint64_t address, const memory_info& memory,
                          const tensor_info* tensor) {
  if (memory.kind != memory_info::type::unknown) out.put({{"memory", memory_phrase(memory)}});
  if (tensor != nullptr)
    out.put(
        {{"tensor", tensor->name}, {"tensor_offset", static_cast<std::int64_t>(address - tensor->address)}});
  if (!is_allocation(memory) || memory.bytes == 0) return;
  out.key("allocation").object({{"address", hex(memory.base)}, {"bytes", memory.bytes}});
  out.put({{"offset", static_cast<std::int64_t>(address - memory.base)}, {"device", memory.device}})
      .end_object();
}

inline json_writer& write_arguments(json_writer& out, const std::vector<argument_info>& arguments,
                                    const std::vector<tensor_info>& tensors,
                                    const std::vector<scope_info>& scopes) {
  out.array("arguments");
  for (const argument_info& argument : arguments) {
    const named_value& value = argument.value;
    write_value(out.object({{"name", value.name}}).key("value"), value);
    if (is_labelled(value) && value.kind != named_value::type::none) out.text("text", value.text);
    out.flag("is_text", needs_quotes(value)).flag("field", argument.is_field);
    if (value.kind == named_value::type::none) out.count("bytes", argument.parameter.bytes);
    if (value.kind == named_value::type::pointer) {
      const auto own = static_cast<std::size_t>(argument.tensor);
      write_pointee(out, value.bits, argument.memory,
                    own < tensors.size() ? &tensors[own] : tensor_at(value.bits, tensors, scopes));
    }
    out.flag("closure", argument.is_closure);
    if (!argument.addresses.empty()) {
      out.array("addresses");
      for (const inner_address& inner : argument.addresses) {
        out.object({{"offset", inner.offset}, {"address", hex(inner.address)}});
        write_pointee(out, inner.address, inner.memory, tensor_at(inner.address, tensors, scopes));
        out.flag("unreachable", !inner.memory.reachable).end_object();
      }
      out.end_array();
    }
    out.flag("addresses_cut", argument.addresses_cut).end_object();
  }
  return out.end_array();
}

inline json_writer& write_stack(json_writer& out, const std::vector<frame_info>& stack) {
  if (stack.empty()) return out;
  out.array("stack");
  for (const frame_info& f : stack) {
    out.object({{"language", f.is_python ? "python" : "native"}}).text("file", f.file).count("line", f.line);
    out.count("column", f.column)
        .text("function", f.function)
        .text("source", f.source)
        .text("library", f.library)
        .flag("shown", !f.folded && !f.library.empty());
    if (!f.binary.empty()) out.put({{"binary", f.binary}, {"offset", hex(f.offset)}});
    out.end_object();
  }
  return out.end_array();
}

inline void write_launch(json_writer& out, const launch_info& l) {
  constexpr const char* kinds[] = {"kernel", "expression", "replay", "copy"};
  constexpr const char* states[] = {"unknown", "not_started", "running", "done"};
  out.object(
      {{"kernel", l.kernel}, {"file", l.file}, {"line", l.line}, {"kind", kinds[static_cast<int>(l.kind)]}});
  out.put({{"state", states[static_cast<int>(l.state)]}, {"mode", name_of(l.launch_mode)}});
  out.put({{"device", l.device}, {"stream", hex(l.stream)}, {"thread", l.thread}, {"order", l.order}});
  out.integers("grid", l.grid).integers("block", l.block).put({{"shared_bytes", l.shared_bytes}});
  if (l.cluster[0] != 0) out.integers("cluster", l.cluster);
  out.flag("cooperative", l.cooperative).flag("dependent", l.dependent);
  write_arguments(out.count("graph", l.graph), l.arguments, l.tensors, l.scopes)
      .count("arguments_cut", l.arguments_cut);
  write_tensors(out, l.tensors);
  write_stack(out, l.stack)
      .count("occurrence", l.occurrence)
      .text("backward_node", l.backward_node)
      .text("test", l.test);
  out.text("operator", l.op).text("model", l.model).text("module", l.module).text("weight", l.weight);
  if (!l.generated.file.empty()) {
    out.key("generated_source").object({{"file", l.generated.file}, {"line", l.generated.line}});
    out.text("operators", l.generated.source).end_object();
  }
  write_scopes(out, l.scopes, l.scopes_cut).end_object();
}

inline void write_launch(json_writer& out, const char* key, const std::optional<launch_info>& launch) {
  if (launch) write_launch(out.key(key), *launch);
}

inline void write_call(json_writer& out, const call_info& call) {
  out.object({{"file", call.file}, {"line", call.line}, {"expression", call.expression}});
  out.flag("plain", !call.is_macro);
  write_stack(out.text("function", call.function).text("message", call.message), call.stack);
  write_arguments(out, call.arguments, {}, call.scopes).put({{"thread", call.thread}});
  write_scopes(out, call.scopes, call.scopes_cut).end_object();
}

inline void write_status(json_writer& out, const status_info& s) {
  out.object({{"library", s.library}, {"code", s.code}, {"name", s.name}, {"message", s.message}})
      .end_object();
}

inline void write_blame(json_writer& out, const blame_info& blame) {
  out.object({{"verdict", name_of(blame.verdict)}})
      .strings("assumptions", blame.assumptions)
      .array("launches");
  for (const launch_info& launch : blame.launches) write_launch(out, launch);
  write_launch(out.end_array(), "after", blame.after);
  write_launch(out, "before", blame.before);
  write_launch(out, "replay", blame.replay);
  out.put({{"launches_lost", blame.launches_lost}, {"launches_since", blame.launches_since}})
      .array("streams");
  for (const stream_info& s : blame.streams) {
    out.object({{"device", s.device}, {"stream", hex(s.stream)}}).count("graph", s.graph);
    out.put(
        {{"done", s.done}, {"running", s.running}, {"not_started", s.not_started}, {"unmarked", s.unmarked}});
    write_launch(out, "last_done", s.last_done);
    write_launch(out, "next", s.next);
    out.end_object();
  }
  out.end_array().end_object();
}

inline void write_assertion(json_writer& out, const assertion_info& a) {
  out.object({{"condition", a.condition}, {"file", a.file}, {"line", a.line}, {"function", a.function}});
  write_values(out.integers("block", a.block).integers("thread", a.thread), "values", a.values);
  out.flag("printed", a.grid_size[0] == 0).end_object();
}

inline std::string report_json(const report& r) {
  constexpr const char* occasions[] = {"failure", "before_launch", "hang", "state", "audit"};
  json_writer out(4096 + 1536 * r.blame.launches.size());
  out.object(
      {{"schema", 1}, {"occasion", occasions[static_cast<int>(r.occasion)]}, {"sticky", truth(r.sticky)}});
  write_status(out.flag("watched", r.is_watched).key("status"), r.status);
  if (r.fault) write_status(out.key("fault"), *r.fault);
  write_call(out.put({{"device", r.device}, {"device_name", r.device_name}}).key("noticed"), r.noticed);
  if (r.first_noticed) write_call(out.key("first_noticed"), *r.first_noticed);
  write_blame(out.key("blame"), r.blame);
  if (r.assertion) write_assertion(out.key("assertion"), *r.assertion);
  if (r.site) write_site(out.key("site"), *r.site);
  out.array("hints");
  for (const hint& h : r.hints) {
    out.object(
        {{"id", h.id}, {"confidence", name_of(h.confidence)}, {"evidence", h.evidence}, {"fix", h.fix}});
    out.end_object();
  }
  out.end_array()
      .strings("next_steps", r.next_steps)
      .strings("notes", r.notes)
      .strings("driver_log", r.driver_log);
  write_values(out, "environment", r.environment);
  if (r.machine) write_machine(out.key("machine"), *r.machine);
  return out.end_object().take();
}

CUCTX_DETAIL_COLD_END
