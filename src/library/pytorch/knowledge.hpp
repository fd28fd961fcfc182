// The sections of python/pytorch.ini.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace library {

using named_texts = std::vector<std::pair<std::string, std::string>>;

struct entry {
  std::string kind;
  named_texts values;

  /// Empty if there is no such key.
  std::string_view operator[](std::string_view key) const;

  /// Whether `text` fits one of the key's patterns, or the key is absent.
  bool admits(std::string_view key, std::string_view text) const;

  /// The key's text, with each `{name}` replaced. What is put in is not read again.
  std::string filled(std::string_view key, const named_texts& blanks) const;
};

/// In the order of the file. They last as long as the process.
std::vector<const entry*> entries_of(std::string_view kind);

/// "scatter_", from "scatter__value".
std::string operator_of_overload(std::string name);

}  // namespace library
