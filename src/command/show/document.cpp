#include "document.hpp"

#include <charconv>
#include <climits>
#include <cuctx/detail/base/strings.hpp>

using command::json_value;
using cuctx::detail::shortened;
using cuctx::detail::words;

json_value json_value::operator[](const char* key) const {
  json_value member = *this;
  if (holds(json_type::object, "an object")) {
    const std::string_view wanted = key;
    for (++member.place_; member.place_ < node().end; member.place_ = member.node().end) {
      if (member.key() == wanted) return member;
    }
  }
  member.place_ = place_;
  member.is_absent_ = true;
  return member;
}

json_value json_value::needed(const char* key) const {
  const json_value member = (*this)[key];
  if (!member) reject(words("has no `{}`", key));
  return member;
}

bool json_value::flag() const { return holds(json_type::boolean, "true or false") && node().bits != 0; }

std::string json_value::text() const {
  if (!holds(json_type::text, "a string")) return {};
  return document_->texts.substr(node().bits >> 32U, node().bits & 0xffffffffU);
}

double json_value::real() const {
  double number = 0;
  if (holds(json_type::real, "a number")) std::memcpy(&number, &node().bits, sizeof number);
  return number;
}

std::uint64_t json_value::natural() const {
  return holds(json_type::natural, "an integer of 0 or more") ? node().bits : 0;
}

std::int64_t json_value::integer(std::int64_t if_absent) const {
  if (type() != json_type::negative && !holds(json_type::natural, "an integer")) return if_absent;
  if (type() == json_type::natural && node().bits > INT64_MAX) reject("is out of range");
  return static_cast<std::int64_t>(node().bits);
}

int json_value::small_integer(int if_absent) const {
  const std::int64_t number = integer(if_absent);
  if (number < INT_MIN || number > INT_MAX) reject("is out of range");
  return static_cast<int>(number);
}

std::uint64_t json_value::address() const {
  if (!*this) return 0;
  const std::string digits = text();
  const char* end = digits.data() + digits.size();
  std::uint64_t number = 0;
  if (digits.size() < 3 || digits.size() > 18 || !cuctx::detail::starts_with(digits, "0x") ||
      std::from_chars(digits.data() + 2, end, number, 16).ptr != end)
    reject("is not an address");
  return number;
}

std::size_t json_value::choice(std::initializer_list<const char*> names) const {
  if (!*this) return 0;
  const std::string name = text();
  for (const char* const& known : names) {
    if (name == known) return static_cast<std::size_t>(&known - names.begin());
  }
  reject(words("is \"{}\", which this version of cuctx doesn't know", shortened(name, 40)));
}

std::vector<std::string> json_value::texts() const {
  std::vector<std::string> all;
  for (const json_value& item : items()) all.push_back(item.text());
  return all;
}

void json_value::reject(std::string_view problem) const {
  throw unreadable(place_ == 0 ? words("it {}", problem) : words("`{}` {}", path(), problem));
}

bool json_value::holds(json_type expected, const char* name) const {
  if (*this && type() != expected) reject(words("is not {}", name));
  return type() == expected;
}

std::vector<json_value> json_value::parts(json_type container, std::size_t most) const {
  std::vector<json_value> all;
  if (!holds(container, container == json_type::list ? "a list" : "an object")) return all;
  json_value part = *this;
  for (++part.place_; part.place_ < node().end; part.place_ = part.node().end) {
    if (all.size() == most) reject(words("has more than {} parts", most));
    all.push_back(part);
  }
  return all;
}

std::string json_value::path() const {
  std::string path;
  for (json_value at(*document_); at.place_ != place_;) {
    const bool is_list = at.type() == json_type::list;
    std::size_t index = 0;
    for (++at.place_; at.node().end <= place_; at.place_ = at.node().end) ++index;
    path += is_list ? words("[{}]", index) : (path.empty() ? "" : ".") + shortened(std::string(at.key()), 40);
  }
  return path;
}
