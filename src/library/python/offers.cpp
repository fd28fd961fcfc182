#include "offers.hpp"

#include <algorithm>
#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/render/text.hpp>

#include "../held_text.hpp"
#include "../stacks/keeper.hpp"
#include "calls.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

/// The same for cudaErrorInvalidValue and CUDA_ERROR_INVALID_VALUE.
std::string spelling(std::string_view text) { return joined(split(lower_case(text), '_'), ""); }

struct open_refusal {
  const offer* made;
  double due;
  void* thread;  ///< Null for one that works for others, whose errors they raise.
  std::string place;
  cuctx::status_info status;

  /// A launch that nobody checks fails a later call, on any line.
  bool explains(std::string_view message, std::string_view places) const {
    if (thread != nullptr && thread != py().interpreter->this_thread()) return false;
    // The runtime may rename the driver's error.
    return contains(places, place) || contains(message, status.message) ||
           contains(spelling(message), spelling(status.name)) ||
           (status.code == cudaErrorInvalidValue && contains(message, "invalid configuration"));
  }
};

/// One that never becomes an exception may have gone unchecked. The first of those is printed.
struct open_refusals {
  platform::mutex lock;
  std::vector<open_refusal> all;  ///< Oldest first.
  bool has_expired = false;

  void drop_expired() {
    for (; !all.empty() && all[0].due <= platform::monotonic_seconds(); has_expired = true)
      all.erase(all.begin());
  }

  void hold_oldest() const {
    if (has_expired) return;
    if (all.empty()) return static_cast<void>(release_text(held::unraised));
    hold_text(held::unraised, all[0].made->text, all[0].due);
  }
};

std::atomic<const offer*> fault{nullptr};
/// Never destroyed: it is used at exit.
open_refusals* refusals = new open_refusals;
[[maybe_unused]] const int forgotten_in_child = pthread_atfork(nullptr, nullptr, [] {
  fault = nullptr;
  new (refusals) open_refusals;
});

std::string place_of(const cuctx::report& r) {
  if (r.blame.launches.empty()) return words("\n{}:{}\n", r.noticed.file, r.noticed.line);
  const cuctx::launch_info& launch = r.blame.launches[0];
  for (const cuctx::frame_info& frame : launch.stack) {
    if (frame.is_python && !frame.folded) return words("\n{}:{}\n", frame.file, frame.line);
  }
  return words("\n{}:{}\n", launch.file, launch.line);
}

}  // namespace

void library::offer_to_exceptions(const shared_report& r) {
  const auto* made = new offer{r->sticky, r->text(), brief_of(*r), r->json()};
  if (r->sticky) {
    hold_text(held::fault, made->text);
    fault = made;
    return;
  }
  void* thread = is_autograd_thread() ? nullptr : py().interpreter->this_thread();
  const locked guard(refusals->lock);
  refusals->drop_expired();
  refusals->all.push_back({made, end_of_grace(), thread, place_of(*r), r->status});
  refusals->hold_oldest();
}

bool library::has_offer() {
  if (has_fault_offer()) return true;
  const locked guard(refusals->lock);
  refusals->drop_expired();
  return !refusals->all.empty();
}

bool library::has_fault_offer() { return fault != nullptr; }

const offer* library::claim_offer(std::string_view message, std::string_view places) {
  if (has_fault_offer() || contains(message, "out of memory")) return fault;
  const locked guard(refusals->lock);
  refusals->drop_expired();
  std::vector<open_refusal>& all = refusals->all;
  const auto fitting = std::stable_partition(
      all.begin(), all.end(), [&](const open_refusal& one) { return !one.explains(message, places); });
  if (fitting == all.end()) return nullptr;
  const offer* newest = all.back().made;
  all.erase(fitting, all.end());
  refusals->hold_oldest();
  return newest;
}

std::string library::brief_of(const cuctx::report& r) {
  const bool is_known = r.blame.verdict == cuctx::verdict::exact;
  page out(words("cuctx: this follows from the GPU's fault{}",
                 is_known ? " in " + launch_line(r.blame.launches[0], false) : ""));
  for (const cuctx::hint& h : r.hints) {
    if (h.fix.empty() || h.confidence == cuctx::confidence::possible) continue;
    out.label(h.confidence == cuctx::confidence::proven ? "because" : "likely").prose(h.evidence);
    out.label("to fix").prose(h.fix);
    break;
  }
  return out.take();
}
