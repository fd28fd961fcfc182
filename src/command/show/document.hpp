// A JSON value from a file that nobody vouches for, and reads of it that check the type.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace command {

/// Its text completes "FILE can't be read: ".
struct unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class json_type : std::uint8_t { null, boolean, negative, natural, real, text, list, object };

/// All values in the order of the text, which keeps that of a scope's values. It takes a fraction of the
/// memory and time of a tree.
struct json_document {
  struct node {
    json_type type;
    std::uint32_t end;  ///< The place after its last part.
    std::uint32_t key, key_size;
    std::uint64_t bits;  ///< A number, or where a text starts and its size.
  };

  /// Reads the value at the front of `text`, and removes it from there. `line` is the first line's number.
  void parse(std::string_view& text, std::size_t line);

  std::vector<node> nodes;
  std::string texts;
};

/// A value that is absent or null reads as empty, so that older reports need no cases of their own.
class json_value {
 public:
  explicit json_value(const json_document& document) : document_(&document) {}

  json_value operator[](const char* key) const;
  /// Throws if it is absent or null.
  json_value needed(const char* key) const;

  explicit operator bool() const { return type() != json_type::null; }
  json_type type() const { return is_absent_ ? json_type::null : node().type; }
  std::string_view key() const { return {document_->texts.data() + node().key, node().key_size}; }

  bool flag() const;
  std::string text() const;
  double real() const;
  std::uint64_t natural() const;
  std::int64_t integer(std::int64_t if_absent = 0) const;
  int small_integer(int if_absent = 0) const;
  /// From a text such as "0x7f00".
  std::uint64_t address() const;
  /// The place of its text among `names`; 0 if it is absent.
  std::size_t choice(std::initializer_list<const char*> names) const;

  static constexpr std::size_t most_parts = std::size_t{1} << 20U;
  std::vector<json_value> items(std::size_t most = most_parts) const { return parts(json_type::list, most); }
  std::vector<json_value> members() const { return parts(json_type::object, most_parts); }
  std::vector<std::string> texts() const;

  /// Throws, with the path of the value, such as `blame.launches[0].line`.
  [[noreturn]] void reject(std::string_view problem) const;

 private:
  const json_document::node& node() const { return document_->nodes[place_]; }
  /// False if it is absent or null. Throws if it has another type.
  bool holds(json_type expected, const char* name) const;
  std::vector<json_value> parts(json_type container, std::size_t most) const;
  std::string path() const;

  const json_document* document_;
  std::uint32_t place_ = 0;
  bool is_absent_ = false;
};

}  // namespace command
