// The part of Python's C interface that an extension's hook uses, the same from 3.10 on. The symbols are
// weak, since a C++ program may load the extension too.
#pragma once

#include <cstddef>

extern "C" {

struct py_object;

/// A `PyMethodDef` for a function that takes a tuple.
struct py_method {
  const char* name;
  py_object* (*function)(py_object* self, py_object* arguments);
  int flags = 1;
  const char* doc = nullptr;
};

[[gnu::weak]] extern py_object PyType_Type, *PyExc_Exception, *PyExc_RuntimeError;

[[gnu::weak]] int Py_AddPendingCall(int (*)(void*), void*);
[[gnu::weak]] py_object* Py_BuildValue(const char*, ...);
[[gnu::weak]] py_object* Py_CompileString(const char*, const char*, int);
[[gnu::weak]] void Py_DecRef(py_object*);
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] int PyArg_ParseTuple(py_object*, const char*, ...);
[[gnu::weak]] py_object* PyCFunction_NewEx(py_method*, py_object*, py_object*);
[[gnu::weak]] py_object* PyDict_GetItemString(py_object*, const char*);
[[gnu::weak]] void PyErr_Clear();
[[gnu::weak]] int PyErr_ExceptionMatches(py_object*);
[[gnu::weak]] int PyErr_GivenExceptionMatches(py_object*, py_object*);
[[gnu::weak]] py_object* PyErr_Occurred();
[[gnu::weak]] py_object* PyEval_EvalCode(py_object*, py_object*, py_object*);
[[gnu::weak]] py_object* PyEval_GetBuiltins();
[[gnu::weak]] void PyEval_RestoreThread(void*);
[[gnu::weak]] void* PyEval_SaveThread();
[[gnu::weak]] int PyGC_Disable();
[[gnu::weak]] int PyGC_Enable();
[[gnu::weak]] int PyGILState_Check();
[[gnu::weak]] py_object* PyList_GetItem(py_object*, std::ptrdiff_t);
[[gnu::weak]] std::ptrdiff_t PyList_Size(py_object*);
[[gnu::weak]] std::size_t PyLong_AsSize_t(py_object*);
[[gnu::weak]] py_object* PyObject_CallFunction(py_object*, const char*, ...);
[[gnu::weak]] py_object* PyObject_CallMethod(py_object*, const char*, const char*, ...);
[[gnu::weak]] py_object* PyObject_GetAttrString(py_object*, const char*);
[[gnu::weak]] py_object* PyObject_Type(py_object*);
[[gnu::weak]] py_object* PyTuple_GetItem(py_object*, std::ptrdiff_t);
[[gnu::weak]] std::ptrdiff_t PyTuple_Size(py_object*);
[[gnu::weak]] void* PyType_GetSlot(py_object*, int);
[[gnu::weak]] const char* PyUnicode_AsUTF8AndSize(py_object*, std::ptrdiff_t*);
}

namespace {  // NOLINT(misc-anonymous-namespace-in-header): the extension may have such names too.

constexpr int file_input = 257, init_slot = 60, vectorcall_slot = 82;

/// A reference that is given up at the end of the block.
class py_reference {
 public:
  explicit py_reference(py_object* owned) : object_(owned) {}
  ~py_reference() { Py_DecRef(object_); }
  py_reference(const py_reference&) = delete;
  py_reference& operator=(const py_reference&) = delete;
  py_object* get() const { return object_; }

 private:
  py_object* object_;
};

}  // namespace
