// Whether to refuse a launch that has not been made yet.
#pragma once

#include "../base/checks.hpp"
#include "../model/inquiry.hpp"
#include "hints.hpp"
#include "warnings.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// Why a framework's tensors can't become the launch's parameters. No setting skips these.
inline std::vector<hint> unusable_tensors(const evidence& e) {
  std::vector<hint> hints;
  const suspect_launch s(e, e.blame.launches[0]);
  for (const operand_rule test : {dtype_mismatch, host_pointer, wrong_device, null_pointer}) {
    for (const operand& o : s.operands) {
      if (from_framework(o) && o.link == operand::tie::argument) offer(hints, test(s, o));
    }
  }
  return hints;
}

/// One check finds both the memory that is known to be freed and the memory that is merely not there.
inline std::string_view check_behind(const hint& h) {
  return h.id == "unmapped-pointer" ? "freed-pointer" : std::string_view(h.id);
}

/// Sets the status of the refusal and gives its reasons; none if the launch may go ahead.
inline void find_refusal(inquiry& q, report& r) {
  const launch_info& launch = q.blame.launches[0];
  // CUDA checks a copy by itself.
  if (launch.kind == launch_kind::copy) return;
  r.hints = unusable_tensors(q);
  if (r.hints.empty() && q.checks != 0) {
    for (hint& h : explain(q)) {
      if (h.confidence != confidence::possible &&
          (check_bit(check_behind(h)) & q.checks & ~warning_checks()) != 0)
        add_hint(r.hints, std::move(h));
    }
    // A pointer into the middle of a tensor makes no operand of it.
    const suspect_launch s(q, launch);
    for (const scope_info& scope : launch.scopes) {
      for (const tensor_info& tensor : scope.tensors) {
        const receipt received = has_declarations(tensor) ? receipt_of(launch, tensor) : receipt{};
        if (received.is_possible && received.doubt == nullptr)
          offer(r.hints, broken_declaration(s, tensor, q.checks));
      }
    }
    if (!r.hints.empty() && q.may_refuse)
      r.notes.push_back(words("If this is meant, set CUCTX_SKIP_CHECKS={} or call cuctx::skip_check.",
                              check_behind(r.hints[0])));
  }
  if (r.hints.empty() || !q.may_refuse) return;
  q.status = {"cuctx", refused_code, "launch_refused", "cuctx refused the launch: " + r.hints[0].id};
  std::vector<scope_info>(launch.scopes).swap(q.noticed.scopes);
  q.noticed.scopes_cut = launch.scopes_cut;
}

CUCTX_DETAIL_COLD_END
