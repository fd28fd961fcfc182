// Turns items back into the plain data of a report.
#pragma once

#include "../base/source_text.hpp"
#include "../capture/wire.hpp"
#include "../model/phrases.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline named_value value_of(std::string_view name, number n) {
  using type = named_value::type;
  constexpr type kinds[] = {type::boolean, type::integer, type::unsigned_integer,
                            type::real,    type::real,    type::pointer};
  named_value value;
  value.name = name;
  if (n.kind >= item::opaque) return value;
  value.kind = kinds[static_cast<int>(n.kind)];
  if (value.kind != type::real) {
    value.bits = n.bits;
    return value;
  }
  std::memcpy(&value.real, &n.bits, sizeof value.real);
  // 0.1f should read 0.1, not 0.10000000149011612.
  if (n.kind == item::float32) {
    const std::string digits = decimal(static_cast<float>(value.real));
    std::from_chars(digits.data(), digits.data() + digits.size(), value.real);
  }
  return value;
}

class wire_reader {
 public:
  explicit wire_reader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::string_view bytes(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T read() {
    T value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  std::string_view text() { return bytes(read<std::uint8_t>()); }

 private:
  std::string_view rest_;
};

inline void read_layout(wire_reader& in, const tensor_head& head, tensor_info& tensor) {
  tensor.type = head.type;
  tensor.element_bytes = head.element_bytes;
  tensor.address = reinterpret_cast<std::uintptr_t>(head.data);
  tensor.rank = head.rank;
  tensor.device = head.device;
  tensor.from_framework = (head.flags & tensor_head::from_framework) != 0;
  tensor.must_be_contiguous = (head.flags & tensor_head::contiguous) != 0;
  tensor.must_be_finite = (head.flags & tensor_head::finite) != 0;
  tensor.must_align_to = head.alignment;
  if ((head.flags & tensor_head::indices) != 0) tensor.indices_below = head.indices_below;
  const auto rank = static_cast<std::size_t>(head.rank);
  tensor.shape.resize(rank < max_rank ? rank : max_rank);
  for (std::int64_t& size : tensor.shape) size = in.read<std::int64_t>();
  const bool strided = (head.flags & tensor_head::strided) != 0;
  // Row-major strides depend on the dimensions that were cut.
  if (!strided && rank > max_rank) return;
  tensor.strides.resize(tensor.shape.size());
  std::uint64_t stride = 1;
  for (std::size_t i = 0, d = tensor.shape.size(); d-- > 0; ++i) {
    tensor.strides[strided ? i : d] = strided ? in.read<std::int64_t>() : static_cast<std::int64_t>(stride);
    stride = capped_product(stride, tensor.shape[d] > 0 ? magnitude(tensor.shape[d]) : 1);
  }
}

inline void read_tensor(wire_reader& in, tensor_info& tensor) {
  const auto head = in.read<tensor_head>();
  read_layout(in, head, tensor);
  if ((head.flags & tensor_head::detailed) == 0) return;
  const auto details = in.read<index_details>();
  tensor.indices_from = details.low;
  tensor.ignored.resize(details.ignored_count);
  for (std::size_t i = 0; i < details.ignored_count; ++i) tensor.ignored[i] = details.ignored[i];
}

/// "[2, 3, … 5 more]".
inline std::string read_list(wire_reader& in) {
  const auto head = in.read<list_head>();
  if (head.shown == 0 && head.size != 0) return "[" + counted(head.size, "item", "items") + "]";
  std::string text = "[";
  for (int i = 0; i < head.shown; ++i)
    text += (i != 0 ? ", " : "") + value_phrase(value_of({}, {head.kind, in.read<std::uint64_t>()}));
  return head.size > head.shown ? words("{}, … {} more]", text, head.size - head.shown) : text + "]";
}

inline parameter_info parameter_from(parameter_head head) {
  using type = parameter_info::type;
  constexpr type kinds[] = {type::other, type::integer, type::unsigned_integer,
                            type::real,  type::real,    type::pointer};
  return {head.kind < item::opaque ? kinds[static_cast<int>(head.kind)] : type::other, head.element,
          head.bytes, head.alignment};
}

/// Appends the items to `arguments`, each tensor to `tensors` too, and a struct as its fields. An item with
/// no name takes the expression at its place in `names`. Returns the number of places.
inline std::size_t read_items(wire_reader in, const std::string_view* names, std::size_t name_count,
                              std::vector<argument_info>& arguments, std::vector<tensor_info>& tensors) {
  std::vector<std::size_t> prefix_ends;
  std::string prefix;
  parameter_head parameter{0, 0, item::opaque, dtype::opaque, 0};
  std::size_t place = 0;
  while (!in.done()) {
    const auto kind = in.read<item>();
    const std::string_view given = in.text();
    if (kind == item::parameter) {
      parameter = in.read<parameter_head>();
      continue;
    }
    if (kind == item::label) {
      arguments.back().value.text = in.text();
      continue;
    }
    if (kind == item::address) {
      const auto word = in.read<std::uint64_t>();
      argument_info& holder = arguments.back();
      holder.addresses_cut = word == 0;
      if (word != 0)
        holder.addresses.emplace_back() = {static_cast<std::uint32_t>(word >> 48U), word << 16U >> 16U, {}};
      continue;
    }
    if (kind == item::struct_end) {
      prefix.resize(prefix_ends.back());
      prefix_ends.pop_back();
      continue;
    }
    std::string name = prefix;
    name += given;
    if (name.empty()) name = place < name_count ? std::string(names[place]) : words("#{}", place + 1);
    if (prefix_ends.empty()) ++place;
    if (kind == item::struct_begin) {
      prefix_ends.push_back(prefix.size());
      prefix = name + ".";
      continue;
    }
    argument_info& argument = arguments.emplace_back();
    argument.place = static_cast<int>(place) - 1;
    argument.is_field = !prefix_ends.empty();
    argument.parameter = parameter_from(parameter);
    argument.given_bytes = parameter.given_bytes;
    if (kind == item::tensor) {
      argument.tensor = static_cast<int>(tensors.size());
      tensor_info& tensor = tensors.emplace_back();
      read_tensor(in, tensor);
      argument.value = value_of(name, {item::pointer, tensor.address});
      tensor.name = std::move(name);
    } else if (kind == item::text) {
      argument.value.name = std::move(name);
      argument.value.kind = named_value::type::text;
      argument.value.text = in.text();
    } else if (kind == item::list) {
      argument.value.name = std::move(name);
      argument.value.text = read_list(in);
    } else {
      const auto bits = in.read<std::uint64_t>();
      argument.value = value_of(name, {kind, bits});
      argument.is_closure = kind == item::opaque && bits == 1;
    }
  }
  return place;
}

CUCTX_DETAIL_COLD_END
