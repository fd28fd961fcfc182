// Writes JSON that is valid whatever bytes the strings hold.
#pragma once

#include "../base/escape.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// A text, an integer, or JSON as it stands.
struct json_member {
  const char* key;
  word value;
};

inline word as_json(const char* json) {
  word raw(json);
  raw.kind = 'j';
  return raw;
}
inline word truth(bool holds) { return as_json(holds ? "true" : "false"); }
inline word or_null(std::string_view text) { return text.empty() ? as_json("null") : text; }

class json_writer {
 public:
  explicit json_writer(std::size_t expected_bytes) { out_.reserve(expected_bytes); }

  /// Starts a member of the open object; its value comes next.
  json_writer& key(std::string_view name) {
    value(name).out_ += ": ";
    after_value_ = false;
    return *this;
  }
  json_writer& value(const word& given) {
    if (std::exchange(after_value_, true)) out_ += ", ";
    if (given.kind == 't') append_escaped(out_ += '"', given.text, escaping::json);
    given.kind == 't' ? out_.push_back('"') : given.append_to(out_);
    return *this;
  }
  json_writer& put(std::initializer_list<json_member> members) {
    for (const json_member& member : members) key(member.key).value(member.value);
    return *this;
  }
  json_writer& object(std::initializer_list<json_member> first = {}) { return open("{").put(first); }
  json_writer& array(const char* name) { return key(name).open("["); }
  json_writer& end_object() { return close('}'); }
  json_writer& end_array() { return close(']'); }

  json_writer& integers(const char* name, const std::int64_t* numbers, std::size_t count = 3) {
    array(name);
    for (std::size_t i = 0; i < count; ++i) value(numbers[i]);
    return end_array();
  }
  json_writer& strings(const char* name, const std::vector<std::string>& texts) {
    array(name);
    for (const std::string& text : texts) value(text);
    return end_array();
  }
  /// Left out if it is 0.
  json_writer& count(const char* name, const word& number) {
    return number.bits != 0 ? key(name).value(number) : *this;
  }
  /// Left out if it is false.
  json_writer& flag(const char* name, bool holds) { return holds ? key(name).value(truth(true)) : *this; }
  /// Left out if it is empty.
  json_writer& text(const char* name, const std::string& given) {
    return given.empty() ? *this : key(name).value(given);
  }
  std::string take() { return std::move(out_); }

 private:
  json_writer& open(const char* bracket) { return value(as_json(bracket)), after_value_ = false, *this; }
  json_writer& close(char bracket) { return out_ += bracket, after_value_ = true, *this; }

  std::string out_;
  bool after_value_ = false;
};

CUCTX_DETAIL_COLD_END
