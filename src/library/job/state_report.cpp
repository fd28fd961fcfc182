#include "state_report.hpp"

#include <cuctx/detail/collect/decode.hpp>
#include <cuctx/detail/collect/snapshot.hpp>
#include <cuctx/detail/report/pipeline.hpp>

#include "../pytorch/modules.hpp"
#include "../stacks/keeper.hpp"
#include "../stacks/kept.hpp"

using namespace cuctx::detail;

namespace {

class history_witness final : public witness {
 public:
  shared_report observe(inquiry& q) override {
    q.occasion = cuctx::occasion::state;
    q.asked.is_fault = false;
    q.status = name_status("cuda", 0);
    q.noticed.is_macro = false;
    observe_history(this_history(), all_devices, q.seen, records_, q.asked.is_fault);
    q.seen.is_bypassed = this_process().is_bypassed;
    return {};
  }

  void describe(const observed_launch& launch, cuctx::launch_info& into) override {
    decoder_.decode(head_of(launch, records_), payload_of(launch, records_), into);
  }

  void probe(inquiry&) override {}
  shared_report conclude(const shared_report&) override { return {}; }

 private:
  decoder decoder_;
  std::string records_;
};

}  // namespace

cuctx::report library::state_report(const std::vector<cuctx::named_value>& process, const char* left_for) {
  const own_work mine;
  const std::string time = utc_phrase(wall_microseconds());
  history_witness source;
  shared_report made;
  {
    // A framework's symbols take longer to read than a launcher waits, and memory that a healthy rank needs.
    const raised_flag now(describes_only_python());
    made = run_pipeline(source);
  }
  forget_modules();
  cuctx::report r = std::move(*made);
  r.is_watched = !this_process().is_bypassed;
  r.environment = process;
  for (cuctx::named_value& value : r.environment) {
    if (value.name == "time") value.text = time;
  }
  add_text(r.environment, "left_for", left_for);
  return r;
}

void library::add_standing(const python_stack& stack, cuctx::report& r) {
  if (stack.count == 0) return;
  const python_path path{{stack.places, stack.places + stack.count}, stack.cut != 0, false};
  stack_parts parts{};
  parts.python = &path;
  cuctx::launch_info described;
  describe_stack(parts, 0, described);
  r.noticed.file = described.file;
  r.noticed.line = described.line;
  r.noticed.stack = std::move(described.stack);
}
