// The one way from an occasion to its report: observe, judge, probe, explain. deliver.hpp does the rest.
// Each stage may fail without costing the others.
#pragma once

#include "../diagnose/mark_rules.hpp"
#include "../diagnose/next_steps.hpp"
#include "../diagnose/refusal.hpp"
#include "../diagnose/verdict.hpp"
#include "deliver.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Answers the pipeline's questions: the live process, or in tests a saved inquiry.
struct witness : describer {
  /// The status, the call and the history. Returns the report of the same fault, if there has been one.
  virtual shared_report observe(inquiry& q) = 0;
  /// The device, the machine, and the memory of the launches in the blame.
  virtual void probe(inquiry& q) = 0;
  /// Revises the hints by what the driver's dump says.
  virtual void weigh_site(inquiry&, report&) {}
  /// Adds the environment, and remembers the report. Returns the one of the same fault that another thread
  /// finished first, if any.
  virtual shared_report conclude(const shared_report& r) = 0;
};

/// The report of an earlier fault, as a later call gives it.
inline shared_report repeat_fault(const report& first, evidence& e) {
  const shared_report again(first);
  const status_info& fault = first.fault ? *first.fault : first.status;
  e.fault.reset();
  if (is_from_cuda(e.status.library) && e.status.code == cuda_error::launch_failure &&
      fault.code == cuda_error::assertion)
    call_it_assertion(e.status);
  if (!is_from_cuda(e.status.library) || e.status.code != fault.code) e.fault.emplace(fault);
  e.first_noticed.emplace(first.noticed);
  if (!has_hint(again->hints, "earlier-fault")) offer(again->hints, earlier_fault(e));
  again->first_noticed.emplace(first.noticed);
  move_into(again->fault, e.fault);
  again->status = std::move(e.status);
  move_into(again->noticed, e.noticed);
  return again;
}

/// A rule may fail a call of its own, whose report then gets no rules.
inline void apply_own_rules(const evidence& e, report& r) {
  if (is_ruling()) return;
  const raised_flag now(is_ruling());
  for (const kept_rule* own = this_mailbox().rules; own != nullptr; own = own->next) {
    const bool ran = attempt([&] {
      if (std::optional<hint> h = own->invoke(own->target, e)) add_hint(r.hints, std::move(*h));
    });
    if (!ran) r.notes.push_back("A rule given to cuctx::add_rule threw an exception.");
  }
}

/// Moves the evidence into the report.
inline void compose(inquiry& q, report& r) {
  r.occasion = q.occasion;
  r.status = std::move(q.status);
  r.sticky = q.sticky;
  move_into(r.fault, q.fault);
  move_into(r.noticed, q.noticed);
  move_into(r.blame, q.blame);
  if (q.assertion) r.assertion.emplace(std::move(*q.assertion));
  // An assertion says more of its place than the dump does.
  if (q.site && !r.assertion) r.site.emplace(std::move(*q.site));
  r.driver_log = std::move(q.driver_log);
  // A fault's evidence has only a part of the machine.
  if (q.machine && !r.sticky) r.machine.emplace(std::move(*q.machine));
  if (q.device) {
    r.device = q.device->index;
    r.device_name = q.device->name;
  }
  if (r.sticky || r.occasion == occasion::hang) r.next_steps = next_steps(r, q);
  if (r.sticky) r.notes.push_back(restart_note);
}

/// Null if a launch that was checked may go ahead.
inline shared_report run_pipeline(witness& source) {
  inquiry q;
  shared_report r = shared_report::blank();
  shared_report earlier;
  {
    const platform::uncancelled gathering;
    earlier = source.observe(q);
    if (earlier) return repeat_fault(*earlier, q);
    if (q.consults_history()) q.whole &= attempt([&] { judge(q, source).decide(); });
    q.whole &= attempt([&] { source.probe(q); });
  }
  if (q.occasion == occasion::before_launch) {
    find_refusal(q, *r);
    if (r->hints.empty() || !q.may_refuse) warner(q, *r, is_new_warning).find_all();
    if (r->hints.empty()) return {};
  } else if (q.occasion != occasion::state) {
    q.whole &= attempt([&] {
      r->hints = explain(q);
      offer(r->hints, refused_update(q));
      source.weigh_site(q, *r);
    });
  }
  if (q.occasion != occasion::state) apply_own_rules(q, *r);
  compose(q, *r);
  if (!q.whole) r->notes.push_back(incomplete_note);
  if (r->occasion == occasion::audit && r->machine)
    r->machine->can_run = q.whole && can_run(*r->machine, r->hints);

  if (!is_ruling()) attempt([&] { earlier = source.conclude(r); });
  if (!earlier) return r;
  q.status = std::move(r->status);
  move_into(q.noticed, r->noticed);
  return repeat_fault(*earlier, q);
}

CUCTX_DETAIL_COLD_END
