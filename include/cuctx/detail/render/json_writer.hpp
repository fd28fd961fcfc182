// Writes JSON that is valid whatever bytes the strings hold.
#pragma once

#include "../base/escape.hpp"

CUCTX_DETAIL_COLD_BEGIN

class json_writer {
 public:
  /// Starts a member of the open object; its value comes next.
  json_writer& key(std::string_view name) {
    string(name);
    out_ += ": ";
    after_value_ = false;
    return *this;
  }
  /// Opens an object with `{` or an array with `[`.
  void open(char bracket) {
    raw(std::string_view(&bracket, 1));
    after_value_ = false;
  }
  void close(char bracket) {
    out_ += bracket;
    after_value_ = true;
  }
  void string(std::string_view text) {
    raw("\"");
    append_escaped(out_, text, escaping::json);
    out_ += '"';
  }
  void integer(std::int64_t number) { word(number).append_to(raw({})); }
  void natural(std::uint64_t number) { word(number).append_to(raw({})); }
  void boolean(bool truth) { raw(truth ? "true" : "false"); }
  void null() { raw("null"); }
  void integers(const std::int64_t* numbers, std::size_t count) {
    open('[');
    for (std::size_t i = 0; i < count; ++i) integer(numbers[i]);
    close(']');
  }
  void strings(const std::vector<std::string>& texts) {
    open('[');
    for (const std::string& text : texts) string(text);
    close(']');
  }
  /// A value that is already JSON.
  std::string& raw(std::string_view json) {
    if (after_value_) out_ += ", ";
    after_value_ = true;
    return out_ += json;
  }
  void reserve(std::size_t bytes) { out_.reserve(bytes); }
  std::string take() { return std::move(out_); }

 private:
  std::string out_;
  bool after_value_ = false;
};

CUCTX_DETAIL_COLD_END
