#include "agent.hpp"

#include <cuctx/detail/render/text.hpp>

#include "../embedded.hpp"
#include "../fatal_error.hpp"
#include "../held_text.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

struct offer {
  bool is_fault;
  std::string text, brief, json;
};

// An offer is never freed, as another thread may be reading it. A process makes a few hundred at most.
std::atomic<const offer*> fault{nullptr}, refusal{nullptr};
[[maybe_unused]] const int forgotten_in_child =
    pthread_atfork(nullptr, nullptr, [] { fault = refusal = nullptr; });

held kind_of(int is_fault) { return is_fault != 0 ? held::fault : held::refusal; }
py_object* none() { return py().Py_BuildValue(""); }

py_object* claim(py_object*, py_object* arguments) {
  int may_be_refusal = 0;
  if (py().PyArg_ParseTuple(arguments, "p", &may_be_refusal) == 0) return nullptr;
  const offer* o = fault;
  if (o == nullptr && may_be_refusal != 0 && (o = refusal.exchange(nullptr)) != nullptr)
    release_text(held::refusal);
  if (o == nullptr) return none();
  return py().Py_BuildValue("isss", o->is_fault ? 1 : 0, o->text.c_str(), o->brief.c_str(), o->json.c_str());
}

py_object* hold(py_object*, py_object* arguments) {
  int is_fault = 0;
  const char* text = nullptr;
  if (py().PyArg_ParseTuple(arguments, "ps", &is_fault, &text) == 0) return nullptr;
  attempt([&] { hold_text(kind_of(is_fault), text); });
  return none();
}

py_object* release(py_object*, py_object* arguments) {
  int is_fault = 0;
  if (py().PyArg_ParseTuple(arguments, "p", &is_fault) == 0) return nullptr;
  return py().Py_BuildValue("i", release_text(kind_of(is_fault)) ? 1 : 0);
}

py_object* explain(py_object*, py_object* arguments) {
  const char *message = nullptr, *file = nullptr, *source = nullptr;
  int line = 0;
  if (py().PyArg_ParseTuple(arguments, "ssis", &message, &file, &line, &source) == 0) return nullptr;
  shared_report r;
  void* thread = py().PyEval_SaveThread();
  attempt([&] {
    if (fault == nullptr && (r = report_fatal_error(message, file, line, source)))
      hold_text(held::refusal, r->text());
  });
  py().PyEval_RestoreThread(thread);
  return py().Py_BuildValue("i", r ? 1 : 0);
}

py_object* load() {
  static py_method methods[] = {{"claim", claim}, {"hold", hold}, {"release", release}, {"explain", explain}};
  constexpr int file_input = 257;
  const py_reference code(py().Py_CompileString(agent_source, "<cuctx>", file_input));
  if (code.get() == nullptr) return nullptr;
  const py_reference names(
      py().Py_BuildValue("{sssO}", "__name__", "cuctx_agent", "__builtins__", py().PyEval_GetBuiltins()));
  if (names.get() == nullptr ||
      py_reference(py().PyEval_EvalCode(code.get(), names.get(), names.get())).get() == nullptr)
    return nullptr;
  const auto function = [](int place) { return py().PyCFunction_NewEx(&methods[place], nullptr, nullptr); };
  return py().PyObject_CallFunction(py().PyDict_GetItemString(names.get(), "Agent"), "NNNN", function(0),
                                    function(1), function(2), function(3));
}

}  // namespace

py_object* library::agent() {
  static py_object* loaded = nullptr;
  if (loaded != nullptr) return loaded;
  // Another thread may get the GIL meanwhile, and be done first.
  py_object* own = load();
  return loaded != nullptr ? loaded : (loaded = own);
}

std::string library::brief_of(const cuctx::report& r) {
  const bool is_known = r.blame.verdict == cuctx::verdict::exact;
  page out(words("cuctx: this follows from the GPU's fault{}",
                 is_known ? " in " + launch_line(r.blame.launches[0], false) : ""));
  for (const cuctx::hint& h : r.hints) {
    if (h.fix.empty() || h.confidence == cuctx::confidence::possible) continue;
    out.label(h.confidence == cuctx::confidence::proven ? "because" : "likely").prose(h.evidence);
    out.label("to mend").prose(h.fix);
    break;
  }
  return out.take();
}

void library::offer_to_exceptions(const shared_report& r) {
  const auto* made = new offer{r->sticky, r->text(), brief_of(*r), r->json()};
  if (r->sticky) {
    hold_text(held::fault, made->text);
    fault = made;
    return;
  }
  // One that never became an exception may have gone unchecked. The first of those is printed.
  static std::atomic<bool> has_unclaimed{false};
  if (refusal.exchange(made) != nullptr && !has_unclaimed.exchange(true)) print_text(held::refusal);
  hold_text(held::refusal, has_unclaimed ? "" : made->text);
}

bool library::has_offer() { return fault != nullptr || (refusal != nullptr && is_fresh(held::refusal)); }
