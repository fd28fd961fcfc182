// The one file that includes the JSON library, whose header is slow to compile.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <istream>
#include <nlohmann/json.hpp>

#include "document.hpp"

using command::json_document;
using command::json_type;
using command::unreadable;

namespace {

// A report is 11 deep. One with 4096 candidates and their stacks has about 2 million values.
constexpr std::size_t most_depth = 64;
constexpr std::size_t most_values = 4'000'000;

/// Through a stream the parser tells where a value has ended.
struct text_buffer : std::streambuf {
  explicit text_buffer(std::string_view text) {
    char* begin = const_cast<char*>(text.data());
    setg(begin, begin, begin + text.size());
  }
  std::size_t used() const { return static_cast<std::size_t>(gptr() - eback()); }
};

class builder {
 public:
  explicit builder(json_document& into) : into_(into) {}

  bool null() { return add(json_type::null, 0); }
  bool boolean(bool value) { return add(json_type::boolean, value ? 1 : 0); }
  /// The parser calls this only after a minus sign, which an integer's zero never has.
  bool number_integer(std::int64_t value) {
    return value == 0 ? number_float(-0.0, {}) : add(json_type::negative, static_cast<std::uint64_t>(value));
  }
  bool number_unsigned(std::uint64_t value) { return add(json_type::natural, value); }
  bool number_float(double value, const std::string&) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return add(json_type::real, bits);
  }
  bool string(std::string& text) {
    return add(json_type::text, std::uint64_t{keep(text)} << 32U | text.size());
  }
  bool binary(nlohmann::json::binary_t&) { return false; }
  bool key(std::string& text) {
    key_ = keep(text);
    key_size_ = static_cast<std::uint32_t>(text.size());
    return true;
  }
  bool start_object(std::size_t) { return open(json_type::object); }
  bool start_array(std::size_t) { return open(json_type::list); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool parse_error(std::size_t position, const std::string&, const nlohmann::json::exception&) {
    error_position = position;
    return false;
  }

  std::size_t error_position = 0;  ///< From 1.

 private:
  std::uint32_t size() const { return static_cast<std::uint32_t>(into_.nodes.size()); }
  std::uint32_t keep(const std::string& text) {
    const auto start = static_cast<std::uint32_t>(into_.texts.size());
    into_.texts += text;
    return start;
  }
  bool add(json_type type, std::uint64_t bits) {
    if (size() == most_values) throw unreadable("it is too large: a report may hold 4 million values");
    into_.nodes.push_back({type, size() + 1, key_, std::exchange(key_size_, 0), bits});
    return true;
  }
  bool open(json_type type) {
    if (open_.size() == most_depth)
      throw unreadable(fmt::format("it is too deep: a report may nest {} levels", most_depth));
    open_.push_back(size());
    return add(type, 0);
  }
  bool close() {
    into_.nodes[open_.back()].end = size();
    open_.pop_back();
    return true;
  }

  json_document& into_;
  std::vector<std::uint32_t> open_;
  std::uint32_t key_ = 0;
  std::uint32_t key_size_ = 0;
};

}  // namespace

void json_document::parse(std::string_view& text, std::size_t line) {
  nodes.clear();
  texts.clear();
  text_buffer buffer(text);
  std::istream stream(&buffer);
  builder made(*this);
  if (nlohmann::json::sax_parse(stream, &made, nlohmann::json::input_format_t::json, false))
    return text.remove_prefix(buffer.used());
  if (nodes.empty())
    throw unreadable(line == 1 ? "it is not JSON in UTF-8" : fmt::format("line {} is not JSON", line));
  const std::string_view before = text.substr(0, made.error_position - 1);
  // A text that was cut may have got a line end since.
  if (text.find_first_not_of("\r\n", before.size()) == std::string_view::npos)
    throw unreadable("it is cut short: its JSON doesn't end");
  throw unreadable(
      fmt::format("its JSON is broken at line {}, column {}",
                  line + static_cast<std::size_t>(std::count(before.begin(), before.end(), '\n')),
                  before.size() - before.rfind('\n')));
}
