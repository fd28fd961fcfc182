#include <cuctx/detail/base/platform.hpp>
#include <cuctx/detail/render/stack_text.hpp>

#include "explain.hpp"
#include "knowledge.hpp"

using namespace cuctx;
using namespace cuctx::detail;
using namespace library;

namespace {

bool is_pytorch_loaded() {
  const platform::uncancelled whole;
  platform::mappings all;
  for (platform::mapping m{}; all.next(m);) {
    if (contains(m.path, "/libtorch_python.so")) return true;
  }
  return false;
}

/// The package through which the program made the launch or the call. None if a kernel of its own may be at
/// fault.
std::string library_behind(const report& r) {
  if (r.blame.launches.empty()) return !r.noticed.is_macro && is_pytorch_loaded() ? "torch" : "";
  for (const launch_info& other : r.blame.launches) {
    if (!is_of_framework(other) && !other.stack.empty() && other.stack[0].library.empty()) return "";
  }
  const launch_info& launch = r.blame.launches[0];
  if (is_of_framework(launch)) return "torch";
  // With no operator, a frame of PyTorch's is the caller of an extension.
  return launch.stack.empty() || launch.stack[0].library == "torch" ? "" : launch.stack[0].library;
}

/// The number that follows `lead` in a hint's evidence.
std::string number_after(std::string_view evidence, std::string_view lead) {
  const std::string_view rest = text_after(evidence, lead);
  return std::string(rest.substr(0, rest.find_first_not_of("0123456789")));
}

/// The reader can't build a library's kernel anew.
std::string rerun_in_place_of(std::string_view step, const report& r, std::string_view sanitizer) {
  if (r.site && (!r.site->access || r.site->access->address)) return {};
  if (contains(step, "dump"))
    return words(" For the thread and the address, {}", text_after(step, "-lineinfo and "));
  return words(" For the thread and the address, run `{} {} ...`.", sanitizer,
               shell_word(platform::program_name()));
}

}  // namespace

void library::suit_advice(report& r) {
  if (r.hints.empty() && r.next_steps.empty()) return;
  const std::string library = library_behind(r);
  if (library.empty()) return;
  const std::string op = r.blame.launches.empty() ? "" : r.blame.launches[0].op;
  for (hint& h : r.hints) {
    for (const entry* e : entries_of("fix")) {
      if (h.fix.empty() || !e->admits("hint", h.id) || !e->admits("library", library) ||
          !e->admits("operator", op) || !e->admits("evidence", h.evidence))
        continue;
      h.fix = e->filled("fix", {{"size", number_after(h.evidence, " is ")},
                                {"limit", number_after(h.evidence, "limit is ")}});
      break;
    }
  }
  for (std::string& step : r.next_steps) {
    for (const entry* e : entries_of("next")) {
      if ((contains(step, "-lineinfo") || contains(step, "compute-sanitizer")) &&
          e->admits("library", library))
        step = e->filled("step", {{"rerun", rerun_in_place_of(step, r, (*e)["sanitizer"])}});
    }
  }
}
