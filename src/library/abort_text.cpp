#include "abort_text.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace {

/// Whoever takes it out owns it.
std::atomic<const std::string*> waiting{nullptr};
struct sigaction earlier;

void print_and_pass_on(int number) {
  if (const std::string* text = waiting.exchange(nullptr)) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text->data(), text->size());
  }
  sigaction(number, &earlier, nullptr);
  static_cast<void>(std::raise(number));
}

}  // namespace

void library::print_at_abort(const std::string& text) {
  const std::string* replaced = waiting.exchange(text.empty() ? nullptr : new std::string(text));
  const bool was_wanted = replaced != nullptr;
  delete replaced;
  struct sigaction now{};
  sigaction(SIGABRT, nullptr, &now);
  const bool is_set = now.sa_handler == print_and_pass_on;
  // A handler that the program has set since then may pass the signal back to this one.
  static bool is_covered = false;
  is_covered = !is_set && (is_covered || was_wanted);
  if (is_set && text.empty()) sigaction(SIGABRT, &earlier, nullptr);
  // Children inherit that a signal is ignored, but no handler.
  if (is_set || is_covered || text.empty() || now.sa_handler == SIG_IGN) return;
  struct sigaction own{};
  own.sa_handler = print_and_pass_on;
  sigaction(SIGABRT, &own, &earlier);
}
