// Calls into the process's Python, with no link to libpython. Only a failure or the program's end does so.
#pragma once

#include <functional>

#include "../stacks/python_interpreter.hpp"

namespace library {

struct py_object;

/// A `PyMethodDef` for a function that takes a tuple.
struct py_method {
  const char* name;
  py_object* (*function)(py_object* self, py_object* arguments);
  int flags = 1;
  const char* doc = nullptr;
};

using py_tracer = int (*)(py_object* self, void* frame, int event, py_object* argument);

// clang-format off
#define CUCTX_PYTHON_FUNCTIONS(as) \
  as(Py_AddPendingCall, int, int (*)(void*), void*) as(Py_BuildValue, py_object*, const char*, ...) \
  as(Py_CompileString, py_object*, const char*, const char*, int) as(Py_DecRef, void, py_object*) \
  as(Py_AtExit, int, void (*)()) as(Py_IncRef, void, py_object*) as(PyArg_ParseTuple, int, py_object*, const char*, ...) \
  as(PyCFunction_NewEx, py_object*, py_method*, py_object*, py_object*) \
  as(PyDict_GetItemString, py_object*, py_object*, const char*) as(PyErr_Clear, void) \
  as(PyErr_ExceptionMatches, int, py_object*) as(PyErr_Fetch, void, py_object**, py_object**, py_object**) \
  as(PyErr_GivenExceptionMatches, int, py_object*, py_object*) \
  as(PyErr_Restore, void, py_object*, py_object*, py_object*) \
  as(PyEval_EvalCode, py_object*, py_object*, py_object*, py_object*) as(PyEval_GetBuiltins, py_object*) \
  as(PyEval_RestoreThread, void, void*) as(PyEval_SaveThread, void*) \
  as(PyEval_SetTrace, void, py_tracer, py_object*) as(PyGC_Disable, int) as(PyGC_Enable, int) \
  as(PyGILState_Ensure, int) as(PyGILState_Release, void, int) as(PyImport_ImportModule, py_object*, const char*) \
  as(PyObject_CallFunction, py_object*, py_object*, const char*, ...) \
  as(PyObject_CallMethod, py_object*, py_object*, const char*, const char*, ...) \
  as(PyObject_GetAttrString, py_object*, py_object*, const char*) \
  as(PyErr_NormalizeException, void, py_object**, py_object**, py_object**) as(PyTuple_Size, long, py_object*) \
  as(PyThreadState_SetAsyncExc, int, unsigned long, py_object*) \
  as(PyUnicode_CompareWithASCIIString, int, py_object*, const char*) \
  as(PySys_GetObject, py_object*, const char*) as(PyThreadState_Next, void*, void*) \
  as(PyTuple_GetItem, py_object*, py_object*, long) as(PyTuple_New, py_object*, long) \
  as(PyTuple_SetItem, int, py_object*, long, py_object*)
// clang-format on

struct python_calls {
#define CUCTX_MEMBER(name, result, ...) result (*name)(__VA_ARGS__);
  CUCTX_PYTHON_FUNCTIONS(CUCTX_MEMBER)
#undef CUCTX_MEMBER
  void* (*running_thread)();
  int (*set_trace_of)(void* thread, py_tracer, py_object*);  ///< Up to 3.11.
  py_object **exception, **import_error, **memory_error;
  py_object* none;
  const python_interpreter* interpreter;
};

/// Looks the functions up, which clears the program's `dlerror()`.
void prepare_python_calls() noexcept;

/// Null unless a Python that cuctx knows is running, and hasn't begun to end.
const python_calls* running_python() noexcept;
void note_end_of_python();

/// For a caller that Python has called.
const python_calls& py();

/// A reference that is given up at the end of the block. The thread must hold the GIL.
class py_reference {
 public:
  explicit py_reference(py_object* owned) : object_(owned) {}
  ~py_reference() { py().Py_DecRef(object_); }
  py_reference(const py_reference&) = delete;
  py_reference& operator=(const py_reference&) = delete;
  py_object* get() const { return object_; }

 private:
  py_object* object_;
};

/// The file name of the agent's frames.
constexpr const char* agent_file = "<cuctx>";

/// Runs a step that calls the agent, and drops its Python error. But a signal's handler or a thread's
/// cancellation strikes at the next bytecode, whoever's it is: then the step starts again, and that exception
/// is raised afterwards, on the same thread.
void run_bytecode(const std::function<void()>& step);

enum class python_work : unsigned char { only_c, with_bytecode };

/// Runs `step` with the GIL, from inside any call of the driver, and waits for it for at most a second. It
/// may run later or never, so it must own what it uses. Its Python error is dropped.
bool run_with_gil(python_work kind, std::function<void()> step);

}  // namespace library
