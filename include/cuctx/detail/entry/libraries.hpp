// Defines what a check does with a call of cuBLAS, cuDNN, cuFFT, cuSOLVER, cuSPARSE or NCCL.
#pragma once

#include "../capture/stand_in/libraries.hpp"
#include "../record/unmarked.hpp"
#include "launch_checks.hpp"

CUCTX_DETAIL_BEGIN

/// Calls `visit(name, argument)` for those that the signature names.
template <class Visit>
void each_named(const library_call& made, Visit visit) {
  const char* end = std::strchr(made.signature, ' ');
  for (std::size_t i = 0; end != nullptr && i < made.count; ++i) {
    const char* name = end + 1;
    end = std::strchr(name, ' ');
    if (*name != '-')
      visit(end != nullptr ? std::string_view(name, static_cast<std::size_t>(end - name)) : name,
            made.arguments[i]);
  }
}

struct library_way : way_in {
  static bool accepts(const launch_plan& plan, context_entry&, stream_use use) {
    if (CUCTX_DETAIL_UNLIKELY(plan.launch_mode == mode::sync)) warn_of_work(plan, use);
    return true;
  }
};

CUCTX_DETAIL_DEFINE void call::open_library_call(library_call& made) {
  // CUCTX_ASYNC has a record already.
  if (!site.enabled || progress.open || made.stream == nullptr) return;
  progress.saw_library = true;
  struct {
    section_head head;
    char items[768];
  } written;
  wire_writer out(written.items, sizeof written.items);
  each_named(made, [&](std::string_view name, const library_argument& argument) {
    write_head(out, {argument.bytes, 0, argument.value.kind, dtype::opaque, 0});
    out.put(name, argument.value);
  });
  written.head = {section::arguments, static_cast<std::uint16_t>(sizeof(section_head) + out.size()), 0};
  launch_request request = request_for(launch_kind::expression, made.stream);
  if (out.size() != 0) request.arguments.written = &written.head;
  attempt([&] {
    launch_plan plan{request, site_of(site.text), site.line, site.default_mode};
    plan.is_library = true;
    plan.may_mark = made.may_mark;
    plan.may_wait = made.may_mark || this_thread().open_groups == 0;
    made.fault = admit(library_way(), plan, made.opened);
  });
}

CUCTX_DETAIL_DEFINE void call::close_library_call(library_call& made, bool has_succeeded) {
  const cudaError_t waited = close_bracket(made.opened, ending::enqueued);
  if (has_succeeded) {
    if (is_sticky(made.fault) || is_sticky(waited)) failed(is_sticky(waited) ? waited : made.fault);
    return;
  }
  progress.noted = true;
  noted_signature = made.signature;
  for (std::size_t i = 0; i < made.count && i < max_noted; ++i) noted_values[i] = made.arguments[i].value;
}

/// The call has returned, and didn't tell its stream. One that failed in a dead context may have ended it.
/// A function of the program's may use any stream, launch more after the library's work, or fail halfway.
CUCTX_DETAIL_DEFINE void call::after_library_call(int library, bool has_succeeded) {
  if (!site.enabled || progress.reported) return;
  cudaError_t waited = cudaSuccess;
  attempt([&] {
    detail::site* where = site_of(site.text);
    const text_form form = form_of(*where);
    if (form == text_form::library_setup || form == text_form::no_call) return;
    std::atomic<std::uint8_t>& seen = this_process().library_setups[library];
    if (form == text_form::library_handle || form == text_form::library_stream) {
      if (!has_succeeded) return;
      seen |= form == text_form::library_handle ? process::made_handle : process::set_stream;
      return;
    }
    thread_state& thread = this_thread();
    const bool waits = has_succeeded && mode_in_force(thread, site.default_mode) == mode::sync;
    if (form == text_form::group_start || form == text_form::group_end) {
      if (form == text_form::group_start && has_succeeded) ++thread.open_groups;
      if (form == text_form::group_end && thread.open_groups > 0) --thread.open_groups;
      if (thread.open_groups != 0) return;
    } else if (has_succeeded || form != text_form::library_work || is_context_dead(thread)) {
      const bool on_default = form == text_form::library_work && seen == process::made_handle;
      const launch_request request =
          request_for(launch_kind::expression, on_default ? cudaStreamLegacy : nullptr);
      launch_plan plan{request, where, site.line, site.default_mode};
      plan.is_library = true;
      record_past_work(thread, plan);
    }
    if (waits) waited = drain_default_stream();
  });
  if (is_sticky(waited)) failed(waited);
}

CUCTX_DETAIL_END
