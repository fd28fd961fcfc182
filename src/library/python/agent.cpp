#include "agent.hpp"

#include "../embedded.hpp"
#include "../fatal_error.hpp"
#include "../held_text.hpp"
#include "../job/rank.hpp"
#include "offers.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

held kind_of(int is_fault) { return is_fault != 0 ? held::fault : held::ending; }
py_object* none() { return py().Py_BuildValue(""); }

py_object* claim(py_object*, py_object* arguments) {
  const char *message = nullptr, *places = nullptr;
  if (py().PyArg_ParseTuple(arguments, "ss", &message, &places) == 0) return nullptr;
  const offer* o = nullptr;
  attempt([&] { o = claim_offer(message, places); });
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
    if (!has_fault_offer()) r = report_fatal_error(message, file, line, source);
    if (r) hold_text(held::ending, r->text());
  });
  py().PyEval_RestoreThread(thread);
  return py().Py_BuildValue("i", r ? 1 : 0);
}

py_object* leave(py_object*, py_object* arguments) {
  const char *message = nullptr, *file = nullptr, *source = nullptr;
  int line = 0, has_report = 0;
  if (py().PyArg_ParseTuple(arguments, "ssisp", &message, &file, &line, &source, &has_report) == 0)
    return nullptr;
  void* thread = py().PyEval_SaveThread();
  attempt([&] { leave_state_for({message, file, line, source, has_report != 0}); });
  py().PyEval_RestoreThread(thread);
  return none();
}

py_object* load() {
  static py_method methods[] = {
      {"claim", claim}, {"hold", hold}, {"release", release}, {"explain", explain}, {"leave", leave}};
  constexpr int file_input = 257;
  const py_reference code(py().Py_CompileString(agent_source, agent_file, file_input));
  if (code.get() == nullptr) return nullptr;
  const py_reference names(
      py().Py_BuildValue("{sssO}", "__name__", "cuctx_agent", "__builtins__", py().PyEval_GetBuiltins()));
  if (names.get() == nullptr ||
      py_reference(py().PyEval_EvalCode(code.get(), names.get(), names.get())).get() == nullptr)
    return nullptr;
  const auto function = [](int place) { return py().PyCFunction_NewEx(&methods[place], nullptr, nullptr); };
  return py().PyObject_CallFunction(py().PyDict_GetItemString(names.get(), "Agent"), "NNNNN", function(0),
                                    function(1), function(2), function(3), function(4));
}

}  // namespace

py_object* library::agent() {
  static py_object* loaded = nullptr;
  if (loaded != nullptr) return loaded;
  // Another thread may get the GIL meanwhile, and be done first.
  py_object* own = load();
  return loaded != nullptr ? loaded : (loaded = own);
}
