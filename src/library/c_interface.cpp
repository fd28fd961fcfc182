#pragma GCC visibility push(default)
#include <cuctx/cuctx.h>
#pragma GCC visibility pop

#include <fmt/format.h>

#include <cuctx/detail/record/admit.hpp>
#include <cuctx/detail/report/find_fault.hpp>
#include <optional>
#include <string>

#include "heap_scope.hpp"

using namespace cuctx::detail;
using library::heap_scope;

struct cuctx_loan : scope_loan {};
struct cuctx_replay : open_launch {};
struct cuctx_report {
  std::string text;
  std::string json;
};

namespace {

template <class Write>
void add(cuctx_scope* scope, Write write) {
  if (scope != nullptr) reinterpret_cast<heap_scope*>(scope)->add(write);
}

template <class Number>
void add_number(cuctx_scope* scope, const char* name, Number value) {
  add(scope, [&](wire_writer& out) { out.put(label(name), number_of(value)); });
}

cuctx::dtype dtype_named(std::string_view name) {
  for (int i = 0; i <= static_cast<int>(cuctx::dtype::complex128); ++i) {
    if (name == name_of(static_cast<cuctx::dtype>(i))) return static_cast<cuctx::dtype>(i);
  }
  return cuctx::dtype::opaque;
}

std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

template <class Find>
cuctx_report* rendered(Find find) {
  cuctx_report* made = nullptr;
  attempt([&] {
    if (const auto r = find()) made = new cuctx_report{r->text(), r->json()};
  });
  return made;
}

}  // namespace

const char* cuctx_version() { return CUCTX_VERSION; }

cuctx_scope* cuctx_scope_open(const char* name, const char* file, int line) {
  return reinterpret_cast<cuctx_scope*>(heap_scope::open(label(name), or_empty(file), line));
}

void cuctx_scope_add_bool(cuctx_scope* scope, const char* name, int value) {
  add_number(scope, name, value != 0);
}
void cuctx_scope_add_integer(cuctx_scope* scope, const char* name, int64_t value) {
  add_number(scope, name, value);
}
void cuctx_scope_add_real(cuctx_scope* scope, const char* name, double value) {
  add_number(scope, name, value);
}

void cuctx_scope_add_text(cuctx_scope* scope, const char* name, const char* value) {
  add(scope, [&](wire_writer& out) { out.put(label(name), label(value)); });
}

void cuctx_scope_add_tensor(cuctx_scope* scope, const char* name, const void* data, const char* dtype,
                            int device, int rank, const int64_t* shape, const int64_t* strides) {
  sizes sizes_given{};
  sizes strides_given{};
  for (int d = 0; shape != nullptr && d < rank; ++d) {
    sizes_given.append(shape[d]);
    if (strides != nullptr) strides_given.append(strides[d]);
  }
  const cuctx::dtype type = dtype_named(or_empty(dtype));
  cuctx::tensor t = strides != nullptr ? cuctx::tensor(name, data, type, sizes_given, strides_given)
                                       : cuctx::tensor(name, data, type, sizes_given);
  if (device >= cuctx::tensor::host) t.owned_by_framework(device);
  add(scope, [&](wire_writer& out) { tensor_access::write(out, t); });
}

void cuctx_scope_close(cuctx_scope* scope) { delete reinterpret_cast<heap_scope*>(scope); }

cuctx_loan* cuctx_scopes_lend(const char* thread_name) {
  cuctx_loan* loan = nullptr;
  attempt([&] {
    if (starts_with(platform::thread_name(), or_empty(thread_name))) return;
    cuctx_loan made{{thread_name, {}, nullptr}};
    save_scopes(made.sections);
    process& p = this_process();
    loan = new cuctx_loan(std::move(made));
    const locked held(p.loans_lock);
    loan->next = std::exchange(p.lent, loan);
    ++p.loan;
  });
  return loan;
}

void cuctx_loan_end(cuctx_loan* loan) {
  if (loan == nullptr) return;
  process& p = this_process();
  const locked held(p.loans_lock);
  scope_loan** link = &p.lent;
  while (*link != loan) link = &(*link)->next;
  *link = loan->next;
  ++p.loan;
  delete loan;
}

cuctx_replay* cuctx_replay_begin(void* stream, const char* expression, const char* file, int line) {
  cuctx_replay* replay = nullptr;
  attempt([&] {
    if (!is_driver_loaded()) return;
    const launch_request request =
        request_for(cuctx::launch_kind::replay, explicit_stream(static_cast<cudaStream_t>(stream)));
    site* where = site_with_text(fmt::format("{}\x1f{}", or_empty(file), or_empty(expression)));
    replay = new cuctx_replay();
    admit(way_in(), {request, where, line, cuctx::mode::trace}, *replay);
  });
  return replay;
}

void cuctx_replay_end(cuctx_replay* replay) {
  if (replay != nullptr) close_bracket(*replay, ending::enqueued);
  delete replay;
}

cuctx_report* cuctx_find_fault(const char* expression, const char* file, int line) {
  return rendered(
      [&] { return fault_noticed_by(incident_at(or_empty(file), line, or_empty(expression), nullptr)); });
}

cuctx_report* cuctx_find_thrown(const char* message) {
  return rendered([&]() -> shared_report {
    failures& failed = this_mailbox().failed;
    const locked held(failed.lock);
    for (std::size_t i = failed.thrown.count; i-- > 0;) {
      const kept_reports::entry& thrown = failed.thrown.entries[i];
      if (!thrown.text.empty() && contains(or_empty(message), thrown.text)) return thrown.facts;
    }
    return {};
  });
}

cuctx_report* cuctx_last_report() { return rendered(cuctx::last_report); }
cuctx_report* cuctx_current_state() {
  return rendered([] { return std::optional(cuctx::current_state({"", 0})); });
}
cuctx_report* cuctx_audit() {
  return rendered([] { return std::optional(cuctx::audit()); });
}

const char* cuctx_report_text(const cuctx_report* report) {
  return report != nullptr ? report->text.c_str() : nullptr;
}
const char* cuctx_report_json(const cuctx_report* report) {
  return report != nullptr ? report->json.c_str() : nullptr;
}
void cuctx_report_free(cuctx_report* report) { delete report; }

/// For the Python package, which holds the GIL. Only under `cuctx run` does it do anything.
extern "C" [[gnu::visibility("default")]] void cuctx_detail_attach(void* error) {
  void (*attach)(void*) = nullptr;
  attempt([&] { attach = this_process().attach; });
  if (attach != nullptr) attach(error);
}
