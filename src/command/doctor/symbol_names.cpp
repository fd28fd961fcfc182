#include "symbol_names.hpp"

#include <cxxabi.h>

#include <cuctx/detail/base/strings.hpp>

using namespace cuctx::detail;

namespace command {

namespace {

void replace_all(std::string& text, std::string_view part, std::string_view with) {
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + with.size()))
    text.replace(at, part.size(), with);
}

/// Without the arguments.
std::string qualified_name(const std::string& readable) { return readable.substr(0, readable.find('(')); }

/// The last word outside template arguments, which a mangled name holds as it is.
std::string last_word(const std::string& qualified) {
  std::string last;
  int depth = 0;
  for (std::size_t at = 0; at < qualified.size(); ++at) {
    depth += qualified[at] == '<' ? 1 : qualified[at] == '>' ? -1 : 0;
    if (depth != 0 || !is_name_character(qualified[at])) continue;
    if (at != 0 && !is_name_character(qualified[at - 1])) {
      if (last == "operator") return {};
      last.clear();
    }
    last += qualified[at];
  }
  return last == "operator" ? "" : last;
}

}  // namespace

// The same for both of libstdc++'s ABIs.
std::string readable_symbol(std::string_view name) {
  std::string text(name);
  char* demangled =
      starts_with(name, "_Z") ? abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr) : nullptr;
  if (demangled == nullptr) return text;
  text = demangled;
  std::free(demangled);
  replace_all(text, "__cxx11::", "");
  replace_all(text, "[abi:cxx11]", "");
  replace_all(text, " >", ">");
  replace_all(text, "std::basic_string<char, std::char_traits<char>, std::allocator<char>>", "std::string");
  return text;
}

std::optional<twin_symbol> find_twin(const process_image& image, const load_failure& failure) {
  const std::string wanted = readable_symbol(failure.name);
  const std::string qualified = qualified_name(wanted);
  const std::string word = last_word(qualified);
  if (wanted == failure.name || word.empty()) return {};
  std::optional<twin_symbol> twin;
  for (const loaded_file& one : image.files) {
    if (one.path == failure.needed_by) continue;
    for (const std::string_view name :
         one.file->symbols().given_names_with(words("{}{}", word.size(), word))) {
      const std::string given = readable_symbol(name);
      const bool is_new = contains(name, "cxx11");
      if (given == wanted && is_new != contains(failure.name, "cxx11"))
        return twin_symbol{one.path, true, is_new};
      if (!twin && name != failure.name && qualified_name(given) == qualified)
        twin = twin_symbol{one.path, false, is_new};
    }
  }
  return twin;
}

}  // namespace command
