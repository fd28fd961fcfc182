// The formatter of rules and renderers. It stands in for fmt::format, whose engine would add more than 4 s to
// each file of a header-only build, or a library to its link line.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>

#include "config.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline void append_digits(std::string& out, std::uint64_t number, unsigned base) {
  char digits[20];
  std::size_t at = sizeof digits;
  for (; at == sizeof digits || number != 0; number /= base) digits[--at] = "0123456789abcdef"[number % base];
  out.append(digits + at, sizeof digits - at);
}

/// One argument of `words`: a text or an integer.
struct word {
  word(const char* given) : text(given) {}
  word(std::string_view given) : text(given) {}
  word(const std::string& given) : text(given) {}
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  word(T number) : bits(static_cast<std::uint64_t>(number)), kind(std::is_signed_v<T> ? 'i' : 'u') {}

  void append_to(std::string& out) const {
    const bool negative = kind == 'i' && bits >> 63U != 0;
    out += negative ? "-" : text;
    if (kind == 'i' || kind == 'u') append_digits(out, negative ? 0 - bits : bits, 10);
  }

  std::string_view text;
  std::uint64_t bits = 0;
  char kind = 't';
};

/// A literal with `Count` times `{}`. In C++20 another count doesn't compile.
template <int Count>
struct pattern {
#if defined(__cpp_consteval) && !defined(__CUDACC__)
  consteval pattern(const char* literal) : text(literal) {
    int count = 0;
    for (const char* at = literal; *at != '\0'; ++at) count += at[0] == '{' && at[1] == '}' ? 1 : 0;
    if (count != Count) std::puts("this pattern takes another number of arguments");
  }
#else
  CUCTX_DETAIL_INLINE pattern(const char* literal) : text(literal) {}
#endif
  const char* text;
};

/// A wrong count shows in the text, which a report must survive.
inline std::string fill_in(std::string_view text, std::initializer_list<word> parts) {
  std::string out;
  bool agrees = true;
  for (const word& part : parts) {
    const std::size_t at = text.find("{}");
    agrees = at != std::string_view::npos;
    out += text.substr(0, at);
    part.append_to(out);
    text.remove_prefix(agrees ? at + 2 : text.size());
  }
  out += text;
  if (!agrees || text.find("{}") != std::string_view::npos) out += " (wrong argument count)";
  return out;
}

// Replaces each `{}`. Text from users goes in the arguments. Overloads compile faster than a template.
inline std::string words(pattern<1> p, const word& a) { return fill_in(p.text, {a}); }
inline std::string words(pattern<2> p, const word& a, const word& b) { return fill_in(p.text, {a, b}); }
inline std::string words(pattern<3> p, const word& a, const word& b, const word& c) {
  return fill_in(p.text, {a, b, c});
}
inline std::string words(pattern<4> p, const word& a, const word& b, const word& c, const word& d) {
  return fill_in(p.text, {a, b, c, d});
}
inline std::string words(pattern<5> p, const word& a, const word& b, const word& c, const word& d,
                         const word& e) {
  return fill_in(p.text, {a, b, c, d, e});
}
inline std::string words(pattern<6> p, const word& a, const word& b, const word& c, const word& d,
                         const word& e, const word& f) {
  return fill_in(p.text, {a, b, c, d, e, f});
}
inline std::string words(pattern<7> p, const word& a, const word& b, const word& c, const word& d,
                         const word& e, const word& f, const word& g) {
  return fill_in(p.text, {a, b, c, d, e, f, g});
}

/// The fewest digits that read back as `number`, in any locale.
template <class Real>
std::string decimal(Real number) {
  char digits[40] = {};
#if defined(__cpp_lib_to_chars)
  std::to_chars(digits, digits + sizeof digits - 1, number);
#else
  std::snprintf(digits, sizeof digits, "%.17g", static_cast<double>(number));
#endif
  return digits;
}

inline std::string hex(std::uint64_t number) {
  std::string out = "0x";
  append_digits(out, number, 16);
  return out;
}

/// "256 B", "1.50 GiB".
inline std::string byte_size(std::uint64_t bytes) {
  if (bytes < 1024) return words("{} B", bytes);
  const char* unit = "KMGTPE";
  auto amount = static_cast<double>(bytes) / 1024;
  for (std::uint64_t rest = bytes / 1024; rest >= 1024; rest /= 1024, ++unit) amount /= 1024;
  const auto cents = (static_cast<int>(amount * 200) + 1) / 2;
  return words("{}.{}{} {}iB", cents / 100, cents / 10 % 10, cents % 10, std::string_view(unit, 1));
}

/// "1 launch", "2 launches".
inline std::string counted(std::uint64_t count, const char* one, const char* many) {
  return words("{} {}", count, count == 1 ? one : many);
}

inline std::string joined(const std::int64_t* numbers, std::size_t count, const char* separator) {
  std::string out;
  for (std::size_t i = 0; i < count; ++i) word(numbers[i]).append_to(out += i != 0 ? separator : "");
  return out;
}

CUCTX_DETAIL_COLD_END
