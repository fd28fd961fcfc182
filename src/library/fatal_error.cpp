#include "fatal_error.hpp"

#include <cuctx/detail/cuda/driver.hpp>
#include <cuctx/detail/record/process.hpp>
#include <cuctx/detail/report/deliver.hpp>

#include "pytorch/explain.hpp"
#include "pytorch/knowledge.hpp"

using namespace cuctx::detail;

namespace {

/// The last one. By the program's end its memory may be free again.
struct {
  std::atomic<double> at{0};
  std::atomic<std::uint64_t> bytes{0}, free{0}, total{0};
} shortage;

std::string_view name_at(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && is_name_character(text[size])) ++size;
  return text.substr(0, size);
}

/// Code 0 if the text names none.
status_view status_named_in(std::string_view text) {
  for (const status_family& family : status_families) {
    const std::string_view name = name_at(text_after(text, family.prefix));
    const std::string names = words("{} ", family.names);
    const std::size_t at = name.empty() ? std::string::npos : names.find(words("={} ", name));
    if (at == std::string::npos) continue;
    std::string_view digits = std::string_view(names).substr(names.rfind(' ', at) + 1);
    return {family.library, take_number(digits), {}, {}};
  }
  return {"cuda", 0, {}, {}};
}

status_view status_of(std::string_view message) {
  for (const library::entry* known : library::entries_of("error")) {
    if (known->admits("message", message)) return status_named_in((*known)["status"]);
  }
  return status_named_in(message);
}

/// A library that finds no memory as it starts may only say that it isn't initialized.
void explain_shortage(cuctx::report& r, std::string_view callee) {
  constexpr double recent_seconds = 30;
  const bool is_recent = shortage.at != 0 && platform::monotonic_seconds() - shortage.at < recent_seconds;
  if (!is_recent || shortage.total == 0 || !(is_out_of_memory(r.status) || ends_with(callee, "Create")))
    return;
  const std::string size = shortage.bytes != 0 ? " of " + byte_size(shortage.bytes) : "";
  const std::string failure = callee.empty()
                                  ? words("An allocation{} failed", size)
                                  : words("{} failed because an allocation{} inside it did", callee, size);
  r.hints = {
      {"out-of-memory", cuctx::confidence::likely,
       words("{}: the GPU had {} free of {}.", failure, byte_size(shortage.free), byte_size(shortage.total)),
       "Use a smaller batch, or free memory first. `nvidia-smi` shows other processes."}};
  r.driver_log.clear();
  library::suit_advice(r);
}

}  // namespace

void library::note_shortage(std::uint64_t bytes) {
  const relaxed_capture relaxed;
  std::size_t free = 0, total = 0;
  driver().cuMemGetInfo(&free, &total);
  shortage.bytes = bytes;
  shortage.free = free;
  shortage.total = total;
  shortage.at = platform::monotonic_seconds();
}

shared_report library::report_fatal_error(std::string_view message, std::string_view file, int line,
                                          std::string_view source) {
  const own_work mine;
  incident i = incident_at(file, line, source, nullptr);
  i.status = status_of(message);
  // A fault would be another process's. And cuctx knows only the CUDA version of its own build.
  if (i.status.code == 0 ||
      (is_from_cuda(i.status.library) &&
       (is_sticky(i.status.code) ||
        is_one_of(i.status.code, {cuda_error::insufficient_driver, cuda_error::needs_newer_driver}))))
    return {};
  shared_report r = investigate(i);
  if (r->sticky) return {};
  explain_shortage(*r, name_at(text_after(message, "when calling `")));
  if (r->hints.empty()) return {};
  deliver(r, on_failure::yield);
  return r;
}
