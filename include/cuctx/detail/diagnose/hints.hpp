// The list of rules, and the ranking of candidates by what the rules find in each.
#pragma once

#include "call_rules.hpp"
#include "device_rules.hpp"
#include "extent_rules.hpp"
#include "launch_rules.hpp"
#include "library_call_rules.hpp"
#include "pointer_rules.hpp"
#include "setup/access_rules.hpp"
#include "setup/code_rules.hpp"
#include "setup/driver_rules.hpp"
#include "setup/library_rules.hpp"
#include "value_rules.hpp"

CUCTX_DETAIL_COLD_BEGIN

/// They read `evidence::machine`, in audits and in failures.
inline constexpr rule setup_rules[] = {
    no_driver,       stub_driver,          linux_driver_in_wsl, driver_mismatch, driver_too_old,
    fabric_manager,  forked_process,       no_visible_device,   arch_mismatch,   ptx_too_new,
    packing_too_new, arch_specific_target, missing_compiler,    vgpu_limit,      mixed_libraries,
};

// clang-format off
inline constexpr rule failure_rules[] = {
    device_assert, grid_too_large, negative_block_count, grid_empty, block_too_large, too_many_registers,
    shared_memory_opt_in, shared_memory_too_large, cluster_shape, cooperative_too_large, hang,
    watchdog_timeout, hardware_fault, negative_size, lacks_memory, copy_out_of_range, copy_direction,
    copy_without_memory, invalid_free, invalid_device, stale_error, capture_violation, runtime_unloaded,
    blas_argument, short_workspace, no_context, logged_limit};
// clang-format on

inline constexpr operand_rule operand_rules[] = {
    dtype_mismatch, host_pointer,       freed_pointer, wrong_device, out_of_allocation, misaligned_pointer,
    not_contiguous, index_out_of_range, non_finite,    huge_tensor,  stray_pointer,     null_pointer,
};

inline constexpr argument_rule argument_rules[] = {narrowed_argument, huge_grid, blas_overrun};

/// For a stray address. They are tried only where there is no likely cause.
inline constexpr argument_rule guesses[] = {short_shared, unusable_inner_address, short_allocation,
                                            huge_allocation, unguarded_tail};

inline bool has_hint(const std::vector<hint>& hints, const std::string& id) {
  for (const hint& h : hints) {
    if (h.id == id) return true;
  }
  return false;
}

/// Keeps the most certain first, and among equals the order of arrival.
inline void add_hint(std::vector<hint>& hints, hint added) {
  hints.push_back(std::move(added));
  for (hint* at = &hints.back(); at != hints.data() && at->confidence < at[-1].confidence; --at)
    std::swap(*at, at[-1]);
}

/// Of two hints with one id, the more certain stays.
inline void offer(std::vector<hint>& hints, finding offered) {
  if (!offered) return;
  for (std::size_t at = 0; at < hints.size(); ++at) {
    if (hints[at].id != offered->id) continue;
    if (hints[at].confidence <= offered->confidence) return;
    for (; at + 1 < hints.size(); ++at) hints[at] = std::move(hints[at + 1]);
    hints.pop_back();
  }
  add_hint(hints, std::move(*offered));
}

inline std::vector<hint> argument_hints(const evidence& e, const launch_info& launch) {
  std::vector<hint> hints;
  const suspect_launch s(e, launch);
  for (const operand_rule test : operand_rules) {
    for (const operand& o : s.operands) offer(hints, test(s, o));
  }
  for (const argument_rule test : argument_rules) offer(hints, test(s));
  if (s.checking() || !s.address_matters() || launch.kind != launch_kind::kernel || !launch.op.empty())
    return hints;
  if (!hints.empty() && hints[0].confidence != confidence::possible) return hints;
  std::vector<hint> guessed;
  for (const argument_rule guess : guesses) offer(guessed, guess(s));
  // A null may be optional, and it may be the cause.
  bool has_rival = guessed.size() > 1 && guessed[1].confidence == confidence::likely;
  for (const operand& o : s.operands)
    has_rival =
        has_rival || (o.address == 0 && o.tensor == nullptr && o.name() != "nullptr" && o.name() != "NULL");
  for (hint& h : guessed) {
    if (has_rival) h.confidence = confidence::possible;
    offer(hints, std::move(h));
  }
  return hints;
}

/// The assertion tells its kernel's launch shape, and its function if that is the kernel itself.
inline int assertion_score(const evidence& e, const launch_info& launch) {
  if (!e.assertion || launch.kind != launch_kind::kernel) return 0;
  for (int axis = 0; axis < 3; ++axis) {
    if (e.assertion->grid_size[axis] != launch.grid[axis] ||
        e.assertion->block_size[axis] != launch.block[axis])
      return 0;
  }
  return bare_name(launch.kernel) == e.assertion->function ? 16 : 8;
}

/// Moves the candidates with the most against them to the front, and returns their hints.
inline std::vector<hint> rank_suspects(evidence& e) {
  std::vector<launch_info>& launches = e.blame.launches;
  std::vector<int> scores(launches.size());
  int highest = 0;
  bool differ = false;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const std::vector<hint> found_here = argument_hints(e, launches[i]);
    const int by_arguments = found_here.empty()                                 ? 0
                             : found_here[0].confidence == confidence::possible ? 1
                                                                                : 2;
    scores[i] = assertion_score(e, launches[i]) + by_arguments;
    highest = scores[i] > highest ? scores[i] : highest;
    differ = differ || scores[i] != scores[0];
  }
  if (differ) {
    std::vector<launch_info> ranked(launches.size());
    launch_info* next = ranked.data();
    for (int score = highest; score >= 0; --score) {
      for (std::size_t i = 0; i < launches.size(); ++i) {
        if (scores[i] == score) move_into(*next++, launches[i]);
      }
    }
    launches.swap(ranked);
  }
  std::vector<hint> hints = launches.empty() ? std::vector<hint>() : argument_hints(e, launches[0]);
  for (hint& h : hints) {
    if (e.blame.verdict != verdict::exact)
      h.evidence = "In " + launch_phrase(launches[0]) + ": " + h.evidence;
  }
  return hints;
}

/// Runs the built-in rules, and ranks the candidates.
inline std::vector<hint> explain(evidence& e) {
  if (e.occasion == occasion::before_launch) return argument_hints(e, e.blame.launches[0]);
  std::vector<hint> from_arguments;
  if (is_program_fault(cuda_code(e)) || e.occasion == occasion::hang) from_arguments = rank_suspects(e);
  std::vector<hint> hints;
  for (const rule test : setup_rules) offer(hints, test(e));
  for (const rule test : failure_rules) offer(hints, test(e));
  if (e.blame.verdict == verdict::call && !e.blame.assumptions.empty()) {
    for (hint& h : hints) h.confidence = at_most(confidence::likely, h.confidence);
  }
  for (hint& h : from_arguments) offer(hints, std::move(h));
  // Recursion is weak evidence beside a bad argument.
  finding deep = stack_overflow(e);
  if (deep && !hints.empty() && hints[0].confidence != confidence::possible)
    deep->confidence = confidence::possible;
  offer(hints, std::move(deep));
  offer(hints, earlier_fault(e));
  return hints;
}

/// An audit's verdict.
inline bool can_run(const machine_info& m, const std::vector<hint>& hints) {
  const gpu_info* gpu = current_gpu(m);
  bool works = gpu != nullptr && gpu->trial && !gpu->trial->failed();
  for (const binary_info& binary : m.binaries) works = works && (binary.error.empty() || is_running(m));
  return works && (hints.empty() || hints[0].confidence == confidence::possible);
}

CUCTX_DETAIL_COLD_END
