// The driver's own slots for the C library's output functions are pointed at functions that listen first.
#include "driver_output.hpp"

#include <cinttypes>
#include <cstdarg>
#include <cuctx/detail/base/platform/redirection.hpp>
#include <cuctx/detail/base/source_text.hpp>

#include "stacks/python_interpreter.hpp"

using namespace cuctx::detail;

namespace {

constexpr std::string_view condition_start = "] Assertion `", condition_end = "` failed.\n";
constexpr std::size_t longest_line = 16384;

std::atomic<const std::string*> first_line{nullptr};
// The driver prints under a lock of its own, but other messages may come from any thread.
std::atomic_flag is_hearing = ATOMIC_FLAG_INIT;
char line[longest_line];
std::size_t line_size = 0;

bool is_wanted(const FILE* stream) { return stream == stderr && first_line == nullptr; }

void hear(std::string_view text) {
  const library::kept_errno kept;
  if (is_hearing.test_and_set()) return;
  for (const char c : text) {
    if (line_size < longest_line) line[line_size++] = c;
    if (c != '\n') continue;
    const std::string_view whole(line, std::exchange(line_size, 0));
    if (first_line == nullptr && contains(whole, condition_start) && ends_with(whole, condition_end))
      attempt([&] { first_line = new std::string(whole); });
  }
  is_hearing.clear();
}

[[gnu::format(printf, 2, 0)]] int heard_vfprintf(FILE* stream, const char* format, va_list values) {
  if (is_wanted(stream)) {
    const library::kept_errno kept;
    va_list again;
    va_copy(again, values);
    char* text = nullptr;
    if (vasprintf(&text, format, again) >= 0) {
      hear(text);
      std::free(text);
    }
    va_end(again);
  }
  return std::vfprintf(stream, format, values);
}

// NOLINTNEXTLINE(cert-dcl50-cpp, modernize-avoid-variadic-functions): it stands in for fprintf.
[[gnu::format(printf, 2, 3)]] int heard_fprintf(FILE* stream, const char* format, ...) {
  va_list values;
  va_start(values, format);
  const int count = heard_vfprintf(stream, format, values);
  va_end(values);
  return count;
}

int heard_fputs(const char* text, FILE* stream) {
  if (is_wanted(stream)) hear(text);
  return std::fputs(text, stream);
}

int heard_fputc(int character, FILE* stream) {
  const auto byte = static_cast<char>(character);
  if (is_wanted(stream)) hear({&byte, 1});
  return std::fputc(character, stream);
}

std::size_t heard_fwrite(const void* items, std::size_t size, std::size_t count, FILE* stream) {
  if (is_wanted(stream)) hear({static_cast<const char*>(items), size * count});
  return std::fwrite(items, size, count, stream);
}

bool read_triple(std::string_view text, std::int64_t (&into)[3]) {
  const char* at = text.data();
  for (std::int64_t& number : into) {
    const auto [end, error] = std::from_chars(at, text.data() + text.size(), number);
    if (error != std::errc() || end == text.data() + text.size()) return false;
    at = end + 1;
  }
  return true;
}

}  // namespace

void library::hear_assertions(void* driver) {
  platform::redirect_import(driver, "fprintf", heard_fprintf);
  platform::redirect_import(driver, "vfprintf", heard_vfprintf);
  platform::redirect_import(driver, "fputs", heard_fputs);
  platform::redirect_import(driver, "fputc", heard_fputc);
  platform::redirect_import(driver, "fwrite", heard_fwrite);
}

/// The line is "FILE:LINE: FUNCTION: block: [0,0,0], thread: [7,0,0] Assertion `CONDITION` failed."
std::optional<cuctx::assertion_info> library::printed_assertion() {
  const std::string* heard = first_line;
  if (heard == nullptr) return {};
  const std::string_view whole = *heard;
  const std::size_t block = whole.find(": block: [");
  const std::string_view where = whole.substr(0, block);
  cuctx::assertion_info failed;
  for (std::size_t colon = 0; failed.line <= 0; ++colon) {
    colon = where.find(':', colon);
    if (colon == std::string_view::npos) return {};
    const auto [end, error] =
        std::from_chars(where.data() + colon + 1, where.data() + where.size(), failed.line);
    const std::string_view rest = where.substr(static_cast<std::size_t>(end - where.data()));
    if (!starts_with(rest, ": ")) failed.line = 0;
    failed.file = where.substr(0, colon);
    failed.function = text_after(rest, ": ");
  }
  const std::string_view rest = whole.substr(where.size());
  if (!read_triple(text_after(rest, "block: ["), failed.block) ||
      !read_triple(text_after(rest, "thread: ["), failed.thread))
    return {};
  failed.condition = text_after(rest, condition_start);
  drop_suffix(failed.condition, condition_end);
  return failed;
}
