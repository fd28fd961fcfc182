// The compact form in which scopes and arguments are copied. collect/decode.hpp reads it back.
//
// A record's payload is a run of sections, and a reader skips those that it doesn't know. Most hold items.
// An item is its kind, the length and bytes of its name, and a payload that the kind decides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "../base/kinds.hpp"
#include "numbers.hpp"

CUCTX_DETAIL_TYPES_BEGIN

constexpr std::size_t max_name_bytes = 63;
constexpr std::size_t max_scope_name_bytes = 127;
constexpr std::size_t max_text_bytes = 255;
constexpr std::size_t max_rank = 8;
constexpr std::size_t max_ignored = 4;
constexpr std::size_t max_listed = 8;
constexpr std::size_t max_inner_addresses = 64;
constexpr std::size_t max_scope_bytes = 1000;
constexpr std::size_t max_argument_bytes = 2560;
constexpr std::size_t max_record_bytes = 4096;

enum class section : std::uint16_t {
  arguments,   // items
  scope,       // a scope_head and items, of which the first is the name; the innermost scope comes first
  scopes_cut,  // nothing: `cut` outer scopes had no room
  stack,       // the rest of a kept_stack
};

struct section_head {
  section kind;
  std::uint16_t bytes;  // With this head.
  std::uint32_t cut;    // Items that had no room.
};

struct tensor_head {
  enum flag : std::uint8_t {
    strided = 1,
    contiguous = 2,
    finite = 4,
    indices = 8,
    from_framework = 16,
    declared = 32,
    detailed = 64,  // Its index_details come last.
  };

  const void* data;
  std::int64_t indices_below;
  std::uint32_t element_bytes;
  std::uint32_t alignment;
  std::int32_t rank;
  std::int16_t device;
  dtype type;
  std::uint8_t flags;
};

struct index_details {
  std::int64_t low;
  std::uint64_t ignored_count;
  std::int64_t ignored[max_ignored];
};

struct list_head {
  std::uint64_t size;
  item kind;
  std::uint8_t shown;
};

/// What became of the declared tensors among some items.
enum declared_tensors : std::uint8_t { some_written = 1, some_cut = 2 };

struct parameter_head {
  std::uint32_t bytes;
  std::uint16_t alignment;
  item kind;
  dtype element;
  std::uint8_t given_bytes;  // The size of the caller's own number, or 0.
};

/// Where g++ knows only a bound of the size, it copies with `rep movs`, which takes far longer than a call.
CUCTX_DETAIL_INLINE void copy_bytes(void* to, const void* from, std::size_t count) {
#if defined(__GNUC__) && defined(__x86_64__) && !defined(__clang__)
  if (!__builtin_constant_p(count)) __asm__("" : "+r"(count));
#endif
  std::memcpy(to, from, count);
}

/// Fills at most `room` bytes with the start of `text`, an ellipsis, and its last `tail` bytes. It cuts
/// between characters.
CUCTX_DETAIL_RARE inline std::size_t copy_ends(char* to, std::size_t room, std::string_view text,
                                               std::size_t tail) {
  std::size_t head = room - 3 - tail;
  for (int step = 0; step < 3 && (text[head] & 0xc0) == 0x80; ++step) --head;
  for (int step = 0; step < 3 && tail > 0 && (text[text.size() - tail] & 0xc0) == 0x80; ++step) --tail;
  std::memcpy(to, text.data(), head);
  std::memcpy(to + head, "\xe2\x80\xa6", 3);  // NOLINT(bugprone-not-null-terminated-result)
  std::memcpy(to + head + 3, text.data() + text.size() - tail, tail);
  return head + 3 + tail;
}

/// Copies at most `room` bytes. A value loses its end, and a name its middle: a path's end says the most.
CUCTX_DETAIL_INLINE std::size_t copy_or_cut(char* to, std::size_t room, std::string_view text, bool is_name) {
  if (CUCTX_DETAIL_UNLIKELY(text.size() > room)) return copy_ends(to, room, text, is_name ? room / 2 : 0);
  if (!text.empty()) copy_bytes(to, text.data(), text.size());
  return text.size();
}

/// A name or a text as an argument: anything that a string_view takes, and null.
struct label : std::string_view {
  constexpr label() = default;
  constexpr label(const char* text) : std::string_view(text != nullptr ? text : "(null)") {}
  template <class Text, std::enable_if_t<std::is_class_v<Text>, int> = 0,
            class = decltype(std::string_view(std::declval<const Text&>()))>
  constexpr label(const Text& text) : std::string_view(text) {}
};

template <std::size_t Capacity>
class short_text {
 public:
  CUCTX_DETAIL_INLINE short_text(label text)
      : size_(static_cast<std::uint8_t>(copy_or_cut(bytes_, Capacity, text, Capacity == max_name_bytes))) {}
  operator std::string_view() const { return {bytes_, size_}; }

 private:
  char bytes_[Capacity];
  std::uint8_t size_;
};

constexpr bool may_be_address(std::uint64_t word) { return word >> 32U != 0 && word >> 48U == 0; }

/// Appends items to a buffer. From the first one that doesn't fit, it only counts them.
class wire_writer {
 public:
  wire_writer(char* buffer, std::size_t capacity) : begin_(buffer), at_(buffer), room_(capacity) {}

  /// Starts an item, if there is room for it and `payload_bytes` more.
  CUCTX_DETAIL_INLINE bool start(item kind, std::string_view name, std::size_t payload_bytes,
                                 std::size_t name_room = max_name_bytes) {
    const std::size_t name_bytes = name.size() < name_room ? name.size() : name_room;
    if (CUCTX_DETAIL_UNLIKELY(size() + 2 + name_bytes + payload_bytes > room_)) {
      room_ = 0;
      if (kind < item::parameter) ++cut_;
      return false;
    }
    const std::size_t copied = copy_or_cut(at_ + 2, name_room, name, true);
    at_[0] = static_cast<char>(kind);
    at_[1] = static_cast<char>(copied);
    at_ += 2 + copied;
    return true;
  }

  CUCTX_DETAIL_INLINE void start_scope(std::string_view name) {
    start(item::struct_begin, name, 0, max_scope_name_bytes);
  }

  CUCTX_DETAIL_INLINE void bytes(const void* from, std::size_t count) {
    std::memcpy(at_, from, count);
    at_ += count;
  }

  CUCTX_DETAIL_INLINE void put(std::string_view name, number value) {
    if (start(value.kind, name, sizeof value.bits)) bytes(&value.bits, sizeof value.bits);
  }

  CUCTX_DETAIL_INLINE void put(std::string_view name, std::string_view text, item kind = item::text) {
    if (!start(kind, name, 1 + (text.size() < max_text_bytes ? text.size() : max_text_bytes))) return;
    const std::size_t copied = copy_or_cut(at_ + 1, max_text_bytes, text, false);
    at_[0] = static_cast<char>(copied);
    at_ += 1 + copied;
  }

  /// A value of a type that cuctx can't look into, with those of its words that may be addresses. They never
  /// take the last of the room, which later items need more.
  void put_opaque(std::string_view name, const void* value, std::size_t value_bytes, bool is_closure) {
    put(name, number{item::opaque, is_closure ? 1U : 0U});
    std::size_t count = 0;
    for (std::uint64_t offset = 0; offset + 8 <= value_bytes; offset += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(value) + offset, 8);
      if (!may_be_address(word)) continue;
      if (count++ == max_inner_addresses || size() + 512 > room_) return put({}, number{item::address, 0});
      put({}, number{item::address, offset << 48U | word});
    }
  }

  CUCTX_DETAIL_INLINE void note(declared_tensors fate) { declarations_ |= fate; }

  std::uint8_t declarations() const { return declarations_; }
  const char* data() const { return begin_; }
  std::size_t size() const { return static_cast<std::size_t>(at_ - begin_); }
  std::uint16_t cut() const { return cut_; }

 private:
  char* begin_;
  char* at_;
  std::size_t room_;
  std::uint16_t cut_ = 0;
  std::uint8_t declarations_ = 0;
};

/// It describes the next item.
CUCTX_DETAIL_INLINE void write_head(wire_writer& out, const parameter_head& head) {
  if (out.start(item::parameter, {}, sizeof head)) out.bytes(&head, sizeof head);
}

CUCTX_DETAIL_TYPES_END
