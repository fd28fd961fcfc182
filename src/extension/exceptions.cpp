// In an extension, puts a fault's report on the RuntimeError of whichever library notices it.
//
// Nothing tells the extension of that error, so it wraps the C function that initializes a RuntimeError.
// Unlike a tracer, a tool of `sys.monitoring` or `sys.excepthook`, that takes nothing that the program may
// want, sees caught errors in every version of Python, and runs no bytecode until there is a fault.
#include <algorithm>
#include <cuctx/detail/report/find_fault.hpp>

#include "agent_source.hpp"
#include "python.hpp"
#include "toolchain.hpp"

using namespace cuctx::detail;

namespace {

using initializer = int (*)(py_object* self, py_object* arguments, py_object* keywords);

/// Python's, or another extension's.
initializer earlier_initializer = nullptr;

/// That gives the report itself, even where its version of cuctx has another history.
bool is_under_cuctx_run() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const bool is_front = platform::symbol_in(driver, "cuctx_driver_path") != nullptr;
  if (driver != nullptr) dlclose(driver);
  return is_front || this_process().attach != nullptr;
}

/// The agent looks closer. This spares other errors the questions to the driver.
bool may_be_about_cuda(py_object* arguments) {
  if (PyTuple_Size(arguments) < 1) return false;
  const char* message = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(arguments, 0), nullptr);
  if (message == nullptr) return PyErr_Clear(), false;
  const auto says = [&](const char* word) { return strcasestr(message, word) != nullptr; };
  const auto libraries = {"cuda", "cublas", "cudnn", "cufft", "cusolver", "cusparse", "nccl"};
  return (says("error") || says("_status_")) && std::any_of(libraries.begin(), libraries.end(), says);
}

/// The driver may wait for a callback of the program's, and that for the GIL.
template <class Step>
void without_gil(Step step) {
  void* thread = PyEval_SaveThread();
  const int program_errno = errno;
  attempt(step);
  errno = program_errno;
  PyEval_RestoreThread(thread);
}

bool has_fault_to_tell() {
  bool has_fault = false;
  without_gil([&] {
    if (!is_driver_loaded()) return;
    const own_work mine;
    has_fault = probe_contexts(this_history()).fault != 0 && !is_under_cuctx_run();
  });
  return has_fault;
}

py_object* report_at(py_object*, py_object* arguments) {
  const char *file = nullptr, *source = nullptr;
  int line = 0;
  if (PyArg_ParseTuple(arguments, "sis", &file, &line, &source) == 0) return nullptr;
  std::string text, json;
  without_gil([&] {
    if (const shared_report r = fault_noticed_by(incident_at(file, line, source, nullptr))) {
      text = r->text();
      json = r->json();
    }
  });
  return json.empty() ? Py_BuildValue("") : Py_BuildValue("ss", text.c_str(), json.c_str());
}

/// Nothing of Python's is kept, since the next error may be in another interpreter.
void call_agent(py_object* error) {
  static py_method method{"report_at", report_at};
  const py_reference code(Py_CompileString(agent_source, "<cuctx>", file_input));
  if (code.get() == nullptr) return;
  const py_reference names(
      Py_BuildValue("{sssO}", "__name__", "cuctx_agent", "__builtins__", PyEval_GetBuiltins()));
  if (names.get() == nullptr ||
      py_reference(PyEval_EvalCode(code.get(), names.get(), names.get())).get() == nullptr)
    return;
  Py_DecRef(PyObject_CallFunction(PyDict_GetItemString(names.get(), "attach_in_extension"), "ONs", error,
                                  PyCFunction_NewEx(&method, nullptr, nullptr), restart_note));
}

int initialize(py_object* error, py_object* arguments, py_object* keywords) {
  static thread_local bool is_attaching = false;
  if (earlier_initializer(error, arguments, keywords) != 0) return -1;
  if (is_attaching || PyErr_Occurred() != nullptr ||
      PyErr_GivenExceptionMatches(error, PyExc_RuntimeError) == 0 || !may_be_about_cuda(arguments) ||
      Py_IsInitialized() == 0 || !has_fault_to_tell())
    return 0;
  const raised_flag now(is_attaching);
  call_agent(error);
  // The program's error outlives one of the agent's, but a KeyboardInterrupt must not be lost.
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) return -1;
  PyErr_Clear();
  return 0;
}

/// Finds the word by its value, and so needs no layout. It must be among the first `bytes` of the object.
void replace_word(py_object* object, std::size_t bytes, const void* old, void* replacement) {
  void** word = reinterpret_cast<void**>(object);
  for (; bytes >= sizeof *word && *word != old; bytes -= sizeof *word) ++word;
  if (bytes >= sizeof *word) __atomic_store_n(word, replacement, __ATOMIC_RELEASE);
}

std::size_t size_of_instances(py_object* type) {
  const py_reference size(type != nullptr ? PyObject_GetAttrString(type, "__basicsize__") : nullptr);
  return size.get() != nullptr ? PyLong_AsSize_t(size.get()) : 0;
}

/// Each class has a copy of the slot that it inherits. One with an `__init__` of its own is left alone.
void wrap_in_family(py_object* type, std::size_t type_bytes, const void* shortcut) {
  void* earlier = reinterpret_cast<void*>(earlier_initializer);
  if (PyType_GetSlot(type, init_slot) == earlier)
    replace_word(type, type_bytes, earlier, reinterpret_cast<void*>(initialize));
  if (shortcut != nullptr && PyType_GetSlot(type, vectorcall_slot) == shortcut)
    replace_word(type, type_bytes, shortcut, nullptr);
  const py_reference children(PyObject_CallMethod(&PyType_Type, "__subclasses__", "O", type));
  for (std::ptrdiff_t i = 0; children.get() != nullptr && i < PyList_Size(children.get()); ++i)
    wrap_in_family(PyList_GetItem(children.get(), i), type_bytes, shortcut);
}

/// It runs no bytecode, which could hand the GIL to a thread that then waits for the loader's lock.
int wrap_initializer(void*) {
  const bool collects = PyGC_Disable() != 0;
  const std::size_t type_bytes = size_of_instances(&PyType_Type);
  void* earlier = PyType_GetSlot(PyExc_RuntimeError, init_slot);
  const py_reference method(PyObject_GetAttrString(PyExc_RuntimeError, "__init__"));
  if (earlier != nullptr && method.get() != nullptr) {
    earlier_initializer = reinterpret_cast<initializer>(earlier);
    // `super().__init__` calls this, and later classes take their slot from it.
    replace_word(method.get(), size_of_instances(py_reference(PyObject_Type(method.get())).get()), earlier,
                 reinterpret_cast<void*>(initialize));
    // Python 3.14 has a shortcut past the initializer. The others don't know the slot.
    const void* shortcut = PyType_GetSlot(PyExc_RuntimeError, vectorcall_slot);
    PyErr_Clear();
    wrap_in_family(PyExc_RuntimeError, type_bytes, shortcut);
  }
  PyErr_Clear();
  if (collects) PyGC_Enable();
  return 0;
}

}  // namespace

/// Nothing calls it, so `cuctx.extension` names it to the linker.
extern "C" [[gnu::constructor, gnu::visibility("hidden")]] void cuctx_detail_follow_exceptions() {
  attempt([] {
    // The collector's switch came with Python 3.10.
    if (PyGC_Disable == nullptr || Py_IsInitialized() == 0) return;
    if (dump_setting(variable_or_empty("CUCTX_ATTACH")) == 0) return;
    platform::pin_library(reinterpret_cast<const void*>(initialize));
    PyGILState_Check() != 0 ? wrap_initializer(nullptr) : Py_AddPendingCall(wrap_initializer, nullptr);
  });
}
