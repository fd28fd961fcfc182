// Launches and calls, with their arguments, tensors, scopes and stacks.
#include <algorithm>
#include <cuctx/detail/render/json.hpp>
#include <set>

#include "read.hpp"

using namespace cuctx;
using namespace cuctx::detail;
using command::json_type;
using command::json_value;

namespace {

// Far above what a process keeps. The renderer's time grows with the square of these.
constexpr std::size_t most_dimensions = 64;
constexpr std::size_t most_items = 4096;

named_value read_value(std::string name, const json_value& saved, bool is_text) {
  using type = named_value::type;
  named_value value;
  value.name = std::move(name);
  switch (saved.type()) {
    case json_type::null: return value;
    case json_type::boolean: return {value.name, type::boolean, saved.flag() ? 1U : 0U, 0, {}};
    case json_type::negative:
      return {value.name, type::integer, static_cast<std::uint64_t>(saved.integer()), 0, {}};
    case json_type::natural: return {value.name, type::unsigned_integer, saved.natural(), 0, {}};
    case json_type::real: return {value.name, type::real, 0, saved.real(), {}};
    case json_type::text: break;
    default: saved.reject("is not a number or a string");
  }
  const std::string text = saved.text();
  const bool is_address = starts_with(text, "0x") && text.size() > 2 && text.size() <= 18 &&
                          text.find_first_not_of("0123456789abcdef", 2) == std::string::npos;
  // The released version didn't mark texts.
  if (is_text || !reads_as_other(text) || (starts_with(text, "0x") && !is_address))
    return {value.name, type::text, 0, 0, text};
  if (is_address) return {value.name, type::pointer, saved.address(), 0, {}};
  if (starts_with(text, "[")) return {value.name, type::none, 0, 0, text};
  return {value.name, type::real, 0, std::strtod(text.c_str(), nullptr), {}};
}

memory_info read_memory(const json_value& holder) {
  constexpr std::size_t freed = 7;
  const std::size_t kind = holder["memory"].choice(
      {"unknown", "null", "device", "managed", "pinned", "host", "unmapped", "freed"});
  memory_info memory;
  memory.kind = kind == freed ? memory_info::type::unmapped : static_cast<memory_info::type>(kind);
  if (kind == freed) memory.freed.emplace();
  memory.base = holder["allocation"]["address"].address();
  memory.bytes = holder["allocation"]["bytes"].natural();
  memory.reachable = !holder["unreachable"].flag();
  return memory;
}

std::vector<std::int64_t> read_dimensions(const json_value& saved) {
  std::vector<std::int64_t> sizes;
  for (const json_value& size : saved.items(most_dimensions)) sizes.push_back(size.integer());
  return sizes;
}

/// A type of a later version shows as `opaque`.
dtype dtype_named(const std::string& name) {
  for (int type = 0; type <= static_cast<int>(dtype::complex128); ++type) {
    if (name == name_of(static_cast<dtype>(type))) return static_cast<dtype>(type);
  }
  return dtype::opaque;
}

std::vector<tensor_info> read_tensors(const json_value& saved) {
  std::vector<tensor_info> tensors;
  for (const json_value& one : saved.items(most_items)) {
    tensor_info& tensor = tensors.emplace_back();
    tensor.name = one.needed("name").text();
    tensor.type = dtype_named(one.needed("dtype").text());
    tensor.element_bytes = one["element_bytes"] ? one["element_bytes"].natural() : size_of(tensor.type);
    tensor.address = one["address"].address();
    tensor.shape = read_dimensions(one.needed("shape"));
    tensor.strides = read_dimensions(one["strides"]);
    tensor.rank =
        static_cast<int>(tensor.shape.size()) + std::clamp(one["dimensions_cut"].small_integer(), 0, 1 << 30);
    tensor.device = one["device"].small_integer(tensor_info::device_unknown);
    tensor.memory = read_memory(one);
  }
  return tensors;
}

std::vector<scope_info> read_scopes(const json_value& saved) {
  std::vector<scope_info> scopes;
  for (const json_value& one : saved.items(most_items)) {
    scopes.push_back({one.needed("name").text(), one["file"].text(), one["line"].small_integer(),
                      command::read_values(one["values"], one["texts"].texts()), read_tensors(one["tensors"]),
                      one["items_cut"].small_integer()});
  }
  return scopes;
}

/// A launch's tensors are those of its arguments, in the same order.
std::vector<argument_info> read_arguments(const json_value& saved, const std::vector<tensor_info>& tensors) {
  std::vector<argument_info> arguments;
  std::size_t next = 0;
  for (const json_value& one : saved.items(most_items)) {
    argument_info& argument = arguments.emplace_back();
    argument.value = read_value(one.needed("name").text(), one["value"], one["is_text"].flag());
    if (one["text"]) argument.value.text = one["text"].text();
    if (next < tensors.size() && tensors[next].name == argument.value.name &&
        tensors[next].address == argument.value.bits)
      argument.tensor = static_cast<int>(next++);
    argument.memory = read_memory(one);
    argument.parameter.bytes = static_cast<std::uint32_t>(one["bytes"].natural());
    argument.is_field = one["field"].flag();
    argument.is_closure = one["closure"].flag();
    argument.addresses_cut = one["addresses_cut"].flag();
    for (const json_value& inner : one["addresses"].items(most_items)) {
      argument.addresses.push_back({static_cast<std::uint32_t>(inner["offset"].natural()),
                                    inner.needed("address").address(), read_memory(inner)});
    }
  }
  return arguments;
}

std::vector<frame_info> read_stack(const json_value& saved) {
  std::vector<frame_info> stack;
  for (const json_value& one : saved.items(most_items)) {
    frame_info& frame = stack.emplace_back();
    frame.is_python = one.needed("language").text() == "python";
    frame.file = one["file"].text();
    frame.line = one["line"].small_integer();
    frame.column = one["column"].small_integer();
    frame.function = one["function"].text();
    frame.source = one["source"].text();
    frame.library = one["library"].text();
    frame.folded = !frame.library.empty() && !one["shown"].flag();
    frame.binary = one["binary"].text();
    frame.offset = one["offset"].address();
  }
  return stack;
}

}  // namespace

std::vector<named_value> command::read_values(const json_value& saved,
                                              const std::vector<std::string>& texts) {
  const std::vector<json_value> members = saved.members();
  if (members.size() > most_items || texts.size() > most_items) saved.reject("has too many values");
  std::vector<named_value> values;
  std::string_view last_key;
  std::set<std::string_view> names;
  const std::set<std::string_view> plain_texts(texts.begin(), texts.end());
  for (const json_value& member : members) {
    if (member.type() == json_type::text && !values.empty() &&
        values.back().kind != named_value::type::text && member.key() == words("{}.text", last_key)) {
      values.back().text = member.text();
      continue;
    }
    last_key = member.key();
    const std::string_view first = last_key.substr(0, last_key.rfind('#'));
    const std::string name(names.count(first) != 0 ? first : last_key);
    names.insert(last_key);
    values.push_back(read_value(name, member, plain_texts.count(name) != 0));
  }
  return values;
}

void command::read_triple(const json_value& saved, std::int64_t (&into)[3]) {
  const std::vector<json_value> numbers = saved.items();
  if (saved && numbers.size() != 3) saved.reject("doesn't have three numbers");
  for (std::size_t i = 0; i < numbers.size(); ++i) into[i] = numbers[i].integer();
}

launch_info command::read_launch(const json_value& saved) {
  launch_info launch;
  launch.kernel = saved.needed("kernel").text();
  launch.file = saved["file"].text();
  launch.line = saved["line"].small_integer();
  launch.kind = static_cast<launch_kind>(saved["kind"].choice({"kernel", "expression", "replay", "copy"}));
  launch.state =
      static_cast<launch_state>(saved["state"].choice({"unknown", "not_started", "running", "done"}));
  launch.launch_mode = static_cast<mode>(saved["mode"].choice({"record", "trace", "sync"}));
  launch.device = saved["device"].small_integer(-1);
  launch.stream = saved["stream"].address();
  launch.thread = saved["thread"].natural();
  launch.order = saved["order"].natural();
  launch.graph = saved["graph"].natural();
  read_triple(saved["grid"], launch.grid);
  read_triple(saved["block"], launch.block);
  read_triple(saved["cluster"], launch.cluster);
  launch.shared_bytes = saved["shared_bytes"].integer();
  launch.cooperative = saved["cooperative"].flag();
  launch.dependent = saved["dependent"].flag();
  launch.tensors = read_tensors(saved["tensors"]);
  launch.arguments = read_arguments(saved["arguments"], launch.tensors);
  launch.arguments_cut = std::clamp(saved["arguments_cut"].small_integer(), 0, 1 << 30);
  launch.scopes = read_scopes(saved["scopes"]);
  launch.scopes_cut = saved["scopes_cut"].small_integer();
  launch.stack = read_stack(saved["stack"]);
  launch.occurrence = saved["occurrence"].natural();
  launch.backward_node = saved["backward_node"].text();
  launch.test = saved["test"].text();
  launch.op = saved["operator"].text();
  launch.model = saved["model"].text();
  launch.module = saved["module"].text();
  launch.weight = saved["weight"].text();
  const json_value generated = saved["generated_source"];
  launch.generated.file = generated["file"].text();
  launch.generated.line = generated["line"].small_integer();
  launch.generated.source = generated["operators"].text();
  return launch;
}

call_info command::read_call(const json_value& saved) {
  call_info call;
  call.file = saved["file"].text();
  call.line = saved["line"].small_integer();
  call.expression = saved["expression"].text();
  call.function = saved["function"].text();
  call.message = saved["message"].text();
  call.is_macro = !saved["plain"].flag();
  call.thread = saved["thread"].natural();
  call.arguments = read_arguments(saved["arguments"], {});
  call.scopes = read_scopes(saved["scopes"]);
  call.scopes_cut = saved["scopes_cut"].small_integer();
  call.stack = read_stack(saved["stack"]);
  return call;
}
