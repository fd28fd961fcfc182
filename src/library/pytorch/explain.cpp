#include "explain.hpp"

#include <algorithm>
#include <cmath>
#include <cuctx/detail/diagnose/hints.hpp>
#include <cuctx/detail/record/kernel_arguments.hpp>
#include <cuctx/detail/render/stack_text.hpp>

#include "../driver_output.hpp"
#include "modules.hpp"
#include "scan.hpp"

using namespace cuctx;
using namespace cuctx::detail;
using namespace library;

namespace {

/// The text of a report shows so many launches in full.
constexpr std::size_t most_named = 3;

template <class T, class Test>
void erase_where(std::vector<T>& all, Test test) {
  all.erase(std::remove_if(all.begin(), all.end(), test), all.end());
}

void drop_steps_with(report& r, std::string_view text) {
  erase_where(r.next_steps, [&](const std::string& step) { return contains(step, text); });
}

int fault_code(const report& r) { return r.sticky ? (r.fault ? *r.fault : r.status).code : 0; }

/// CUDA may give 719 for an assertion. The line belongs to the first fault, whose device this remembers.
bool add_printed_assertion(report& r) {
  static std::atomic<int> device{-2};
  if (r.assertion || !is_one_of(fault_code(r), {cuda_error::assertion, cuda_error::launch_failure}))
    return false;
  std::optional<assertion_info> printed = printed_assertion();
  if (int first = -2; !printed || (!device.compare_exchange_strong(first, r.device) && first != r.device))
    return false;
  r.assertion = std::move(printed);
  r.site.reset();
  erase_where(r.hints, [](const hint& h) { return h.id == "device-assert"; });
  r.hints.insert(r.hints.begin(),
                 {"device-assert", confidence::proven, words("`{}` is false.", r.assertion->condition),
                  "Fix the input that breaks it. `CUCTX_DEVICE_ASSERT(condition, values...)` puts the "
                  "values in this report."});
  drop_steps_with(r, "compute-sanitizer");
  return true;
}

bool has_thread_of(const launch_info& launch, const assertion_info& a) {
  if (launch.kind != launch_kind::kernel || launch.grid[0] == 0) return true;
  for (int axis = 0; axis < 3; ++axis) {
    if (a.block[axis] >= launch.grid[axis] || a.thread[axis] >= launch.block[axis]) return false;
  }
  return true;
}

/// A launch that has no such block or thread isn't the one, unless it launches kernels itself, which
/// PyTorch's don't. If none has, the verdict can't be exact.
void weigh_thread(report& r) {
  std::vector<launch_info>& launches = r.blame.launches;
  const auto fits = [&](const launch_info& launch) { return has_thread_of(launch, *r.assertion); };
  if (std::stable_partition(launches.begin(), launches.end(), fits) != launches.begin())
    return erase_where(launches, [&](const launch_info& l) { return !fits(l) && is_of_framework(l); });
  if (r.blame.verdict != verdict::exact) return;
  r.blame.verdict = verdict::candidates;
  r.blame.launches_since = 0;
  r.is_watched = false;
  r.notes.emplace_back(
      "The launch shown has no such block or thread: the assertion is in another kernel, which it may have "
      "launched.");
}

/// An assertion of PyTorch's that a launch may have failed.
struct failed_check {
  const entry* check = nullptr;
  std::optional<bad_value> bad;
};

failed_check check_failed_by(const launch_info& launch, const std::optional<assertion_info>& printed) {
  failed_check failed;
  if (!is_of_framework(launch) && !starts_with(launch.kernel, "at::native::")) return failed;
  const std::vector<bad_value> found = bad_values_of(launch.order);
  for (const entry* check : entries_of("check")) {
    if (!check->admits("kernel", launch.kernel) || !check->admits("operator", launch.op) ||
        (printed &&
         !(check->admits("assertion", printed->condition) && check->admits("file", printed->file))))
      continue;
    for (const bad_value& bad : found) {
      if ((*bad.plan.source)["check"] == (*check)["name"]) return {check, bad};
    }
    if (failed.check == nullptr) failed.check = check;
  }
  return failed;
}

/// A launch whose input was bad must fail the assertion. It is the one, unless another holds that too.
void rank_by_checks(report& r, bool is_printed) {
  blame_info& blame = r.blame;
  std::vector<launch_info>& launches = blame.launches;
  const auto failed = [&](const launch_info& launch) { return check_failed_by(launch, r.assertion); };
  const auto others = std::stable_partition(launches.begin(), launches.end(),
                                            [&](const launch_info& l) { return failed(l).check != nullptr; });
  std::stable_partition(launches.begin(), others,
                        [&](const launch_info& l) { return failed(l).bad.has_value(); });
  const bool knows_all = r.is_watched && blame.launches_lost == 0 &&
                         std::all_of(launches.begin(), launches.end(),
                                     [](const launch_info& l) { return l.kind == launch_kind::kernel; });
  if (!is_printed || !knows_all || others != launches.begin() + 1 || !failed(launches[0]).bad) return;
  keep_first(launches, 1);
  blame.verdict = verdict::exact;
  blame.replay.reset();
  blame.assumptions = {no_work_beside};
  r.next_steps.clear();
}

named_value value_in(const bad_value& bad) {
  const dtype type = bad.plan.type;
  const auto bits = static_cast<std::uint64_t>(bad.bits);
  if (type != dtype::float16 && type != dtype::bfloat16 && type != dtype::float32 && type != dtype::float64)
    return {"value", named_value::type::integer, bits, 0, {}};
  double real = 0;
  std::memcpy(&real, &bits, sizeof real);
  if (type != dtype::float64) {
    const double exact = real_from(type == dtype::float32 ? bits : bits & 0xffffU, type);
    // So that 1.1f shows as 1.1.
    const std::string digits = decimal(static_cast<float>(exact));
    std::from_chars(digits.data(), digits.data() + digits.size(), real);
  }
  return {"value", named_value::type::real, 0, std::isnan(real) ? NAN : real, {}};
}

named_texts blanks_for(const bad_value& bad, const std::string& op) {
  const scan_plan& p = bad.plan;
  const char* order = p.tensors > 1                                        ? "broadcast, in memory order"
                      : entries_of("flattened")[0]->admits("operator", op) ? "flattened"
                                                                           : "in memory order";
  return {{"value", value_phrase(value_in(bad))},
          {"where", p.has_positions && p.count > 1
                        ? words(" at element {} of {} ({})", bad.position, p.count, order)
                        : ""},
          {"bound", words("{}", p.most + 1)},
          {"first", words("{}", p.least)},
          {"last", words("{}", p.most)},
          {"ignored", words("{}", p.ignored)},
          {"index", p.tensors > 1 ? words("The index for the {} indexed dimension", ordinal(p.tensor + 1))
                                  : "The index"}};
}

/// torch.compile words its check as "index out of bounds: 0 <= tmp4 < 1000".
named_texts blanks_for(const std::optional<assertion_info>& printed,
                       const std::vector<embedding_table>& tables) {
  const std::string bound(printed ? text_after(printed->condition, " < ") : "");
  const bool is_number = !bound.empty() && bound.find_first_not_of("0123456789") == std::string::npos;
  std::vector<std::string> paths;
  for (const embedding_table& table : tables) {
    if (table.rows == bound && paths.size() < 4) paths.push_back(table.path);
  }
  return {{"range", is_number ? words(": the indexed dimension has size {}", bound) : ""},
          {"tables", paths.empty() ? ""
                                   : words(" That is the number of rows of the embedding {}.",
                                           joined(paths, " and "))}};
}

void add_values(const bad_value& bad, std::vector<named_value>& values) {
  const auto add = [&](const char* name, std::uint64_t number) {
    values.push_back({name, named_value::type::integer, number, 0, {}});
  };
  values.push_back(value_in(bad));
  if (bad.plan.has_positions) add("position", bad.position);
  add("count", bad.plan.count);
  if (values.front().kind == named_value::type::integer) add("bound", magnitude(bad.plan.most + 1));
}

/// A closure's layout is known only from the source that it was checked against.
bool is_layout_certain(const bad_value& bad, const std::optional<assertion_info>& printed) {
  const std::string_view source = (*bad.plan.source)["closure_of"];
  return source.empty() || (printed && source == place(printed->file, printed->line));
}

/// The module may have been freed, and another made in its place. A flat weight is a shard of the right one.
void drop_other_module(launch_info& launch, const bad_value& bad) {
  if (!starts_with(launch.op, "embedding") || contains(launch.weight, words("[{},", bad.plan.most + 1)))
    return;
  const bool is_flat = !contains(launch.weight, ",");
  launch.weight.clear();
  if (is_flat) return;
  launch.model.clear();
  launch.module.clear();
}

void add_cause(report& r, const std::vector<embedding_table>& tables) {
  launch_info& launch = r.blame.launches[0];
  const auto [check, bad] = check_failed_by(launch, r.assertion);
  const bool is_exact = r.blame.verdict == verdict::exact;
  if (check == nullptr || (!bad && !r.assertion && (!is_exact || fault_code(r) != cuda_error::assertion)))
    return;
  if (bad) drop_other_module(launch, *bad);
  const std::string innermost =
      lower_case(launch.module.empty() ? launch.model : launch.module.substr(launch.module.rfind('.') + 1));
  for (const entry* e : entries_of("cause")) {
    if ((*e)["check"] != (*check)["name"] || !e->admits("operator", launch.op) ||
        !e->admits("innermost", innermost) ||
        !e->admits("assertion", r.assertion ? r.assertion->condition : "") ||
        !e->admits("value", bad ? value_phrase(value_in(*bad)) : ""))
      continue;
    const named_texts blanks = bad ? blanks_for(*bad, launch.op) : blanks_for(r.assertion, tables);
    const bool is_proven = is_exact && (bad ? is_layout_certain(*bad, r.assertion) &&
                                                  (r.assertion || fault_code(r) == cuda_error::assertion)
                                            : r.assertion.has_value());
    std::string facts = e->filled(bad ? "found" : "cause", blanks);
    if (!is_exact) facts = words("In {}: {}", launch_phrase(launch), facts);
    if (!bad && launch.captured()) facts += " Its value is known only outside a graph.";
    if (bad && r.assertion) add_values(*bad, r.assertion->values);
    // What the rules made of the kernel's raw arguments has no part in it.
    erase_where(r.hints, [](const hint& h) { return h.id != "device-assert" && h.id != "earlier-fault"; });
    for (hint& h : r.hints) h.fix = h.id == "device-assert" ? "" : h.fix;
    r.hints.insert(r.hints.begin(),
                   {std::string((*e)["hint"]), is_proven ? confidence::proven : confidence::likely, facts,
                    e->filled("fix", blanks)});
    std::stable_sort(r.hints.begin(), r.hints.end(),
                     [](const hint& a, const hint& b) { return a.confidence < b.confidence; });
    drop_steps_with(r, "compute-sanitizer");
    return;
  }
}

}  // namespace

void library::explain_for_pytorch(report& r) {
  const bool is_printed = add_printed_assertion(r);
  if (is_printed) weigh_thread(r);
  const bool may_be_check = !r.blame.launches.empty() && (is_printed || !r.assertion) &&
                            is_one_of(fault_code(r), {cuda_error::assertion, cuda_error::launch_failure});
  if (may_be_check && r.blame.verdict == verdict::candidates) rank_by_checks(r, is_printed);
  std::vector<embedding_table> tables;
  const std::size_t named = r.occasion != occasion::state ? std::min(r.blame.launches.size(), most_named) : 0;
  for (std::size_t i = named; i-- > 0;) tables = name_module(r.blame.launches[i]);
  if (may_be_check) add_cause(r, tables);
  suit_advice(r);
}
