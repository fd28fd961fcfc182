// A healthy program has no hook. One is set between the failed call and its exception.
#include "exceptions.hpp"

#include <cuctx/detail/entry/watch/watcher.hpp>
#include <cuctx/detail/render/json_writer.hpp>

#include "../stacks/python_memory.hpp"
#include "../stacks/python_stack.hpp"
#include "agent.hpp"
#include "offers.hpp"

using namespace cuctx::detail;
using namespace library;

namespace {

constexpr int exception_event = 1;
int raise_event() { return py().interpreter->layout.minor < 14 ? 1 << 10 : 1 << 11; }

/// cuctx's id in `sys.monitoring`, or 0.
std::atomic<int> tool{0};

void call_agent(const char* method, py_object* error) {
  run_bytecode([&] {
    if (py_object* loaded = agent()) py().Py_DecRef(py().PyObject_CallMethod(loaded, method, "(O)", error));
  });
}

void attach(py_object* error) {
  if (py().PyErr_GivenExceptionMatches(error, *py().exception) != 0 && has_offer())
    call_agent("attach", error);
}

int traced(py_object*, void*, int event, py_object* details) {
  if (event == exception_event) attach(py().PyTuple_GetItem(details, 1));
  if (!has_offer()) py().PyEval_SetTrace(nullptr, nullptr);
  return 0;
}

/// Before 3.12. A thread that has a tracer, such as a debugger's, keeps it.
void trace_threads() {
  const python_interpreter& python = *py().interpreter;
  for (void* thread = python.first_thread(python.main_interpreter()); thread != nullptr;
       thread = py().PyThreadState_Next(thread)) {
    if (still_memory::read<void*>(reinterpret_cast<std::uintptr_t>(thread) + python.layout.thread.tracer) ==
        nullptr)
      py().set_trace_of(thread, traced, nullptr);
  }
}

template <class... Arguments>
bool call_monitoring(const char* function, const char* format, Arguments... arguments) {
  py_object* monitoring = py().PySys_GetObject("monitoring");
  const py_reference result(
      monitoring != nullptr ? py().PyObject_CallMethod(monitoring, function, format, arguments...) : nullptr);
  py().PyErr_Clear();
  return result.get() != nullptr;
}

py_object* raised(py_object*, py_object* arguments) {
  attach(py().PyTuple_GetItem(arguments, 2));
  if (const int id = has_offer() ? 0 : tool.exchange(0)) {
    call_monitoring("set_events", "ii", id, 0);
    call_monitoring("register_callback", "iiN", id, raise_event(), py().Py_BuildValue(""));
    call_monitoring("free_tool_id", "i", id);
  }
  return py().Py_BuildValue("");
}

void monitor_raises() {
  static py_method callback{"cuctx", raised};
  // Python leaves the first two to any tool, and hasn't used the optimizer's.
  for (const int id : {4, 3, 5}) {
    if (tool != 0 || !call_monitoring("use_tool_id", "is", id, "cuctx run")) continue;
    tool = id;
    call_monitoring("register_callback", "iiN", id, raise_event(),
                    py().PyCFunction_NewEx(&callback, nullptr, nullptr));
    call_monitoring("set_events", "ii", id, raise_event());
  }
}

void await_exception() {
  run_with_gil(python_work::only_c, py().interpreter->layout.minor < 12 ? trace_threads : monitor_raises);
}

/// torchrun ends its own output with what each failed worker has left in this file.
void tell_torchrun(const cuctx::report& r) {
  const std::string path = variable_or_empty("TORCHELASTIC_ERROR_FILE");
  if (path.empty() || platform::exists(path)) return;
  const std::string brief = brief_of(r);
  json_writer out(1024);
  out.object().key("message").object({{"message", brief}}).key("extraInfo");
  out.object({{"py_callstack", brief}, {"timestamp", words("{}", std::time(nullptr))}});
  platform::write_file(path, out.end_object().end_object().end_object().take());
}

bool is_possible() { return this_mailbox().handler == nullptr && running_python() != nullptr; }

void report(const incident& i) {
  const shared_report r = report_incident(i, on_failure::yield);
  if (!r) return deliver_without_memory(i, on_failure::warn);
  if (!attempt([&] { offer_to_exceptions(r); })) return print_report(*r);
  if (r->sticky) tell_torchrun(*r);
  await_exception();
}

/// A tracer belongs to one thread, and this one may be newer than the fault.
void repeat() {
  static thread_local bool has_waited = false;
  if (tool == 0 && has_offer() && !std::exchange(has_waited, true)) await_exception();
}

void report_unseen_fault(const char* noticer) {
  void* thread = py().PyEval_SaveThread();
  attempt([&] { watcher::only().report_unseen_fault(noticer); });
  py().PyEval_RestoreThread(thread);
}

/// For the package, whose hooks may see an exception first.
void attach_for_package(void* error) {
  if (running_python() == nullptr) return;
  report_unseen_fault("an exception");
  attach(static_cast<py_object*>(error));
}

py_object* at_exit(py_object*, py_object*) {
  report_unseen_fault("the end of the program");
  py_object* last = py().PySys_GetObject("last_value");
  if (last != nullptr && py().PyErr_GivenExceptionMatches(last, *py().exception) != 0)
    call_agent("at_exit", last);
  note_end_of_python();
  return py().Py_BuildValue("");
}

int register_at_exit(void*) {
  static py_method callback{"cuctx", at_exit};
  // An import runs bytecode, so its error may be that of a signal's handler.
  const py_reference module(py().PyImport_ImportModule("atexit"));
  if (module.get() == nullptr && py().PyErr_ExceptionMatches(*py().import_error) == 0) return -1;
  if (module.get() != nullptr) {
    py().Py_DecRef(py().PyObject_CallMethod(module.get(), "register", "N",
                                            py().PyCFunction_NewEx(&callback, nullptr, nullptr)));
  }
  // Unlike the module's functions, this one runs at any end of Python.
  if (py().interpreter->layout.minor >= 12 && py().Py_AtExit(end_python_outlines) == 0)
    begin_python_outlines();
  py().PyErr_Clear();
  return 0;
}

}  // namespace

void library::postpone_reports() {
  static constexpr postponer hooks{is_possible, report, repeat};
  watcher::only().later = &hooks;
  this_process().attach = attach_for_package;
  follow_python_exit();
}

void library::follow_python_exit() {
  static std::atomic<bool> is_followed{false};
  if (running_python() != nullptr && !is_followed.exchange(true))
    py().Py_AddPendingCall(register_at_exit, nullptr);
}
