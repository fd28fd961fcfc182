// Lays out labelled lines. All text passes through `printable`, so no value can forge a line.
#pragma once

#include "../base/escape.hpp"

CUCTX_DETAIL_COLD_BEGIN

inline std::string padded(std::string text, std::size_t width) {
  if (text.size() < width) text.resize(width, ' ');
  return text;
}

class page {
 public:
  explicit page(std::string_view headline) : out_(printable(headline)) {}

  /// The label goes in the margin of the next line.
  page& label(const char* text) {
    label_ = text;
    return *this;
  }
  void line(std::string_view text) {
    out_ += paragraph_ ? "\n\n" : "\n";
    out_ += label_;
    out_.append(margin - label_.size(), ' ');
    out_ += printable(text);
    label_ = {};
    paragraph_ = false;
  }
  /// Breaks at spaces, but never inside backquotes: those hold what people paste.
  void prose(std::string_view text) {
    std::size_t start = 0;
    std::size_t space = 0;
    bool quoted = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (text[at] == '`') quoted = !quoted;
      if (text[at] == ' ' && !quoted) space = at;
      if (at - start < width || space <= start) continue;
      line(text.substr(start, space - start));
      start = space + 1;
    }
    line(text.substr(start));
  }
  void paragraph() { paragraph_ = true; }
  std::string take() { return std::move(out_); }

 private:
  static constexpr std::size_t margin = 9;
  static constexpr std::size_t width = 101;

  std::string out_;
  std::string_view label_;
  bool paragraph_ = true;
};

CUCTX_DETAIL_COLD_END
