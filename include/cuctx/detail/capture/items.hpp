// Writes any value, tensor or described struct as items.
#pragma once

#include <string>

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

/// A container whose elements are sure to be on the host. A span's may be on the GPU.
template <class T, class = void>
constexpr bool is_host_list = false;
template <class T>
constexpr bool is_host_list<
    T, std::enable_if_t<std::is_same_v<typename T::allocator_type, std::allocator<typename T::value_type>>>> =
    true;
template <template <class, std::size_t> class Array, class T, std::size_t Size>
constexpr bool
    is_host_list<Array<T, Size>, std::enable_if_t<std::tuple_size<Array<T, Size>>::value == Size>> = true;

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
  } else if constexpr (item_kind<T> == item::pointer) {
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
  using element = std::remove_cv_t<
      std::conditional_t<std::is_array_v<T>, std::remove_extent_t<T>, std::remove_pointer_t<unqualified<T>>>>;
  return {static_cast<std::uint32_t>(layout_of<element>::bytes),
          static_cast<std::uint16_t>(layout_of<element>::alignment), item_kind<T>, dtype_of<element>::value,
          0};
}

template <class T>
CUCTX_DETAIL_INLINE void write_parameter(wire_writer& out, std::uint8_t given_bytes = 0) {
  parameter_head head = parameter_of<T>();
  head.given_bytes = given_bytes;
  write_head(out, head);
}

/// Its size, and its first elements if they are numbers.
template <class Element, class Iterator>
void write_list(wire_writer& out, std::string_view name, [[maybe_unused]] Iterator at, std::size_t size) {
  constexpr item kind = item_kind<Element>;
  const std::size_t shown = kind == item::opaque ? 0 : size < max_listed ? size : max_listed;
  const list_head head{size, kind, static_cast<std::uint8_t>(shown)};
  if (!out.start(item::list, name, sizeof head + 8 * shown)) return;
  out.bytes(&head, sizeof head);
  if constexpr (kind != item::opaque) {
    for (std::size_t i = 0; i < shown; ++i, ++at) {
      const std::uint64_t bits = number_of<Element>(*at).bits;
      out.bytes(&bits, sizeof bits);
    }
  }
}

template <class T>
CUCTX_DETAIL_INLINE void write_opaque(wire_writer& out, std::string_view name,
                                      [[maybe_unused]] const T& data) {
#if defined(__NVCC__) && defined(__CUDACC_EXTENDED_LAMBDA__)
  // On the host, such a closure ends with a pointer to a copy of itself, which no kernel follows.
  constexpr bool has_host_copy = __nv_is_extended_host_device_lambda_closure_type(T);
  constexpr bool is_closure = has_host_copy || __nv_is_extended_device_lambda_closure_type(T);
#else
  constexpr bool has_host_copy = false;
  constexpr bool is_closure = false;
#endif
  constexpr std::size_t bytes = layout_of<T>::bytes;
  if constexpr (bytes < sizeof(void*)) {
    out.put(name, number{item::opaque, is_closure});
  } else {
    const volatile void* value = __builtin_addressof(data);
    out.put_opaque(name, const_cast<const void*>(value), bytes - (has_host_copy ? sizeof(void*) : 0),
                   is_closure);
  }
}

template <bool IsArgument, class T>
void write_struct(wire_writer& out, std::string_view name, const T& fields);

/// A kernel argument or a field: a `char*` here is never text. A scope keeps no struct's addresses.
template <bool IsArgument, class T>
CUCTX_DETAIL_INLINE void write_data(wire_writer& out, std::string_view name, const T& data) {
  // An array travels inside its struct, so its own address means nothing to the kernel.
  using element = std::remove_extent_t<T>;
  if constexpr (std::is_same_v<T, tensor>) {
    tensor_access::write(out, data);
  } else if constexpr (is_adapted<T>) {
    tensor_access::write(out, tensor_traits<T>::describe(name, data));
  } else if constexpr (is_described<T> || components_of<T> != 0) {
    write_struct<IsArgument>(out, name, data);
  } else if constexpr (std::is_array_v<T> && std::is_arithmetic_v<element>) {
    write_list<element>(out, name, &data[0], std::extent_v<T>);
  } else if constexpr (item_kind<T> == item::opaque) {
    IsArgument ? write_opaque(out, name, data) : out.put(name, number{item::opaque, 0});
  } else {
    out.put(name, number_of(data));
  }
}

template <bool IsArgument>
struct field_writer {
  wire_writer& out;

  template <class T>
  CUCTX_DETAIL_INLINE void operator()(const char* name, const T& field) {
    write_parameter<T>(out);
    write_data<IsArgument>(out, name, field);
  }
};

/// Clears the listed fields in a copy of their struct.
struct field_eraser {
  const void* fields;
  unsigned char* copy;
  std::size_t bytes;

  template <class T>
  CUCTX_DETAIL_INLINE void operator()(const char*, const T& field) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(__builtin_addressof(field)) -
                                  reinterpret_cast<std::uintptr_t>(fields);
    // A bit-field comes as a temporary, which lies elsewhere. Padding goes with its word.
    if (offset < bytes) std::memset(copy + offset / 8 * 8, 0, (layout_of<T>::bytes + 7) / 8 * 8);
  }
};

struct field_counter {
  std::size_t& bytes;

  template <class T>
  CUCTX_DETAIL_INLINE void operator()(const char*, const T&) {
    bytes += layout_of<T>::bytes;
  }
};

/// The kernel also gets the fields that a description leaves out.
template <class T>
void write_unlisted(wire_writer& out, const T* fields) {
  std::size_t listed = 0;
  cuctx_describe(cuctx_describe_tag{}, fields, field_counter{listed}, no_derived{});
  if (listed + sizeof(void*) > sizeof(T)) return;
  std::uint64_t words[sizeof(T) / 8 + 2] = {};
  std::memcpy(words, static_cast<const void*>(fields), sizeof(T) / 8 * 8);
  cuctx_describe(cuctx_describe_tag{}, fields,
                 field_eraser{fields, reinterpret_cast<unsigned char*>(words), sizeof(T)}, no_derived{});
  bool any = false;
  for (const std::uint64_t word : words) any |= may_be_address(word);
  if (!any) return;
  write_head(out, {0, 0, item::opaque, dtype::opaque, 0});
  out.put_opaque("(unlisted)", words, sizeof(T), false);
}

template <bool IsArgument, class T>
void write_struct(wire_writer& out, std::string_view name, const T& fields) {
  field_writer<IsArgument> writer{out};
  out.start(item::struct_begin, name, 0);
  if constexpr (is_described<T>) {
    cuctx_describe(cuctx_describe_tag{}, __builtin_addressof(fields), writer, no_derived{});
    if constexpr (IsArgument) write_unlisted(out, __builtin_addressof(fields));
  } else {
    writer("x", fields.x);
    writer("y", fields.y);
    if constexpr (components_of<T> > 2) writer("z", fields.z);
    if constexpr (components_of<T> > 3) writer("w", fields.w);
  }
  out.start(item::struct_end, {}, 0);
}

template <class T>
CUCTX_DETAIL_INLINE void write_scope_item(wire_writer& out, std::string_view name, const T& value) {
  constexpr bool is_data = std::is_same_v<T, tensor> || is_adapted<T> || is_described<T>;
  if constexpr (is_named<T>) {
    write_scope_item(out, value.name, value.value);
  } else if constexpr (std::is_same_v<T, kept_text>) {
    value.address != nullptr ? out.put(name, number_of(value.address)) : out.put(name, value.text);
  } else if constexpr (is_text<T> && item_kind<T> != item::pointer) {
    out.put(std::is_same_v<T, formatted> && name.empty() ? "message" : name, text_in(value));
  } else if constexpr (is_data) {  // NOLINT(bugprone-branch-clone): a formatter comes before components.
    write_data<false>(out, name, value);
  } else if constexpr (std::is_enum_v<T>) {
    out.put(name, number_of(value));
    if constexpr (is_formatted<T>()) out.put({}, format_short("{}", value), item::label);
  } else if constexpr (is_text<T> || is_formatted<T>()) {
    write_scope_item(out, name, keep_text(value));
  } else if constexpr (components_of<T> != 0) {
    write_data<false>(out, name, value);
  } else if constexpr (is_host_list<T>) {
    write_list<typename T::value_type>(out, name, value.begin(), value.size());
  } else {
    static_assert(item_kind<std::decay_t<T>> != item::opaque,
                  "a cuctx scope holds numbers, enums, pointers, strings, standard containers, tensors (see "
                  "cuctx::tensor_traits), "
                  "structs (see CUCTX_DESCRIBE) and any type that has a fmt::formatter");
    out.put(name, number_of(value));
  }
}

CUCTX_DETAIL_END
