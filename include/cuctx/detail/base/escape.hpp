// Keeps users' bytes from breaking JSON or steering a terminal.
#pragma once

#include "strings.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// The length of the well-formed UTF-8 sequence that starts `text`, or 0.
inline std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  // The second byte's range rules out overlong forms, surrogates and code points past U+10FFFF.
  const unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  if (byte(1) < low || byte(1) > high) return 0;
  for (std::size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xc0U) != 0x80) return 0;
  }
  return length;
}

/// Controls, and the invisible characters that end a line or reorder one. Joiners are a part of spelling.
constexpr bool is_steering(unsigned c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x61c || c == 0x200b || c == 0x200e || c == 0x200f ||
         (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x206f) || c == 0xfeff;
}

enum class escaping : std::uint8_t { terminal, json };

/// A byte that isn't UTF-8 becomes the four characters `\xNN`, as does an ASCII control on a terminal.
inline void append_escaped(std::string& out, std::string_view text, escaping style) {
  const bool json = style == escaping::json;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    const char* plain = at;
    while (at != end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\') ++at;
    out.append(plain, static_cast<std::size_t>(at - plain));
    if (at == end) return;
    const std::size_t length = utf8_length({at, static_cast<std::size_t>(end - at)});
    unsigned c = static_cast<unsigned char>(*at) & (length > 1 ? 0x7fU >> length : 0xffU);
    for (std::size_t i = 1; i < length; ++i) c = c << 6U | (static_cast<unsigned char>(at[i]) & 0x3fU);
    if (length == 0 || is_steering(c)) {
      const bool as_byte = length == 0 || (length == 1 && !json);
      char escape[16];
      std::snprintf(escape, sizeof escape, !as_byte ? "\\u%04x" : json ? "\\\\x%02x" : "\\x%02x", c);
      out += escape;
    } else {
      out.append(json && length == 1 ? "\\" : "").append(at, length);
    }
    at += length == 0 ? 1 : length;
  }
}

/// One line of valid UTF-8 that reads as it is stored.
inline std::string printable(std::string_view text) {
  std::string out;
  append_escaped(out, text, escaping::terminal);
  return out;
}

CUCTX_DETAIL_COLD_END
