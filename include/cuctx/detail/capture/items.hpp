// Writes any value, tensor or described struct as items.
#pragma once

#include "fields.hpp"
#include "fmt.hpp"
#include "tensor.hpp"

CUCTX_DETAIL_TYPES_BEGIN

template <class Name, class T>
struct named {
  Name name;
  T value;
};

template <class T>
constexpr bool is_named = false;
template <class Name, class T>
constexpr bool is_named<named<Name, T>> = true;

template <class T>
constexpr bool is_text = std::is_convertible_v<const T&, std::string_view> && !std::is_null_pointer_v<T>;

struct kept_text {
  short_text<max_text_bytes> text;
  const void* address;  // Not null if there was no text to read.
};

/// An array need not be terminated.
template <class T>
CUCTX_DETAIL_INLINE label text_in(const T& text) {
  if constexpr (std::is_array_v<T>) {
    return std::string_view(text,
                            strnlen(text, std::extent_v<T> != 0 ? std::extent_v<T> : max_text_bytes + 1));
  } else {
    return text;
  }
}

CUCTX_DETAIL_TYPES_END

CUCTX_DETAIL_BEGIN

/// Copies what can be read of a C string, and returns its length; `no_text` if no byte can.
std::size_t copy_c_string(char (&to)[max_text_bytes + 1], const char* from) noexcept;
constexpr std::size_t no_text = ~std::size_t{0};

/// Whether `cuctx::value` keeps the text. A kernel may be given any plain value, so that is copied.
template <class T>
constexpr bool is_kept_as_text() {
  if constexpr (is_text<T> || std::is_trivially_copyable_v<T> || is_adapted<T> || is_described<T>) {
    return is_text<T> || !std::is_copy_constructible_v<std::decay_t<T>>;
  } else {
    return is_formatted<T>();
  }
}

/// A `char*` is as often a workspace on the GPU as a string, and then only its address is kept.
template <class T>
CUCTX_DETAIL_INLINE kept_text keep_text(const T& given) {
  if constexpr (!is_text<T>) {
    return {label(format_short("{}", given)), nullptr};
  } else if constexpr (std::is_pointer_v<T>) {
    char text[max_text_bytes + 1];
    const std::size_t size = given != nullptr ? copy_c_string(text, given) : no_text;
    if (size == no_text) return {label(nullptr), given};
    return {label(std::string_view(text, size)), nullptr};
  } else {
    return {text_in(given), nullptr};
  }
}

template <class T>
constexpr parameter_head parameter_of() {
  using element = std::remove_cv_t<std::remove_pointer_t<T>>;
  return {static_cast<std::uint32_t>(layout_of<element>::bytes),
          static_cast<std::uint16_t>(layout_of<element>::alignment), item_kind<T>, dtype_of<element>::value,
          0};
}

template <class T>
CUCTX_DETAIL_INLINE void write_parameter(wire_writer& out, std::uint8_t given_bytes = 0) {
  parameter_head head = parameter_of<T>();
  head.given_bytes = given_bytes;
  if (out.start(item::parameter, {}, sizeof head)) out.bytes(&head, sizeof head);
}

template <class T>
void write_struct(wire_writer& out, std::string_view name, const T& fields);

/// A kernel argument or a field: a `char*` here is never text.
template <class T>
CUCTX_DETAIL_INLINE void write_data(wire_writer& out, std::string_view name, const T& data) {
  if constexpr (std::is_same_v<T, tensor>) {
    tensor_access::write(out, data);
  } else if constexpr (is_adapted<T>) {
    tensor_access::write(out, tensor_traits<T>::describe(name, data));
  } else if constexpr (is_described<T>) {
    write_struct(out, name, data);
  } else {
    out.put(name, number_of(data));
  }
}

struct field_writer {
  wire_writer& out;

  template <class T>
  void operator()(const char* name, const T& field) {
    write_parameter<T>(out);
    // An array travels inside the struct, so its host address means nothing to the kernel.
    if constexpr (std::is_array_v<T>) {
      out.put(name, number{item::opaque, 0});
    } else {
      write_data(out, name, field);
    }
  }
};

template <class T>
void write_struct(wire_writer& out, std::string_view name, const T& fields) {
  out.start(item::struct_begin, name, 0);
  cuctx_describe(cuctx_describe_tag{}, &fields, field_writer{out});
  out.start(item::struct_end, {}, 0);
}

template <class T>
CUCTX_DETAIL_INLINE void write_scope_item(wire_writer& out, std::string_view name, const T& value) {
  constexpr bool is_data = std::is_same_v<T, tensor> || is_adapted<T> || is_described<T>;
  if constexpr (is_named<T>) {
    write_scope_item(out, value.name, value.value);
  } else if constexpr (std::is_same_v<T, kept_text>) {
    value.address != nullptr ? out.put(name, number_of(value.address)) : out.put(name, value.text);
  } else if constexpr (is_text<T> && !std::is_pointer_v<T>) {
    out.put(std::is_same_v<T, formatted> && name.empty() ? "message" : name, text_in(value));
  } else if constexpr (is_data) {
    write_data(out, name, value);
  } else if constexpr (std::is_enum_v<T>) {
    out.put(name, number_of(value));
    if constexpr (is_formatted<T>()) out.put({}, format_short("{}", value), item::label);
  } else if constexpr (is_text<T> || is_formatted<T>()) {
    write_scope_item(out, name, keep_text(value));
  } else {
    static_assert(
        item_kind<std::decay_t<T>> != item::opaque,
        "a cuctx scope holds numbers, enums, pointers, strings, tensors (see cuctx::tensor_traits), "
        "structs (see CUCTX_DESCRIBE) and any type that has a fmt::formatter");
    out.put(name, number_of(value));
  }
}

CUCTX_DETAIL_END
